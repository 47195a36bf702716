// What the caller asks. No evidence changes it.

import { refuseAny } from "../base/errors.js";
import { isSize } from "../formats/merkle.js";

/** @import { Question as Options } from "../../receiptlog.js" */
/** @import { View } from "../log/view.js" */
/** @typedef {ReturnType<typeof readQuestion>} Question */

export const QUESTION_OPTIONS = ["slice", "complete", "since", "until", "from", "to", "except", "maxAge", "maxDelay"];

/** @param {Options} options */
export function readQuestion({ slice = false, complete = false, from = 0, to, except = [], maxAge, maxDelay, ...times }) {
  const [since, until] = [times.since, times.until].map((time) => (time === undefined ? undefined : time instanceof Date ? Math.max(time.getTime(), 1) : NaN));
  const issuers = complete === "issuer" || since !== undefined;
  const asksAll = issuers || complete === true;
  const namesEnd = to !== undefined || until !== undefined;
  refuseAny([
    [typeof slice !== "boolean" || ![true, false, "issuer"].includes(complete), "The option slice is true or false, and complete may also be “issuer”."],
    [Number.isNaN(since) || Number.isNaN(until), "A time must be a valid Date."],
    [!Array.isArray(except) || ![from, to ?? 0, ...except].every(isSize), "A size or an index must be a whole number."],
    [[maxAge, maxDelay].some((span) => span !== undefined && !(typeof span === "number" && span > 0)), "A duration must be more than 0 milliseconds."],
    [slice && (asksAll || namesEnd), "To ask only whether receipts are logged claims no completeness, so it takes no period or size."],
    [issuers && complete === true, "A set is complete either for a range of the log, or for issuers and a period."],
    [to !== undefined && until !== undefined, "A size and a time both say as of when to judge. Give one."],
    [since && until && since >= until, "The period is empty, so any set would be complete. Its start must lie before its end."],
    [except.length > 0 && !asksAll, "A stray is excepted only from a complete set."],
    [from > 0 && complete !== true, "The option from is only for a complete range."],
    [complete === true && to !== undefined && from >= to, "The range has no leaves, so any set would be complete."],
  ]);
  return { slice, range: complete === true, issuers, asksAll, since, until, from, to, except, maxAge, maxDelay, namesEnd, allowsPart: slice || since !== undefined };
}

/**
 * Gives the leaves that a question is about. Those between an end and its sure one lie in the margin, and may be in or out.
 * @param {Question} question @param {View} view
 */
export function extentOf({ from, to = Infinity }, { bounds: { since, until } }) {
  const [start, sureStart, sureEnd, end] = [since?.before ?? from, since?.after ?? from, until?.before ?? to, until?.after ?? to];
  return {
    start, sureStart, sureEnd, end,
    mayHold: (/** @type {number} */ index) => start <= index && index < end,
    holds: (/** @type {number} */ index) => sureStart <= index && index < sureEnd,
  };
}

/** Reports whether the caller has excepted any leaf of an entry. @param {Question} question @param {number} first @param {number} last */
export const isExcepted = ({ except }, first, last) => except.some((stray) => first <= stray && stray <= last);

export const IN_MARGIN = "so close to an end of the period that the signed heads do not show on which side";
