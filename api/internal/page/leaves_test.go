package page_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/receiptlog/receiptlog/api/internal/page"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
	"github.com/receiptlog/receiptlog/receipt"
)

type files map[string][]byte

// reading is what the page makes of a file. The log must hold one leaf from each of Needs.
type reading struct {
	Format, Refusal string
	Needs           [][]checkpoint.Hash
}

// scriptsTab has the page's functions, and no log.
func scriptsTab(t *testing.T) *tab {
	t.Helper()
	b := newTab(t)
	b.open("file://" + chaintest.Write(t, t.TempDir(), "page.html", page.Build().HTML))
	return b
}

// compareReaders gives both readers each file, and counts the outcomes by format.
func compareReaders(t *testing.T, cases files) map[string]int {
	t.Helper()
	b := scriptsTab(t)
	readings := evaluate[map[string]reading](b, `Promise.all(Object.entries($1).map(async ([name, content]) => {
		const bytes = fromBase64(content);
		try {
			const subject = await readFile({name, size: bytes.length, arrayBuffer: async () => bytes.buffer});
			return [name, {Format: subject.format, Needs: subject.receipts.flatMap((receipt) => receipt.needs)}];
		} catch (error) {
			if (error instanceof BadInput) return [name, {Refusal: error.message}];
			throw error;
		}
	})).then(Object.fromEntries)`, cases)
	outcomes := map[string]int{}
	for name, content := range cases {
		read := readings[name]
		format, leaves, err := requiredLeaves(content)
		switch {
		case err != nil && read.Refusal != "":
			outcomes["refused"]++
		case err == nil && read.Format == format && satisfies(leaves, read.Needs):
			outcomes[format]++
		case format == "agent-custody" && strings.Contains(read.Refusal, "two members of one name"):
			// Go reads such a bundle, and fails it in a check that the page does not make.
		default:
			t.Errorf("%s: Go has %s %.3v (%v), the page has %s %.3v (%s)\n%.300q", name, format, leaves, err, read.Format, read.Needs, read.Refusal, content)
		}
	}
	t.Log(outcomes)
	return outcomes
}

func satisfies(leaves []checkpoint.Hash, needs [][]checkpoint.Hash) bool {
	unneeded := func(leaf checkpoint.Hash) bool { return !slices.Contains(slices.Concat(needs...), leaf) }
	unmet := func(choices []checkpoint.Hash) bool {
		return !slices.ContainsFunc(choices, func(leaf checkpoint.Hash) bool { return slices.Contains(leaves, leaf) })
	}
	return !slices.ContainsFunc(leaves, unneeded) && !slices.ContainsFunc(needs, unmet)
}

// awkward has the names, strings and numbers on which canonical forms differ.
const awkward = `{"10":1,"9":2,"09":3,"4294967295":4,"4294967294":5,"":6,"__proto__":7,"\ue000":8,"😀":9,"\ud800":10,"é":[null,true,{}],` +
	`"text":"<&>\u2028\u007f\u0001\b\/\\\"€😀\udc00",` +
	`"numbers":[0,-0,-0.0,1.0,1.50,100,1E2,1e21,1e16,1e-5,0.0001,1e-7,123456789012345678901,0.1000000000000000055,-2.5e-300,5e-324,1e+007]}`

func insert(content []byte, before, members string) []byte {
	if !bytes.Contains(content, []byte(before)) {
		panic("no " + before)
	}
	return bytes.Replace(content, []byte(before), []byte(members+","+before), 1)
}

