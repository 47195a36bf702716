package receipt_test

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

type object = custodytest.Object

// fixture is a synthetic receipt in the making, and what it is checked against.
type fixture struct {
	*custodytest.Issuer
	t         *testing.T
	log       *custodytest.Log
	predicate object
	options   receipt.Options

	// precommit logs an authorization first; alone then checks that by itself.
	precommit, alone bool
	// The edits, where set, run at each stage of sealing.
	editAuthorization func(object)
	editPrecommit     func(*custodytest.Bundle)
	editStatement     func(object)
	editBundle        func(*custodytest.Bundle)

	approvers  []*checkpoint.PrivateKey
	upstream   *checkpoint.PrivateKey
	captureKey receipt.CaptureKey
	disclosure object
	salts      map[string][]byte // of each part, in the capture list's order
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Issuer: custodytest.NewIssuer(), t: t, upstream: checkpoint.GenerateKey(), disclosure: object{}, salts: map[string][]byte{}}
	f.useLog(f.Key, "")
	f.predicate = f.SDK()
	f.options.IssuerKeys = public(f.Key)
	rand.Read(f.captureKey[:])
	return f
}

func (f *fixture) useLog(key *checkpoint.PrivateKey, id string) {
	f.log = &custodytest.Log{Key: key, ID: id}
	f.Append = f.log.Append
	f.Append(checkpoint.LeafHash([]byte("an earlier leaf")))
}

func (f *fixture) trust(trust receipt.HeadTrust) {
	f.options.TrustHead = func(receipt.Leaf) receipt.HeadTrust { return trust }
}

func (f *fixture) seal() custodytest.Bundle {
	if f.precommit {
		authorized := f.predicate.Clone()
		if f.editAuthorization != nil {
			f.editAuthorization(authorized)
		}
		authorization := f.Authorize(authorized)
		if f.editPrecommit != nil {
			f.editPrecommit(&authorization)
		}
		if f.alone {
			return authorization
		}
		f.predicate.Set("authorization", authorization)
	}
	statement := custodytest.Statement(custodytest.ReceiptType, f.predicate)
	if f.editStatement != nil {
		f.editStatement(statement)
	}
	bundle := f.SealStatement(statement)
	if f.editBundle != nil {
		f.editBundle(&bundle)
	}
	return bundle
}

func (f *fixture) check() receipt.Result {
	item := readOne(f.t, f.seal().JSON())
	return item.Check(f.options)
}

// withhold commits to the value at a dotted path, and records how to disclose it.
func (f *fixture) withhold(dotted string, encrypt bool) {
	path, value := strings.Split(dotted, "."), f.predicate.Get(dotted)
	salt := make([]byte, 16)
	rand.Read(salt)
	opening := object{"salt": hex.EncodeToString(salt), "value": value}
	commitment := object{"$custody": "withheld", "sha256": custodytest.Digest(value, salt)}
	if encrypt {
		f.encrypt(commitment, opening, path)
	}
	paths, _ := f.predicate.Get("capture.withheld").([][]string)
	f.predicate.Set(dotted, commitment).Set("capture", object{"mode": "digest", "withheld": append(paths, path)})
	for depth := 1; depth < len(path); depth++ {
		if parent := strings.Join(path[:depth], "."); f.disclosure.Get(parent) == nil {
			f.disclosure.Set(parent, object{})
		}
	}
	f.disclosure.Set(dotted, opening.Set("$custody", "disclosed"))
	for _, part := range []string{"request.args", "execution.result"} {
		if strings.HasPrefix(dotted+".", part+".") {
			f.salts[part] = append(f.salts[part], salt...)
		}
	}
}

// withholdFrom withholds members of the arguments or the result, and salts its digest.
// The member "$rest" stands for the names in rest.
func (f *fixture) withholdFrom(part string, encrypt bool, members []string, rest ...string) {
	whole := custodytest.ToObject(f.predicate.Get(part))
	f.predicate.Set(part, whole.Clone())
	if len(rest) > 0 {
		f.predicate.Set(part+".$rest", object{})
	}
	for _, name := range rest {
		f.predicate.Set(part+".$rest."+name, whole[name]).Delete(part + "." + name)
	}
	for _, member := range members {
		f.withhold(part+"."+member, encrypt)
	}
	salt := sha256.Sum256(f.salts[part])
	f.predicate.Set(part+"Digest", custodytest.Digest(whole, salt[:]))
}

func (f *fixture) encrypt(commitment, opening object, path []string) {
	gcm := must(cipher.NewGCM(must(aes.NewCipher(f.captureKey[:]))))
	iv := make([]byte, gcm.NonceSize())
	rand.Read(iv)
	sealed := gcm.Seal(nil, iv, custodytest.Canon(opening), custodytest.Canon(object{"path": path, "receiptId": f.predicate["receiptId"]}))
	cut, encode := len(sealed)-gcm.Overhead(), base64.StdEncoding.EncodeToString
	commitment.Set("$custody", "encrypted").Set("alg", "A256GCM").Set("keyid", fmt.Sprintf("%x", sha256.Sum256(f.captureKey[:]))).
		Set("iv", encode(iv)).Set("ciphertext", encode(sealed[:cut])).Set("tag", encode(sealed[cut:]))
}

func (f *fixture) disclose() {
	f.options.Disclosure = must(receipt.ReadDisclosure(write(f.t, custodytest.Canon(f.disclosure))))
}

func (f *fixture) giveLogFile(leaves ...checkpoint.Hash) {
	var text []byte
	for _, leaf := range leaves {
		text = fmt.Appendf(text, "{\"hash\":%q}\n", leaf)
	}
	f.options.LogFile = must(logfile.Read(write(f.t, text)))
}

func public(keys ...*checkpoint.PrivateKey) []checkpoint.PublicKey {
	var list []checkpoint.PublicKey
	for _, key := range keys {
		list = append(list, key.Public())
	}
	return list
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.json")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readOne(t *testing.T, content []byte) receipt.Item {
	t.Helper()
	items, err := receipt.Read(write(t, content))
	if err != nil || len(items) != 1 {
		t.Fatalf("got %d items and error %v, want one item", len(items), err)
	}
	return items[0]
}

// named lists the checks that have a status, or all of them for "".
func named(result receipt.Result, status receipt.Status) []string {
	var names []string
	for _, check := range result.Checks {
		if status == "" || check.Status == status {
			names = append(names, check.Name)
		}
	}
	return names
}
