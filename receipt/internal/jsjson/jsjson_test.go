package jsjson

import (
	"bytes"
	"encoding/json"
	"errors"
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
	for order, want := range map[Order]string{
		Custody: `{"9":0,"10":0,"a":0,"b":1}`, RFC8785: `{"10":0,"9":0,"a":0,"b":1}`, AsWritten: `{"9":0,"10":0,"b":1,"a":0}`,
	} {
		if got := string(v.Append(nil, order)); got != want {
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

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	parse(t, nested(MaxDepth))
	for _, text := range []string{nested(MaxDepth + 1), "[" + strings.Repeat("0,", MaxValues) + "0]"} {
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
		if err != nil {
			return
		}
		for _, order := range []Order{Custody, RFC8785, AsWritten} {
			if written := v.Append(nil, order); !bytes.Equal(parse(t, string(written)).Canon(), v.Canon()) {
				t.Errorf("%s reads back as another value", written)
			}
		}
		for _, m := range v.Members() {
			if !v.Get(m.Name).Equal(m.Value) {
				t.Errorf("member %q is not found", m.Name)
			}
		}
	})
}
