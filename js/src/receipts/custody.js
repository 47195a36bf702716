// agent-custody: a bundle's leaf is its envelope in canonical form.

import { fromBase64, isHash } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { isSize } from "../formats/merkle.js";
import { HEAD_TYPE } from "../formats/signed.js";
import { BUNDLE_MEMBERS, STATEMENT_TYPE, checkBundle } from "./custodychecks.js";
import { countIn, damaged, requireSound, trimEnd, trimStart } from "./item.js";
import { elementsOf, get, has, integerOf, isObject, membersOf, onlyMembers, parseJSON, textOf } from "./json.js";

/** @import { Trust } from "../trust/trust.js" */
/** @import { Source } from "./item.js" */
/** @import { Fault, Value } from "./json.js" */

const WHAT = "an agent-custody receipt";

/** @param {Source} source @param {Trust} trust */
export async function readCustody(source, trust) {
  const start = trimStart(source.text.slice(0, 4096));
  const spoilt = /^(?:(?:```|\/\/|\/\*|#)[^\n]*\n)?\s*(?:\S\s*)?"(?:envelope|treeHead|inclusion)"\s*:/u.test(start);
  if (!spoilt && !/^(?:[{[]|$)/.test(start.trimStart())) return undefined;
  if (countIn(source.text, [...BUNDLE_MEMBERS, STATEMENT_TYPE].map((name) => `"${name}"`)) === 0) return undefined;

  const text = trimEnd(source.text);
  const { value: bundle, fault, repeats } = parseJSON(text);
  if (!meantAsBundle(bundle) && !(fault && (isObject(bundle) || spoilt) && isBrokenBundle(text, bundle, fault))) {
    if (meantAsBundle(elementsOf(bundle)[0])) throw new InputError("This is a list of agent-custody receipts. Save each in a file of its own.");
    return undefined;
  }
  // agent-custody's own tools read bytes that are not UTF-8 as U+FFFD.
  requireSound(WHAT, { ...source, wellFormed: true }, { fault });
  const unsound = BUNDLE_MEMBERS.find((name) => !(name === "inclusion" ? isInclusion : isEnvelope)(get(bundle, name)));
  if (unsound) throw damaged(WHAT, `its “${unsound}” is missing or malformed`);
  return checkBundle(bundle, repeats, trust);
}

/** @param {Value} envelope */
const statementIn = (envelope) => parseJSON(new TextDecoder().decode(fromBase64(textOf(get(envelope, "payload"))))).value;
/** @param {Value} envelope */
const holdsStatement = (envelope) => textOf(get(statementIn(envelope), "predicateType")).startsWith("https://agent-custody.dev/");

/** Goes by the members' shapes, since their names are ordinary words. @param {Value} file */
function meantAsBundle(file) {
  if (has(file, "checkpoint") && !has(file, "envelope")) return false; // a saved answer of a log
  const shaped = [
    get(file, "envelope", "payloadType") === STATEMENT_TYPE,
    get(file, "treeHead", "payloadType") === HEAD_TYPE,
    has(file, "inclusion", "leafIndex"),
  ].filter(Boolean).length;
  return shaped >= 2 || (shaped === 1 && BUNDLE_MEMBERS.every((name) => has(file, name))) || holdsStatement(get(file, "envelope")) || holdsStatement(file);
}

/** Recognises one that stopped being JSON before its shape showed. @param {string} text @param {Value} value @param {Fault} fault */
function isBrokenBundle(text, value, fault) {
  const inner = ["payload", "payloadType", "signatures", "hashes", "leafIndex", "treeSize"];
  const fits = (/** @type {[string, Value]} */ [name, member]) => member === undefined || (BUNDLE_MEMBERS.includes(name) && isObject(member) && onlyMembers(member, inner));
  const startsAsBundle = membersOf(value).every(fits) && membersOf(value).some(([name]) => BUNDLE_MEMBERS.includes(name));
  const cut = fault.cut || fault.limit || text.endsWith("\0");
  const marks = [...BUNDLE_MEMBERS, "leafIndex", STATEMENT_TYPE, HEAD_TYPE].map((mark) => `"${mark}"`);
  return get(value, "envelope", "payloadType") === STATEMENT_TYPE || (cut && startsAsBundle) || countIn(text, marks) >= 5;
}

/** @param {Value} value */
function isEnvelope(value) {
  const signatures = get(value, "signatures");
  return ["payloadType", "payload"].every((name) => typeof get(value, name) === "string") && Array.isArray(signatures) && signatures.every(isObject);
}

/** @param {Value} value */
function isInclusion(value) {
  const hashes = get(value, "hashes");
  return ["leafIndex", "treeSize"].every((name) => isSize(integerOf(get(value, name)))) && Array.isArray(hashes) && hashes.every(isHash);
}
