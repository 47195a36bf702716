package jsjson_test

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func TestParseStrictRefusesWhatTheCanonicalFormHides(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":{"b":1,"\u0062":1}}`: "line 3, column 34: the object that ends here has two members of one name",
		"[\n\"\ufffd\xff\"]":       "line 4, column 3: the text is not UTF-8",
		`[1e999]`:                  "line 3, column 17: the number that ends here is too large",
	} {
		if _, err := jsjson.ParseStrict(text, jsjson.Offset{Lines: 2, Columns: 10}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWithoutLeavesTheOriginal(t *testing.T) {
	v, err := jsjson.ParseStrict(`{"b":{"a":1e308},"a":2}`, jsjson.Offset{})
	if got := v.Without("a").String() + v.String(); err != nil || got != `{"b":{"a":1e+308}}{"b":{"a":1e+308},"a":2}` {
		t.Error(got, err)
	}
}
