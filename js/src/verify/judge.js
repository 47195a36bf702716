// Holds one item to the log's evidence, as the Go package verify does. A suite of cases compares the two.

import { UnansweredError, catching } from "../base/errors.js";
import { groupBy, present } from "../base/lists.js";
import { MAX_AGE, hasCome } from "../base/time.js";
import { entries, moment, numeral, quoted } from "../base/words.js";
import { provesInclusion } from "../formats/merkle.js";
import { numbered } from "../receipts/chains.js";
import { anyFailed, failed } from "../receipts/item.js";
import { Findings, HELD, WHY_NOT_HELD } from "./findings.js";
import { checkLines, checkOrigin, chooseForm, takeByLines } from "./lines.js";
import { checkCarried, checkStored } from "./proofs.js";
import { WHOLE, checkChain, checkIdSlot } from "./slots.js";

/** @import { View } from "../log/view.js" */
/** @import { Item } from "../receipts/item.js" */
/** @import { Run } from "./findings.js" */
/** @import { Form } from "./lines.js" */
/** @import { Question } from "./question.js" */

const HISTORY = "log history is consistent";

/** Fails each of two different receipts that have one id. One that fails by itself is left out, or any forgery could accuse a true one. @param {Item[]} items */
export function checkIds(items) {
  const sound = items.filter(({ checks }) => !anyFailed(checks.filter(({ unlessSlice }) => !unlessSlice)));
  const all = sound.flatMap((item) => item.leaves.filter(({ id }) => id).map((leaf) => ({ item, leaf })));
  const accused = new Set();
  for (const same of groupBy(all, ({ item, leaf }) => `${item.format.replace("-authorization", "")}\n${leaf.id}`).values()) {
    for (const { item, leaf } of same.some((other) => other.leaf.hash !== same[0].leaf.hash) ? same : []) {
      if (accused.has(item)) continue;
      accused.add(item);
      item.checks.push(failed("one receipt for each id", `Two different receipts have the id ${quoted(leaf.id)}. Either one was written again, or the issuer used an id twice.`, leaf.position));
    }
  }
}

/** @param {Run} run @param {Item} item */
export async function judge(run, item) {
  const { question } = run;
  const isLone = item.chain?.lone && !question.slice && !question.asksAll && !question.namesEnd;
  const findings = await examine(run, item, question, isLone || question.allowsPart);
  if (!isLone || !(findings.failed || item.leaves[0].position !== 1)) return findings;
  // Whoever gives one receipt did not claim to have the whole chain, so the rest being absent is no failure.
  const alone = await examine(run, item, { ...question, slice: true, allowsPart: true }, true);
  if (!alone.failed) alone.doubt(WHOLE, "This is one receipt of a longer chain, whose other receipts were not shown. To check it by itself, ask only whether it is logged.");
  return alone;
}

/** @param {Run} run @param {Item} given @param {Question} question @param {boolean} allowsPart */
async function examine(run, given, question, allowsPart) {
  let findings = new Findings(given, question, allowsPart);
  const work = async () => {
    const form = await chooseForm(run, given);
    const item = form.byLines ? takeByLines(given) : given.readings ? await resolve(run, given, given.readings) : given;
    findings = new Findings(item, question, allowsPart);
    if (item.error || !(await checkCarried(run, findings)) || !(await checkStored(run, findings)) || !(await checkLogged(run, findings, form))) return;
    checkPlace(run, findings);
    await checkIdSlot(run, findings);
    checkOrigin(findings, form);
    findings.logged = true;
  };
  const unanswered = given.error || given.unsought ? undefined : await catching(UnansweredError, work());
  if (unanswered) findings.error = unanswered.message;
  return findings;
}

/** Settles the leaf that a bare hash, or a proof by itself, stands for. @param {Run} run @param {Item} item @param {string[]} readings @returns {Promise<Item>} */
async function resolve({ view, proofs, openCheckpoint }, item, readings) {
  const { proof } = item;
  let holds = (/** @type {string} */ hash) => Promise.resolve(proofs.has(hash));
  if (proof) holds = (hash) => openCheckpoint(proof.checkpoint).then((head) => provesInclusion(head, proof.index, hash, proof.hashes), () => false);
  else if (view) holds = async (hash) => ((await view.probe(readings)).size > 0 ? await view.probe(readings) : await view.find(readings)).has(hash);
  const held = await Promise.all(readings.map(holds));
  const hash = readings[Math.max(held.indexOf(true), 0)] ?? (proof && (await view?.tiles.leaf(proof.index)));
  if (!hash) return { ...item, error: "A proof does not hold its leaf’s hash, and this one’s name does not give it. Give it together with its receipt or its hash." };
  return { ...item, id: item.id || hash, leaves: [{ hash }] };
}

