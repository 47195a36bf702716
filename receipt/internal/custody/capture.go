package custody

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// rest names the commitment to all of an object's members that are not in clear.
const rest = "$rest"

// committed starts the detail of a check that passes without seeing a value.
const committed = "committed, not recomputed: "

// path is a list of member names, from the predicate's root.
type path []string

var plainSegment = regexp.MustCompile(`^[A-Za-z0-9_$-]+$`)

func (p path) String() string {
	segments := slices.Clone(p)
	for i, segment := range segments {
		if !plainSegment.MatchString(segment) {
			segments[i] = jsjson.String(segment).String()
		}
	}
	return strings.Join(segments, ".")
}

// withheld is one path of the capture list. It is restored if it has a salt,
// has a problem if it has an error, and is otherwise missing.
type withheld struct {
	path    path
	salt    []byte
	problem error
	// covered records that a check has reported on this path.
	covered bool
}

func (w *withheld) missing() bool { return w.salt == nil && w.problem == nil }

// part is the withheld paths at or under one path, in the capture list's order.
type part []*withheld

func (p part) problem() error {
	for _, w := range p {
		if w.problem != nil {
			return within(w.path.String(), w.problem)
		}
	}
	return nil
}

func (p part) missing() bool { return slices.ContainsFunc(p, (*withheld).missing) }

// salt is what the part's digest is salted with. It needs every path restored.
func (p part) salt() []byte {
	if len(p) == 0 {
		return nil
	}
	sum := sha256.New()
	for _, w := range p {
		sum.Write(w.salt)
	}
	return sum.Sum(nil)
}

// detail says what a pass of the part rests on.
func (p part) detail() string {
	if i := slices.IndexFunc(p, (*withheld).missing); i >= 0 {
		return committed + p[i].path.String() + " is withheld"
	}
	if len(p) > 0 {
		return "restored, and matches its commitment"
	}
	return ""
}

// partDepth is the length of the longest path that names a part.
const partDepth = 3

// capture is a predicate with what could be restored of its withheld values.
type capture struct {
	restored jsjson.Value
	all      part
	parts    map[string]part
}

func (c *capture) part(names ...string) part { return c.parts[path(names).String()] }

// cover is part, for the check that reports on it.
func (c *capture) cover(names ...string) part {
	p := c.part(names...)
	for _, w := range p {
		w.covered = true
	}
	return p
}

// resultHidden reports that more of the result is missing than its _meta.
func (c *capture) resultHidden() bool {
	return slices.ContainsFunc(c.part("execution", "result"), func(w *withheld) bool {
		return w.missing() && !slices.Equal(w.path, path{"execution", "result", "_meta"})
	})
}

func restore(signed jsjson.Value, paths []path, options format.Options) *capture {
	c := &capture{restored: signed, parts: map[string]part{}}
	if len(paths) > 0 {
		c.restored = signed.Clone()
	}
	for _, p := range paths {
		w := &withheld{path: p}
		var value jsjson.Value
		if value, w.salt, w.problem = reveal(signed, p, options); w.salt != nil {
			c.restored.Replace(p, value.Clone())
		}
		c.all = append(c.all, w)
		for depth := 1; depth <= min(len(p), partDepth); depth++ {
			key := p[:depth].String()
			c.parts[key] = append(c.parts[key], w)
		}
	}
	for _, w := range c.all {
		if last := len(w.path) - 1; w.salt != nil && w.path[last] == rest {
			c.mergeRest(w.path[:last])
		}
	}
	return c
}

func (c *capture) mergeRest(at path) {
	parent := c.restored.Get(at...)
	inClear := slices.DeleteFunc(parent.Members(), func(m jsjson.Member) bool { return m.Name == rest })
	c.restored.Replace(at, jsjson.Object(append(inClear, parent.Get(rest).Members()...)...))
}

// reveal returns no salt and no error when nothing given opens the path.
func reveal(signed jsjson.Value, p path, options format.Options) (value jsjson.Value, salt []byte, err error) {
	commitment := signed.Get(p...)
	opening, source := format.Disclosed(options.Disclosure).Get(p...), "disclosed"
	switch key := options.CaptureKey; {
	case !isCommitment(commitment):
		err = errors.New("it is listed as withheld, but the receipt has no commitment there")
	case opening.Exists():
		err = need(opening.Get("$custody").Text() == "disclosed", `its entry in the disclosure is not marked "$custody": "disclosed"`)
	case key != nil && encryptedUnder(commitment, key):
		source = "decrypted"
		opening, err = decrypt(commitment, key, p, signed.Get("receiptId"))
	default:
		return value, nil, nil
	}
	value = opening.Get("value")
	salt, saltErr := hex.DecodeString(opening.Get("salt").Text())
	err = all(err,
		need(saltErr == nil && len(salt) == 16 && value.Exists(), "what was %s lacks a value or a salt of 32 hex characters", source),
		need(value.Digest(salt) == commitment.Get("sha256").Text(), "the %s value is not the one that the issuer committed to", source),
		need(p[len(p)-1] != rest || value.IsObject(), "the %s value is not an object", source),
	)
	if err != nil {
		return jsjson.Value{}, nil, err
	}
	return value, salt, nil
}

var base64Pattern = regexp.MustCompile(`^[A-Za-z0-9+/]+={0,2}$`)

func isCommitment(v jsjson.Value) bool {
	if !isDigest(v.Get("sha256")) {
		return false
	}
	iv, tag := v.Get("iv").Text(), v.Get("tag").Text()
	return v.Get("$custody").Text() == "withheld" ||
		v.Get("$custody").Text() == "encrypted" && v.Get("alg").Text() == "A256GCM" && isDigest(v.Get("keyid")) &&
			len(iv) == 16 && base64Pattern.MatchString(iv) && len(tag) == 24 && base64Pattern.MatchString(tag) &&
			base64Pattern.MatchString(v.Get("ciphertext").Text())
}

func encryptedUnder(commitment jsjson.Value, key *format.CaptureKey) bool {
	return commitment.Get("$custody").Text() == "encrypted" &&
		commitment.Get("keyid").Text() == fmt.Sprintf("%x", sha256.Sum256(key[:]))
}

func decrypt(commitment jsjson.Value, key *format.CaptureKey, p path, receiptID jsjson.Value) (jsjson.Value, error) {
	undecryptable := errors.New("it does not decrypt with the capture key that it names, so it was altered or moved from elsewhere")
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return jsjson.Value{}, err
	}
	// This form of GCM takes the 12-byte iv, the ciphertext and the tag as one.
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return jsjson.Value{}, err
	}
	var sealed []byte
	for _, name := range []string{"iv", "ciphertext", "tag"} {
		if sealed, err = base64.RawStdEncoding.AppendDecode(sealed, []byte(strings.TrimRight(commitment.Get(name).Text(), "="))); err != nil {
			return jsjson.Value{}, undecryptable
		}
	}
	place := jsjson.Object(jsjson.Member{Name: "path", Value: jsjson.Strings(p)}, jsjson.Member{Name: "receiptId", Value: receiptID})
	text, err := gcm.Open(nil, nil, sealed, place.Canon())
	if err != nil {
		return jsjson.Value{}, undecryptable
	}
	opening, err := jsjson.Parse(string(text))
	return opening, need(err == nil, "what was decrypted is not JSON")
}
