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

// restMember names the commitment to all of an object's members that are not in clear.
const restMember = "$rest"

// committedPrefix starts the detail of a check that passes without seeing a value.
const committedPrefix = "committed, not recomputed: "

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

// wholeInClear are the members of which nothing may be withheld.
var wholeInClear = []string{"receiptId", "timestamp", "issuer", "principal", "agent", "delegation", "tool", "authorization", "capture"}

// membersInClear may not be withheld whole, and neither may the members listed.
var membersInClear = map[string][]string{
	"request":        {"argsDigest", "provenance"},
	"execution":      {"status", "provenance", "upstream"},
	"policy":         {"decision", "reasons", "policyDigest", "enforced", "provenance"},
	"consumed":       {"provenance"},
	"session":        {"provenance"},
	"model":          {"provenance"},
	"approval":       {"status", "requiredApprovers", "checkedAt", "consumedAt", "approverKeyids", "fields", "provenance"},
	"operation":      {"idempotencyKey", "lookupDigest", "status", "budget", "originalReceiptId", "provenance"},
	"reconciliation": {"original", "lookup"},
}

func mustBeInClear(p path) bool {
	if p[0] == "facts" {
		return len(p) <= 2 || p[2] == "tool" || p[2] == "provenance"
	}
	members, listed := membersInClear[p[0]]
	return slices.Contains(wholeInClear, p[0]) ||
		listed && (len(p) == 1 || len(p) == 2 && slices.Contains(members, p[1])) ||
		slices.Equal(p, path{"execution", "upstream", "provider"}) ||
		slices.Equal(p, path{"execution", "result", "isError"})
}

// readWithheldPaths returns the paths that a predicate withholds.
func readWithheldPaths(list jsjson.Value) ([]path, error) {
	if !list.Exists() {
		return nil, nil
	}
	if !isOneOf(list.Get("mode"), "digest", "encrypted") || !list.Get("withheld").IsArray() {
		return nil, errors.New("capture needs a mode, digest or encrypted, and a list of withheld paths")
	}
	var paths []path
	seen := map[string]bool{}
	for entry := range list.Get("withheld").Elements() {
		names, ok := stringList(entry)
		p := path(names)
		switch {
		case !ok || len(p) == 0:
			return nil, fmt.Errorf("capture lists %s, which is not a path", show(entry))
		case seen[p.String()]:
			return nil, fmt.Errorf("capture lists %s twice", p)
		case mustBeInClear(p):
			return nil, fmt.Errorf("capture withholds %s, which must stay in clear", p)
		}
		seen[p.String()] = true
		paths = append(paths, p)
	}
	return paths, nil
}

// withheld is one path of the capture list. It is restored if it has a salt,
// has a problem if it has an error, and is otherwise missing.
type withheld struct {
	path    path
	salt    []byte
	problem error
	// reported says that a check has reported on this path.
	reported bool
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

// digestsTo checks a value's stated digest. It passes if some of the value is still
// withheld, since the digest cannot be computed then.
func (p part) digestsTo(stated, value jsjson.Value, name string) error {
	if p.missing() {
		return nil
	}
	digest := value.Digest(p.salt())
	return need(digest == stated.Text(), "%s digests to %s, but the receipt states %s, so it is not the value that was digested", name, digest, show(stated))
}

// detail says what a pass of the part rests on.
func (p part) detail() string {
	if i := slices.IndexFunc(p, (*withheld).missing); i >= 0 {
		return committedPrefix + p[i].path.String() + " is withheld"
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

// reportOn is [capture.part] for the check that reports on the part.
func (c *capture) reportOn(names ...string) part {
	p := c.part(names...)
	for _, w := range p {
		w.reported = true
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
		if last := len(w.path) - 1; w.salt != nil && w.path[last] == restMember {
			c.mergeRest(w.path[:last])
		}
	}
	return c
}

func (c *capture) mergeRest(at path) {
	parent := c.restored.Get(at...)
	inClear := slices.DeleteFunc(parent.Members(), func(m jsjson.Member) bool { return m.Name == restMember })
	c.restored.Replace(at, jsjson.Object(append(inClear, parent.Get(restMember).Members()...)...))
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
		need(p[len(p)-1] != restMember || value.IsObject(), "the %s value is not an object", source),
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
	opening, repeats, err := jsjson.ParseWithRepeats(string(text))
	return opening, all(need(err == nil, "what was decrypted is not JSON"), when(repeats, errRepeats))
}
