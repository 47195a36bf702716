// The reader's settings: which log, and whose keys. They come from the reader or from the saved
// copy that is open, and never from a link, the log or the files under review.

import { parseDigest } from "../src/base/bytes.js";
import { InputError } from "../src/base/errors.js";
import { distinct, present } from "../src/base/lists.js";
import { quoted } from "../src/base/words.js";
import { NOTE_KEY, hasPrivateKey, parseVerifierKey } from "../src/formats/keys.js";
import { canonicalURL } from "../src/log/server.js";
import { loadTrust } from "../src/trust/trust.js";

/** keySeen marks a key that nobody typed: the one that the log showed when a copy was saved. @typedef {{url: string, trust: string, key: string, logId: string, keySeen?: boolean}} Texts */
/** @typedef {Awaited<ReturnType<typeof readSettings>>} Settings */

export class SettingError extends InputError {}

const KEYWORD = /^(?:log|witness|issuer|group|quorum)\s/i;
const VERIFIER_KEY = /\+[0-9a-f]{8}\+/i;
// Bare hex or base64 could as well be a hash.
const SAYS_IT_IS_A_KEY = /-----BEGIN|"kty"|^(?:did:key:|z6Mk|ssh-ed25519|MCowBQYDK2Vw|302a3005)/;
const PEM_BLOCK = /^-----BEGIN [^-]*-----[^-]*-----END [^-]*-----/gm;

/** Sorts text, as a mail or a chat leaves it, into a trust file's lines and bare keys. Each line keeps its number. @param {string} text */
async function sortText(text) {
  const unquoted = text.replace(/\r\n?/g, "\n").replace(/\p{Cf}/gu, "").replaceAll("\u00a0", " ").replace(/^[> \t]*(?:```\w*|[-*•] +)?`?|`[ \t]*$/gm, "");
  /** @type {string[]} */
  const keys = [];
  /** Has the other lines, by their places. @type {[number, string][]} */
  const prose = [];
  const lines = unquoted.replace(new RegExp(`${PEM_BLOCK.source}|^[{[][^]*[}\\]]`, "gm"), (key) => (keys.push(key), key.replace(/.+/g, ""))).split("\n").map((line) => line.trim());
  for (let [i, last] = [0, -1]; i < lines.length; i++) {
    const [first, ...rest] = lines[i].split(/\s+/);
    const isWrapped = last >= 0 && first && (/^https?:\/\/\S+$/.test(lines[i]) || (/^(?:log|witness)\b/i.test(lines[last]) && !VERIFIER_KEY.test(lines[last])));
    if (isWrapped) {
      [lines[last], lines[i]] = [`${lines[last]} ${lines[i]}`, ""];
    } else if (VERIFIER_KEY.test(first)) {
      const vkey = await parseVerifierKey(first);
      if (!vkey) throw new InputError("A verifier key is damaged or cut short. Copy it again, whole.");
      [lines[i], last] = [[vkey.type === NOTE_KEY ? "log" : "witness", first, ...rest].join(" "), i];
    } else if (KEYWORD.test(`${lines[i]} `)) {
      last = i;
    } else if (first && !first.startsWith("#")) {
      const [line] = lines.splice(i, 1, "");
      if (/[\w+/=:-]{20}/.test(line)) keys.push(line);
      else prose.push([i, line]);
    }
  }
  // A mail's greeting and ending are passed over, but nothing that could be a wrapped or mistyped part of the quorum.
  const [start, end] = [lines.findIndex((line) => KEYWORD.test(line)), lines.findLastIndex((line) => KEYWORD.test(line))];
  const names = lines.filter((line) => /^witness\s/i.test(line)).map((line) => line.split(/[\s+]+/)[1]);
  const mayCount = (/** @type {string} */ line) => /quorum|^\W*group/i.test(line) || names.includes(line.replace(/^\S+\s+/, ""));
  const [, stray] = prose.find(([i, line]) => (start < 0 && keys.length === 0) || (start < i && i < end) || mayCount(line)) ?? [];
  if (stray) throw new InputError(`The line ${quoted(stray, 20)} is no key, and no line of a trust file.`);
  // A witness's line may have come without a name of its own.
  return { keys, lines: lines.map((line) => line.replace(/^(witness) +(([^\s+]+)\+[0-9a-f]{8}\+\S+(?: +https?:\S+)?)$/i, "$1 $3 $2")) };
}

/** With no quorum line, the witnesses' majority is one, as for logd. @param {string[]} lines */
function withQuorum(lines) {
  const names = lines.filter((line) => /^witness\s/i.test(line)).map((line) => line.split(/\s+/)[1]);
  if (lines.some((line) => /^(?:quorum|group)\s/i.test(line))) return lines;
  return [...lines, ...(names.length > 0 ? [`group most-witnesses ${Math.floor(names.length / 2) + 1} ${names.join(" ")}`, "quorum most-witnesses"] : ["quorum none"])];
}

/** @param {Texts} texts */
export async function readSettings(texts) {
  try {
    const [trusted, ofLog] = [await sortText(texts.trust), await sortText(texts.key)];
    // A line that was pasted twice is one.
    const lines = [...trusted.lines, ...ofLog.lines].map((line, i, all) => (all.indexOf(line) === i && !line.startsWith("#") ? line : ""));
    const pin = ofLog.keys.length === 1 ? parseDigest(ofLog.keys[0]) : undefined;
    const given = { issuerKeys: trusted.keys, pin, logKey: (!pin && ofLog.keys.join("\n")) || undefined, logId: texts.logId.trim() || undefined };
    const whole = await loadTrust({ ...given, trust: lines.some(Boolean) ? withQuorum(lines).join("\n") : undefined });
    if (given.logId && !whole.namesLog) throw new InputError("A log id pins nothing alone. Give the log’s key as well.");
    if (whole.namesLog && !given.logId && !whole.logs.some(({ id }) => id)) throw new InputError("One key may sign for several logs, so give the log id as well.");

    const address = texts.url.trim() || whole.listedURL();
    const url = address && canonicalURL(address);
    // The page decides whether the log is asked, so no line keeps a log's address. Those that have this one say which log it is.
    const isHere = (/** @type {string} */ line) => line.split(/\s+/)[2]?.replace(/\/+$/, "") === url;
    const logLines = lines.filter((line) => /^log\s/i.test(line));
    const logs = (url && logLines.some(isHere) ? logLines.filter(isHere) : logLines).map((line) => line.split(/\s+/, 2).join(" "));
    const policy = lines.some(Boolean) ? [...distinct(logs), ...withQuorum(present(lines).filter((line) => !logLines.includes(line)))] : [];
    const options = { ...given, trust: policy.join("\n") || undefined };
    const otherLogs = distinct(logLines.map((line) => line.split(/\s+/, 2).join(" ")).filter((line) => !logs.includes(line)).map((line) => line.slice(4).split("+")[0]));
    return { texts, url, policy, otherLogs, options, trust: await loadTrust(options) };
  } catch (error) {
    throw error instanceof InputError ? new SettingError(error.message) : error;
  }
}

/** Tells keys or a trust file from other text, and from text that could be either a key or a hash. @param {string} text */
export async function holdsKeys(text) {
  if (hasPrivateKey(text) && text.trimStart().startsWith("-----BEGIN")) return "surely";
  const settings = await readSettings({ url: "https://log.invalid", trust: text, key: "", logId: "" }).catch(() => undefined);
  if (!settings || settings.policy.length + settings.options.issuerKeys.length === 0) return "no";
  return settings.options.issuerKeys.every((key) => SAYS_IT_IS_A_KEY.test(key)) ? "surely" : "perhaps";
}
