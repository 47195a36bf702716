// A plain file that has lines may have been logged whole, by its lines, or both. The order in
// the log settles which form is judged, so that a cut copy gains nothing by being logged whole later.

import { InputError, catching } from "../base/errors.js";
import { distinct, range } from "../base/lists.js";
import { numeral } from "../base/words.js";
import { HELD, WHY_NOT_HELD } from "./findings.js";
import { readStored } from "./proofs.js";
import { checkWhole, moveTo, slotsUnder } from "./slots.js";

/** @import { View } from "../log/view.js" */
/** @import { Item } from "../receipts/item.js" */
/** @import { Lines } from "../receipts/lines.js" */
/** @import { Findings, Run } from "./findings.js" */
/** Of its first different lines, borrowed were logged before the file was. extract says that all were, in this order. @typedef {{byLines: boolean, borrowed?: number, extract?: boolean, caveat?: string}} Form */

const MAX_SAMPLED = 1000;
const LINE_SLOTS = "each line is in its slot";
const FILE_WHOLE = "file is whole";

/** @param {Lines} lines */
export const lineSlots = ({ hashes }) => slotsUnder("jsonl", hashes[0]);
/** @param {Lines} lines */
const sampleOf = ({ hashes }) => distinct(hashes.slice(0, MAX_SAMPLED));
/** Reports one line under another name, which is more likely a JSON document than what is left of a file. @param {Lines} lines */
const isLone = ({ named, hashes }) => !named && hashes.length === 1;

/** @param {Run} run @param {Item} item @returns {Promise<Form>} */
export async function chooseForm(run, item) {
  const { lines, leaves, otherLineEnds = [] } = item;
  if (!lines || lines.hashes.length === 0) return { byLines: false };
  const own = leaves[0].hash;
  const { view } = run;
  if (!view) return chooseByProofs(run, item, lines);
  if (isLone(lines) && (await view.locate([own])).has(own)) return { byLines: false };
  const [sample, [firstSlot]] = [sampleOf(lines), await lineSlots(lines)([1])];
  const found = await view.find([own, firstSlot, ...otherLineEnds, ...sample]);
  const [whole, start] = [found.get(own), found.get(firstSlot)];
  const weigh = (/** @type {number} */ before) => {
    const earlier = sample.map((hash) => found.get(hash) ?? Infinity).filter((index) => index < before);
    return { borrowed: earlier.length, extract: sample.length > 1 && earlier.length === sample.length && earlier.every((index, i) => i === 0 || earlier[i - 1] < index) };
  };
  if (start !== undefined && !(Number(whole) < start)) return { byLines: true, ...weigh(start) };
  if (whole === undefined) {
    // One that is logged with other line ends fails whole, and is told why.
    const byLines = !otherLineEnds.some((hash) => found.has(hash)) && (lines.preferred || sample.some((hash) => found.has(hash)));
    return { byLines, ...weigh(Infinity) };
  }
  // If most of its lines came first, it may be one of those files with its first line changed.
  if (start === undefined) return { byLines: weigh(whole).borrowed * 2 >= sample.length && sample.length > 1, ...weigh(whole) };
  const filled = await view.slots(await lineSlots(lines)(range(1, lines.hashes.length + 2)));
  const differs = filled.some((slot, i) => slot && (i === lines.hashes.length || (slot.holds && slot.holds !== lines.hashes[i])));
  const caveat = "A file was logged whole. Later the log got the lines of a longer or a different file with the same first line, so this may be an earlier state.";
  return differs ? { byLines: false, caveat } : { byLines: false, ...weigh(whole) };
}

