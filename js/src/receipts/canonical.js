// The canonical forms that leaves are made from (docs/formats.md, "Leaves").

import { sha256 } from "../base/bytes.js";
import { leafHash } from "../formats/leaves.js";
import { Numeral, isObject } from "./json.js";

/** @import { Value } from "./json.js" */
/** @typedef {{order: (a: string, b: string) => number, string: (text: string) => string, number: (text: string) => string}} Form */

/** @param {Value} value @param {Form} form @returns {string} */
export function writeJSON(value, form) {
  if (isObject(value)) {
    const members = [...value.keys()].sort(form.order).map((name) => `${form.string(name)}:${writeJSON(value.get(name), form)}`);
    return `{${members.join(",")}}`;
  }
  if (Array.isArray(value)) return `[${value.map((element) => writeJSON(element, form)).join(",")}]`;
  if (value instanceof Numeral) return form.number(value.text);
  return typeof value === "string" ? form.string(value) : String(value);
}

/** @param {string} a @param {string} b */
const byCodeUnit = (a, b) => Number(a > b) - Number(a < b);

/** @param {string} a @param {string} b */
function byCodePoint(a, b) {
  const [x, y] = [[...a], [...b]];
  const at = x.findIndex((character, i) => character !== y[i]);
  return at < 0 || at === y.length ? x.length - y.length : Number(x[at].codePointAt(0)) - Number(y[at].codePointAt(0));
}

/** @param {string} a @param {string} b */
function indexesFirst(a, b) {
  const notAnIndex = 2 ** 32 - 1;
  const index = (/** @type {string} */ name) => (/^(?:0|[1-9]\d*)$/.test(name) ? Math.min(Number(name), notAnIndex) : notAnIndex);
  return index(a) - index(b) || byCodeUnit(a, b);
}

/** @param {string} unit */
export const unitEscape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
/** @param {string} text */
const asciiString = (text) => JSON.stringify(text).replace(/[^ -~]/g, unitEscape);
/** @param {string} text */
export const doubleNumber = (text) => JSON.stringify(Number(text));

/** @param {string} text */
function pythonNumber(text) {
  if (!/[.eE]/.test(text)) return text === "-0" ? "0" : text;
  const value = Number(text);
  const size = Math.abs(value);
  if (size === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  if (size >= 1e16 || size < 1e-4) return value.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

/** Gives one spelling to each decimal value: 1.50 and 0.15E1 are 15e-1. @param {string} text */
export function exactNumber(text) {
  const [, sign, whole, fraction = "", power = "0"] = /^(-?)(\d+)(?:\.(\d+))?(?:[eE](.+))?$/.exec(text) ?? [];
  if (Number(power) < -(2 ** 31) || Number(power) >= 2 ** 31) return text;
  const digits = (whole + fraction).replace(/^0+/, "");
  let end = digits.length;
  while (digits[end - 1] === "0") end--;
  return end === 0 ? "0" : `${sign}${digits.slice(0, end)}e${Number(power) + digits.length - end - fraction.length}`;
}

export const RFC_8785 = { order: byCodeUnit, string: JSON.stringify, number: doubleNumber };
export const CUSTODY_FORM = { ...RFC_8785, order: indexesFirst };
export const PYTHON_FORM = { order: byCodePoint, string: asciiString, number: pythonNumber };
const HELD_FORM = { ...PYTHON_FORM, number: exactNumber };

/** @param {string} format @param {Value} receipt */
export const heldLeaf = async (format, receipt) => leafHash(`receiptlog-held/1 ${format} sha256:${await sha256(writeJSON(receipt, HELD_FORM))}`);
