package report

import (
	"fmt"
	"strings"
)

const targetsBlock = "targets"

// UpdateFigures returns page with the section's block replaced.
// A block lies between <!-- bench:NAME --> and <!-- /bench:NAME -->; a missing one is added at the end.
func (s *Section) UpdateFigures(page string) (string, error) {
	before, _, after, err := cutBlock(page, s.Name)
	if err != nil {
		return "", err
	}
	return before + "\n\n" + s.Markdown() + "\n\n" + after, nil
}

// UpdateTargets returns page with the section's rows in the block of targets replaced.
// order names every section, in the order of their targets.
func (s *Section) UpdateTargets(page string, order []string) (string, error) {
	if len(s.Targets) == 0 {
		return page, nil
	}
	before, old, after, err := cutBlock(page, targetsBlock)
	if err != nil {
		return "", err
	}
	return before + "\n\n" + targetTable(mergeRows(old, s, order)) + "\n\n" + after, nil
}

func mergeRows(old string, section *Section, order []string) (rows []string) {
	for _, name := range order {
		if name == section.Name {
			rows = append(rows, section.targetRows()...)
			continue
		}
		for line := range strings.SplitSeq(old, "\n") {
			if strings.HasPrefix(line, "| "+sectionCell(name)) {
				rows = append(rows, line)
			}
		}
	}
	return rows
}

// cutBlock leaves the markers in before and after.
func cutBlock(page, name string) (before, inside, after string, err error) {
	start, end := "<!-- bench:"+name+" -->", "<!-- /bench:"+name+" -->"
	if !strings.Contains(page, start) && !strings.Contains(page, end) {
		return page + "\n" + start, "", end + "\n", nil
	}
	before, rest, _ := strings.Cut(page, start)
	inside, after, closed := strings.Cut(rest, end)
	if !closed || strings.Contains(inside, "<!-- bench:") || strings.Contains(after, start) {
		return "", "", "", fmt.Errorf("the page needs %s once, with %s as the next marker", start, end)
	}
	return before + start, inside, end + after, nil
}
