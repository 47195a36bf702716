package manual

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)|(?:src|href)="([^"]+)"|(?m)^\[[^\]]+\]: +(\S+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// anchors names the headings as GitHub does.
func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(p.prose, -1) {
		name := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		anchors = append(anchors, name)
	}
	return anchors
}

func (p page) relativeLinks() (links []string) {
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(p.prose, ""), -1) {
		if target := cmp.Or(match[1:]...); !strings.Contains(target, ":") {
			links = append(links, target)
		}
	}
	return links
}

func TestLinksResolveAndLeadToEveryPage(t *testing.T) {
	pages := readPages(t)
	linked := []string{"README.md"}
	anchors := map[string][]string{}
	for _, p := range pages {
		anchors[p.path] = p.anchors()
	}
	for _, p := range pages {
		for _, target := range p.relativeLinks() {
			file, anchor, anchored := strings.Cut(target, "#")
			file = path.Join(path.Dir(p.path), cmp.Or(file, path.Base(p.path)))
			if _, err := fs.Stat(repository, file); err != nil {
				t.Errorf("%s links to %s: %v", p.path, target, err)
			} else if anchored && !slices.Contains(anchors[file], anchor) {
				t.Errorf("%s links to %s, which is no heading there", p.path, target)
			}
			if file != p.path {
				linked = append(linked, file)
			}
		}
	}
	for _, p := range pages {
		if !slices.Contains(linked, p.path) {
			t.Errorf("no other page links to %s", p.path)
		}
	}
}
