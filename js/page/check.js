// Puts the reader's question to the library, and remembers how, so that logctl can be asked the same.

import { InputError, UnansweredError, catching } from "../src/base/errors.js";
import { distinct, groupBy } from "../src/base/lists.js";
import { parseTime } from "../src/base/time.js";
import { quoted } from "../src/base/words.js";
import { baseName, directoryOf, isNamedAsProof, toInputs } from "../src/files/intake.js";
import { isPack } from "../src/files/pack.js";
import { readZip } from "../src/files/zip.js";
import { storedLeaf } from "../src/formats/prooffile.js";
import { isUnsigned } from "../src/verify/result.js";
import { verifyInFull } from "../src/verify/verify.js";
import { SettingError } from "./settings.js";

/** @import { Question } from "../receiptlog.js" */
/** @import { Input } from "../src/files/intake.js" */
/** @import { Outcome } from "../src/verify/verify.js" */
/** @import { Chosen } from "./selection.js" */
/** @import { Settings } from "./settings.js" */
/** @typedef {{hash?: string, files: Chosen[]}} Subject */

/**
 * Is how a subject was checked.
 * @typedef {object} Plan
 * @property {string} [hash]
 * @property {Input[]} files
 * @property {string[]} paths what logctl is given for them, where one may end in a pattern for proofs
 * @property {string[]} zips those that stand for folders of the same names
 * @property {Input[]} [proofs] the stored ones, all in one folder
 * @property {string} [url] of the log, if that was asked
 * @property {boolean} [unreachable] it would have been
 * @property {Question} question
 * @property {boolean} unasked the reader's question was about a set, and this is none
 */

/** @typedef {Outcome & {plan: Plan, settings: Settings}} Answer */

export const ALL_PROOFS = "*.tlog-proof";

/** Reads a date or a time in UTC, unless it has a zone. @param {string} text */
export function readTime(text) {
  if (!text.trim()) return undefined;
  const [, year, month, date, hour = "0", minute = "00", second = "00", zone = "Z"] =
    /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?)? *(?:UTC|(Z|[+-]\d\d:\d\d))?$/.exec(text.trim().toUpperCase()) ?? [];
  const time = year && parseTime(`${year}-${month.padStart(2, "0")}-${date.padStart(2, "0")}T${hour.padStart(2, "0")}:${minute}:${second}${zone}`);
  if (!time) throw new InputError(`${quoted(text)} is no date that can be read in only one way. Write the year first, as in 2026-03-01, or 2026-03-01 09:30.`);
  return new Date(time);
}

/** Gives a zip's files as those of a folder with its name. @param {Input} zip @returns {Promise<Input[]>} */
async function unzip(zip) {
  const entries = readZip(await zip.content()).map((entry) => ({ ...entry, name: entry.name.replaceAll("\\", "/").replace(/^(?:\.\/)+/, "") })).filter(({ name }) => name && !name.endsWith("/"));
  const odd = entries.find(({ name }) => name.split("/").some((part) => /^\.{0,2}$/.test(part)));
  if (odd || distinct(entries.map(({ name }) => name)).length < entries.length) throw new InputError(`The paths in ${quoted(zip.name)} repeat, or lead out of it. Ask for it again.`);
  return entries.map((entry) => ({ ...entry, name: `${zip.name}/${entry.name}` }));
}

/** @param {Input} input */
const holdsPack = (input) => input.content().then(isPack, () => false);