/** Goes by the indexes that the proofs claim. Those of the chosen form are then checked. @param {Run} run @param {Item} item @param {Lines} lines @returns {Promise<Form>} */
async function chooseByProofs({ proofs }, { leaves: [{ hash: own }], otherLineEnds = [] }, lines) {
  const claimed = async (/** @type {string} */ hash) => {
    const input = proofs.get(hash);
    const file = input && (await catching(InputError, readStored(input)));
    return !file ? Infinity : file instanceof Error ? 0 : file.index;
  };
  const sample = sampleOf(lines);
  const [whole, ...indexes] = await Promise.all([own, ...sample].map(claimed));
  const earlier = indexes.filter((index) => index < whole).length;
  if (whole === Infinity) return { byLines: (earlier > 0 || !otherLineEnds.some((hash) => proofs.has(hash))) && (lines.preferred || indexes[0] < whole) };
  const byLines = !isLone(lines) && (indexes[0] < whole || earlier * 2 >= sample.length);
  return { byLines, caveat: !byLines && lines.preferred ? "A file was logged whole, and its proof does not show whether the log held the lines of a longer or a different file before." : "" };
}

/** Gives the file as the chain of its lines. @param {Item} item @returns {Item} */
export const takeByLines = (item) => ({ ...item, format: "jsonl", leaves: (item.lines?.hashes ?? []).map((hash, i) => ({ hash, position: i + 1 })), otherLineEnds: [] });

/** Reports whether each line is in its slot. No key vouches for one that is not logged, so that fails. @param {View} view @param {Findings} findings @param {Lines} lines @param {Form} form */
export async function checkLines(view, findings, lines, { borrowed }) {
  const { places } = findings;
  const filled = await view.slots(await lineSlots(lines)(range(1, places.length + 1)));
  const at = places.findIndex(({ leaf }, i) => filled[i]?.holds !== leaf.hash);
  const line = `line ${numeral(lines.numbers[at] ?? 0)}`;
  if (at >= 0 && filled[at]?.holds) {
    return findings.fail(LINE_SLOTS, `The log holds something else in the place of ${line}. Either a line was edited, dropped, inserted or moved, or two files have the same first line.`, at + 1);
  }
  if (at >= 0) view.requireUpToDate();
  if (at === 0) {
    return findings.fail(HELD, `The log holds no file that starts with ${line}. ${borrowed ? "It holds other lines of this one, so either the first was edited or dropped, or this is a new file." : WHY_NOT_HELD}`, 1);
  }
  if (at > 0 && at < lines.finished) return findings.fail(LINE_SLOTS, `The log shows the file to end before ${line}. Either lines were added to this copy, or they are not submitted yet.`, at + 1);
  if (at > 0) findings.doubt(LINE_SLOTS, `The last, ${line}, is not logged, and may be half written.`);
  findings.places = at > 0 ? places.slice(0, at) : places;
  findings.places.forEach((place, i) => moveTo(place, Number(filled[i]?.index) + 1));
  if (view.unscanned) findings.doubt(LINE_SLOTS, view.unscanned);
  else findings.pass(LINE_SLOTS, "Each line is the one that the log holds at its place.");
  if (at < 0) await checkWhole(view, findings, lineSlots(lines));
  return !findings.error;
}

/**
 * Says what the log's order shows of a plain file that is logged. A copy without its first line has slots of
 * its own, and gives itself away only by lines that were logged before it. But honest files share lines too.
 * @param {Findings} findings @param {Form} form
 */
export function checkOrigin(findings, { byLines, borrowed, extract, caveat }) {
  const { item: { lines }, question: { allowsPart } } = findings;
  if (lines?.preferred && lines.hashes.length === 0) findings.doubt(FILE_WHOLE, "The file has no lines, so nothing shows that it was not emptied.");
  else if (caveat) findings.notes.push(caveat);
  else if (allowsPart && byLines) findings.notes.push("Each line was looked for by itself: not their order, nor whether the file is whole.");
  else if (allowsPart || findings.failed) return;
  else if (extract) findings.doubt(FILE_WHOLE, "The file’s lines were logged before it, in the same order. Either it is a copy of another file without that one’s start, or it truly repeats them.");
  else if (borrowed) findings.notes.push("Some of a file’s lines were logged before it. Either files share lines, or this is a copy of another with a different first line.");
}
