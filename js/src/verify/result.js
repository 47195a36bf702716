// Turns findings into reports, and those into one verdict and one sentence.

import { distinct, present } from "../base/lists.js";
import { toDate } from "../base/time.js";
import { capitalised, counted, listed, numeral, quoted } from "../base/words.js";
import { COMPLETE } from "./trails.js";

/** @import { Check, Report, Result, Verdict } from "../../receiptlog.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { Findings, Place } from "./findings.js" */

/** @type {Verdict[]} */
const WORST_FIRST = ["NOT VERIFIED", null, "PARTLY CHECKED", "LOGGED", "VERIFIED"];

/** @param {{format: string}} report */
export const isUnsigned = ({ format }) => ["file", "jsonl", "hash", "tlog-proof"].includes(format);

/** @param {Check[]} checks @param {string | undefined} error @param {Verdict} otherwise @returns {Verdict} */
function verdictOf(checks, error, otherwise) {
  const has = (/** @type {Check["status"]} */ status) => checks.some((check) => check.status === status);
  return has("fail") ? "NOT VERIFIED" : error ? null : has("not checked") ? "PARTLY CHECKED" : otherwise;
}

/** @param {Findings} findings @param {Trust} trust @param {(place: Place) => number} loggedBy @returns {Report} */
export function reportOf({ item, checks, notes, error, places, logged }, trust, loggedBy) {
  const verdict = verdictOf(checks, error, isUnsigned(item) ? "LOGGED" : "VERIFIED");
  const placeOf = new Map(places.map((place) => [place.leaf, place]));
  // A file's lines are one call, as old as the one that was logged last.
  const leaves = item.format === "jsonl" ? [places.reduce((a, b) => (Number(b.index) > Number(a.index) ? b : a)).leaf] : item.leaves.filter(({ role }) => !role);
  const calls = leaves.map((leaf) => {
    const { hash, position, path = item.path, signer, times, tool, outcome } = leaf;
    const place = placeOf.get(leaf);
    return {
      path, leafHash: hash, index: place?.index, position: item.format === "jsonl" ? undefined : position, signer: signer && trust.signerName(signer),
      loggedBy: toDate(logged && place ? loggedBy(place) : 0),
      ...((signer || trust.issuerKeys.length === 0) && { time: toDate(times?.[0]), tool, outcome }),
    };
  });
  return { path: item.path, format: item.format, id: item.id, verdict, error: verdict === null ? error : undefined, checks, notes: distinct(notes), calls };
}

/** @param {Omit<Result, "ok" | "verdict" | "summary">} parts @param {string} past the moment of the answer, unless that is now @returns {Result} */
export function conclude(parts, past = "") {
  const { reports, checks, error, passedOver } = parts;
  const own = verdictOf(checks, error, passedOver.some(({ doubt }) => doubt) ? "PARTLY CHECKED" : "VERIFIED");
  const verdict = /** @type {Verdict} */ (WORST_FIRST.find((each) => each === own || reports.some((report) => report.verdict === each)));
  const ok = verdict === "VERIFIED" || verdict === "LOGGED";
  return { ok, verdict, summary: ok ? whatPassed(parts, past) : problemsOf(parts)[0].detail, ...parts };
}

/** Lists all that failed, could not be checked or was not, the gravest first and each cause once. @param {Pick<Result, "reports" | "checks" | "error" | "passedOver">} result */
export function problemsOf({ reports, checks, error, passedOver }) {
  const ofSet = { checks: checks.filter(({ name }) => name === COMPLETE), error, path: "", format: "" };
  // A fault of the log's explains the reports, and theirs explain why the set is not complete.
  const sources = [{ ...ofSet, checks: checks.filter(({ name }) => name !== COMPLETE), error: undefined }, ...reports, ofSet];
  const withStatus = (/** @type {Check["status"]} */ status) => sources.flatMap((source) => source.checks.filter((check) => check.status === status).map(({ detail }) => ({ status, detail, source })));
  const all = [
    ...withStatus("fail"),
    ...sources.flatMap((source) => (source.error ? [{ status: /** @type {const} */ ("error"), detail: source.error, source }] : [])),
    ...withStatus("not checked"),
    ...passedOver.flatMap(({ path, reason, doubt }) => (doubt ? [{ status: /** @type {const} */ ("not checked"), detail: `${quoted(path, 120)} was passed over, since ${reason}, but ${doubt}.`, source: ofSet }] : [])),
  ];
  /** @type {Map<string, {status: Check["status"] | "error", paths: string[]}>} */
  const causes = new Map();
  for (const { status, detail, source } of all) {
    const paths = causes.get(detail)?.paths ?? [];
    causes.set(detail, { status, paths });
    // What is wrong with a chain names the chain.
    if (source.path && source.format !== "agent-receipts") paths.push(source.path);
  }
  return [...causes].map(([detail, { status, paths }]) => {
    const concernsSome = paths.length > 0 && reports.length + passedOver.length > 1 && (paths.length < reports.length || reports.length === 1);
    return { status, detail: concernsSome ? `${quoted(paths[0], 120)}${paths.length > 1 ? ` and ${numeral(paths.length - 1)} more` : ""}: ${detail}` : detail };
  });
}

/** Words what was given, as in "3 receipts and 1 file". @param {Report[]} reports */
export function amountOf(reports) {
  const count = (/** @type {(report: Report) => boolean} */ chosen) => reports.filter(chosen).reduce((sum, { calls }) => sum + Math.max(calls.length, 1), 0);
  const parts = /** @type {const} */ ([
    [count((report) => !isUnsigned(report) && report.format !== ""), "receipt", "receipts"],
    [count(({ format }) => ["file", "jsonl", ""].includes(format)), "file", "files"],
    [count(({ format }) => format === "hash"), "hash", "hashes"],
    [count(({ format }) => format === "tlog-proof"), "proof’s entry", "proofs’ entries"],
  ]).filter(([n]) => n > 0);
  const total = parts.reduce((sum, [n]) => sum + n, 0);
  return { total, words: total === 1 ? `this ${parts[0][1]}` : listed(parts.map(([n, one, many]) => counted(n, one, many))) };
}

/** @param {Pick<Result, "reports" | "checks" | "log">} result @param {string} past */
function whatPassed({ reports, checks, log }, past) {
  const { total, words } = amountOf(reports);
  const signers = distinct(present(reports.flatMap(({ calls }) => calls.map(({ signer }) => signer))));
  const chains = reports.filter((report) => report.checks.some(({ name }) => name === "chain is whole")).length;
  const [whole, is, are] = past ? [`whole as of ${past}`, "was", "were"] : ["whole", "is", "are"];
  return present([
    total > 0 && `${capitalised(words)}${signers.length > 0 ? `, signed by ${listed(signers)},` : ""} ${total === 1 ? "is" : "are"} in the log ${quoted(log?.id)}.`,
    ...checks.map(({ detail }) => detail),
    checks.length === 0 && chains > 0 && (chains === 1 ? `The chain ${is} ${whole}.` : `${chains === 2 ? "Both" : `All ${numeral(chains)}`} chains ${are} ${whole}.`),
    reports.some(isUnsigned) && "No signature was checked.",
  ]).join(" ");
}
