// Liyagent: a receipt's leaf is its stated hash, with a held leaf unless that hash can be recomputed.

import { fromBase64, parseDigest, sha256 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { inParts, present } from "../base/lists.js";
import { quoted } from "../base/words.js";
import { digestLeaf } from "../formats/leaves.js";
import { PYTHON_FORM, heldLeaf, writeJSON } from "./canonical.js";
import { damaged, failed, markedJSON, mentions, requireFewEnough, requireSound, unchecked } from "./item.js";
import { elementsOf, firstOf, get, has, integerOf, isObject, membersOf, parseJSON, textOf, without } from "./json.js";
import { statedTime } from "./times.js";

/** @import { Trust } from "../trust/trust.js" */
/** @import { Item, Leaf, Source } from "./item.js" */
/** @import { Value } from "./json.js" */

const WHAT = "a Liyagent bundle";
const LEDGER_MARK = "liyagent-trust-ledger/";

/** @param {Source} source @param {Trust} trust @returns {Promise<Omit<Item, "path"> | undefined>} */
export async function readLiyagent(source, trust) {
  const text = markedJSON(source, ["liyagent-trust-ledger", '"prev"']);
  if (!text) return undefined;
  const parsed = parseJSON(text);
  const ledger = findLedger(parsed.value);
  if (!ledger.recognised && !(parsed.fault && isBrokenLedger(text, parsed.value, ledger))) {
    const first = elementsOf(parsed.value)[0];
    if (has(first, "manifest") && findLedger(first).recognised) throw new InputError("This is a list of Liyagent bundles. Save each in a file of its own.");
    return undefined;
  }
  requireSound(WHAT, source, parsed);
  if (ledger.version && ledger.version !== `${LEDGER_MARK}1`) throw new InputError(`This Liyagent bundle has the unknown format ${quoted(ledger.version)}.`);
  if (ledger.receipts.length === 0) throw new InputError("This Liyagent bundle holds no receipts, so there is nothing to check.");
  requireFewEnough(ledger.receipts.length);
  // An evidence pack may show one receipt twice.
  const entries = [...new Map((await inParts(ledger.receipts, readEntry)).map((entry) => [entry.leaves.map(({ hash }) => hash).join(), entry])).values()];
  const byNumber = new Map(entries.map((entry) => [entry.number, entry]));
  const unlinked = entries.some(({ number, previous }) => number !== undefined && byNumber.has(number - 1) && byNumber.get(number - 1)?.digest !== previous);
  const checks = present([
    new Set(entries.map(({ leaves }) => leaves.length)).size > 1 && failed("receipt hashes", "Some of its receipts were altered, since the others match their hashes."),
    (unlinked || (!byNumber.has(undefined) && byNumber.size < entries.length)) && failed("links between receipts", "Its receipts do not link to each other in order."),
    trust.issuerKeys.length > 0 && !(await isAttested(ledger, trust)) && failed("manifest attestation", "No trusted key signed its manifest. Either it was altered, or its key was not given."),
    unchecked("manifest commits to the receipts", "No signature is known to cover a Liyagent bundle’s receipts, and only logctl checks the rest of the bundle."),
  ]);
  return { format: "liyagent", id: `sha256:${entries[entries.length - 1].digest}`, leaves: entries.flatMap(({ leaves }) => leaves), checks, notes: [] };
}

/** @param {Value} receipt @param {number} i */
async function readEntry(receipt, i) {
  const digest = parseDigest(textOf(get(receipt, "hash")));
  if (!digest) throw damaged(WHAT, `receipt ${i + 1} has no hash of 64 hex characters`);
  const number = integerOf(firstOf(receipt, "seq", "sequence", "sequence_number", "seq_no"));
  const times = [statedTime(firstOf(receipt, "ts", "at", "created_at", "timestamp", "time", "recorded_at"))];
  /** @type {Leaf[]} */
  const leaves = [{ hash: await digestLeaf(digest), position: number ?? i + 1, times }];
  if ((await sha256(writeJSON(without(receipt, "hash"), PYTHON_FORM))) !== digest) leaves.unshift({ ...leaves[0], hash: await heldLeaf("liyagent", receipt), role: "held" });
  return { digest, number, leaves, previous: parseDigest(textOf(get(receipt, "prev"))) };
}

/** @param {ReturnType<typeof findLedger>} ledger @param {Trust} trust */
async function isAttested({ manifest, attestation, attestationName }, trust) {
  const fingerprint = await sha256(fromBase64(textOf(get(attestation, "public_key"))));
  const signed = writeJSON(without(manifest, attestationName, "attestation", "signature"), PYTHON_FORM);
  return trust.issuerKeys.find((key) => key.fingerprint === fingerprint)?.verifies(fromBase64(textOf(get(attestation, "sig"))), signed);
}

/** @param {Value} value */
const isLedgerReceipt = (value) => has(value, "hash") && has(value, "prev");

/** @param {Value} root @returns {Value[]} */
function ledgerReceipts(root) {
  if (isLedgerReceipt(root)) return [root];
  if (elementsOf(root).some(isLedgerReceipt)) return elementsOf(root);
  return membersOf(root).flatMap(([name, value]) => {
    if (name === "receipt" && isObject(value)) return [value];
    return name === "receipts" || elementsOf(value).some(isLedgerReceipt) ? elementsOf(value) : [];
  });
}

/** @param {Value} holder @returns {[string, Value] | undefined} */
function attestationIn(holder) {
  if (isObject(get(holder, "attestation"))) return ["attestation", get(holder, "attestation")];
  return membersOf(holder).find(([, value]) => has(value, "public_key") && has(value, "sig"));
}

/** Needs two signs to recognise one, since "hash", "prev" and "manifest" are ordinary words. @param {Value} root */
function findLedger(root) {
  const manifest = get(root, "manifest");
  const receipts = ledgerReceipts(root);
  const texts = [root, manifest, receipts[0]].flatMap(membersOf).map(([, value]) => textOf(value));
  const version = texts.find((text) => text.startsWith(LEDGER_MARK) && !text.includes(" "));
  const [attestationName = "", attestation] = attestationIn(manifest) ?? attestationIn(root) ?? [];
  const chained = receipts.some(isLedgerReceipt);
  const recognised = version
    ? chained || isObject(manifest) || Array.isArray(get(root, "receipts"))
    : chained && isObject(manifest) && has(attestation, "fingerprint") && has(attestation, "public_key");
  return { receipts, version, recognised, manifest, attestationName, attestation };
}

/** Recognises one that stopped being JSON before its shape showed. @param {string} text @param {Value} root @param {{version?: string}} ledger */
function isBrokenLedger(text, root, ledger) {
  const names = (/** @type {string[]} */ ...all) => all.every((name) => mentions(text, name));
  const marked = text.includes(`"${LEDGER_MARK}`) || names("attestation", "fingerprint") || names("arguments_sha256", "receipts");
  return (ledger.version && isObject(root)) || (marked && names("hash", "prev"));
}
