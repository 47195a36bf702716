package liyagent

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
)

func (b *bundle) check(options format.Options) format.Result {
	var report format.Report
	report.Statement, report.Summary = unpublished.Verbatim(b.manifest), b.summary()
	report.Remark("Liyagent has not published this format: its member names and byte rules are assumptions, " +
		"most of them taken from its audit-log bundle")
	detail, err := b.checkHashes()
	report.AddWith("receipt hashes", detail, err)
	detail, err = b.checkLinks()
	report.AddWith("links between receipts", detail, err)
	if id := b.sharedID(); id != "" {
		report.Add(format.OnePerID, unpublished.SharedID(id))
	}
	report.Add("manifest commits to the receipts", notChecked("how it does so is not published, so its attestation does not vouch for them"))
	detail, err = b.checkAttestation(options)
	report.AddWith("manifest attestation", detail, err)
	b.uncovered.AddTo(&report)
	return report.Result
}

func notChecked(why string, args ...any) error { return format.Unchecked(fmt.Sprintf(why, args...)) }

// name is how a message points at a receipt.
func (b *bundle) name(e entry) string {
	if b.numbered {
		return fmt.Sprintf("receipt %d", e.position)
	}
	return fmt.Sprintf("receipt %d in the file", e.position)
}

func firstFew(list []string) string {
	const shown = 5
	if len(list) > shown {
		return fmt.Sprintf("%s; and %d more", strings.Join(list[:shown], "; "), len(list)-shown)
	}
	return strings.Join(list, "; ")
}

func (b *bundle) checkHashes() (detail string, err error) {
	var differing []string
	for _, e := range b.entries {
		if !e.recomputed {
			differing = append(differing, b.name(e))
		}
	}
	switch len(differing) {
	case 0:
		return fmt.Sprintf("%d recomputed, which confirms the assumed rule", len(b.entries)), nil
	case len(b.entries):
		return "", notChecked("the hash rule is not recognised: none matches the assumed one, so Liyagent's differs or every receipt was altered")
	}
	return "", fmt.Errorf("altered, since the hash rule fits the others: %s", firstFew(differing))
}

// sharedID returns the first id that two receipts have, or "".
func (b *bundle) sharedID() string {
	seen := make(map[string]bool, len(b.entries))
	for _, e := range b.entries {
		id := e.leaves[0].ID
		if seen[id] {
			return id
		}
		seen[id] = id != ""
	}
	return ""
}

func (b *bundle) checkLinks() (detail string, err error) {
	byHash := make(map[checkpoint.Hash]entry, len(b.entries))
	for _, e := range b.entries {
		byHash[e.hash] = e
	}
	if broken := b.brokenLinks(byHash); len(broken) > 0 {
		return "", errors.New(firstFew(broken))
	}
	var starts []string
	for _, e := range b.entries {
		if _, linked := byHash[e.prev]; !linked {
			starts = append(starts, "before "+b.name(e))
		}
	}
	switch links := len(b.entries) - len(starts); {
	case len(starts) == 0:
		return "", errors.New("the receipts form a loop")
	case len(starts) > 1:
		return "", notChecked("%d hold, but there are gaps, as in a filtered export or an evidence pack, and a gap can hide an omission: %s", links, firstFew(starts[1:]))
	case links == 0:
		return "", notChecked("one receipt has no link to check")
	default:
		return fmt.Sprintf("%d hold, from %s to %s; receipts before and after are not shown", links, b.name(b.entries[0]), b.name(b.entries[len(b.entries)-1])), nil
	}
}

// brokenLinks lists the faults that leaving receipts out of an export cannot cause.
func (b *bundle) brokenLinks(byHash map[checkpoint.Hash]entry) (broken []string) {
	successors := make(map[checkpoint.Hash]entry, len(b.entries))
	for i, e := range b.entries {
		before := b.entries[max(i-1, 0)]
		sibling, forked := successors[e.prev]
		parent, linked := byHash[e.prev]
		switch {
		case b.numbered && i > 0 && e.position == before.position:
			broken = append(broken, fmt.Sprintf("two receipts have the number %d", e.position))
		case b.numbered && e.position == before.position+1 && e.prev != before.hash:
			broken = append(broken, fmt.Sprintf("%s does not link to %s", b.name(e), b.name(before)))
		case b.numbered && linked && (i == 0 || parent.hash != before.hash):
			broken = append(broken, fmt.Sprintf("%s links out of order, to %s", b.name(e), b.name(parent)))
		case forked && e.prev != checkpoint.Hash{}:
			broken = append(broken, fmt.Sprintf("%s and %s share a predecessor", b.name(sibling), b.name(e)))
		}
		successors[e.prev] = e
	}
	return broken
}

func (b *bundle) summary() *format.Summary {
	rows := []format.Row{format.Claimed("receipts", strconv.Itoa(len(b.entries)))}
	for _, names := range [][]string{tenantNames, exportNames} {
		if v := unpublished.First(b.manifest, names...); v.Exists() {
			rows = append(rows, format.Claimed(names[0], unpublished.Show(v)))
		}
	}
	return &format.Summary{Issuer: "Liyagent; no signature is known to cover its receipts", Rows: rows, InClear: b.inClear}
}