/** @param {Input[]} given @param {boolean} opensZips @returns {Promise<Pick<Plan, "files" | "paths" | "zips" | "proofs">>} */
async function planFiles(given, opensZips) {
  /** @type {Input[]} */
  const zips = [];
  for (const input of given) if (opensZips && /^[^/]*\.zip$/i.test(input.name) && !(await holdsPack(input))) zips.push(input);
  const all = [...given.filter((input) => !zips.includes(input)), ...(await Promise.all(zips.map(unzip))).flat()];
  const plan = { files: all, paths: distinct(all.map(({ name }) => name.split("/")[0])), zips: zips.map(({ name }) => name) };
  if (all.length === 1 && (await holdsPack(all[0]))) return { ...plan, paths: [all[0].name] };
  if (all.length > 0 && all.every(({ name }) => name.includes("/") && name.endsWith(ALL_PROOFS.slice(1)) && !name.includes("/."))) {
    return { ...plan, files: all.map((input) => ({ ...input, name: baseName(input.name) })), paths: distinct(all.map(({ name }) => `${directoryOf(name)}/${ALL_PROOFS}`)) };
  }
  // Proofs that are chosen beside other files are those files' proofs.
  const proofs = all.every(({ name }) => isNamedAsProof(name)) ? [] : all.filter(({ name }) => storedLeaf(name) && !name.includes("/"));
  if (proofs.length === 0) return plan;
  return { ...plan, proofs, files: all.filter((input) => !proofs.includes(input)), paths: plan.paths.filter((path) => !storedLeaf(path)) };
}

/**
 * A saved copy checks a pack without the log. Proofs stand in for a log that cannot be reached, if its key is trusted.
 * @param {Plan} plan @param {Settings} settings @param {{served: boolean, signal: AbortSignal, onProgress: (part: number) => void}} run @returns {Promise<Answer>}
 */
async function follow(plan, settings, { served, ...run }) {
  const verify = async (/** @type {Plan} */ chosen) => {
    const { files, hash, proofs, url, question } = chosen;
    return { ...(await verifyInFull(files, { ...settings.options, ...question, ...run, hash, proofs, url, attempts: 2 })), plan: chosen, settings };
  };
  const packed = plan.files.length === 1 && (await holdsPack(plan.files[0]));
  const inFolders = [...groupBy(plan.files.filter(({ name }) => name.includes("/") && storedLeaf(name)), ({ name }) => directoryOf(name)).values()].sort((a, b) => b.length - a.length);
  const offline = { ...plan, proofs: plan.proofs ?? inFolders.at(0) };
  const mayBeOffline = settings.trust.namesLog && (packed || offline.proofs || (plan.files.length > 0 && plan.files.every(({ name }) => isNamedAsProof(name))));
  if (mayBeOffline && (!settings.url || (packed && !served))) return verify(offline);
  if (!settings.url) throw new SettingError("Give the log’s address, or a trust file. A pack or a proof needs only the log’s key.");
  const answer = await catching(UnansweredError, verify({ ...plan, url: settings.url }));
  if (!(answer instanceof Error)) return answer;
  if (mayBeOffline) return verify({ ...offline, unreachable: true });
  throw answer;
}

/** @param {Subject} subject @param {Question} question @param {Settings} settings @param {Parameters<typeof follow>[2]} run */
export async function check({ hash, files }, question, settings, run) {
  const given = toInputs(files);
  // A hash or a proof is one leaf, and no set.
  const ask = async (/** @type {boolean} */ opensZips) => {
    const plan = await planFiles(given, opensZips);
    const isBare = plan.files.every(({ name }) => isNamedAsProof(name)) && Boolean(hash || plan.files.length > 0);
    return follow({ ...plan, hash, question: isBare ? {} : question, unasked: isBare && Boolean(question.complete || question.since || question.until) }, settings, run);
  };
  const opened = await catching(InputError, ask(true));
  // A zip that holds no receipts may itself be the file that was logged.
  const mayBePlain = given.some(({ name }) => /\.zip$/i.test(name)) && (opened instanceof Error || (!opened.result.ok && opened.result.reports.every(isUnsigned)));
  const closed = mayBePlain && settings.trust.issuerKeys.length === 0 ? await catching(InputError, ask(false)) : opened;
  const answer = !(closed instanceof Error) && closed.result.ok ? closed : opened;
  if (answer instanceof Error) throw answer;
  return answer;
}
