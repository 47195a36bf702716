// Finds what a reader of a file would see, but no signature covers (docs/checks.md, "Unsigned content").

import { listed, quoted } from "../base/words.js";
import { doubleNumber, exactNumber } from "./canonical.js";
import { unchecked } from "./item.js";
import { Numeral, membersOf } from "./json.js";

/** @import { Value } from "./json.js" */

/**
 * Visits each value at any depth. All visits share one path, since copies would take the square of the depth.
 * @param {Value} value @param {(value: Value, path: string[], isMember: boolean) => void} visit @param {string[]} path
 */
export function walk(value, visit, path = []) {
  for (const [name, member] of Array.isArray(value) ? value.entries() : membersOf(value)) {
    path.push(String(name));
    visit(member, path, !Array.isArray(value));
    if (member instanceof Map || Array.isArray(member)) walk(member, visit, path);
    path.pop();
  }
}

/** Names the first number with more digits than a double keeps, which is all that is signed. @param {Value} value */
export function roundedNumber(value) {
  /** @type {string[]} */
  const found = [];
  walk(value, (each, path) => {
    if (found.length > 0 || !(each instanceof Numeral) || each.text.length <= 3) return;
    if (exactNumber(each.text) !== exactNumber(doubleNumber(each.text).replace("null", "0"))) found.push(`the last digits of ${quoted(path.join("."))}`);
  });
  return found;
}

/** Gives two of an object's names that differ only in case, which some decoders take for one. @param {Value} object */
export function twinsIn(object) {
  /** @type {Map<string, string>} */
  const seen = new Map();
  for (const [name] of membersOf(object)) {
    const folded = [...name].map((letter) => ([...letter.toUpperCase()].length > 1 ? letter : letter.toUpperCase()).toLowerCase()[0] + letter.slice(1)).join("");
    if (seen.has(folded)) return `${quoted(seen.get(folded))} and ${quoted(name)}`;
    seen.set(folded, name);
  }
  return "";
}

/** Names an object's members other than the defined ones. @param {string} place @param {Value} object @param {string[]} defined */
export const othersIn = (place, object, defined) => membersOf(object).filter(([name]) => !defined.includes(name)).map(([name]) => quoted(place + name));

/** @param {string} name @param {string[]} places */
export const uncovered = (name, places) => (places.length > 0 ? [unchecked(name, `No signature covers ${listed(places, 8)}, so do not rely on that.`)] : []);
