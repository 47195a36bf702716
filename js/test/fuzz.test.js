// Spoilt input may give only a result or one of the package's errors. The good inputs come on standard input.
// FUZZ_SEED and FUZZ_ROUNDS make another or a longer run.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { CheckFailedError, InputError, UnansweredError } from "../src/base/errors.js";
import { readZip, writeZip } from "../src/files/zip.js";
import { importKeys } from "../src/formats/keys.js";
import { Server } from "../src/log/server.js";
import { Numeral, parseJSON } from "../src/receipts/json.js";
import { loadTrust } from "../src/trust/trust.js";
import { verify } from "../src/verify/verify.js";

const given = await json(process.stdin);
const { vectors, logKey, issuerKeys } = given;
const decoded = (files) => Object.values(files).map((content) => Buffer.from(content, "base64"));
const valid = (list) => vectors[list].filter((entry) => entry.valid);
const clock = { now: () => given.now, sleep: assert.fail };
const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 1);

let state;
/** Is xorshift32. Each test seeds it, so that one can be run alone. */
function below(limit) {
  state ^= state << 13;
  state ^= state >>> 17;
  state ^= state << 5;
  return (state >>> 0) % limit;
}
const pick = (list) => list[below(list.length)];
const seeded = (name, work) => test(name, () => ((state = 0x9e3779b9 ^ Number(process.env.FUZZ_SEED ?? 0)), work()));

const STRAYS = [..."\"{}[],:\\/0019-+=.eEutfn# \t\r\n\0\x1f\u00a0\ufeff😀"].map((text) => Buffer.from(text)).concat([1, 2, 4, 8].flatMap((size) => [Buffer.alloc(size), Buffer.alloc(size, 0xff)]));
const JUNK = ["null", "true", "0", "-1", "1.5", "1e999", "9007199254740993", '""', '"x"', '"\\ud800"', '"__proto__"', '"275760-09-14T00:00:00Z"', "[]", "[null]", "{}", '{"toString":0}', '[{"toString":0}]'];

/** Overwrites, inserts, drops, repeats or cuts. */
function spoilBytes(bytes) {
  const [at, stray] = [below(bytes.length + 1), below(4) ? pick(STRAYS) : Buffer.of(below(256))];
  const [added, dropped] = pick([[stray, stray.length], [stray, stray.length], [stray, 0], [Buffer.of(), 1 + below(9)], [bytes.subarray(below(at + 1), at), 0], [Buffer.of(), below(2) ? Infinity : 1]]);
  const spoilt = Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + dropped)]);
  return below(3) ? spoilt : spoilBytes(spoilt);
}

/** Puts junk in the place of one value, also inside an envelope's payload, so that the text stays JSON. */
function spoilValue(text) {
  const places = [];
  const root = JSON.parse(text, function (name, value) {
    if (name) places.push([this, name]);
    return value;
  });
  const payloads = places.filter(([holder, name]) => name === "payload" && typeof holder[name] === "string");
  const inner = payloads.length > 0 && below(2);
  const [holder, name] = pick(inner ? payloads : places);
  holder[name] = inner ? Buffer.from(spoilValue(Buffer.from(holder[name], "base64").toString())).toString("base64") : below(8) ? "JUNK" : undefined;
  return JSON.stringify(root).replace('"JUNK"', pick(JUNK));
}

