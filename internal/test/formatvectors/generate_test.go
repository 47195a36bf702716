package formatvectors

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

const (
	logID, otherID                   = "example.com/log", "example.com/other"
	logKey, nextKey, thirdKey    key = "log", "next", "third"
	issuerKey, stranger, a, b, c key = "issuer", "stranger", "a", "b", "c"
	headType                         = "application/vnd.agent-custody.treehead+json"
	timestamp                        = "2026-01-02T03:04:05.600Z"
	description                      = "Test vectors for receiptlog's formats, which docs/formats.md describes. Hashes and bytes are lowercase hex. " +
		"The name of a bad entry says what is wrong. Trust none of these keys: each one's seed is the SHA-256 of \"receiptlog test key <word>\"."
)

var (
	seven = naivetree.Range(0, 7)
	tree  = seven.Tree()
	text  = checkpointText(logID, tree)
)

func generate() string {
	f := &file{text: "{\n  \"version\": 1,\n  \"description\": " + jsonOf(description)}
	for _, part := range []func(*file){files, receipts, slots, verifierKeys, inclusions, consistencies, treeHeads, checkpoints, quorums, handovers, proofFiles, trustFiles} {
		part(f)
	}
	return f.text + "\n  ]\n}\n"
}

func (f *file) addLeaves(name, content, fileName, format string, leaves ...string) {
	var hashes []hash
	for _, text := range leaves {
		hashes = append(hashes, leaf(text))
	}
	f.add("leaves", name, "content", hexOf(content), "fileName", fileName, "format", format, "leafHashes", hashes)
}

func files(f *file) {
	for _, plain := range [][2]string{{"an empty file", ""}, {"text with CRLF", "one\r\ntwo\r\n"}, {"binary", "\x00\xff\xfe\n"}, {"JSON that is no receipt", `{"b": 1.0, "a": 2}`}} {
		f.addLeaves(plain[0], plain[1], "file.dat", "file", digest(plain[1]))
	}
	add := func(name, content string, each ...string) {
		for i, line := range each {
			each[i] = "receiptlog-line/1 " + digest(line)
		}
		f.addLeaves(name, content, "events.jsonl", "jsonl", each...)
	}
	wide := "\xff\xfe"
	for _, unit := range slices.Concat(utf16.Encode([]rune(`["😀"]`+"\n"+`["`)), []uint16{0xd800, '"', ']', '\n'}) {
		wide += string([]byte{byte(unit), byte(unit >> 8)})
	}
	add("lines, which keep their spaces", "{\"b\":1, \"a\":2}\n {} \n", `{"b":1, "a":2}`, " {} ")
	add("lines with a byte order mark, CRLF, CR and blank lines", "\ufeff{}\r\n \t\r\n[1]\r[2]\n\n", "{}", "[1]", "[2]")
	add("lines in UTF-16, with a lone surrogate", wide, `["😀"]`, "[\"\xed\xa0\x80\"]")
	add("a last line with no end that is JSON", "{}\n[1]", "{}", "[1]")
	add("a last line with no end that is cut short", "{}\n[1", "{}")
	add("a last line with no end that is a number", "{}\n12", "{}")
}

