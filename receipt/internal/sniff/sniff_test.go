package sniff

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func TestStartAllowsOneFaultAndOneHeading(t *testing.T) {
	start := Start(Comment, Brackets, Member("a", "b"))
	for text, want := range map[string]bool{
		`{"a":`: true, ` [ {"b" :`: true, `"a":`: true, `x"a":`: true, `[x{"a":`: true, "```json\r\n{\"a\":": true, "// c\nx\"a\":": true,
		`{"c":`: false, `{"a"`: false, `xx"a":`: false, "# c\n{\"a\":": false, "// c\n// d\n{\"a\":": false,
	} {
		if start.MatchString(text) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestReadNeedsTheStartAndAMark(t *testing.T) {
	isObject := func(start string) bool { return strings.HasPrefix(start, "{") }
	for text, want := range map[string]File{
		`{"a":1}`: {Text: `{"a":1}`, Whole: true}, `{"a":1,"b":2}`: {Text: `{"a":1,"b"`}, `{"b":1}`: {}, `["a"]`: {},
	} {
		if got, err := Read(format.NewSource("", strings.NewReader(text)), isObject, []string{`"a"`}, 10); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
}

func TestCutIsToldFromOtherDamage(t *testing.T) {
	for text, want := range map[string]bool{`{"a":"b`: true, "{\"a\":\"b\r\n": true, "{\"a\":\x00\x00": true, `{"a":x}`: false, `{}`: false} {
		if _, err := jsjson.Parse(File{Text: text}.JSON()); Cut(text, err) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}
