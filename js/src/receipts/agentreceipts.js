// Agent Receipts: a receipt's own hash is that of its RFC 8785 form, less its proof.

import { InputError } from "../base/errors.js";
import { inParts } from "../base/lists.js";
import { quoted } from "../base/words.js";
import { MAX_CHAIN_BYTES, countIn, damaged, requireFewEnough, requireSound, trimEnd, trimStart } from "./item.js";
import { elementsOf, get, has, integerOf, isObject, membersOf, onlyMembers, parseJSON, parseJSONStream, textOf, without } from "./json.js";
import { CHAIN_LINK, describeReceipt } from "./record.js";

/** @import { Source } from "./item.js" */
/** @import { Value } from "./json.js" */

const WHAT = "a file of Agent Receipts";
const CONTEXT_PREFIX = "https://agentreceipts.ai/context/";
const CHAIN_MEMBERS = ["@context", "id", "type", "version", "issuer", "issuanceDate", "credentialSubject", "proof", "chainId", "count", "exportedAt", "receipts"];
const CHAIN_SNIFF = 8192;
const MAX_VALUES = 8_000_000;

/** Gives a file's receipts, which may be of several chains. @param {Source} source @param {string} path */
export async function readAgentReceipts(source, path) {
  const { text } = source;
  if (!(sniffChain(text.slice(0, CHAIN_SNIFF), text.length <= CHAIN_SNIFF) ?? sniffChain(text, true))) return undefined;
  const parsed = parseJSONStream(source.size > MAX_CHAIN_BYTES ? "" : trimEnd(text), { joined: true, most: MAX_VALUES });
  requireSound(WHAT, source, parsed, MAX_CHAIN_BYTES);
  if (parsed.overflows) throw damaged(WHAT, "a number is too large");
  const receipts = parsed.values.flatMap((value) => {
    const [around, held] = [aroundReceipts(value), unwrapChain(value)];
    // No chain could report these.
    if (held.length === 0 && (around.contradicted || around.uncovered.length > 0)) throw damaged(WHAT, `an export has no receipts to account for ${around.uncovered[0] ?? "its count"}`);
    if (held.length > 0 && held === get(value, "receipts") && !text.includes('"receipts"')) throw damaged(WHAT, "the name of its list is spelt with escapes");
    return held.map((receipt) => ({ receipt, around }));
  });
  if (receipts.length === 0) throw new InputError("This file holds no receipts, so there is nothing to check.");
  requireFewEnough(receipts.length);
  const file = { path, lone: receipts.length === 1 && receipts[0].receipt === parsed.values[0], escapes: !/[<>&\u2028\u2029]/.test(text) };
  return inParts(receipts, async ({ receipt, around }, i) => {
    const record = await describeReceipt(receipt, file);
    if (typeof record === "string") throw damaged(WHAT, `receipt ${i + 1} ${record}`);
    const otherChain = around.chainId !== undefined && around.chainId !== record.chainId;
    return Object.assign(record, { contradicted: otherChain ? "chainId" : around.contradicted, around: around.uncovered });
  });
}

/** Gives what an export says beside its receipts. @param {Value} value */
function aroundReceipts(value) {
  const wrapper = isChainReceipt(value) || !has(value, "receipts") ? undefined : value;
  const count = get(wrapper, "count");
  const isDefined = (/** @type {[string, Value]} */ [name, member]) =>
    ["chainId", "count"].includes(name) || (name === "exportedAt" && typeof member === "string") || (name === "receipts" && (member === null || Array.isArray(member)));
  return {
    chainId: get(wrapper, "chainId"),
    contradicted: count === undefined || integerOf(count) === elementsOf(get(wrapper, "receipts")).length ? "" : "count",
    uncovered: membersOf(wrapper).filter((member) => !isDefined(member)).map(([name]) => `the export’s member ${quoted(name)}`),
  };
}

/** Returns the receipts of a list, an export or a lone receipt. @param {Value} value */
function unwrapChain(value) {
  if (Array.isArray(value)) return value;
  const [firstList] = membersOf(value).find(([name, member]) => ["@context", "receipts"].includes(name) && Array.isArray(member)) ?? [];
  if (firstList === "receipts" && isChainReceipt(value)) throw damaged(WHAT, "a receipt holds a list of receipts");
  return firstList === "receipts" || (isEmptyExport(value) && !isChainReceipt(value)) ? elementsOf(get(value, "receipts")) : [value];
}

/** Decides by the start of a file, or gives undefined until it sees more. @param {string} start @param {boolean} whole */
function sniffChain(start, whole) {
  const text = trimEnd(trimStart(start));
  const isJSON = /^[{[]/.test(text);
  if (whole && isJSON && text.length < CHAIN_SNIFF && isChainStub(text)) return true;
  const marks = countIn(text, [
    '"AgentReceipt"', '"AIActionReceipt"', `"${CONTEXT_PREFIX}`, '"urn:receipt:',
    '"credentialSubject"', '"previous_receipt_hash"', '"proofValue"', '"chainId"',
  ]);
  if (marks > 0) {
    const { value, fault, repeats } = parseJSON(text);
    if (isEmptyExport(value) || [value, ...elementsOf(value), ...elementsOf(get(value, "receipts"))].some(isChainReceipt)) return true;
    // Damage in one place leaves most of a receipt's marks standing.
    if (marks >= 4 && ((has(value, "chainId") && has(value, "exportedAt")) || ((fault || repeats) && startsAsChain(text, value)))) return true;
  }
  return !whole && (isJSON || text === "") ? undefined : false;
}

/** @param {string} text @param {Value} value */
function startsAsChain(text, value) {
  const first = elementsOf(value).length === 1 ? elementsOf(value)[0] : value;
  const spoiltStart = /^(?:[^\n]*\n)?[\s[{]*(?:[^\s[{][\s[{]*)?"(?:@context|chainId|credentialSubject)"\s*:/u;
  return (isObject(first) && onlyMembers(first, CHAIN_MEMBERS)) || spoiltStart.test(text.slice(0, CHAIN_SNIFF));
}

/** Recognises an empty list, and a file cut before it could name its format. @param {string} spaced */
function isChainStub(spaced) {
  const text = spaced.replace(/\s/g, "");
  if (text.startsWith('{"chainId":"')) {
    const { value, fault } = parseJSON(text);
    return fault?.cut && onlyMembers(value, CHAIN_MEMBERS) && without(elementsOf(get(value, "receipts"))[0], "@context").size <= 1;
  }
  const cut = text.replace(/^\[/, "");
  return text === "[]" || (cut.length >= 3 && `{"@context":["https://www.w3.org/ns/credentials/v2","${CONTEXT_PREFIX}`.startsWith(cut));
}

/** @param {Value} value */
function isChainReceipt(value) {
  return (
    elementsOf(get(value, "@context")).some((context) => textOf(context).startsWith(CONTEXT_PREFIX)) ||
    elementsOf(get(value, "type")).some((type) => type === "AgentReceipt" || type === "AIActionReceipt") ||
    has(value, ...CHAIN_LINK)
  );
}

/** @param {Value} value */
function isEmptyExport(value) {
  const receipts = get(value, "receipts");
  const empty = receipts !== undefined && elementsOf(receipts).length + membersOf(receipts).length === 0;
  return empty && typeof get(value, "chainId") === "string" && onlyMembers(value, CHAIN_MEMBERS);
}
