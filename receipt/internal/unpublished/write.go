package unpublished

import (
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Python returns an object, less the named members, as Python's
// json.dumps(v, sort_keys=True, separators=(",", ":")) writes it.
func Python(object jsjson.Value, without ...string) []byte {
	return numberRule(pythonNumber).appendObject(nil, object, without)
}

// Verbatim is [Python], but with each number as it was written.
func Verbatim(object jsjson.Value) []byte {
	return numberRule(func(numeral string) string { return numeral }).appendObject(nil, object, nil)
}

// HeldLeaf binds every member of a receipt but the named ones. Logs hold these
// leaves for ever, so any change to the rule needs a new version in the text.
func HeldLeaf(formatName string, receipt jsjson.Value, without ...string) format.Leaf {
	digest := sha256.Sum256(numberRule(exactNumber).appendObject(nil, receipt, without))
	return format.Leaf{Role: format.Held, Hash: checkpoint.LeafHash(fmt.Appendf(nil, "receiptlog-held/1 %s sha256:%x", formatName, digest))}
}

// numberRule writes sorted, compact, ASCII JSON. Only numbers differ between its forms.
type numberRule func(numeral string) string

func (rule numberRule) append(out []byte, v jsjson.Value) []byte {
	switch {
	case v.IsObject():
		return rule.appendObject(out, v, nil)
	case v.IsArray():
		out = append(out, '[')
		for i := range v.Len() {
			if i > 0 {
				out = append(out, ',')
			}
			out = rule.append(out, v.Index(i))
		}
		return append(out, ']')
	case v.IsString():
		return appendASCII(out, v.Text())
	case v.IsNumber():
		return append(out, rule(v.Numeral())...)
	}
	return v.Append(out, jsjson.RFC8785)
}

func (rule numberRule) appendObject(out []byte, object jsjson.Value, without []string) []byte {
	members := slices.DeleteFunc(object.Members(), func(m jsjson.Member) bool { return slices.Contains(without, m.Name) })
	slices.SortFunc(members, func(a, b jsjson.Member) int { return strings.Compare(a.Name, b.Name) })
	out = append(out, '{')
	for i, m := range members {
		if i > 0 {
			out = append(out, ',')
		}
		out = rule.append(append(appendASCII(out, m.Name), ':'), m.Value)
	}
	return append(out, '}')
}

func appendASCII(out []byte, s string) []byte {
	const escaped, letters = "\"\\\b\t\n\f\r", `"\btnfr`
	out = append(out, '"')
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if len(s) >= 3 && s[0] == 0xED && s[1] >= 0xA0 { // how jsjson keeps a lone surrogate
			r, size = 0xD000|rune(s[1]&0x3F)<<6|rune(s[2]&0x3F), 3
		}
		switch {
		case r >= ' ' && r <= '~' && r != '"' && r != '\\':
			out = append(out, s[0])
		case strings.IndexByte(escaped, s[0]) >= 0:
			out = append(out, '\\', letters[strings.IndexByte(escaped, s[0])])
		case r > 0xFFFF:
			high, low := utf16.EncodeRune(r)
			out = fmt.Appendf(out, `\u%04x\u%04x`, high, low)
		default:
			out = fmt.Appendf(out, `\u%04x`, r)
		}
		s = s[size:]
	}
	return append(out, '"')
}

func float(numeral string) float64 {
	f, _ := strconv.ParseFloat(numeral, 64) // the only error left is overflow, which gives infinity
	return f
}

func pythonNumber(numeral string) string {
	if numeral == "-0" {
		return "0"
	}
	if !strings.ContainsAny(numeral, ".eE") {
		return numeral
	}
	f := float(numeral)
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', -1, 64) + ".0"
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

// exactNumber gives one spelling to each decimal value: 1.50 and 0.15E1 are 15e-1.
func exactNumber(numeral string) string {
	mantissa, power, hasPower := strings.Cut(strings.ToLower(numeral), "e")
	exponent, err := strconv.ParseInt(power, 10, 32)
	if hasPower && err != nil {
		return numeral
	}
	unsigned := strings.TrimPrefix(mantissa, "-")
	whole, fraction, _ := strings.Cut(unsigned, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return "0"
	}
	exponent += int64(len(digits) - len(significant) - len(fraction))
	return mantissa[:len(mantissa)-len(unsigned)] + significant + "e" + strconv.FormatInt(exponent, 10)
}
