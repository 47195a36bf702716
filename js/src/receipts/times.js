// The spellings of a time that formats allow beyond RFC 3339.

import { SECOND, parseTime } from "../base/time.js";
import { Numeral, textOf } from "./json.js";

/** @import { Value } from "./json.js" */

/** As milliseconds this is in 1973, and as seconds in 5138. */
const LATEST_SECOND = 1e11;

/** agent-custody's may lack either the seconds or the zone's colon. @param {Value} value */
export function custodyTime(value) {
  const text = /[a-z ,]/.test(textOf(value)) ? "" : textOf(value);
  return parseTime(text.replace(/(T\d\d?:\d\d)(Z|[+-]\d\d:\d\d)$/, "$1:00$2").replace(/([+-]\d\d)(\d\d)$/, "$1:$2"));
}

/** A format with no published rules may have any ISO 8601 zone, or seconds or milliseconds since 1970. @param {Value} value */
export function statedTime(value) {
  if (!(value instanceof Numeral)) return parseTime(textOf(value).replace(/([+-]\d\d)(\d\d)?$/, (_, hours, minutes = "00") => `${hours}:${minutes}`));
  const number = Number(value.text);
  return number <= 0 || number >= LATEST_SECOND * SECOND ? 0 : number < LATEST_SECOND ? number * SECOND : number;
}
