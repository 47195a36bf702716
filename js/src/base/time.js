// A time is milliseconds since 1970, and 0 is none.

/** @import { Clock } from "../../receiptlog.js" */

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
/** How far two honest clocks may differ. */
export const CLOCK_SLACK = 5 * MINUTE;
/** How old a head may be that shows an absence, unless the caller says otherwise. */
export const MAX_AGE = 10 * MINUTE;

/** @type {Clock} */
export const systemClock = {
  now: () => Date.now(),
  sleep: (milliseconds, signal) => new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => (clearTimeout(timer), reject(signal?.reason));
    const timer = setTimeout(() => (signal?.removeEventListener("abort", abort), resolve()), milliseconds);
    signal?.addEventListener("abort", abort, { once: true });
  }),
};

/** @param {number} time @param {number} now */
export const hasCome = (time, now) => time !== 0 && time - now <= CLOCK_SLACK;

/** @param {number} a @param {number} b */
export const earlier = (a, b) => (a && b ? Math.min(a, b) : a || b);

/** @param {number | undefined} time */
export const toDate = (time) => (time ? new Date(time) : undefined);

/**
 * Reads RFC 3339. Date.parse alone would take a time with no zone, and 30 February.
 * @param {unknown} text
 */
export function parseTime(text) {
  const [, date, clock, fraction = "0", zone] = /^(\d{4}-\d\d-\d\d)[T ]((?:[01]\d|2[0-3]):\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)$/.exec(String(text).toUpperCase()) ?? [];
  const time = Date.parse(`${date}T${clock}${zone}`);
  return time && new Date(date).toISOString().startsWith(date) ? time + Number(fraction) * SECOND : 0;
}