func soundFiles() files {
	bundle, authorization := custodytest.NewIssuer().GatewayReceipt()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(2)
	legacy := chaintest.New("old", chaintest.NewKey())
	legacy.Legacy = true
	legacy.Add(2, chaintest.Set("credentialSubject.action.tool_name", "R&D <x>"))
	// As Python writes them.
	const fields = `"n":[-0.0,1.0,1e+16,1.5e-05,0.0001,1e+100,123456789012345678901],"prev":"","t":"\u20ac\u007f"`
	const respelt = `"t":"€\u007f","prev":"","n":[-0e0,1.00,10000000000000000.0,0.000015,1e-4,1E100,123456789012345678901]`
	const task = `{"receipt_id":"t1","agent_handle":"a","started_at":1,"ended_at":2,"platform":"p","status":"done"}`
	const event = `{"event_id":7,"event_hash":"%s","hash_version":4,"agent_id":"a","batch_id":3,"n":[1e99999999999,0e5]}`
	return files{
		"custody":            example("receipt.json"),
		"gateway":            bundle.JSON(),
		"authorization":      authorization.JSON(),
		"awkward custody":    insert(bundle.JSON(), `"payloadType"`, `"extra":`+awkward),
		"lone receipt":       chain.Receipts[0],
		"receipt lines":      chaintest.JSONL(chain.Receipts...),
		"receipt list":       chaintest.List(chain.Receipts...),
		"receipt export":     chaintest.Export("demo", chain.Receipts...),
		"joined receipts":    slices.Concat(chain.Receipts[0], []byte("\n\ufeff"), chain.Receipts[1], chain.Receipts[1]),
		"legacy receipts":    chaintest.JSONL(legacy.Receipts...),
		"unsigned nulls":     chaintest.JSONL(chain.Receipts[0].WithNulls(), chain.Receipts[1].WithNulls().With(chaintest.Set("x", []any{nil, map[string]any{"y": nil}}))),
		"awkward receipt":    insert(chain.Receipts[0], `"credentialSubject"`, `"extra":`+awkward),
		"liyagent":           example("liyagent-bundle.json"),
		"awkward liyagent":   insert(example("liyagent-bundle.json"), `"seq"`, `"extra":`+awkward),
		"recomputed numbers": fmt.Appendf(nil, `{"format":"liyagent-trust-ledger/1","receipt":{%s,"hash":"%x"}}`, respelt, sha256.Sum256([]byte("{"+fields+"}"))),
		"agentics":           example("agentics-receipts.json"),
		"awkward agentics":   insert(example("agentics-receipts.json"), `"event_id"`, `"extra":`+awkward),
		"agentics lines":     fmt.Appendf(nil, task+"\n"+event+"\n"+event, "opaque", "0x"+strings.ToUpper(naivetree.Leaf(1).String())),
	}
}

func resaved(sound files) files {
	cases := maps.Clone(sound)
	for name, content := range sound {
		var pretty bytes.Buffer
		if json.Indent(&pretty, content, "", "\t") == nil {
			cases[name+", indented"] = pretty.Bytes()
		}
		cases[name+", BOM and CRLF"] = slices.Concat([]byte("\ufeff\r\n"), bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n")), []byte("\r\n\r\n"))
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			cases[fmt.Sprint(name, ", UTF-16 ", order)] = must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().Bytes(content))
		}
	}
	return cases
}

func TestThePageAndGoReadReceiptsAlike(t *testing.T) {
	cases := resaved(soundFiles())
	outcomes := compareReaders(t, cases)
	if sum := outcomes["agent-custody"] + outcomes["agent-receipts"] + outcomes["liyagent"] + outcomes["agentics"]; sum != len(cases) {
		t.Errorf("of %d sound files: %v", len(cases), outcomes)
	}
}

