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

const TIME_FORM = /^(\d{4}-\d\d-\d\d)[T ]([01]?\d|2[0-3]):([0-5]\d):([0-5]\d)(?:[.,](\d+))?(?:Z|([+-])([01]\d|2[0-4]):([0-5]\d|60))$/;

/**
 * Reads RFC 3339 as loosely as Go does, so that no spelling escapes a check of the time.
 * Date.parse would also take a time with no zone, and 30 February.
 * @param {unknown} text
 */
export function parseTime(text) {
  const [, date, hour, minute, second, fraction = "0", sign = "+", zoneHour = "0", zoneMinute = "0"] = TIME_FORM.exec(String(text).toUpperCase()) ?? [];
  const midnight = Date.parse(date);
  if (Number.isNaN(midnight) || !new Date(midnight).toISOString().startsWith(date)) return 0;
  const minutes = Number(hour) * 60 + Number(minute) - Number(`${sign}1`) * (Number(zoneHour) * 60 + Number(zoneMinute));
  // The start of 1970 is a time too.
  return midnight + minutes * MINUTE + Number(`${second}.${fraction}`) * SECOND || 1;
}