function spoilJSON(bytes) {
  const lines = bytes.toString().trimEnd().split(/\n(?=[{[])/);
  const at = below(lines.length);
  try {
    return below(4) ? Buffer.from(`${lines.with(at, spoilValue(lines[at])).join("\n")}\n`) : spoilBytes(bytes);
  } catch {
    return spoilBytes(bytes); // it is no JSON
  }
}

/** @param {(Buffer | string)[]} seeds @param {(bytes: Buffer) => Promise<unknown>} read */
function fuzz(name, rounds, seeds, read, spoil = spoilBytes) {
  seeded(name, async () => {
    const faults = new Map();
    for (const seed of seeds) await read(Buffer.from(seed));
    for (let round = 0; round < rounds * ROUNDS; round++) {
      const input = await spoil(Buffer.from(seeds[round % seeds.length]));
      const isOwn = (error) => [InputError, CheckFailedError, UnansweredError].some((kind) => error instanceof kind);
      await read(input).catch((error) => isOwn(error) || faults.set(error.stack.split("\n", 3).join(" "), round));
    }
    assert.deepEqual([...faults], []);
  });
}

const unzip = (bytes) => Promise.all(readZip(bytes).map(async ({ name, content }) => [name, Buffer.from(await content())]));

test("zips of Go's are read, and one of ours", async () => {
  const files = Object.entries(given.zipped).map(([name, content]) => [name, Buffer.from(content, "base64")]);
  for (const zip of [...decoded(given.zips), Buffer.from(given.crowdedZip, "base64")]) {
    const entries = readZip(zip);
    assert.ok([files.length, 1 << 16].includes(entries.length));
    assert.deepEqual(await Promise.all(entries.slice(0, files.length).map(async ({ name, content }) => [name, Buffer.from(await content())])), files);
  }
  assert.deepEqual(await unzip(writeZip([{ name: "a", content: "é" }])), [["a", Buffer.from("é")]]);
});

fuzz("zip", 1500, decoded(given.zips), async (bytes) => unzip(bytes));

const offline = (files, options) => verify(files, { logKey, clock, fetch: assert.fail, ...options });
const sealed = (pack) => Buffer.concat([pack.subarray(0, -64), Buffer.from(createHash("sha256").update(pack.subarray(0, -64)).digest("hex"))]);

/** Mostly spoils an entry and mends the checksums, to get past them. */
async function spoilPack(pack) {
  if (!below(5)) return sealed(spoilBytes(pack));
  const entries = await unzip(pack);
  const entry = pick(entries);
  entry[1] = spoilJSON(entry[1]);
  return packOf(entries);
}

function packOf(entries) {
  const comment = `receiptlog-pack sha256:${"0".repeat(64)}`;
  return sealed(Buffer.concat([zipOf(entries), Buffer.of(comment.length, 0), Buffer.from(comment)]));
}

/** Ends before the comment's length. writeZip takes only text. */
function zipOf(entries) {
  const number = (value, size) => Buffer.from(Uint32Array.of(value).buffer, 0, size);
  const [stored, listed] = [[], []];
  for (const [name, content] of entries) {
    const sums = gzipSync(content).subarray(-8); // its CRC and its size
    const header = Buffer.concat([Buffer.alloc(10), sums, sums.subarray(4), number(name.length, 4)]);
    listed.push(Buffer.from("PK\x01\x02\0\0"), header, Buffer.alloc(10), number(Buffer.concat(stored).length, 4), Buffer.from(name));
    stored.push(Buffer.from("PK\x03\x04"), header, Buffer.from(name), content);
  }
  const [files, list] = [Buffer.concat(stored), Buffer.concat(listed)];
  return Buffer.concat([files, list, Buffer.from("PK\x05\x06\0\0\0\0"), number(entries.length, 2), number(entries.length, 2), number(list.length, 4), number(files.length, 4)]);
}

// What is spoilt until it is no pack would be put to the trust file's log.
const noLog = async () => new Response("", { status: 404 });
const checkPack = (content) => offline([{ name: "a.pack", content }], { fetch: noLog, logKey: undefined, trust: given.trust, issuerKeys: issuerKeys.slice(0, 1), complete: "issuer" });

test("the packs are sound, also when zipped again", async () => {
  for (const pack of decoded(given.packs)) assert.equal((await checkPack(packOf(await unzip(pack)))).verdict, "VERIFIED");
});

// A whole tree takes far longer to check.
const [small, whole] = decoded(given.packs);
fuzz("small pack", 150, [small], checkPack, spoilPack);
fuzz("whole pack", 20, [whole], checkPack, spoilPack);
fuzz("trust file", 500, valid("trustFiles").map(({ text }) => text), (text) => loadTrust({ trust: `${text}` }));
fuzz("verifier key", 300, valid("verifierKeys").map(({ text }) => text), (text) => loadTrust({ logKey: `${text}` }));

const RAW = Buffer.from("d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a", "hex");
const after = (prefix) => Buffer.concat([Buffer.from(prefix, "hex"), RAW]).toString("base64");
const PEM = `-----BEGIN PUBLIC KEY-----\n${after("302a300506032b6570032100")}\n-----END PUBLIC KEY-----\n`;
const JWK = { kty: "OKP", crv: "Ed25519", x: RAW.toString("base64url") };
const KEYS = [
  PEM, JSON.stringify(PEM), btoa(PEM), RAW.toString("hex"), after(""), JSON.stringify(JWK), JSON.stringify({ keys: [JWK] }),
  "did:key:z6MktwupdmLXVVqTzCw4i46r4uGyosGXRnR3XjN4Zq7oMMsw", `ssh-ed25519 ${after("0000000b7373682d6564323535313900000020")} me`,
];

test("each form gives the same key", async () => {
  for (const text of KEYS) assert.deepEqual((await importKeys(text)).map(({ raw }) => Buffer.from(raw)), [RAW], text);
});
fuzz("keys", 1000, KEYS, (text) => importKeys(`${text}`), spoilJSON);

const [{ logKey: vectorKey, leafHash }] = vectors.proofFiles;
const log = (await loadTrust({ logKey: vectorKey, trust: vectors.quorums[1].trust })).identify("example.com/log", []);
const asJSON = (read) => async (text) => {
  // This is how a log's answer reaches the parsers.
  const server = new Server("https://log.invalid", { fetch: async () => new Response(text) }, clock);
  return read(await server.ask("any"));
};

fuzz("note", 600, [...valid("checkpoints").map(({ text }) => text), vectors.quorums[1].checkpoint], (text) => log.open({ checkpoint: `${text}` }));
fuzz("tree head", 500, valid("treeHeads").map(({ envelope }) => JSON.stringify({ treeHead: envelope })), asJSON((forms) => log.open(forms)), spoilJSON);
fuzz("handovers", 300, valid("handovers").map(({ handovers }) => JSON.stringify({ handovers })), asJSON(({ handovers }) => log.follow(handovers)), spoilJSON);
fuzz("proof file", 400, valid("proofFiles").map(({ text }) => text), (content) => offline([{ name: `${leafHash}.tlog-proof`, content }], { logKey: vectorKey }));

const receipts = [...decoded(given.receipts), ...vectors.leaves.map(({ content }) => Buffer.from(content, "hex"))];
fuzz("receipts", 700, receipts, (content) => offline([{ name: "a.jsonl", content }], { proofs: [] }), spoilJSON);
fuzz("receipts in a directory, with issuers' keys", 700, receipts, (content) => offline([{ name: "in/a.json", content }, { name: "plain", content: "" }], { proofs: [], issuerKeys }), spoilJSON);

seeded("the JSON reader agrees with JSON.parse", () => {
  const plain = (value) => (value instanceof Map ? Object.fromEntries([...value].map(([name, member]) => [name, plain(member)])) : Array.isArray(value) ? value.map(plain) : value instanceof Numeral ? Number(value.text) : value);
  const seeds = [given.awkward, "[1,-0.5e+3,true,false,null]", '{"a":{"b":[]},"a":"\\u00e9\\n"}', '"x"', "10"];
  const texts = Array.from({ length: 3000 * ROUNDS }, (_, i) => `${spoilBytes(Buffer.from(seeds[i % seeds.length]))}`);
  const sound = texts.filter((text) => {
    const { value, fault } = parseJSON(text);
    if (fault) assert.throws(() => JSON.parse(text), SyntaxError, text);
    else assert.deepEqual(plain(value), JSON.parse(text), text);
    return !fault;
  });
  assert.ok(sound.length > texts.length / 20 && sound.length < texts.length * 0.9, `${sound.length} of ${texts.length} are JSON`);
});
