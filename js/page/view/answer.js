// The answer to a check, in words. Its colour is the library's verdict, and nothing else.

import { distinct, groupBy, largest, present } from "../../src/base/lists.js";
import { capitalised, counted, entries, listed, moment, numeral, quoted } from "../../src/base/words.js";
import { LiveView } from "../../src/log/live.js";
import { HELD } from "../../src/verify/findings.js";
import { amountOf, isUnsigned, problemsOf } from "../../src/verify/result.js";
import { SOUND } from "../../src/verify/verify.js";
import { MAX_PROOFS, lacksName, logctlCommand, proofDownload } from "../repeat.js";
import { callsSection, shownAs } from "./calls.js";
import { LOG_AT_FAULT, button, code, copyable, download, el, hint, keysLink, notice, points, verdict } from "./dom.js";
import { pathSection } from "./path.js";

/** @import { Question, Result } from "../../receiptlog.js" */
/** @import { Answer } from "../check.js" */
/** @import { Settings } from "../settings.js" */
/** @typedef {{served: boolean, saved: boolean, ask: (question: Question) => void}} Page */

const MOST_LISTED = 12;
const FORMAT_NAMES = new Map(Object.entries({
  "agent-custody": "an agent-custody receipt", "agent-custody-authorization": "an agent-custody authorization", "agent-receipts": "Agent Receipts",
  liyagent: "Liyagent receipts", agentics: "Agentics receipts", file: "a plain file", jsonl: "lines", "tlog-proof": "a proof",
}));

const PASSED = new Map(Object.entries({
  "receipt signatures": "A trusted issuer signed ….",
  "receipt signature (issuer key)": "A trusted issuer signed ….",
  "log holds the leaf": "A proof ties … to a tree that the log signed.",
  "each receipt is in its slot": "The log holds no other version of ….",
  "each line is in its slot": "The log holds no other version of ….",
  "receipt is in the slot of its id": "The log holds no other version of ….",
  "chain is whole": "Nothing is cut from the chains of ….",
  "file is whole": "No line is cut from ….",
  "witness quorum": "A quorum of your witnesses vouches for ….",
}));

/** @param {string[]} texts */
const firstFew = (texts) => (texts.length > MOST_LISTED ? [...texts.slice(0, MOST_LISTED - 1), `And ${numeral(texts.length - MOST_LISTED + 1)} more. The command below lists them all.`] : texts);

/** @param {Answer} answer @param {Page} page */
export function answerNodes(answer, page) {
  const { result, view } = answer;
  const problems = problemsOf(result).slice(1);
  const ofStatus = (/** @type {string[]} */ ...wanted) => firstFew(problems.filter(({ status }) => wanted.includes(status)).map(({ detail }) => detail));
  const calls = result.reports.flatMap((report) => (report.calls.length > 0 ? report.calls : [undefined]));
  const [only] = calls.length === 1 && calls[0]?.loggedBy && result.verdict !== "NOT VERIFIED" ? calls : [];
  return [
    verdictCard(answer, page),
    problems.length > 0 && el("section", { class: "card" }, el("h3", {}, "Also"), points("bad", ofStatus("fail")), points("warn", ofStatus("error", "not checked"))),
    warnings(answer, page),
    calls.length > 1 && callsSection(result.reports, !earlierClaim(result)),
    result.log && el("section", { class: "card columns" },
      el("div", {}, el("h3", {}, "What your browser checked"), points("good", passedChecks(answer, page))),
      el("div", {}, el("h3", {}, "What this does not show"), points("quiet", caveats(answer, page)))),
    only && view && only.index !== undefined && pathSection(view.head, only.index, only.leafHash),
    keepSection(answer, only?.leafHash),
  ];
}

