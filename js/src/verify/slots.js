// Holds receipts to their slots, which show a chain to be whole and an id to be used once (docs/trust.md, "Is anything missing?").

import { distinct, present, range } from "../base/lists.js";
import { capitalised, numeral, quoted } from "../base/words.js";
import { slotOf } from "../formats/leaves.js";
import { numbered } from "../receipts/chains.js";
import { absenceAsOf, pastMoment } from "./absence.js";
import { HELD, WHY_NOT_HELD } from "./findings.js";
import { IN_MARGIN, extentOf } from "./question.js";
import { checkRotations, findLineages } from "./rotations.js";

/** @import { Slot, View } from "../log/view.js" */
/** @import { Chain } from "../receipts/item.js" */
/** @import { Findings, Place, Run } from "./findings.js" */
/** Gives the slots of positions. @typedef {(positions: number[]) => Promise<string[]>} Slots */
/** Is a key under which a chain's id may have been started. Each has slots of its own. @typedef {{slots: Slots, first?: Slot, sameIssuer: boolean, named: boolean}} Start */

const IN_SLOT = "each receipt is in its slot";
export const WHOLE = "chain is whole";
const ID_SLOT = "receipt is in the slot of its id";
const AT_ONCE = 8192;
const MAX_PROBED = 2 ** 16;

/** @param {string} format @param {string} key @returns {Slots} */
export const slotsUnder = (format, key, id = "") => (positions) => Promise.all(positions.map((position) => slotOf(format, key, position, id)));

/** @param {Place} place */
const positionOf = ({ leaf }) => leaf.position ?? 0;
/** @param {Findings} findings */
const chainName = ({ item }) => `the chain ${quoted(item.id)}`;
/** @param {Start} a @param {Start} b */
const cameBefore = ({ first: a }, { first: b }) => Boolean(a?.holds) && (!b?.holds || Number(a?.index) < b.index);

/** A stored checkpoint vouches for nothing beyond its tree. @param {Place} place @param {number} index */
export function moveTo(place, index) {
  Object.assign(place, { index, proof: place.proof && index < place.proof.size ? place.proof : undefined });
}

/** Gives the start under the chain's own key, and then those that were taken under the issuer's others, or other trusted ones. @param {Run} run @param {View} view @param {Chain} chain @param {string} id */
async function startsOf(run, view, chain, id) {
  if (!chain.key) return [];
  const { issuerKeys, issuerNames } = run.log.trust;
  const issuer = (await (run.lineages ??= findLineages(run, view)))(chain.key);
  const starts = await Promise.all(distinct([...issuer, ...issuerKeys.map(({ fingerprint }) => fingerprint)]).map(async (key) => {
    const slots = slotsUnder("agent-receipts", key, id);
    const given = run.items.some((other) => other.id === id && other.chain?.startIsKnown && other.chain.key === key);
    return { slots, first: (await view.slots(await slots([1])))[0], sameIssuer: issuer.includes(key), named: given || (issuerNames.has(key) && issuer.some((own) => issuerNames.has(own))) };
  }));
  return starts.filter(({ first }, i) => i === 0 || first?.holds);
}

/** Reports whether the log vouches for the chain, or for all but its newest receipts. @param {Run} run @param {View} view @param {Findings} findings @param {Chain} chain */
export async function checkChain(run, view, findings, chain) {
  const { places, question } = findings;
  const starts = await startsOf(run, view, chain, findings.item.id);
  const expected = [...places.map((place) => /** @type {const} */ ([positionOf(place), place.leaf.hash])), ...chain.linked];
  const possible = await Promise.all((chain.startIsKnown ? starts.slice(0, 1) : starts).map(async (start) => {
    const filled = await view.slots(await start.slots(expected.map(([position]) => position)));
    return { ...start, filled, replaced: expected.filter(([, hash], i) => filled[i]?.holds && filled[i].holds !== hash).map(([position]) => position) };
  }));
  // A slice has the earliest start whose slots hold some of it.
  const own = possible.filter(({ filled }) => chain.startIsKnown || places.some(({ leaf }, i) => filled[i]?.holds === leaf.hash))
    .reduce((/** @type {typeof possible[0] | undefined} */ best, start) => (!best || cameBefore(start, best) ? start : best), undefined);
  places.forEach((place, i) => own?.filled[i]?.holds === place.leaf.hash && (moveTo(place, own.filled[i].index + 1), (place.slotted = true)));

  const earlier = starts.filter((start) => own && cameBefore(start, own));
  if (earlier.some(({ sameIssuer }) => sameIssuer)) {
    return findings.fail(IN_SLOT, `${capitalised(chainName(findings))} was rewritten, or its id was used twice: the log holds an earlier one that starts under another key of this issuer.`);
  }
  if (earlier.some(({ named }) => !named)) findings.notes.push(`The log holds an earlier chain called ${quoted(findings.item.id)}, under another of the trusted keys. If both keys are one issuer’s, this one was signed again.`);
  const replaced = (own ? [own] : possible).find((start) => start.replaced.length > 0)?.replaced.sort((a, b) => a - b);
  if (replaced) {
    const causes = "Either it was rewritten and signed again, or its id was used twice, or someone who may append has spoilt its slots.";
    return findings.fail(IN_SLOT, `This is not the version of ${chainName(findings)} that was logged: the log holds other content for ${numbered(replaced)}. ${causes}`, replaced[0]);
  }

  const unplaced = places.filter(({ index }) => index === undefined);
  const found = await view.locate(unplaced.map(({ leaf }) => leaf.hash));
  for (const place of unplaced) place.index = found.get(place.leaf.hash);
  const wantsWhole = !question.allowsPart && chain.startIsKnown;
  const logged = countLogged(findings, wantsWhole);
  if (logged === 0 || (own && !(await checkEarlierSlots(view, findings, own.slots)))) return false;
  const { stale } = absenceAsOf(question, view);
  if (stale && places.some(({ slotted }) => !slotted)) findings.error = stale;
  if (logged === places.length) {
    passSlots(view, findings, { startIsKnown: chain.startIsKnown, hasOwn: Boolean(own), anyTaken: starts.some(({ first }) => first?.holds) });
    if (own && wantsWhole) await checkWhole(view, findings, own.slots);
    else if (own && question.since) await checkWithinPeriod(view, findings, own.slots);
  }
  findings.places = places.slice(0, logged);
  await checkRotations(view, findings);
  return !findings.error;
}