func receipts(f *file) {
	// One object as it is written, and in each format's canonical form.
	const (
		written = `{"b": [1.0, -1.50, 1E21, 1e-7, -0, 100], "\uff5e": "\u00e9\/<\u007f", "\ud83d\ude00": "\u0001\n", "10": true, "9": false}`
		numbers = `"b":[1,-1.5,1e+21,1e-7,0,100],"😀":"\u0001\n","～":"é/<` + "\x7f" + `"}`
		rfc8785 = `{"10":true,"9":false,` + numbers
		custody = `{"9":false,"10":true,` + numbers
		held    = `{"10":true,"9":false,"b":[1e0,-15e-1,1e21,1e-7,0,1e2],"\uff5e":"\u00e9/<\u007f","\ud83d\ude00":"\u0001\n"}`
	)
	chained := func(sequence int, previous, extra, canonical string) (receipt, leaf string) {
		form := `{"@context":["https://www.w3.org/ns/credentials/v2","https://agentreceipts.ai/context/v2"],"credentialSubject":{"action":{"id":"act_%[1]d",` +
			`"risk_level":"low","timestamp":"` + timestamp + `","type":"test.read"},"chain":{"chain_id":"test","previous_receipt_hash":%[2]s,"sequence":%[1]d},` +
			`"outcome":{"status":"success"},"principal":{"id":"did:user:test"}},"id":"urn:receipt:%[1]d","issuanceDate":"` + timestamp + `",` +
			`"issuer":{"id":"did:agent:test","runtime":%[3]s},"type":["VerifiableCredential","AgentReceipt"],"version":"0.5.0"}`
		signed := fmt.Sprintf(form, sequence, previous, canonical)
		proof := fmt.Sprintf(`{"proof": {"type": "Ed25519Signature2020", "created": %q, "proofPurpose": "assertionMethod", "verificationMethod": "did:agent:test#k1", "proofValue": "u%s"}, `,
			timestamp, base64.RawURLEncoding.EncodeToString([]byte(issuerKey.sign(signed))))
		return proof + fmt.Sprintf(form, sequence, previous, extra)[1:], digest(signed)
	}
	first, firstLeaf := chained(1, "null", written, rfc8785)
	second, secondLeaf := chained(2, jsonOf(firstLeaf), "{ }", "{}")
	f.addLeaves("an Agent Receipt with awkward keys, numbers and escapes", first, "receipt.json", "agent-receipts", firstLeaf)
	f.addLeaves("a chain of two Agent Receipts", lines(first, second), "receipts.jsonl", "agent-receipts", firstLeaf, secondLeaf)

	bundle := func(kind, predicate, extra, canonical string) (bundle, leafText string) {
		e := envelope("application/vnd.in-toto+json", `{"_type":"https://in-toto.io/Statement/v1","predicate":{`+predicate+
			`"receiptId":"r1","timestamp":"`+timestamp+`"},"predicateType":"https://agent-custody.dev/`+kind+`","subject":[]}`, issuerKey)
		leafText = fmt.Sprintf(`{%s"payload":%q,"payloadType":%q,"signatures":[{"keyid":%q,"sig":%q}]}`, canonical, e.Payload, e.PayloadType, issuerKey.id(), e.Signatures[0].Sig)
		head := envelope(headType, headPayload(naivetree.Leaves{leaf(leafText)}.Tree()), logKey)
		return fmt.Sprintf(`{"envelope": %s%s}, "treeHead": %s, "inclusion": {"leafIndex": 0, "treeSize": 1, "hashes": []}}`, strings.TrimSuffix(jsonOf(e), "}"), extra, jsonOf(head)), leafText
	}
	permit, permitLeaf := bundle("authorization/v0.1", "", "", "")
	both, bothLeaf := bundle("receipt/v0.2", `"authorization":`+permit+",", "", "")
	plain, plainLeaf := bundle("receipt/v0.2", "", "", "")
	awkward, awkwardLeaf := bundle("receipt/v0.2", "", `, "lone": "\uD800", "extra": `+written, `"extra":`+custody+`,"lone":"\ud800",`)
	f.addLeaves("an agent-custody receipt", plain, "r1.json", "agent-custody", plainLeaf)
	f.addLeaves("an agent-custody receipt with a byte order mark and CRLF", "\ufeff"+plain+"\r\n", "r1.json", "agent-custody", plainLeaf)
	f.addLeaves("an agent-custody envelope with index keys, numbers and a lone surrogate", awkward, "r1.json", "agent-custody", awkwardLeaf)
	f.addLeaves("an agent-custody authorization", permit, "r1.authorization.json", "agent-custody-authorization", permitLeaf)
	f.addLeaves("an agent-custody receipt that holds its authorization", both, "r1.json", "agent-custody", permitLeaf, bothLeaf)

	stated, fields := sum("stated").String(), `{"cost":1.5,"prev":"","seq":1,"tool":"caf\u00e9"}`
	ledger := func(receipt string) string {
		return `{"manifest": {"format": "liyagent-trust-ledger/1"}, "receipts": [` + receipt + `]}`
	}
	f.addLeaves("a Liyagent receipt whose hash can be recomputed", ledger(`{"tool": "café", "seq": 1, "prev": "", "cost": 1.50, "hash": "`+sum(fields).String()+`"}`),
		"ledger.json", "liyagent", digest(fields))
	f.addLeaves("a held Liyagent receipt with awkward keys, numbers and a lone surrogate", ledger(`{"seq": 1, "prev": "", "lone": "\uD800", "hash": "`+stated+`", "extra": `+written+`}`),
		"ledger.json", "liyagent", "receiptlog-held/1 liyagent "+digest(`{"extra":`+held+`,"hash":"`+stated+`","lone":"\ud800","prev":"","seq":1e0}`), "sha256:"+stated)
	for _, each := range [][3]string{{"an Agentics receipt with an anchor batch, awkward keys and numbers", stated, "sha256:" + stated}, {"an Agentics receipt whose hash is not hex", "opaque", digest("opaque")}} {
		f.addLeaves(each[0], `{"hash_version": 1, "event_id": "e1", "anchor_batch": "b7", "event_hash": "`+each[1]+`", "agent_id": "test", "extra": `+written+`}`, "event.json", "agentics",
			"receiptlog-held/1 agentics "+digest(`{"agent_id":"test","event_hash":"`+each[1]+`","event_id":"e1","extra":`+held+`,"hash_version":1e0}`), each[2])
	}
}