/** @param {Answer} answer @param {Page} page */
function verdictCard(answer, { ask }) {
  const { result, plan, view, settings } = answer;
  const [tone, usual] = shownAs(result.verdict);
  const failures = result.reports.flatMap(({ checks }) => checks.filter(({ status }) => status === "fail"));
  const isFault = result.checks.some(({ name, status }) => status === "fail" && name === SOUND);
  const isAbsent = view && failures.length > 0 && failures.every(({ name }) => name === HELD) && result.reports.every(({ calls }) => calls.every(({ index }) => index === undefined));
  const title = isFault ? (plan.url ? LOG_AT_FAULT : "Do not rely on this evidence") : isAbsent ? "Not logged" : usual;
  // Outside text is in curly quotes, and ends no sentence.
  const [, first, rest] = /^((?:“[^”]*”|[^“])*?\.)(?: (?=[A-Z“])(.*))?$/s.exec(result.summary) ?? ["", result.summary];
  const lacksIssuer = result.verdict === "PARTLY CHECKED" && settings.trust.issuerKeys.length === 0 && result.reports.some(({ format }) => format.startsWith("agent-"));
  const isOldPack = result.verdict === null && view?.fromPack && !plan.question.slice && !plan.question.until && plan.question.to === undefined && result.summary.includes("that moment");
  return verdict(tone, title, first,
    rest && el("p", { class: "more" }, rest),
    lacksIssuer && el("p", { class: "more" }, "So it may be forged, cut short or signed again. Drop or paste the issuer’s public key or your trust file here, or give it under ", keysLink(), "."),
    isOldPack && el("div", { class: "actions" }, button("accept-moment", "Check it as of that moment", () => ask({ to: view.asOf.size }))),
    isFault && (settings.trust.namesLog || settings.trust.issuerKeys.length > 0) && ["Check the settings under ", keysLink(), ". If they are right, tell the log’s operator, and whoever asked you to check."],
    isAbsent && plan.hash && "If you have the receipt itself, choose that instead. The hash of a receipt’s file is not the hash under which the receipt is logged.",
    result.verdict === null && "This says nothing for or against any receipt.",
    (result.ok || result.verdict === "PARTLY CHECKED") && timeLine(result),
    subjectLine(answer));
}

/** @param {Result["reports"]} reports */
const timesIn = (reports) => reports.flatMap(({ calls }) => present(calls.map(({ loggedBy }) => loggedBy?.getTime())));

/** In a rotation's overlap the pinned key may date everything to the present, and only the other key truly. @param {Pick<Result, "reports" | "log">} result */
const earlierClaim = ({ reports, log }) => (log?.claimedTime && log.claimedTime.getTime() < largest(timesIn(reports)) ? log.claimedTime : undefined);

/** @param {Result} result */
function timeLine({ reports, log }) {
  const times = timesIn(reports);
  if (times.length === 0 || !log) return undefined;
  const all = reports.reduce((sum, { calls }) => sum + calls.length, 0);
  const it = times.length < all ? `the last of the ${numeral(times.length)} that the log holds` : all > 1 ? "the last of them" : "it";
  const claimed = earlierClaim({ reports, log });
  if (claimed) {
    return ["The log dates ", it, " to ", el("strong", {}, moment(claimed)), ", under its other key, which you have not pinned. That counts once the log has handed over from that key to yours."];
  }
  const whose = log.witnesses.length > 0 ? `as ${listed(log.witnesses.map((name) => quoted(name)))} ${log.witnesses.length > 1 ? "vouch" : "vouches"}` : "by the log’s own word";
  return [`${capitalised(it)} was logged by `, el("strong", {}, moment(largest(times))), `, ${whose}.`];
}

