// A verdict is a function of whom the caller trusts, what the caller asks, and the evidence.

import { parseDigest } from "../base/bytes.js";
import { CheckFailedError, InputError, UnansweredError, catching, refuseAny, refuseUnknown } from "../base/errors.js";
import { distinct, inParts, largest, present, remembered } from "../base/lists.js";
import { MAX_AGE, toDate } from "../base/time.js";
import { proofItem, readInputs, toInputs } from "../files/intake.js";
import { isPack, readPack } from "../files/pack.js";
import { hasKey, verifierKey } from "../formats/keys.js";
import { digestLeaf } from "../formats/leaves.js";
import { storedLeaf } from "../formats/prooffile.js";
import { HEAD_TYPE, readEnvelope } from "../formats/signed.js";
import { LiveView } from "../log/live.js";
import { PackedView } from "../log/packed.js";
import { SERVER_OPTIONS } from "../log/server.js";
import { Session } from "../log/session.js";
import { fork } from "../log/tiles.js";
import { failed } from "../receipts/item.js";
import { Timeline } from "../trust/dates.js";
import { TRUST_OPTIONS, loadTrust } from "../trust/trust.js";
import { absenceAsOf, packShortfall, pastMoment } from "./absence.js";
import { Findings } from "./findings.js";
import { checkIds, judge } from "./judge.js";
import { readStored } from "./proofs.js";
import { QUESTION_OPTIONS, readQuestion } from "./question.js";
import { judgeRange } from "./range.js";
import { conclude, reportOf } from "./result.js";
import { checkQuorumAndDelay, existence } from "./timing.js";
import { judgeTrails } from "./trails.js";

/** @import { InputFile, Result, VerifyOptions } from "../../receiptlog.js" */
/** @import { Input } from "../files/intake.js" */
/** @import { Pack } from "../files/pack.js" */
/** @import { View } from "../log/view.js" */
/** @import { Item } from "../receipts/item.js" */
/** @import { Head, Identity } from "../trust/identity.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { Run } from "./findings.js" */
/** @import { Question } from "./question.js" */
/** @typedef {{trust: Trust, question: Question, items: Item[], passedOver: Result["passedOver"], proofs: Map<string, Input>, pack?: Pack, onProgress?: (part: number) => void}} Job */
/** Has, beside the result, what the page needs to show a proof. @typedef {{result: Result, view?: View, findings: Findings[]}} Outcome */

export const SOUND = "log's evidence is sound";

/** @param {InputFile[]} files @param {VerifyOptions} options */
export const verify = async (files, options) => (await verifyInFull(files, options)).result;

/** @param {InputFile[]} files @param {VerifyOptions} options @returns {Promise<Outcome>} */
export async function verifyInFull(files, options = {}) {
  refuseUnknown(options, [...TRUST_OPTIONS, ...SERVER_OPTIONS, ...QUESTION_OPTIONS, "proofs", "hash", "onProgress"]);
  const [trust, question, inputs] = [await loadTrust(options), readQuestion(options), toInputs(files)];
  const proofs = new Map(toInputs(options.proofs ?? []).map((input) => [storedLeaf(input.name) ?? input.name, input]));
  const job = { trust, question, proofs, onProgress: options.onProgress, ...(await readJob(inputs, trust, options)) };
  // A pack may have been put where receipts were expected, so only its name keeps the trust file's log from being asked.
  const url = options.url ?? (options.proofs || (job.pack && /\.pack$/i.test(inputs[0].name)) ? undefined : trust.listedURL());
  refuseIncoherent(job, url, Boolean(options.proofs));

  const online = async (/** @type {string} */ address) => {
    const session = await Session.open(address, options, trust);
    return session.withKeys(async () => judgeAll(job, await openView(job, await LiveView.open(session, question))));
  };
  const offline = async () => judgeAll(job, job.pack && (await PackedView.open(job.pack, trust, question, job)));
  const outcome = await catching(CheckFailedError, url === undefined ? offline() : online(url));
  return outcome instanceof Error ? failAll(job, SOUND, outcome.message) : outcome;
}