func slots(f *file) {
	add := func(name, format string, key hash, sequence uint64, id string) {
		f.add("slots", name, "format", format, "key", key, "sequence", sequence, "id", id, "slot", sum(lines("receiptlog slot v1", format)+string(key[:])+bigEndian(sequence)+id))
	}
	issuer := sum(issuerKey.raw())
	add("a chain's first receipt", "agent-receipts", issuer, 1, "test")
	add("a sequence past 32 bits, and an id that is not ASCII", "agent-receipts", issuer, 1<<53-1, "café 😀")
	add("an agent-custody receipt", "agent-custody", issuer, 1, "r1")
	add("a file's third line", "jsonl", leaf("receiptlog-line/1 "+digest("{}")), 3, "")
	add("a rotation's first record", "predecessor", sum(nextKey.raw()), 0, "")
	add("a rotation's second record", "successor", issuer, 0, "")
	trail := sum("receiptlog trail v1\n" + issuerKey.raw())
	for _, position := range []uint64{1, 1<<32 + 258, 1<<47 - 1} {
		for slot, words := range []string{"no slot", "a slot"} {
			f.add("markers", fmt.Sprintf("position %d with %s", position, words), "publicKey", hexOf(issuerKey.raw()), "trail", trail, "position", position, "slotted", slot == 1,
				"marker", hexOf("rltrail1"+string(trail[:18])+bigEndian(uint64(slot)<<47 | position)[2:]))
		}
	}
}

func verifierKeys(f *file) {
	plus := key("plus")
	for !strings.Contains(b64([]byte(asLog+plus.raw())), "+") {
		plus += "+"
	}
	good := func(name, id string, k key) {
		f.add("verifierKeys", name, "text", k.vkey(id), "valid", true, "logId", id, "publicKey", hexOf(k.raw()), "keyId", k.id())
	}
	bad := func(name, text string) { f.add("verifierKeys", name, "text", text, "valid", false) }
	good("a log's key", logID, logKey)
	good("a log id that is not ASCII", "example.com/café", logKey)
	good("a plus sign in the base64", logID, plus)
	bad("the hash is for another name", swap(logKey.vkey(otherID), otherID, logID))
	bad("no name", logKey.vkey(""))
	bad("a space in the name", logKey.vkey("example log"))
	bad("no hash", logID+"+"+b64([]byte(asLog+logKey.raw())))
	bad("a key of 31 bytes", vkey(logID, asLog+logKey.raw()[1:]))
	bad("a key of 33 bytes", vkey(logID, asLog+logKey.raw()+"x"))
	bad("a witness's type of key", vkey(logID, asWitness+logKey.raw()))
	bad("not base64", logKey.vkey(logID)+"!")
}

