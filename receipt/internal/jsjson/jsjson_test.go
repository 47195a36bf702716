package jsjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
)

func parse(t *testing.T, text string) Value {
	t.Helper()
	v, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

var canonical = map[string]string{
	`{"b":1,"10":2,"9":3,"a":4,"-1":5,"01":6,"":7}`:          `{"9":3,"10":2,"":7,"-1":5,"01":6,"a":4,"b":1}`,
	`{"4294967295":1,"4294967294":2,"!":3,"5":4}`:            `{"5":4,"4294967294":2,"!":3,"4294967295":1}`,
	`{"\uff21":1,"\ud83d\ude00":2,"\ud83d":3,"\udfff":4}`:    `{"\ud83d":3,"😀":2,"\udfff":4,"Ａ":1}`,
	`[1.0,-0,1e21,1e20,1e-7,0.000001,5e-324,1E+2]`:           `[1,0,1e+21,100000000000000000000,1e-7,0.000001,5e-324,100]`,
	`[12345678901234567890,9007199254740993,1e400]`:          `[12345678901234567000,9007199254740992,null]`,
	`"\uD800\/\u001F\b\t\"\\<&\u007f\u2028"`:                 `"\ud800/\u001f\b\t\"\\<&` + "\x7f\u2028\"",
	`{"__proto__":{"x":1},"a":1,"a":2,"A":3}`:                `{"A":3,"__proto__":{"x":1},"a":2}`,
	"{ \"z\" : [ null , true , { } ] ,\r\n\t\"y\" : false }": `{"y":false,"z":[null,true,{}]}`,
	"\"a\xffb\xed\xa0\x80c\xe2\x82\"":                        "\"a\ufffdb\ufffd\ufffd\ufffdc\ufffd\"",
}

func TestCanon(t *testing.T) {
	for text, want := range canonical {
		if got := string(parse(t, text).Canon()); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestOrders(t *testing.T) {
	v := parse(t, `{"b":0,"10":0,"a":0,"9":0,"b":1}`)
	for form, want := range map[*Form]string{
		agentCustody: `{"9":0,"10":0,"a":0,"b":1}`, RFC8785: `{"10":0,"9":0,"a":0,"b":1}`, asWritten: `{"9":0,"10":0,"b":1,"a":0}`,
	} {
		if got := string(v.Append(nil, form)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestDigest(t *testing.T) {
	// The SHA-256 of "123".
	const want = "a665a45920422f9d417e4867efdc4fb8a04a1f3fff1fa07e998e86f7f7a27ae3"
	if plain, salted := parse(t, "1.23e2").Digest(nil), parse(t, "3").Digest([]byte("12")); plain != want || salted != want {
		t.Errorf("got %s and %s", plain, salted)
	}
}

func TestReplaceLeavesTheOriginalOfAClone(t *testing.T) {
	v := parse(t, `{"b":{"c":1},"a":2}`)
	clone := v.Clone()
	clone.Replace([]string{"b", "c"}, String("x"))
	if v.String() != `{"b":{"c":1},"a":2}` || clone.String() != `{"b":{"c":"x"},"a":2}` {
		t.Errorf("got %s and %s", v, clone)
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"{\n  \"é\": tru }": "line 2, column 11", `[1,]`: "expected a value", `{"a":1,}`: "a name in double quotes", `01`: "the end of the text",
		`"\x"`: "an escape", "\"a\nb\"": "the end of the string", `{"a":[`: "ends too early", ``: "ends too early",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}

func TestParseStrictRefusesWhatTheCanonicalFormHides(t *testing.T) {
	for text, want := range map[string]string{
		`{"a":{"b":1,"\u0062":1}}`: "line 3, column 34: the object that ends here has two members of one name",
		"[\n\"\ufffd\xff\"]":       "line 4, column 3: the text is not UTF-8",
		`[1e999]`:                  "line 3, column 17: the number that ends here is too large",
	} {
		if _, err := ParseStrict(text, Offset{Lines: 2, Columns: 10}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWithoutLeavesTheOriginal(t *testing.T) {
	v, err := ParseStrict(`{"b":{"a":1e308},"a":2}`, Offset{})
	if got := v.Without("a").String() + v.String(); err != nil || got != `{"b":{"a":1e+308}}{"b":{"a":1e+308},"a":2}` {
		t.Error(got, err)
	}
}

func TestNullsAndRoundedNumbers(t *testing.T) {
	v := parse(t, `{"a":null,"b":{"a":null,"c":null},"l":[null,{"c":null},9007199254740993],"n":[1.50,1E2,-0,0.1,1152921504606847000,1e21],
		"p":1152921504606846976,"q":0.10000000000000001,"r":1e-400}`)
	for want, paths := range map[string]iter.Seq[[]string]{"a b.a b.c l.1.c ": v.Nulls(), "l.2 p q r ": v.Rounded()} {
		got := ""
		for path := range paths {
			got += strings.Join(path, ".") + " "
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := v.Without("n", "p", "q", "r").WithoutNulls("b", "c").String(); got != `{"b":{"c":null},"l":[null,{},9007199254740992]}` || !v.Get("a").IsNull() {
		t.Error(got)
	}
}

func TestSequenceGivesEachValueAndThePlaceOfAnError(t *testing.T) {
	for text, want := range map[string]string{
		"{}[1]\r\n\n\"a\"\n":    `[{} [1] "a"] false <nil>`,
		`1 {"a":1,"a":2} 3 4 x`: `[1 {"a":2} 3] true <nil>`,
		"1\n{} [2,x]":           `[1 {} [2,]] false line 2, column 7: expected a value, found 'x'`,
	} {
		if got := fmt.Sprintln(ParseSequence(text, 3)); got != want+"\n" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	parse(t, nested(MaxDepth))
	for _, text := range []string{nested(MaxDepth + 1), "[" + strings.Repeat("0,", maxValues) + "0]"} {
		if _, err := Parse(text); !errors.Is(err, ErrLimit) {
			t.Errorf("%.20s: %v", text, err)
		}
	}
}

func TestCanonicalVectors(t *testing.T) {
	file := vectors.Load[struct {
		Values []struct {
			Value             json.RawMessage
			Canonical, Digest string
		}
		KeyID struct {
			PublicKeyPem checkpoint.PublicKey
			KeyID        string
		}
		DSSE struct {
			PublicKeyPem checkpoint.PublicKey
			Envelope     checkpoint.Envelope
			PayloadJSON  string
		}
	}](t, "agent-custody/canonical.json")
	if len(file.Values) == 0 {
		t.Fatal("no values")
	}
	for _, c := range file.Values {
		if v := parse(t, string(c.Value)); string(v.Canon()) != c.Canonical || v.Digest(nil) != c.Digest {
			t.Errorf("got %s, want %s", v.Canon(), c.Canonical)
		}
	}
	if got := file.KeyID.PublicKeyPem.ID(); got != file.KeyID.KeyID {
		t.Errorf("key id %s", got)
	}
	if payload, _, err := file.DSSE.Envelope.Open(file.DSSE.PublicKeyPem); err != nil || string(payload) != file.DSSE.PayloadJSON {
		t.Errorf("payload %s, error %v", payload, err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range canonical {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := Parse(text)
		if !errors.Is(err, ErrLimit) && (err == nil) != json.Valid([]byte(text)) {
			t.Fatalf("encoding/json disagrees with error %v", err)
		}
		values, _, sequenceErr := ParseSequence(text, 2)
		if (err == nil) != (sequenceErr == nil && len(values) == 1) {
			t.Fatalf("alone it gives %v, and as a sequence %d values and %v", err, len(values), sequenceErr)
		}
		if err != nil {
			return
		}
		for _, form := range []*Form{agentCustody, RFC8785, asWritten, SortedASCII(Value.Numeral)} {
			if written := v.Append(nil, form); !bytes.Equal(parse(t, string(written)).Canon(), v.Canon()) {
				t.Errorf("%s reads back as another value", written)
			}
		}
		for path := range parse(t, v.WithoutNulls().String()).Rounded() {
			t.Errorf("%q is rounded again", path)
		}
		for path := range v.WithoutNulls().Nulls() {
			t.Errorf("%q is still null", path)
		}
		for _, m := range v.Members() {
			if !v.Get(m.Name).Equal(m.Value) {
				t.Errorf("member %q is not found", m.Name)
			}
		}
	})
}
