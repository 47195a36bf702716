package report

import (
	"strings"
	"testing"
)

func TestFigures(t *testing.T) {
	for want, got := range map[string]string{
		"1,230,000":       Number(1234567),
		"1,000":           Number(999.7),
		"0.012":           Number(0.01234),
		"2.5 ms (1 to 9)": Series{9, 2, 1, 3}.Text(" ms"),
		// The ratio of the medians would be 2.
		"3× (1 to 4)": Series{10, 20, 30}.Over(Series{10, 5, 10}).Text("×"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		measured Series
		atMost   bool
		failures int
		met      bool
	}{
		{Series{1, 4, 5}, false, 0, true},
		{Series{1, 3.999, 50}, false, 0, false},
		{Series{4}, true, 0, true},
		{Series{4.001}, true, 0, false},
		{Series{9}, false, 1, false},
	} {
		table := Targets([]*Section{{Failures: c.failures, Targets: []Target{{Measured: c.measured, Goal: 4, AtMost: c.atMost}}}})
		if strings.HasSuffix(table, "| yes |") != c.met {
			t.Errorf("%+v gives\n%s", c, table)
		}
	}
}

func TestUpdatingASectionKeepsTheRest(t *testing.T) {
	update := func(page, name, text string) string {
		section := &Section{Name: name, Paragraphs: []string{text}, Targets: []Target{{Measure: text, Measured: Series{1}}}}
		page, err := section.UpdateTargets(page, []string{"a", "b"})
		if err == nil {
			page, err = section.UpdateFigures(page)
		}
		if err != nil {
			t.Fatal(err)
		}
		return page
	}
	page := update(update("Prose.\n", "b", "second"), "a", "old") + "More prose.\n"
	if got, want := update(page, "a", "new"), strings.ReplaceAll(page, "old", "new"); got != want || strings.Count(got, "second") != 2 {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if _, err := (&Section{Name: "b"}).UpdateFigures(strings.Replace(page, "<!-- /bench:b -->", "", 1)); err == nil {
		t.Error("a block with no end was rewritten")
	}
}