func TestThePageAndGoJudgeDamageAlike(t *testing.T) {
	cases := files{}
	for i, text := range []string{
		"", "\n", "hello", "\xff\xfe\x00", "\x89PNG\x00", "[]", "{}", `{"@con`, `{"chainId":"a`, `{"envelope":"a letter"}`, `{"envelope":{"payl`,
		`{"chainId":"a","receipts":null}`, `[{"hash":"a","prev":"b"}]`, `{"properties":{"event_hash":{},"hash_version":{},"agent_id":{}}}`,
		`{"format":"liyagent-trust-ledger/2","receipts":[]}`, `{"format":"liyagent-trust-ledger/1","receipts":[]}`,
		`{"event_hash":"","hash_version":4,"agent_id":"a"}`, `{"receipt_id":"t","agent_handle":"a","platform":"p","status":"done"}`,
		`{"type":["AgentReceipt"],"n":1e999}`, strings.Repeat("[", 5000) + `"envelope"`, strings.Repeat(" ", 9000) + `"prev"`,
	} {
		cases[fmt.Sprint("oddity ", i)] = []byte(text)
	}
	random := rand.New(rand.NewPCG(1, 2))
	sound := soundFiles()
	for _, name := range slices.Sorted(maps.Keys(sound)) {
		content := sound[name]
		cases[name+", fenced"] = slices.Concat([]byte("```json\n"), content, []byte("\n```\n"))
		cases[name+", in a list"] = slices.Concat([]byte("["), content, []byte("]"))
		cases[name+", twice"] = slices.Concat(content, content)
		cases[name+", headless"] = content[1:]
		cases[name+", with a name twice"] = insert(content, `"`, `"x":1,"x":2`)
		for range 4 {
			at, stray := random.IntN(len(content)), "\"{}[],:\\\x00\xff\n0"[random.IntN(12)]
			cases[fmt.Sprint(name, ", cut at ", at)] = content[:at]
			cases[fmt.Sprint(name, ", zeros from ", at)] = slices.Concat(content[:at], make([]byte, 8))
			cases[fmt.Sprint(name, ", changed at ", at)] = slices.Concat(content[:at], []byte{stray}, content[at+1:])
		}
	}
	if outcomes := compareReaders(t, cases); outcomes["refused"] < len(cases)/2 || outcomes["file"] == 0 {
		t.Errorf("of %d files: %v", len(cases), outcomes)
	}
}

func TestThePageAndGoFindUnsignedContentAlike(t *testing.T) {
	s, b := newSite(t), newTab(t)
	list := chaintest.New("demo", chaintest.NewKey()).Add(2, chaintest.Set("n", []json.Number{"1152921504606847000"})).Receipts
	export := chaintest.Export("demo", list[0].WithNulls(), list[1])
	s.append(list[0].Leaf(), list[1].Leaf())
	b.open(s.url)
	for name, swap := range map[string][2]string{
		"":                  {"4242", "4242.0"},
		"Receipts":          {"{", `{"Receipts":[{}],`},
		"chainId":           {`"demo"`, `"other"`},
		"count":             {`"count": 2`, `"count": 3`},
		"proof.approved_by": {`"proofValue"`, `"approved_by":"cfo","proofValue"`},
		"n.0":               {"847000", "847099"},
	} {
		path := chaintest.Write(t, t.TempDir(), "export.json", bytes.Replace(export, []byte(swap[0]), []byte(swap[1]), 1))
		checks := must(receipt.Read(path))[0].Check(receipt.Options{}).Checks
		if last := checks[len(checks)-1]; (last.Status == receipt.Pass) != (name == "") || !strings.Contains(last.Detail, name) {
			t.Errorf("%s: Go has %+v", name, last)
		}
		if answer := b.choose(path); name == "" {
			answer.want(logged, "!vouches for what this file says")
		} else {
			answer.want("Logged, but not all that the file says", "says in “"+name+"”")
		}
	}
}

func TestThePageAndGoReadPublishedReceiptsAlike(t *testing.T) {
	cases := files{}
	type custodyCase struct {
		Name   string
		Bundle json.RawMessage
	}
	for _, c := range vectors.Load[struct{ Cases []custodyCase }](t, "agent-custody/receipts.json").Cases {
		cases[c.Name] = c.Bundle
	}
	err := filepath.WalkDir(vectors.Path(t, "agent-receipts"), func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(filepath.Ext(path), "json") {
			cases[path] = must(os.ReadFile(path))
		}
		return err
	})
	if outcomes := compareReaders(t, cases); err != nil || outcomes["agent-custody"] == 0 || outcomes["agent-receipts"] == 0 {
		t.Errorf("%v: %v", err, outcomes)
	}
}