// damaged calls add with each way to spoil a proof.
func damaged(proof []hash, add func(name string, proof []hash)) {
	add("a hash is wrong", append([]hash{sum("wrong")}, proof[1:]...))
	add("two hashes are swapped", append([]hash{proof[1], proof[0]}, proof[2:]...))
	add("the last hash is missing", proof[:len(proof)-1])
	add("a hash too many", append(slices.Clone(proof), proof[0]))
	add("no hashes", []hash{})
}

func inclusions(f *file) {
	add := func(name string, leaf hash, index int, tree checkpoint.Tree, proof []hash, valid bool) {
		f.add("inclusionProofs", name, "leafHash", leaf, "index", index, "treeSize", tree.Size, "rootHash", tree.Root, "hashes", proof, "valid", valid)
	}
	for _, each := range [][2]int{{0, 1}, {0, 2}, {1, 2}, {2, 3}, {0, 7}, {3, 7}, {4, 7}, {6, 7}, {7, 8}, {256, 257}, {617, 1000}} {
		index, leaves := each[0], naivetree.Range(0, each[1])
		add(fmt.Sprintf("leaf %d of %d", index, len(leaves)), leaves[index], index, leaves.Tree(), leaves.Inclusion(index).Hashes, true)
	}
	// A tree too large to build: its last leaf has one sibling, the root of all the others.
	add("an index past 32 bits", seven[1], 1<<40, checkpoint.Tree{Size: 1<<40 + 1, Root: seven[:2].Tree().Root}, seven[:1], true)
	proof := seven.Inclusion(3).Hashes
	damaged(proof, func(name string, proof []hash) { add(name, seven[3], 3, tree, proof, false) })
	add("another leaf", seven[2], 3, tree, proof, false)
	add("another index", seven[3], 2, tree, proof, false)
	add("an index that is right only in its low 32 bits", seven[3], 1<<32+3, tree, proof, false)
	add("another root", seven[3], 3, checkpoint.Tree{Size: 7, Root: sum("wrong")}, proof, false)
	add("a size that needs a longer proof", seven[3], 3, checkpoint.Tree{Size: 9, Root: tree.Root}, proof, false)
	add("the index equals the size", seven[0], 1, seven[:1].Tree(), []hash{}, false)
	add("the tree is empty", sum(""), 0, seven[:0].Tree(), []hash{}, false)
}

func consistencies(f *file) {
	add := func(name string, old, next checkpoint.Tree, proof []hash, valid bool) {
		f.add("consistencyProofs", name, "oldSize", old.Size, "oldRoot", old.Root, "newSize", next.Size, "newRoot", next.Root, "hashes", proof, "valid", valid)
	}
	for _, each := range [][2]int{{0, 0}, {0, 7}, {1, 2}, {1, 7}, {3, 7}, {4, 7}, {6, 7}, {7, 7}, {7, 8}, {256, 257}, {617, 1000}} {
		old, leaves := each[0], naivetree.Range(0, each[1])
		add(fmt.Sprintf("from %d to %d", old, len(leaves)), leaves[:old].Tree(), leaves.Tree(), leaves.Consistency(old), true)
	}
	three, proof, fork := seven[:3].Tree(), seven.Consistency(3), naivetree.Range(1, 8)
	damaged(proof, func(name string, proof []hash) { add(name, three, tree, proof, false) })
	add("another old root", fork[:3].Tree(), tree, proof, false)
	add("another old root, whose size is a power of two", fork[:4].Tree(), tree, seven.Consistency(4), false)
	add("another new root", three, fork.Tree(), proof, false)
	add("the tree shrinks", tree, three, proof, false)
	add("one size with two roots", tree, fork.Tree(), []hash{}, false)
	add("hashes between equal trees", tree, tree, proof, false)
	add("hashes from the empty tree", seven[:0].Tree(), tree, proof, false)
	add("an empty tree with a wrong root", checkpoint.Tree{Root: sum("wrong")}, tree, []hash{}, false)
}