/** Gives how many of the receipts are logged as they must be. That is 0, and a failure, unless all the others come after them. @param {Findings} findings @param {boolean} needsSlots */
function countLogged(findings, needsSlots) {
  const { places } = findings;
  const isMissing = (/** @type {Place} */ { slotted, index }) => !slotted && (needsSlots || index === undefined);
  const [first, missing] = [places.findIndex(isMissing), places.filter(isMissing).map(positionOf)];
  if (first < 0) return places.length;
  const [where, isHeld] = [`${numbered(missing)} of ${chainName(findings)}`, places[first].index !== undefined];
  if (first > 0 && first + missing.length === places.length) {
    findings.doubt(IN_SLOT, isHeld ? `The log has no slot for ${where}, so it may hold another ending too.` : `The log does not hold ${where} yet, so that rests on the issuer’s word alone.`);
    return first;
  }
  if (isHeld) findings.fail(IN_SLOT, `The log has no slot for ${where}, so the chain cannot be shown to be whole. Its issuer can submit it again to fill them.`, missing[0]);
  else findings.fail(HELD, `The log does not hold ${where}. ${WHY_NOT_HELD}`, missing[0]);
  return 0;
}

/** Reports false for receipts after an empty slot, where another verifier sees the chain end. @param {View} view @param {Findings} findings @param {Slots} slots */
async function checkEarlierSlots(view, findings, slots) {
  /** @type {[number, Place][]} */
  let batch = [];
  // A batch at a time, so a position that a receipt only claims costs no more than the log holds.
  const isFilled = async () => {
    const hashes = await slots(batch.map(([position]) => position));
    const found = await view.find(hashes);
    // A receipt counts from when its last earlier slot was filled, so a quorum must cover that.
    batch.forEach(([, place], i) => moveTo(place, Math.max(place.index ?? 0, found.get(hashes[i]) ?? 0)));
    const [hole] = batch.find((_, i) => !found.has(hashes[i])) ?? [];
    batch = [];
    return !hole || findings.fail(IN_SLOT, `The log shows ${chainName(findings)} to end before receipt ${numeral(hole)}, whose slot is empty, so no later receipt counts.`);
  };
  let position = 1;
  for (const place of findings.failed ? [] : findings.places.filter(({ slotted }) => slotted)) {
    for (; position < positionOf(place); position++) if (batch.push([position, place]) === AT_ONCE && !(await isFilled())) return false;
    position++;
  }
  return isFilled();
}

/** Says how much the slots show of a chain that is all logged. @param {View} view @param {Findings} findings @param {{startIsKnown: boolean, hasOwn: boolean, anyTaken: boolean}} start */
function passSlots(view, findings, { startIsKnown, hasOwn, anyTaken }) {
  const { question, places } = findings;
  if (findings.failed) return;
  if (!question.allowsPart && !startIsKnown && !hasOwn) findings.doubt(WHOLE, "Without the issuer’s key, a chain that was cut short or signed again looks the same as a whole one.");
  else if (view.unscanned) findings.doubt(IN_SLOT, view.unscanned);
  else if (places.every(({ slotted }) => slotted)) findings.pass(IN_SLOT, "Each receipt is the one that the log holds at its place in its chain.");
  else if (anyTaken) findings.doubt(IN_SLOT, `The log shows ${chainName(findings)} to end before some of these receipts, which were logged without their slots.`);
  else findings.notes.push("A chain is logged without slots under the keys given, so another version of it may be logged too.");
  if (question.slice) findings.notes.push("Only these receipts were checked, not whether their chains are whole.");
}

