// A JSON reader for receipts. JSON.parse would round numbers, hide repeated names,
// and say nothing of what a damaged file was meant to be.
//
// An object is a Map and a number is a Numeral. What could not be read is undefined.

import { numeral } from "../base/words.js";

/** @typedef {Map<string, Value> | Value[] | Numeral | string | boolean | null | undefined} Value */
/** @typedef {{reason: string, cut?: boolean, limit?: boolean}} Fault */

const MAX_DEPTH = 1000;
const MAX_VALUES = 2_000_000;

export class Numeral {
  /** @param {string} text */
  constructor(text) {
    this.text = text;
  }
}

class JSONReader {
  static number = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
  static word = /true|false|null/y;
  static plainRun = /[ !#-[\]-\uffff]*/y;
  static escape = /\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})/y;
  static space = /[ \t\r\n]*/y;
  // cutToken is the start of a word, a number or an escape, at the very end.
  static cutToken = /(?:t|tr|tru|f|fa|fal|fals|n|nu|nul|-|\.|[eE][+-]?|\\(?:u[^"]{0,3})?)?$/y;

  at = 0;
  count = 0;
  /** Is the first. @type {Fault | null} */
  fault = null;
  repeats = false;
  overflows = false;

  /** @param {string} text @param {number} most */
  constructor(text, most = MAX_VALUES) {
    this.text = text;
    this.most = most;
  }

  /** @param {RegExp} pattern */
  match(pattern) {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text)?.[0];
    this.at += found?.length ?? 0;
    return found;
  }

  /** @param {string} character */
  take(character) {
    this.match(JSONReader.space);
    if (this.text[this.at] !== character) return false;
    this.at++;
    return true;
  }

  ended() {
    this.match(JSONReader.space);
    return this.at === this.text.length;
  }

  /** @returns {undefined} */
  fail() {
    if (this.fault) return;
    const line = this.text.slice(0, this.at).split("\n").length;
    const cut = this.match(JSONReader.cutToken) !== undefined;
    this.fault = { cut, reason: cut ? "it ends too early" : `line ${numeral(line)} is not valid JSON` };
  }

  /** @returns {Value} */
  value(depth = 0) {
    if (++this.count > this.most || depth > MAX_DEPTH) this.fault ??= { limit: true, reason: "it has too many values, or is nested too deeply" };
    if (this.fault) return undefined;
    if (this.take("{")) return this.members(depth + 1);
    if (this.take("[")) return this.elements(depth + 1);
    if (this.take('"')) return this.string();
    const word = this.match(JSONReader.word);
    if (word) return JSON.parse(word);
    const number = this.match(JSONReader.number);
    if (!number) return this.fail();
    this.overflows ||= !Number.isFinite(Number(number));
    return new Numeral(number);
  }

  /** Reports whether a container goes on. @param {string} closer @param {number} sizeSoFar */
  another(closer, sizeSoFar) {
    if (this.fault || this.take(closer)) return false;
    if (sizeSoFar > 0 && !this.take(",")) this.fail();
    return !this.fault;
  }

  /** @param {number} depth */
  elements(depth) {
    /** @type {Value[]} */
    const list = [];
    while (this.another("]", list.length)) list.push(this.value(depth));
    return list;
  }

  /** @param {number} depth */
  members(depth) {
    const object = new Map();
    while (this.another("}", object.size)) {
      const name = this.take('"') ? this.string() : this.fail();
      if (!this.fault && !this.take(":")) this.fail();
      this.repeats ||= object.has(name);
      object.set(name ?? "", this.value(depth));
    }
    return object;
  }

  /** @returns {string} */
  string() {
    const start = this.at;
    do this.match(JSONReader.plainRun);
    while (this.match(JSONReader.escape));
    const text = JSON.parse(`"${this.text.slice(start, this.at)}"`);
    if (this.text[this.at] === '"') this.at++;
    else this.fail();
    return text;
  }
}

/** Returns as much of one value as can be read, with the reader's findings. @param {string} text */
export function parseJSON(text) {
  const reader = new JSONReader(text);
  const value = reader.value();
  if (!reader.ended()) reader.fail();
  return { value, fault: reader.fault, repeats: reader.repeats };
}

/** Is parseJSON for values in a row. With joined, a byte order mark may lie between them. @param {string} text */
export function parseJSONStream(text, { joined = false, most = MAX_VALUES } = {}) {
  const reader = new JSONReader(text, most);
  const values = [];
  while (!reader.fault && !reader.ended()) {
    if (!joined || !reader.take("\ufeff")) values.push(reader.value());
  }
  return { values, fault: reader.fault, repeats: reader.repeats, overflows: reader.overflows };
}

/** @param {Value} value @returns {value is Map<string, Value>} */
export const isObject = (value) => value instanceof Map;
/** @param {Value} value @param {string[]} path */
export const get = (value, ...path) => path.reduce((at, name) => (isObject(at) ? at.get(name) : undefined), /** @type {Value} */ (value));
/** @param {Value} value @param {string[]} path */
export const has = (value, ...path) => get(value, ...path) !== undefined;
/** @param {Value} value */
export const textOf = (value) => (typeof value === "string" ? value : "");
/** @param {Value} value */
export const elementsOf = (value) => (Array.isArray(value) ? value : []);
/** @param {Value} value */
export const membersOf = (value) => (isObject(value) ? [...value] : []);
/** @param {Value} object @param {string[]} names */
export const without = (object, ...names) => new Map(membersOf(object).filter(([name]) => !names.includes(name)));
/** @param {Value} value */
export const integerOf = (value) => (value instanceof Numeral && Number.isSafeInteger(Number(value.text)) ? Number(value.text) : undefined);

/** Returns the first of the named members that is neither absent nor null. @param {Value} object @param {string[]} names */
export const firstOf = (object, ...names) => names.map((name) => get(object, name)).find((value) => value !== undefined && value !== null);

/** Reports that all that was read of an object has one of these names. @param {Value} object @param {string[]} names */
export const onlyMembers = (object, names) => membersOf(object).every(([name, value]) => value === undefined || names.includes(name));