func headPayload(tree checkpoint.Tree) string {
	return fmt.Sprintf(`{"log":%q,"rootHash":"%s","timestamp":%q,"treeSize":%d}`, logID, tree.Root, timestamp, tree.Size)
}

// signedTree adds an entry for a signed form. It is valid if it is given the tree that it states.
func (f *file) signedTree(list, name, member string, form any, states ...checkpoint.Tree) {
	members := []any{"logKey", logKey.vkey(logID), member, form, "valid", states != nil}
	for _, tree := range states {
		members = append(members, "treeSize", tree.Size, "rootHash", tree.Root)
	}
	f.add(list, name, members...)
}

func treeHeads(f *file) {
	add := func(name string, e checkpoint.Envelope, states ...checkpoint.Tree) {
		f.signedTree("treeHeads", name, "envelope", e, states...)
	}
	payload, largest := headPayload(tree), checkpoint.Tree{Size: 1<<53 - 1, Root: tree.Root}
	edited := func(old, instead string) checkpoint.Envelope {
		return envelope(headType, swap(payload, old, instead), logKey)
	}
	add("a head", envelope(headType, payload, logKey), tree)
	add("the empty tree", envelope(headType, headPayload(seven[:0].Tree()), logKey), seven[:0].Tree())
	add("the largest size", envelope(headType, headPayload(largest), logKey), largest)
	add("an unknown member that is not ASCII", edited("{", `{"note": "café", `), tree)
	add("a stranger's bad signature comes first", spoilt(envelope(headType, payload, stranger, logKey), 0), tree)
	add("a bad signature", spoilt(envelope(headType, payload, logKey), 0))
	add("the key's first signature is bad, and its second good", spoilt(envelope(headType, payload, logKey, logKey), 0))
	add("only a stranger's signature", envelope(headType, payload, stranger))
	add("no signature", envelope(headType, payload))
	add("the type of a lookup statement", envelope("application/vnd.receiptlog.lookup.v1+json", payload, logKey))
	add("another log's head", edited(logID, otherID))
	add("a size of 2^53", edited(":7}", ":9007199254740992}"))
	add("a negative size", edited(":7}", ":-7}"))
	add("a fractional size", edited(":7}", ":7.5}"))
	add("the size is a string", edited(":7}", `:"7"}`))
	add("treeSize is in lower case", edited("treeSize", "treesize"))
	add("the root is in upper case", edited(tree.Root.String(), strings.ToUpper(tree.Root.String())))
	add("the payload is not JSON", edited("}", ""))
}

func checkpoints(f *file) {
	add := func(name, note string, states ...checkpoint.Tree) {
		f.signedTree("checkpoints", name, "text", note, states...)
	}
	note, badLine := logKey.note(text), logKey.logLine(logID, "something else\n")
	add("a checkpoint", note, tree)
	add("the empty tree", logKey.note(checkpointText(logID, seven[:0].Tree())), seven[:0].Tree())
	add("a stranger's bad line comes first", text+"\n"+stranger.logLine(logID, "something else\n")+logKey.logLine(logID, text), tree)
	add("an extension line", logKey.note(text+"extension\n"), tree)
	add("the size was changed after signing", swap(note, "\n7\n", "\n8\n"))
	add("a good line and a bad one by the log's key", note+badLine)
	add("only a stranger's signature", stranger.note(text))
	add("signed under another name", text+"\n"+logKey.logLine(otherID, text))
	add("another log's origin", logKey.note(checkpointText(otherID, tree)))
	add("no signature", text+"\n")
	add("no final line feed", strings.TrimSuffix(note, "\n"))
	add("CRLF", strings.ReplaceAll(note, "\n", "\r\n"))
	add("a hyphen for the dash", swap(note, "—", "-"))
	add("a leading zero in the size", logKey.note(swap(text, "\n7\n", "\n07\n")))
	add("a size of 2^53", logKey.note(checkpointText(logID, checkpoint.Tree{Size: 1 << 53, Root: tree.Root})))
	add("a root of 31 bytes", logKey.note(lines(logID, "7", b64(tree.Root[1:]))))
}

