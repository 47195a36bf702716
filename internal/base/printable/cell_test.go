package printable

import "testing"

func TestCellIsNeverAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"":            "",
		"orders.list": "orders.list",
		"a=b; c-d":    "a=b; c-d",
		"=1":          "'=1",
		"+1":          "'+1",
		"-1":          "'-1",
		"@A1":         "'@A1",
		"\t=1":        `'\t=1`,
		"\r=1":        `'\r=1`,
		"  =1":        "'  =1",
		"\u3000＠A1":   `'\u3000＠A1`,
		"＋1":          "'＋1",
		"－1":          "'－1",
		"a;=1":        "a;'=1",
		`a;"=1`:       `a;'"=1`,
		"a\n=1":       `a\n=1`,
	} {
		if got := Cell(text); got != want {
			t.Errorf("Cell(%q) = %q, want %q", text, got, want)
		}
	}
}