/** A log or a pack that has failed a check vouches for nothing. @param {Job} job @param {string} name @param {string} detail @returns {Outcome} */
function failAll({ items, question, trust, passedOver }, name, detail) {
  const reports = items.map((item) => ({ ...reportOf(new Findings(item, question), trust, () => 0), verdict: /** @type {const} */ ("NOT VERIFIED") }));
  return { result: conclude({ reports, checks: [failed(name, detail)], passedOver, coverage: [], notes: [] }), findings: [] };
}

/** @param {Input[]} inputs @param {Trust} trust @param {VerifyOptions} options @returns {Promise<Pick<Job, "items" | "passedOver" | "pack">>} */
async function readJob(inputs, trust, { hash, onProgress }) {
  const bytes = inputs.length === 1 ? await catching(InputError, inputs[0].content()) : undefined;
  if (hash !== undefined) {
    const digest = parseDigest(String(hash).replace(/\s/g, ""));
    if (!digest || inputs.length > 1 || bytes instanceof Error) throw new InputError("A hash is 64 hex characters, and is checked by itself or with one proof file.");
    const item = bytes ? proofItem(inputs[0].name, bytes) : { format: "hash", path: "", leaves: [], checks: [], notes: [] };
    return { items: [{ ...item, id: digest, readings: [await digestLeaf(digest), digest] }], passedOver: [] };
  }
  const pack = bytes && !(bytes instanceof Error) && isPack(bytes) ? await readPack(bytes) : undefined;
  const inPack = (/** @type {unknown} */ name) => `${inputs[0].name}/${name}`;
  const { items, passedOver } = await readInputs(pack?.files.map((file) => ({ ...file, name: inPack(file.name) })) ?? inputs, trust, { packed: Boolean(pack), onProgress });
  passedOver.push(...(pack?.log.leftOut ?? []).map((left) => ({ path: inPack(left?.name), reason: "the pack’s maker left it out", doubt: "it could be taken for receipts" })));
  checkIds(items);
  return { items, passedOver, pack };
}

/** Refuses settings that would check less than they seem to. @param {Job} job @param {string | undefined} url @param {boolean} hasProofs */
function refuseIncoherent({ trust, question, items, passedOver, pack }, url, hasProofs) {
  refuseAny([
    [url === undefined && !(pack ? trust.namesLog : trust.logs.length > 0), "Give the log’s address or its key. No key inside a pack or a proof is trusted."],
    [pack && hasProofs, "A pack brings its own proofs."],
    [question.issuers && trust.issuerKeys.length === 0, "This question is about what the trusted issuers logged, and none was given. Give their keys, or a trust file."],
    [url === undefined && !pack && (question.asksAll || question.namesEnd || question.maxAge), "Proofs do not show what is missing. That needs the log, or a pack."],
    [question.asksAll && items.some(({ readings }) => readings), "A hash or a proof by itself is no set of receipts, so it cannot be complete."],
    [items.length === 0 && !question.asksAll, passedOver.length > 0 ? "There is no receipt among these files, so there is nothing to check." : "There are no files to check."],
  ]);
}

/** The log is asked in a pack's place if the pack may hide what it has gained since. @param {Job} job @param {LiveView} live */
async function openView({ pack, trust, question, onProgress }, live) {
  live.onProgress = onProgress;
  const packed = pack && (await PackedView.open(pack, trust, question, { live, onProgress }));
  // Under a policy, that the log has not grown is only its own word.
  const outdated = packed && (packed.grownTo > 0 || (live.log.quorum.needsWitnesses && trust.clock.now() - packed.asOf.time > MAX_AGE));
  return packed && (!outdated || question.namesEnd || question.maxAge) ? packed : live;
}

/** With no view, the evidence says which of the trusted logs it is of. @param {Job} job */
async function identifyByProofs({ trust, items, proofs }) {
  const claimOf = async (/** @type {Item} */ { proof, leaves, readings = [], lines }) => {
    const stored = [...leaves.map(({ hash }) => hash), ...readings, lines?.hashes[0] ?? ""].map((hash) => proofs.get(hash)).find(Boolean);
    const carried = leaves.at(-1)?.carried?.treeHead;
    return proof?.logId || (stored && (await readStored(stored)).logId) || (carried && readEnvelope(carried, HEAD_TYPE, "").logId);
  };
  const claims = distinct(present(await inParts(items, (item) => claimOf(item).catch(() => ""))));
  const trusted = claims.filter((claim) => trust.logs.some(({ id }) => (trust.logId || id || claim) === claim));
  if (trusted.length > 1) throw new InputError("These proofs are of several logs, which only logctl checks at once. Give one log’s id, and its receipts.");
  return trust.identify(trusted[0] || claims[0] || trust.logId || trust.logs[0].id || "", []);
}

