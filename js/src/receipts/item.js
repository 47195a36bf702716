// What a reader makes of a file, and what all formats' readers share.

import { MIB, encodingOf } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { numeral } from "../base/words.js";

/** @import { Check, Envelope, Proof } from "../../receiptlog.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { ProofFile } from "../formats/prooffile.js" */
/** @import { Fault } from "./json.js" */
/** @import { Lines } from "./lines.js" */

/**
 * @typedef {object} Leaf
 * @property {string} hash
 * @property {"held" | "inner"} [role] a held leaf fixes a receipt's fields, and an inner one is carried but need not be logged
 * @property {number} [position]
 * @property {string} [path] of its file, if the item has several
 * @property {string} [id] that no other receipt may have
 * @property {Key} [signer] the trusted key that signed it
 * @property {number[]} [times] that it states, its own first; 0 for one that cannot be used
 * @property {string} [tool]
 * @property {string} [outcome]
 * @property {{treeHead: Envelope, inclusion: Proof["inclusion"]}} [carried] the proof that came with it
 */

/** Both keys are given by their fingerprints. @typedef {{position: number, from: string, to: string, key: Key}} Rotation */

/**
 * @typedef {object} Chain
 * @property {string} [key] the fingerprint of the key that signed its earliest receipt here
 * @property {boolean} startIsKnown that key signed sequence 1
 * @property {Map<number, string>} linked the leaves of absent receipts that the next one links to
 * @property {Rotation[]} rotations
 * @property {Rotation} [retired] the rotation, in another chain, of a key of this one that was not named
 * @property {boolean} lone it is one receipt that came by itself
 */

/**
 * A chain, a bundle, a plain file, a proof or a hash. Its last leaf is its own.
 * @typedef {object} Item
 * @property {string} format
 * @property {string} path
 * @property {string} id
 * @property {Leaf[]} leaves
 * @property {(Check & {unlessSlice?: boolean})[]} checks those that need nothing but the file and the issuers' keys
 * @property {string[]} notes
 * @property {string} [error] why it could not be read
 * @property {boolean} [unsought] a check failed that leaves nothing to ask of a log
 * @property {Chain} [chain]
 * @property {Lines} [lines] of a plain file that may have been logged by them
 * @property {string[]} [otherLineEnds] the leaves that a text would have with LF, and with CRLF
 * @property {string[]} [readings] the leaves that a bare hash may stand for
 * @property {ProofFile} [proof] for a proof file by itself
 */

/** @typedef {{text: string, wellFormed: boolean, size: number}} Source */

export const MAX_RECEIPT_BYTES = 32 * MIB;
export const MAX_CHAIN_BYTES = 128 * MIB;
const MAX_RECEIPTS = 100_000;

/** @param {string} name @param {string} detail @param {number} [position] @returns {Check} */
export const failed = (name, detail, position) => ({ name, status: "fail", detail, ...(position && { position }) });
/** @param {string} name @param {string} detail @returns {Check} */
export const unchecked = (name, detail) => ({ name, status: "not checked", detail });
/** @param {string} name @param {string} detail @returns {Check} */
export const passed = (name, detail) => ({ name, status: "pass", detail });

/** @param {Check[]} checks */
export const anyFailed = (checks) => checks.some(({ status }) => status === "fail");

/** @param {string} name */
export const noIssuerKey = (name) => unchecked(name, "Who signed it was not checked, since no issuer’s key was given.");

/** Honours a byte order mark, and keeps as much text as receipts may fill. @param {Uint8Array} bytes @returns {Source} */
export function decodeSource(bytes) {
  const [encoding, start] = [encodingOf(bytes), bytes.subarray(0, MAX_CHAIN_BYTES)];
  try {
    return { text: new TextDecoder(encoding, { fatal: true }).decode(start), wellFormed: true, size: bytes.length };
  } catch {
    return { text: new TextDecoder(encoding).decode(start), wellFormed: false, size: bytes.length };
  }
}

/** @param {string} what @param {string} reason */
export const damaged = (what, reason) => new InputError(`This looks like ${what}, but it is damaged: ${reason}. Ask whoever issued it for a fresh copy.`);

/**
 * Refuses a recognised file that could be read in more than one way, or not to its end.
 * @param {string} what @param {Source} source @param {{fault: Fault | null, repeats?: boolean}} parsed
 */
export function requireSound(what, source, { fault, repeats }, most = MAX_RECEIPT_BYTES) {
  if (source.size > most) throw new InputError(`This looks like ${what}, and has more than the ${most / MIB} MiB that are read here. Split it, or check it with logctl.`);
  if (fault?.limit) throw new InputError(`This looks like ${what}, but ${fault.reason}. Check it with logctl.`);
  if (fault) throw damaged(what, fault.reason);
  if (repeats) throw damaged(what, "an object has two members of one name");
  if (!source.wellFormed) throw damaged(what, "it is not valid Unicode text");
}

/** @param {number} count */
export function requireFewEnough(count) {
  if (count > MAX_RECEIPTS) throw new InputError(`There are more than the ${numeral(MAX_RECEIPTS)} receipts or lines that are checked here. Split them, or use logctl.`);
}

/** Removes the newline with which an editor ends even a cut file. @param {string} text */
export function trimEnd(text) {
  let end = text.length;
  while (end > 0 && " \t\r\n".includes(text[end - 1])) end--;
  return text.slice(0, end);
}

/** @param {string} text */
export const trimStart = (text) => text.replace(/^[ \t\r\n]+/, "");

/** @param {string} text @param {string[]} marks */
export const countIn = (text, marks) => marks.filter((mark) => text.includes(mark)).length;

/** @param {string} text @param {string} name */
export const mentions = (text, name) => text.includes(`"${name}":`) || text.includes(`"${name}" :`);

/** Gives the text of a file that starts as JSON does, if a little spoilt, and holds one of marks. @param {Source} source @param {string[]} marks */
export function markedJSON(source, marks) {
  const jsonStart = /^(?:(?:```|\/\/|\/\*)[^\n]*\n)?[\s[{]*(?:[^\s[{][\s[{]*)?"|^[\s[{]*$|^\{/u;
  return jsonStart.test(trimStart(source.text.slice(0, 4096))) && countIn(source.text, marks) > 0 ? trimEnd(source.text) : "";
}
