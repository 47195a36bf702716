// How much of the issuers' trails the given receipts are, and whether that is all (docs/trust.md, "All that an issuer logged").

import { groupBy, inParts, present } from "../base/lists.js";
import { counted, listed, moment, numeral } from "../base/words.js";
import { markerPrefix, trailOf } from "../formats/leaves.js";
import { markerBefore, trailEntries, trailLength } from "../log/trails.js";
import { failed, passed, unchecked } from "../receipts/item.js";
import { absenceAsOf, pastMoment } from "./absence.js";
import { IN_MARGIN, extentOf, isExcepted } from "./question.js";
import { keysByName, recordsOf } from "./rotations.js";
import { existence } from "./timing.js";

/** @import { Check, Coverage } from "../../receiptlog.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { View } from "../log/view.js" */
/** @import { Run } from "./findings.js" */
/** Is one holder of keys, with the given leaves that they signed. @typedef {{name: string, keys: Key[], signed: Set<string>}} Issuer */

export const COMPLETE = "set is complete";

/** Groups the trusted keys, and those that they rotated to, by who holds them. @param {Run} run @returns {Issuer[]} */
function issuersOf({ log: { trust }, items }) {
  const leaves = items.flatMap((item) => item.leaves);
  const rotations = items.flatMap(({ chain }) => chain?.rotations ?? []);
  const keys = new Map([...trust.issuerKeys, ...present(leaves.map(({ signer }) => signer)), ...rotations.map(({ key }) => key)].map((key) => [key.fingerprint, key]));
  const sets = keysByName(trust);
  for (const { from, to } of rotations) {
    const [a, b] = [from, to].map((key) => trust.issuerNames.has(sets.root(key)));
    // Keys that the caller has named apart stay apart, since anyone can rotate to another's.
    if (!(a && b)) sets.join(b ? to : from, b ? from : to);
  }
  const signed = groupBy(leaves, ({ signer }) => signer && sets.root(signer.fingerprint));
  return [...groupBy(keys.values(), ({ fingerprint }) => sets.root(fingerprint))].map(([root, own]) => ({
    name: trust.signerName(keys.get(root) ?? own[0]), keys: own, signed: new Set((signed.get(root) ?? []).map(({ hash }) => hash)),
  }));
}

/** Reads what the log's trails show of one issuer, within the question's extent. @param {Run} run @param {View} view @param {Issuer} issuer @param {Set<string>} fingerprints those of all issuers' keys */
async function readTrails({ question }, view, issuer, fingerprints) {
  const extent = extentOf(question, view);
  const end = Math.min(extent.end, view.head.size);
  const trails = await Promise.all(issuer.keys.map(async (key) => {
    const id = await trailOf(key);
    const [before, through] = await Promise.all([Math.min(extent.start, end), end].map((size) => trailLength(view, id, size)));
    return { key, id, prefix: markerPrefix(id), before, through: Math.max(before, through) };
  }));
  const trailAt = async (/** @type {number} */ index) => {
    const marker = await markerBefore(view, index);
    const trail = trails.find(({ prefix }) => prefix === marker?.prefix);
    return trail && marker && { trail, position: marker.position };
  };
  const read = {
    name: issuer.name, hasTrail: trails.some(({ through }) => through > 0), entries: trails.reduce((sum, { before, through }) => sum + through - before, 0),
    shown: 0, records: 0, outside: 0, late: 0, successor: false,
    /** @type {number[]} */ missing: [],
    /** @type {number[]} */ margin: [],
    broken: trails.some(({ prefix }) => (view.scanned?.breakIn(prefix) ?? Infinity) < end),
  };

  /** Has where each given receipt was first logged, unless that was as an entry of its issuer's. @type {Map<string, number>} */
  const astray = new Map();
  await inParts([...(await view.find([...issuer.signed]))], async ([hash, index]) => {
    const entry = await trailAt(index);
    if (!entry) astray.set(hash, index);
    if (index >= end || !extent.mayHold(index)) return;
    read[entry ? "shown" : "outside"]++;
    // A given receipt beyond the trail's end shows the gap that a search by lookups has stopped at.
    read.broken ||= Boolean(entry && entry.position > entry.trail.through);
  }, { size: 8192 });

  for (const { key, through } of question.issuers || read.hasTrail ? trails : []) {
    const [predecessor, successor] = await recordsOf(view, key.fingerprint);
    for (const { index, holds = "" } of present([predecessor, successor])) if (fingerprints.has(holds) && extent.mayHold(index + 1) && (await trailAt(index + 1))) read.records++;
    if (!successor?.holds || successor.index + 1 >= end || fingerprints.has(successor.holds)) continue;
    // Anyone can make a record that is no entry of the issuer's. But so is a true one from before trails.
    const entered = await trailAt(successor.index + 1);
    read.successor ||= (Boolean(entered) || through === 0 || successor.index + 1 < extent.sureStart) && !isExcepted(question, successor.index - (entered ? 1 : 0), successor.index + 1);
  }
  if (!question.issuers) return read;

  [read.shown, read.records] = [0, 0];
  for (const { id, before, through } of trails) {
    const { entries, broken } = await trailEntries(view, id, before + 1, through);
    read.broken ||= broken > 0;
    for (const { leafHash, markerIndex, index } of entries) {
      const first = astray.get(leafHash);
      if (issuer.signed.has(leafHash)) read.shown++;
      else if (fingerprints.has(leafHash)) read.records++;
      else if (!isExcepted(question, markerIndex, index)) read[extent.holds(index) ? "missing" : "margin"].push(index);
      if (first !== undefined && astray.delete(leafHash)) [read.late, read.outside] = [read.late + 1, read.outside - Number(extent.mayHold(first))];
    }
  }
  return read;
}