var (
	logLine    = "log " + logKey.vkey(logID) + "\n"
	witnesses  = logLine + a.witness() + b.witness() + c.witness()
	twoOfThree = witnesses + lines("group most 2 a b c", "quorum most")
	nested     = witnesses + lines("group either any a b", "group both all either c", "quorum both")
)

func quorums(f *file) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	add := func(name, trust, more string, met bool) {
		f.add("quorums", name, "trust", trust, "checkpoint", logKey.note(text)+more, "now", now, "met", met)
	}
	by := func(k key) string { return k.cosign(text, now.Add(-time.Hour)) }
	add("no witness is needed", logLine+"quorum none\n", "", true)
	add("two of three", twoOfThree, by(c)+by(a), true)
	add("only one of three", twoOfThree, by(a), false)
	add("one witness twice", twoOfThree, by(a)+a.cosign(text, now), false)
	add("the second is not listed", twoOfThree, by(a)+by(stranger), false)
	add("nested groups", nested, by(b)+by(c), true)
	add("nested groups with only the inner one", nested, by(a)+by(b), false)
	add("nested groups without the inner one", nested, by(c), false)
	add("a cosignature five minutes ahead", twoOfThree, by(a)+b.cosign(text, now.Add(5*time.Minute)), true)
	add("a cosignature from the future", twoOfThree, by(a)+b.cosign(text, now.Add(5*time.Minute+time.Second)), false)
	add("a cosignature from the future that is not needed", twoOfThree, by(a)+by(b)+c.cosign(text, now.Add(time.Hour)), true)
	add("a cosignature with the time zero", twoOfThree, by(a)+b.cosign(text, time.Unix(0, 0)), false)
	add("a bad cosignature by a listed witness, beside a quorum", twoOfThree, by(a)+by(b)+c.cosign("something else\n", now), false)
	add("a bad cosignature by a stranger", twoOfThree, by(a)+by(b)+stranger.cosign("something else\n", now), true)
	add("a witness with the log's key", logKey.witness()+"quorum log\n", by(logKey), false)
	add("a witness with the log's next key, which signs too", logLine+nextKey.witness()+"quorum next\n", nextKey.logLine(logID, text)+by(nextKey), false)
}

func handovers(f *file) {
	const kind = "application/vnd.receiptlog.handover.v1+json"
	payload := func(from, to key, size int) string {
		return swap(headPayload(seven[:size].Tree()), "{", fmt.Sprintf(`{"from":%q,"to":%q,`, from.pem(), to.pem()))
	}
	step := func(from, to key, size int) checkpoint.Envelope {
		return envelope(kind, payload(from, to, size), from, to)
	}
	add := func(name string, known, current key, each ...checkpoint.Envelope) {
		members := []any{"logKey", known.vkey(logID), "handovers", append([]checkpoint.Envelope{}, each...), "valid", current != ""}
		if current != "" {
			members = append(members, "currentKey", current.vkey(logID))
		}
		f.add("handovers", name, members...)
	}
	first, second, stated := step(logKey, nextKey, 3), step(nextKey, thirdKey, 7), payload(logKey, nextKey, 3)
	add("none", logKey, logKey)
	add("one", logKey, nextKey, first)
	add("two", logKey, thirdKey, first, second)
	add("two, newest first", logKey, thirdKey, second, first)
	add("the newest key is the known one", thirdKey, thirdKey, first, second)
	add("the old key did not sign", logKey, "", envelope(kind, stated, nextKey))
	add("the new key did not sign", logKey, "", envelope(kind, stated, logKey))
	add("the old key's signature is bad", logKey, "", spoilt(first, 0))
	add("the new key's signature is bad", logKey, "", spoilt(first, 1))
	add("the type of a tree head", logKey, "", envelope(headType, stated, logKey, nextKey))
	add("another log's handover", logKey, "", envelope(kind, swap(stated, logID, otherID), logKey, nextKey))
	add("nothing ties it to the known key", logKey, "", second)
	add("a key hands over to itself", logKey, "", step(logKey, logKey, 3))
	add("a key hands over twice", logKey, "", first, step(logKey, thirdKey, 7))
	add("a retired key comes back", logKey, "", first, step(nextKey, logKey, 7))
	add("the tree shrinks", logKey, "", first, step(nextKey, thirdKey, 2))
}