/** @param {Job} job @param {View | undefined} view @returns {Promise<Run>} */
async function startRun(job, view) {
  const log = view?.log ?? (await identifyByProofs(job));
  /** @type {Map<string, Promise<Head>>} */
  const opened = new Map();
  /** @type {Map<number, Head>} */
  const bySize = new Map();
  // This is the one kind of fork that shows without the log.
  const compareRoots = async (/** @type {Head[]} */ heads) => {
    for (const head of heads) if (remembered(bySize, head.size, () => head).root !== head.root) throw fork(remembered(bySize, head.size, () => head), head);
  };
  const openCheckpoint = (/** @type {string} */ checkpoint) => remembered(opened, checkpoint, () => log.open({ checkpoint }));
  if (!view && log.trust.seen) await compareRoots([await openCheckpoint(log.trust.seen)]);
  return { ...job, log, view, openCheckpoint, confirm: view ? (heads) => view.confirm(heads) : compareRoots };
}

/** @param {Job} job @param {View | undefined} view @returns {Promise<Outcome>} */
async function judgeAll(job, view) {
  const { trust, question, items, passedOver } = job;
  const shortfall = view?.fromPack && packShortfall(question, view);
  if (shortfall) return failAll(job, "pack is recent enough", shortfall);
  const run = await startRun(job, view);
  const findings = await inParts(items, (item) => judge(run, item), { size: 4096 });
  const places = findings.flatMap((each) => (each.logged ? each.places : []));
  const indexes = places.map(({ index = 0 }) => index);
  const timeline = (await view?.date(findings.flatMap((each) => (each.logged && !each.failed ? each.places.map(({ index = 0 }) => index) : [])))) ?? new Timeline([]);
  for (const each of findings) checkQuorumAndDelay(run, timeline, each);

  const judgeSet = async () => {
    const trails = view && (await judgeTrails(run, view));
    return { coverage: [], checks: [], ...trails, ...(view && question.range && (await judgeRange(run, view))) };
  };
  const judged = await catching(UnansweredError, judgeSet());
  const set = judged instanceof Error ? { coverage: [], checks: [], error: judged.message } : judged;
  const reports = findings.map((each) => reportOf(each, trust, (place) => existence(run, timeline, place).by));
  const cosigned = places.map((place) => existence(run, timeline, place).cosigned);
  const asOf = view && absenceAsOf(question, view);
  const log = {
    ...(await describeLog(run.log)),
    evidence: /** @type {"log" | "pack" | "proofs"} */ (view ? (view.fromPack ? "pack" : "log") : "proofs"),
    asOf: asOf && { treeSize: asOf.size, time: toDate(asOf.time) },
    witnesses: run.log.quorum.witnesses.filter((_, i) => cosigned.length > 0 && cosigned.every((times) => times[i])).map(({ name }) => name),
    ...(await logsOwnWord(view, largest(indexes))),
  };
  const notes = distinct(present([view?.undated, job.pack && !view?.fromPack && "The log has grown since the pack was made, so it was asked in the pack’s place."]));
  return { result: conclude({ reports, ...set, passedOver, notes, log }, pastMoment(question, view)), view, findings };
}

/** @param {Identity} log */
export async function describeLog({ id, current: [key], named, trust }) {
  const keySource = /** @type {"pinned" | "handover" | "first seen now"} */ (!trust.namesLog ? "first seen now" : hasKey(named, key) ? "pinned" : "handover");
  return { id, verifierKey: await verifierKey(id, key), keySource };
}

/** Gives what is worth showing of the last leaf, though no verdict rests on it. @param {View | undefined} view @param {number} index */
async function logsOwnWord(view, index) {
  if (!(view instanceof LiveView) || index < 0) return { listedWitnesses: [] };
  return { listedWitnesses: view.log.quorum.needsWitnesses ? [] : await view.listedWitnesses(index), claimedTime: toDate(await view.claimedTime(index)) };
}