/** Checks that the log holds no later receipt, or line. @param {View} view @param {Findings} findings @param {Slots} slots */
export async function checkWhole(view, findings, slots) {
  const { places, question, item } = findings;
  const [name, check, noun] = item.chain ? [chainName(findings), WHOLE, "receipt"] : ["the file", "file is whole", "line"];
  const last = positionOf(places[places.length - 1]);
  const [next] = await view.slots(await slots([last + 1]));
  const [extent, { stale }] = [extentOf(question, view), absenceAsOf(question, view)];
  if (next && next.index < extent.sureEnd) {
    const held = await findEnd(view, slots, last + 1, extent.sureEnd);
    findings.fail(check, `${capitalised(name)} is cut short: it has ${numeral(last)} ${noun}${last === 1 ? "" : "s"} here, and the log holds ${held}. Either its end was removed, or this copy is out of date.`, last);
  } else if (places.length < last) {
    // Its own checks name the gap.
  } else if (stale) {
    findings.error = stale;
  } else if (view.unscanned || view.anyHistory) {
    findings.doubt(check, view.unscanned || view.anyHistory);
  } else if (next && next.index < extent.end) {
    findings.doubt(check, `The next ${noun} of ${name} was logged ${IN_MARGIN}.`);
  } else {
    findings.whole = true;
    const past = pastMoment(question, view);
    findings.pass(check, `${capitalised(name)} ${past ? `was whole as of ${past}: the log then held` : "is whole: the log holds"} no ${noun} after number ${numeral(last)}.`);
    if (next) findings.notes.push(`${capitalised(name)} has gone on since, and its later ${noun}s were not shown.`);
  }
}

/** Follows a chain that goes on in the log, in ever longer strides, and words its length. @param {View} view @param {Slots} slots @param {number} known @param {number} size */
async function findEnd(view, slots, known, size) {
  for (let stride = 64; stride <= MAX_PROBED; stride *= 8) {
    const hashes = await slots(range(known + 1, known + 1 + stride));
    const found = await view.probe(hashes);
    const end = hashes.findIndex((hash) => !(Number(found.get(hash)) < size));
    if (end >= 0) return `${view.knownPositions ? "at least " : ""}${numeral(known + end)}`;
    known += stride;
  }
  return `at least ${numeral(known)}`;
}

/** Checks that the receipts next to those at hand were logged outside the period. @param {View} view @param {Findings} findings @param {Slots} slots */
async function checkWithinPeriod(view, findings, slots) {
  const given = new Set(findings.places.map(positionOf));
  const neighbours = distinct([...given].flatMap((position) => [position - 1, position + 1])).filter((position) => position > 0 && !given.has(position));
  const [filled, extent] = [await view.slots(await slots(neighbours)), extentOf(findings.question, view)];
  const lacking = (/** @type {(index: number) => boolean} */ within) => neighbours.find((_, i) => filled[i] && within(filled[i].index));
  const [surely, perhaps] = [lacking(extent.holds), lacking(extent.mayHold)];
  const lacks = `${capitalised(chainName(findings))} lacks receipt ${numeral(surely ?? perhaps ?? 0)}, which was logged`;
  if (surely) findings.fail(WHOLE, `${lacks} in the period. Either it was cut, or this copy is out of date.`);
  else if (perhaps) findings.doubt(WHOLE, `${lacks} ${IN_MARGIN}.`);
}

/** Checks that the slot of an agent-custody receipt's id holds no other. Its issuer may have logged it without one. @param {Run} run @param {Findings} findings */
export async function checkIdSlot({ view, log }, findings) {
  const [{ leaf: { hash, id, signer }, index = 0 }] = findings.places;
  const unknown = "so another receipt with the same id may be logged too.";
  if (findings.item.format !== "agent-custody" || !id || !signer) return;
  if (!view) return void findings.notes.push(`Proofs show only that a receipt is logged, ${unknown}`);
  const keys = distinct([signer, ...log.trust.issuerKeys].map(({ fingerprint }) => fingerprint));
  const [own, ...others] = await view.slots(await Promise.all(keys.map((key) => slotOf("agent-custody", key, 1, id))));
  const rivals = present([own, ...others.filter((slot) => !own?.holds || Number(slot?.index) < own.index)]).filter(({ holds }) => holds && holds !== hash);
  const end = view.bounds.until?.after ?? 0;
  if (rivals.length > 0 && !view.unscanned && index < end && rivals.every((slot) => slot.index >= end)) findings.notes.push("After the chosen time, another receipt has taken the id of one of these.");
  else if (rivals.length > 0) findings.fail(ID_SLOT, "The log holds another receipt for this id. Either the issuer signed two with one id, or someone who may append has spoilt the slot.");
  else if (view.unscanned) findings.doubt(ID_SLOT, view.unscanned);
  else if (!own?.holds) findings.notes.push(`A receipt is logged without the slot of its id, ${unknown}`);
  else findings.pass(ID_SLOT, "The log holds no other receipt with its id.");
}