// The browser's own parser is the judge of what is JSON, and of what it says.
func TestThePagesJSONReaderAgreesWithTheBrowsers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	seeds := []string{awkward, `[1,-0.5e+3,true,false,null]`, `{"a":{"b":[]},"a":"\u00e9\n"}`, `"x"`, `10`}
	strays := []rune("\"{}[],:\\/0019-+.eEutfn \t\r\n\x00\x1f\u00a0\ufeff😀")
	var texts []string
	for i := range 1500 {
		text := []rune(seeds[i%len(seeds)])
		for range 1 + random.IntN(2) {
			at := random.IntN(len(text) + 1)
			added := []rune{strays[random.IntN(len(strays))]}[:random.IntN(2)]
			text = slices.Replace(text, at, min(at+random.IntN(3), len(text)), added...)
		}
		texts = append(texts, string(text))
	}
	type readings struct{ Page, Browser string }
	sound := 0
	for i, got := range evaluate[[]readings](scriptsTab(t), `$1.map((text) => {
		const plain = (v) => isObject(v) ? Object.fromEntries([...v].map(([name, member]) => [name, plain(member)])) : Array.isArray(v) ? v.map(plain) : v instanceof Numeral ? Number(v.text) : v;
		const {value, fault} = parseJSON(text), Page = fault ? "" : JSON.stringify(plain(value));
		try { return {Page, Browser: JSON.stringify(JSON.parse(text))}; } catch { return {Page}; }
	})`, texts) {
		if got.Page != got.Browser {
			t.Errorf("%q: %+v", texts[i], got)
		} else if got.Page != "" {
			sound++
		}
	}
	if sound < len(texts)/10 || sound > len(texts)*9/10 {
		t.Errorf("%d of %d texts are JSON", sound, len(texts))
	}
}

func TestThePageAcceptsEveryProofOfSmallTreesAndNoOther(t *testing.T) {
	type proof struct {
		Size, Index         int
		Root, OldRoot, Leaf checkpoint.Hash
		Path, Consistency   []checkpoint.Hash
	}
	var proofs []proof
	for size := 1; size <= 18; size++ {
		leaves := naivetree.Range(0, size)
		for i := range size {
			proofs = append(proofs, proof{size, i, leaves.Tree().Root, leaves[:i].Tree().Root, leaves[i], leaves.Inclusion(i).Hashes, leaves.Consistency(i)})
		}
	}
	b := scriptsTab(t)
	wrong := evaluate[[]string](b, `Promise.all($1.map(async (p) => {
		const tree = {size: p.Size, root: p.Root}, old = {size: p.Index, root: p.OldRoot}, other = "0".repeat(64), path = p.Path ?? [];
		const spoilt = (hashes) => [[...hashes, other], ...hashes.map((_, i) => hashes.with(i, other)), ...hashes.map((_, i) => hashes.toSpliced(i, 1))];
		const good = [provesInclusion(tree, p.Index, p.Leaf, path)];
		const bad = [provesInclusion(tree, p.Index + 1, p.Leaf, path), ...spoilt(path).map((hashes) => provesInclusion(tree, p.Index, p.Leaf, hashes))];
		if (p.Index > 0) {
			good.push(provesExtension(old, tree, p.Consistency));
			bad.push(provesExtension({...old, root: other}, tree, p.Consistency), ...spoilt(p.Consistency).map((hashes) => provesExtension(old, tree, hashes)));
		}
		return (await Promise.all(good)).includes(false) || (await Promise.all(bad)).includes(true) ? [p.Index + " of " + p.Size] : [];
	})).then((all) => all.flat())`, proofs)
	if len(wrong) > 0 {
		t.Errorf("misjudged: %v", wrong)
	}
}