/** @param {Answer} answer */
function subjectLine({ plan: { hash, paths, question, files }, result: { reports, log }, view }) {
  if (hash) return ["Checked: ", code(hash)];
  const formats = distinct(present(reports.map(({ format }) => FORMAT_NAMES.get(format))));
  const read = log?.evidence === "pack" ? `a pack of ${amountOf(reports).words.replace("this", "1") || "no receipts"}` : files.length > 1 ? counted(files.length, "file") : formats.length === 1 && `read as ${formats[0]}`;
  const asked = present([question.slice && "only whether they are logged", (question.complete || question.since) && "all that the issuers logged",
    question.since && `from ${moment(question.since)}`, question.until && `until ${moment(question.until)}`]).join(" ");
  const asOf = view?.fromPack ? ` The pack is as of ${entries(view.asOf.size)}${view.asOf.time ? `, on ${moment(view.asOf.time)}` : ""}.` : "";
  return `Checked: ${listed(paths.map((path) => quoted(path)), 3)}${read ? `, ${read}` : ""}.${asked ? ` Asked: ${asked}.` : ""}${asOf}`;
}

/** These change no verdict, but a reader must not miss them. @param {Answer} answer @param {Page} page */
function warnings({ result, view, plan, settings }, { ask }) {
  const live = view instanceof LiveView ? view : undefined;
  const lacking = result.verdict === "NOT VERIFIED" || result.checks.length > 0 ? [] : result.coverage.filter(({ given, logged }) => given < logged);
  return [
    live?.presence === "stopped" && !live.busy && notice("bad", "This log has stopped. It takes nothing new, and may have lost entries."),
    live?.witnesses.reports.some(({ alarm }) => alarm) && notice("bad", "The log reports that a witness claims to have seen another version of it."),
    settings.otherLogs.length > 0 && notice("warn", `This answer is about one log. Your trust file also lists ${listed(settings.otherLogs.map((id) => quoted(id)))}, which may hold more of your issuers’ receipts. Ask on that log’s page too, or give logctl the whole trust file.`),
    plan.unasked && notice("warn", "Proofs show only that their entries are logged, so your question about a period or a whole set was not asked. Give the receipts themselves."),
    plan.unreachable && notice("warn", "The log could not be asked, so this rests on what you gave, and on the key that you trust."),
    lacking.length > 0 && notice("warn", `This is ${listed(lacking.map(coverageWords), 4)}. The others were not shown, and were not asked about.`,
      el("div", { class: "actions" }, button("ask-all", "Ask for all of them", () => ask({ complete: "issuer" })))),
  ];
}

/** @param {Result["coverage"][0]} coverage */
const coverageWords = ({ issuer, given, logged }) => `${numeral(given)} of the ${counted(logged, "receipt")} that ${issuer} has logged`;

/** @param {Pick<NonNullable<Result["log"]>, "keySource">} log @param {Settings} settings @param {boolean} saved */
export function keyOrigin({ keySource }, { texts }, saved) {
  if (keySource === "first seen now") return "the key that it showed just now";
  const origin = texts.keySeen ? "the key that it showed when this copy was saved" : saved ? "the key that is pinned in this copy" : "the key that you pinned";
  return keySource === "handover" ? `a key that took over, by signed handover, from ${origin}` : origin;
}

/** Gives one line for each kind of check that passed. Of several reports, it says for how much. @param {Answer} answer @param {Page} page */
function passedChecks({ result: { reports, checks, log, coverage }, settings }, { saved }) {
  const passes = reports.flatMap((report) => report.checks.filter(({ status }) => status === "pass").map((check) => ({ ...check, report })));
  const share = (/** @type {typeof passes} */ some) => {
    const [part, all] = [some.map(({ report }) => report), reports].map((each) => amountOf(each).total);
    return part < all ? `${numeral(part)} of the ${numeral(all)}` : `all ${numeral(all)}`;
  };
  return [
    ...(reports.length === 1 ? passes.map(({ detail }) => detail) : [...groupBy(passes, ({ name }) => PASSED.get(name))].map(([words, some]) => words?.replace("…", share(some)))),
    ...checks.filter(({ status }) => status === "pass").map(({ detail }) => detail),
    log && `The log ${quoted(log.id)} signed ${log.evidence === "log" ? "its answers" : `the ${log.evidence === "pack" ? "pack’s head" : "proofs"}`} with ${keyOrigin(log, settings, saved)}.`,
    log && log.listedWitnesses.length > 0 && `${listed(log.listedWitnesses.map((name) => quoted(name)))} cosigned the same history. Their keys came from the log, so who they are is its word.`,
    ...firstFew(coverage.filter(({ logged }) => logged > 0).map((each) => `This is ${coverageWords(each)}${each.outside > 0 ? `, and ${numeral(each.outside)} outside its trail` : ""}.`)),
  ];
}