/** Reports whether the log holds the item's leaves. If not, a check or an error says why. @param {Run} run @param {Findings} findings @param {Form} form */
async function checkLogged(run, findings, form) {
  const { view } = run;
  const { item, places, question } = findings;
  if (view && item.chain) return checkChain(run, view, findings, item.chain);
  if (view && item.lines && form.byLines && !question.allowsPart) return checkLines(view, findings, item.lines, form);
  const unplaced = places.filter(({ index }) => index === undefined);
  const found = await view?.locate(unplaced.map(({ leaf }) => leaf.hash));
  for (const place of unplaced) place.index = found?.get(place.leaf.hash);
  const missing = unplaced.filter(({ index }) => index === undefined).map(({ leaf }) => leaf);
  if (missing.length === 0) return true;

  const others = item.otherLineEnds ?? [];
  if (view ? (await view.probe(others)).size > 0 : others.some((hash) => run.proofs.has(hash))) {
    return findings.fail(HELD, "The log does not hold this file, but it holds the same text with other line ends. A checkout or an editor may have changed them.");
  }
  if (item.lines?.preferred && item.lines.hashes.length === 0) return findings.fail(HELD, "This file has no lines. Either it was emptied, or nothing has been written to it yet.");
  const positions = [...new Set(present(missing.map(({ position }) => position && (form.byLines ? item.lines?.numbers[position - 1] : position))))];
  const what = positions.length > 0 ? numbered(positions, form.byLines ? "line" : "receipt") : `this ${{ hash: "hash", file: "file" }[item.format] ?? "receipt"}`;
  if (!view) return findings.fail(HELD, `No proof is at hand for ${what}. ${WHY_NOT_HELD}`, missing[0].position);
  const altered = missing.every(({ role }) => role === "held");
  return findings.fail(HELD, altered ? `The log holds the stated hash of ${what}, but not these contents, so it may have been changed since.` : `The log does not hold ${what}. ${WHY_NOT_HELD}`, missing[0].position);
}

/** Says where the leaves are in the log's one history, or what is unknown without its tree. @param {Run} run @param {Findings} findings */
function checkPlace({ view, log }, findings) {
  const { item, places, question } = findings;
  const signers = present(places.map(({ proof }) => proof));
  const doubt = log.quorum.doubt || (view ? view.doubt : signers.map((head) => log.doubtAbout(head)).find(Boolean));
  if (doubt) findings.doubt(HISTORY, doubt);
  if (item.readings && log.trust.issuerKeys.length > 0) findings.doubt("a named issuer signed it", "A hash shows no signature. To check who issued it, give the receipt itself.");
  const [placed, all] = [places.filter(({ index }) => index !== undefined).length, item.leaves.filter(({ role }) => role !== "inner").length];
  const what = placed < all ? `${numeral(placed)} of the ${numeral(all)}` : all > 1 ? "each of them" : `it, as entry ${numeral(places[0].index ?? 0)},`;
  findings.pass(HELD, view ? `A proof ties ${what} to the whole log, which has ${entries(view.head.size)}.` : `A proof ties ${what} to a tree that the log signed.`);
  if (view) return checkPresence(view, findings);
  if (!item.chain && item.format !== "jsonl") return;
  if (question.slice) findings.notes.push("Proofs show only that these are logged, not that they are in their slots or that nothing is missing.");
  else findings.doubt(WHOLE, "Proofs show only that these are logged. Whether any is missing or was replaced needs the log, or a pack.");
}

/** @param {View} view @param {Findings} findings */
function checkPresence({ presence, fromPack, head, log }, findings) {
  const [{ to, maxAge = MAX_AGE }, now] = [findings.question, log.trust.clock.now()];
  if (fromPack || presence !== "stopped") return;
  if (to !== undefined || (hasCome(head.time, now) && now - head.time <= maxAge)) findings.notes.push("The log signs no lookup, as when it has stopped, so its answers could be a recording.");
  else findings.doubt(HISTORY, `The log signs no lookup, and its newest head is of ${moment(head.time)}. Either it has stopped, or its answers are a recording.`);
}