func proofFiles(f *file) {
	add := func(name string, leaf hash, text string, valid bool) {
		f.add("proofFiles", name, "logKey", logKey.vkey(logID), "leafHash", leaf, "text", text, "valid", valid)
	}
	write := func(index int, proof []hash, note string) string {
		out := lines("c2sp.org/tlog-proof@v1", fmt.Sprint("index ", index))
		for _, h := range proof {
			out += b64(h[:]) + "\n"
		}
		return out + "\n" + note
	}
	proof, note := seven.Inclusion(3).Hashes, logKey.note(text)
	good := write(3, proof, note)
	add("a proof", seven[3], good, true)
	add("a tree of one leaf", seven[0], write(0, nil, logKey.note(checkpointText(logID, seven[:1].Tree()))), true)
	add("an extra line", seven[3], swap(good, "index", "extra aGludA==\nindex"), true)
	add("CRLF, and blank lines around it", seven[3], strings.ReplaceAll("\n"+good+"\n", "\n", "\r\n"), true)
	damaged(proof, func(name string, proof []hash) { add(name, seven[3], write(3, proof, note), false) })
	add("another leaf", seven[2], good, false)
	add("another index", seven[3], write(2, proof, note), false)
	add("a negative index", seven[3], write(-3, proof, note), false)
	add("another version", seven[3], swap(good, "@v1", "@v2"), false)
	add("a hash of 31 bytes", seven[3], swap(good, b64(proof[0][:]), b64(proof[0][1:])), false)
	add("a stranger's checkpoint", seven[3], write(3, proof, stranger.note(text)), false)
	add("no checkpoint", seven[3], write(3, proof, ""), false)
}

func trustFiles(f *file) {
	add := func(name, text string, valid bool) { f.add("trustFiles", name, "text", text, "valid", valid) }
	const none = "quorum none\n"
	issuer := func(name string, k key) string { return "issuer " + name + " " + hexOf(k.raw()) + "\n" }
	add("a log alone", logLine+none, true)
	add("nested groups", nested, true)
	add("no log line", a.witness()+"quorum a\n", true)
	add("comments, tabs, URLs, CRLF and capitals", "# ours\r\n\r\nLOG\t"+logKey.vkey(logID)+" https://example.com/log\r\n"+swap(a.witness(), "\n", " https://a.example\r\n")+"Quorum a", true)
	add("two logs under one key", logLine+"log "+logKey.vkey(otherID)+"\n"+none, true)
	add("an issuer with two keys", logLine+issuer("agent", issuerKey)+"issuer agent "+b64(nextKey.der())+"\n"+none, true)
	add("no quorum line", witnesses, false)
	add("two quorum lines", twoOfThree+none, false)
	add("an unknown keyword", "trust everyone\n"+none, false)
	add("a lone carriage return", "# ours\r"+logLine+none, false)
	add("a name is used before its line", "quorum a\n"+a.witness(), false)
	add("a name is defined twice", witnesses+lines("group a any b c", "quorum a"), false)
	add("a witness is called none", key("none").witness()+none, false)
	add("a threshold of zero", swap(twoOfThree, "most 2", "most 0"), false)
	add("a threshold above the members", swap(twoOfThree, "most 2", "most 4"), false)
	add("a member is listed twice", swap(twoOfThree, "a b c", "a b a"), false)
	add("a witness is in two groups", swap(nested, "either c", "either a"), false)
	add("two witnesses have one key", a.witness()+"witness twin "+vkey("twin.example", asWitness+a.raw())+"\n"+none, false)
	add("a witness has the log's key", logLine+logKey.witness()+none, false)
	add("an issuer has the log's key", logLine+issuer("agent", logKey)+none, false)
	add("two issuers have one key", issuer("agent", issuerKey)+issuer("other", issuerKey)+none, false)
	add("a log's key has another name's hash", swap(logLine, logID, otherID)+none, false)
}