/** @param {Run} run @param {View} view @returns {Promise<{coverage: Coverage[], checks: Check[], error?: string}>} */
export async function judgeTrails(run, view) {
  const { question } = run;
  const issuers = issuersOf(run);
  const fingerprints = new Set(issuers.flatMap(({ keys }) => keys.map(({ fingerprint }) => fingerprint)));
  const all = await Promise.all(issuers.filter(({ signed }) => question.issuers || signed.size > 0).map((issuer) => readTrails(run, view, issuer, fingerprints)));
  const coverage = all.map(({ name, entries, records, shown, outside }) => ({ issuer: name, logged: Math.max(entries - records, shown), given: shown, outside }));
  if (!question.issuers) return { coverage, checks: [] };

  const ends = (/** @type {number[]} */ indexes) => [indexes.reduce((a, b) => Math.min(a, b)), indexes.reduce((a, b) => Math.max(a, b))];
  const lacking = all.filter(({ missing }) => missing.length > 0);
  const timeline = await view.date(lacking.flatMap(({ missing }) => ends(missing)));
  const are = (/** @type {number} */ count, /** @type {string} */ name) => counted(count, `receipt of ${name} is`, `receipts of ${name} are`);
  const failures = [
    ...lacking.map(({ name, missing }) => {
      const [first, last] = ends(missing).map((index) => existence(run, timeline, { index }).by || timeline.of(index).logged).map((time) => time && moment(time));
      const when = !first || !last ? "" : first === last ? `, logged by ${last}` : `, logged from ${first} to ${last}`;
      const where = `${missing.length > 1 ? "entries" : "entry"} ${listed(missing.map(numeral))}`;
      return `${are(missing.length, name)} missing${when}. Either this is not all of them, or somebody else has logged under that key (${where} of the log).`;
    }),
    ...all.filter(({ broken }) => broken).map(({ name }) => `The log has numbered the receipts of ${name} wrongly, so it could be hiding some.`),
  ];
  const doubts = present([
    !all.some(({ hasTrail }) => hasTrail) && "No trusted key had a trail in the log by then, so it cannot show what they logged.",
    ...all.flatMap(({ name, margin, outside, late, successor }) => [
      margin.length > 0 && `${are(margin.length, name)} missing, logged ${IN_MARGIN}.`,
      outside > 0 && `${are(outside, name)} outside its trail, so others may be too.`,
      late > 0 && `${are(late, name)} in its trail only since a later time than their first logging, so others may never have been entered. Ask about the time since then.`,
      successor && `The log records that ${name} rotated to a key that is not at hand. Give that key, or the receipt of the rotation.`,
    ]),
    view.unscanned, view.anyHistory, view.doubt, view.log.quorum.doubt,
  ]);
  const { stale } = absenceAsOf(question, view);
  if (failures.length > 0) return { coverage, checks: failures.map((detail) => failed(COMPLETE, detail)) };
  if (stale) return { coverage, checks: [], error: stale };
  if (doubts.length > 0) return { coverage, checks: doubts.map((detail) => unchecked(COMPLETE, detail)) };
  const past = pastMoment(question, view);
  const when = present([question.since && ` from ${moment(question.since)}`, past && ` until ${past}`]).join("");
  const but = question.except.length > 0 ? ", but for the strays that were excepted" : "";
  return { coverage, checks: [passed(COMPLETE, `Nothing is missing of what ${listed(all.map(({ name }) => name))} logged${when}${but}.`)] };
}