/** @param {Answer} answer @param {Page} page */
function caveats({ result: { reports, checks, notes, passedOver, coverage, log }, settings: { trust }, view, plan }, { served }) {
  const lead = (/** @type {string} */ words, /** @type {string} */ rest) => [el("strong", {}, words), ` ${rest}`];
  const skipped = [...groupBy(passedOver.filter(({ doubt }) => !doubt), ({ reason }) => reason)].map(([reason, some]) => `${listed(some.map(({ path }) => quoted(path)), 3)}: ${reason}.`);
  return [
    reports.some(({ format }) => ["hash", "tlog-proof"].includes(format)) && lead("What the hash stands for.", "To check a receipt’s contents, choose the receipt itself."),
    reports.every(isUnsigned) ? lead("Who made it,", "or whether what it says is true.") : lead("That a receipt is true,", "or that every call has one."),
    checks.length === 0 && lead("That this is everything.", "Other receipts, or other chains, may exist that you were not shown."),
    coverage.some(({ logged, outside }) => logged === 0 && outside > 0) && lead("What else the issuer logged.", "These receipts are in no trail."),
    !view?.log.quorum.needsWitnesses && log?.witnesses.length === 0 && lead("That everyone sees this history.", "You require no witness, so that is the log’s word."),
    served && [lead("That this page is honest.", "It comes from the log. "), keysLink("Keep your own copy"), "."],
    !served && !trust.namesLog && lead("Whose log this is.", "No key is pinned, so that rests on the log’s address."),
    plan.files.some(({ name }) => name.includes("/") && !plan.zips.includes(name.split("/")[0])) && lead("What symbolic links lead to.", "A browser leaves them out of a folder, and logctl would say if there are any."),
    ...firstFew(skipped).map((text) => lead("Passed over:", text)),
    ...firstFew(distinct([...notes, ...reports.flatMap((report) => report.notes)])),
  ];
}

/** @param {Answer} answer @param {string | undefined} leafHash that of the one call, if it is logged */
function keepSection(answer, leafHash) {
  const { result, view, plan, findings } = answer;
  const count = findings.reduce((sum, { places }) => sum + places.length, 0);
  const isLogged = count > 0 && count <= MAX_PROOFS && findings.every(({ logged, failed, error }) => logged && !failed && !error);
  const shared = plan.hash ?? (result.reports[0]?.format === "file" ? result.reports[0].id.slice("sha256:".length) : leafHash);
  return el("section", { class: "card keep" },
    isLogged && view instanceof LiveView && [
      el("h3", {}, "Keep the proof"),
      hint(`With the log’s key, ${count > 1 ? "the proofs still hold" : "the proof still holds"} if the log is gone. This page and logctl both take ${count > 1 ? "them" : "it"}.`),
      el("div", { class: "actions" }, button("download-proof", count > 1 ? "Download the proofs" : "Download the proof", async (onProgress) => download(await proofDownload(view, answer, onProgress)))),
    ],
    // A browser sends no fragment to any server.
    plan.url && (plan.hash || leafHash) && [
      el("h3", {}, "Share this check"),
      hint("The link holds only a hash, and shows only whether that is logged."),
      copyable("link", "Copy link", `${plan.url}/#hash=${shared}`),
    ],
    el("h3", {}, "Repeat it without this page"),
    hint("This asks logctl the same question, with the same keys.", !plan.hash && (lacksName(answer) ? " Put the file’s name in place of FILE." : " Run it in the folder that holds what you chose.")),
    copyable("command", "Copy command", logctlCommand(answer)));
}
