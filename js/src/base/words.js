// Numbers, times and outside text, as a reader sees them.

/** @param {number} n */
export const numeral = (n) => n.toLocaleString("en");

/** @param {number} n @param {string} one */
export const counted = (n, one, many = `${one}s`) => `${numeral(n)} ${n === 1 ? one : many}`;

/** @param {number} n */
export const entries = (n) => counted(n, "entry", "entries");

/** Names the first few. @param {string[]} names */
export function listed(names, most = 5) {
  return new Intl.ListFormat("en-GB").format(names.length > most ? [...names.slice(0, most - 1), `${numeral(names.length - most + 1)} more`] : names);
}

/** @param {number | Date} time */
export const day = (time) => new Date(time).toLocaleDateString("en-GB", { dateStyle: "long", timeZone: "UTC" });

/** @param {number | Date} time */
export const moment = (time) => `${day(time)} at ${new Date(time).toLocaleTimeString("en-GB", { timeZone: "UTC" })}\u00a0UTC`;

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(Math.floor(milliseconds / 1000), 0);
  if (seconds < 120) return counted(seconds, "second");
  if (seconds < 2 * 3600) return counted(Math.floor(seconds / 60), "minute");
  return seconds < 48 * 3600 ? counted(Math.floor(seconds / 3600), "hour") : counted(Math.floor(seconds / 86400), "day");
}

/** Escapes whatever could reorder a line or hide in it. @param {string} text */
export const printable = (text) => text.replace(/[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);

/** @param {string} text */
export const shortened = (text, longest = 80) => `${printable(text.slice(0, longest))}${text.length > longest ? "…" : ""}`;

/** Sets outside text apart, so that it cannot pass for our own words. @param {unknown} text */
export const quoted = (text, longest = 80) => `“${shortened(String(text), longest).replace(/[“”]/g, '"')}”`;

/** @param {string} text */
export const capitalised = (text) => text.replace(/^./, (first) => first.toUpperCase());
