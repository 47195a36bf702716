// The lines of a plain file that may have been logged one by one (docs/formats.md, "Lines").

import { encodingOf, hashBytes, toHex, utf8 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { inParts } from "../base/lists.js";
import { leafHash } from "../formats/leaves.js";
import { requireFewEnough } from "./item.js";
import { has, membersOf, onlyMembers, parseJSON } from "./json.js";

/** @import { Bytes } from "../base/bytes.js" */
/** @import { Source } from "./item.js" */

/**
 * @typedef {object} Lines
 * @property {string[]} hashes the leaves of those that are not blank
 * @property {number[]} numbers their numbers in the file
 * @property {number} finished their count, less a last one that may be half written
 * @property {boolean} named the file is named as JSON Lines are
 * @property {boolean} preferred and logctl would log it by its lines
 */

const [LF, CR] = [10, 13];
const MAX_HEADING_BYTES = 4096;

/** @param {string} text */
const isJSON = (text) => !parseJSON(text).fault;

/** Yields each line that is not blank. @param {Bytes} text */
function* linesIn(text) {
  for (let [start, number] = [0, 1]; start < text.length; number++) {
    let end = start;
    while (end < text.length && text[end] !== LF && text[end] !== CR) end++;
    const bytes = text.subarray(start, end);
    if (bytes.some((byte) => byte !== 32 && byte !== 9)) yield { bytes, number, ended: end < text.length };
    start = end + (text[end] === CR && text[end + 1] === LF ? 2 : 1);
  }
}

/** @param {Bytes} line */
const trimmed = (line) => new TextDecoder("utf-8", { ignoreBOM: true }).decode(line).replace(/^[ \t]+/, "").replace(/(?<![ \t])[ \t]+$/, "");

/** Tells records, which may have a heading, from one value that is spread over many lines. Gives the first line if it is a record. @param {Bytes} text @param {boolean} named */
function findRecords(text, named) {
  let headed = false;
  for (const { bytes } of linesIn(text)) {
    if (!named && bytes.length > MAX_HEADING_BYTES && !trimmed(bytes.subarray(0, MAX_HEADING_BYTES)).startsWith("{")) break;
    const line = trimmed(bytes);
    const isObject = line.startsWith("{") && line.endsWith("}");
    if (isObject || (!headed && named && isJSON(line))) return { first: headed ? "" : line };
    if (headed ? !named : !(named && /[^[{ \t]/.test(line)) && /[[{,:]$/.test(line)) break;
    headed = true;
  }
  return undefined;
}

/** Gives nothing for a file that is not to be taken by lines. @param {string} path @param {Bytes} bytes @param {Source} source @returns {Promise<Lines | undefined>} */
export async function readLines(path, bytes, source) {
  const named = /\.(?:jsonl|ndjson)$/i.test(path);
  const isUTF8 = encodingOf(bytes) === "utf-8";
  const text = isUTF8 ? bytes.subarray(toHex(bytes.subarray(0, 3)) === "efbbbf" ? 3 : 0) : utf8(source.text);
  const records = findRecords(text, named);
  if (!named && !records) return undefined;
  // A character that was replaced could hide an edit.
  if (!isUTF8 && !source.wellFormed) throw new InputError("This file’s lines are not valid UTF-16. Check it with logctl.");
  const lines = [];
  for (const line of linesIn(text)) requireFewEnough(lines.push(line));
  const last = lines.at(-1);
  const open = last && !last.ended ? trimmed(last.bytes) : "";
  // A number may go on.
  const finished = lines.length - (open && (!isJSON(open) || /\d$/.test(open)) ? 1 : 0);
  const first = parseJSON(records?.first ?? "").value;
  const isIssuers = /(?:^|\/)(?:log\.jsonl|anchor\.ndjson)$/.test(path) &&
    (typeof first === "string" || (membersOf(first).length === 1 && onlyMembers(first, ["hash", "pruned"])) || has(first, "anchored_at"));
  const preferred = named && ((finished === 0 && /^(?:[[{]|$)/.test(open)) || (Boolean(records) && !isIssuers));
  if (!preferred && lines.length === 0) return undefined;
  const hashes = await inParts(lines, async (line) => leafHash(`receiptlog-line/1 sha256:${await hashBytes(line.bytes)}`));
  return { hashes, numbers: lines.map(({ number }) => number), finished, named, preferred };
}
