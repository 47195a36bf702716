// Whether the given receipts are all that a range of the log holds (docs/trust.md, "The range").

import { range } from "../base/lists.js";
import { counted, listed, numeral } from "../base/words.js";
import { parseMarker, rotationSlots, slotOf } from "../formats/leaves.js";
import { failed, passed, unchecked } from "../receipts/item.js";
import { absenceAsOf } from "./absence.js";
import { lineSlots } from "./lines.js";
import { IN_MARGIN, extentOf, isExcepted } from "./question.js";
import { slotsUnder } from "./slots.js";
import { COMPLETE } from "./trails.js";

/** @import { Check } from "../../receiptlog.js" */
/** @import { View } from "../log/view.js" */
/** @import { Item } from "../receipts/item.js" */
/** @import { Run } from "./findings.js" */

/** Gives all that the log may hold for an item: its leaves, their slots, and the records of its rotations. @param {Item} item @param {View} view */
async function explainedBy({ format, id, leaves, chain, lines }, view) {
  const isSlotted = lines && lines.hashes.length > 0 && (await view.slots(await lineSlots(lines)([1])))[0];
  const own = leaves.at(-1);
  const rotations = await Promise.all((chain?.rotations ?? []).map(async ({ from, to }) => [from, to, (await rotationSlots(to))[0], (await rotationSlots(from))[1]]));
  return [
    leaves.map(({ hash }) => hash),
    rotations.flat(),
    chain?.key && chain.startIsKnown ? await slotsUnder(format, chain.key, id)(leaves.map(({ position = 0 }) => position)) : [],
    format === "agent-custody" && own?.signer ? [await slotOf(format, own.signer.fingerprint, 1, id)] : [],
    isSlotted ? [...lines.hashes, ...(await lineSlots(lines)(range(1, lines.hashes.length + 1)))] : [],
  ].flat();
}

/**
 * With issuer keys, only a receipt that one of them signed explains a leaf: anyone can write a file whose leaf is a missing receipt's.
 * @param {Run} run @param {View} view @returns {Promise<{checks: Check[], error?: string}>}
 */
export async function judgeRange({ question, items, log }, view) {
  const { size, stale } = absenceAsOf(question, view);
  const hasKeys = log.trust.issuerKeys.length > 0;
  if (!hasKeys && items.some(({ chain, format }) => chain || format === "agent-custody")) return { checks: [], error: "Without its issuer’s key, a receipt’s slot looks like any other entry. Give that key." };
  if (question.from >= size || size > view.head.size) return { checks: [], error: stale || "The range has no leaves, so any set would be complete." };
  const [scan, extent] = [await view.scan(), extentOf(question, view)];
  /** Says for each whether a verified signature vouches for it. @type {Map<string, boolean>} */
  const given = new Map();
  for (const item of items) for (const hash of await explainedBy(item, view)) given.set(hash, given.get(hash) || Boolean(item.leaves.at(-1)?.signer));

  const [missing, margin] = /** @type {number[][]} */ ([[], []]);
  let [unsigned, entryStart, entryEnd] = [0, -1, -1];
  for (let index = question.from; index < size; index++) {
    const leaf = scan.leaf(index);
    const marker = parseMarker(leaf);
    // A marker stands or falls with the leaf of its entry.
    if (marker) [entryStart, entryEnd] = [index, index + marker.distance];
    const [first, last] = index <= entryEnd ? [entryStart, entryEnd] : [index, index];
    if (marker || given.get(leaf) || isExcepted(question, first, last)) continue;
    if (given.has(leaf)) unsigned++;
    else (extent.holds(index) ? missing : margin).push(index);
  }
  const unexplained = (/** @type {number[]} */ indexes) => `${counted(indexes.length, "entry of the log belongs", "entries of the log belong")} to no given receipt (${listed(indexes.map(numeral))})`;
  const onlyUnsigned = `${counted(unsigned, "entry belongs", "entries belong")} only to files that no issuer signed, which anyone could write in place of a missing receipt.`;
  const failure = missing.length > 0 ? `${unexplained(missing)}. A receipt or a whole chain was left out, or signed again under another name.` : hasKeys && unsigned > 0 && onlyUnsigned;
  if (failure) return { checks: [failed(COMPLETE, failure)] };
  if (stale || items.length === 0) return { checks: [], error: stale || "There is no receipt among these files, so there is nothing to check." };
  const doubt = (margin.length > 0 && `${unexplained(margin)}, logged ${IN_MARGIN}.`) || (unsigned > 0 && onlyUnsigned) || view.anyHistory;
  return { checks: [doubt ? unchecked(COMPLETE, doubt) : passed(COMPLETE, `Every entry from ${numeral(question.from)} up to ${numeral(size)} belongs to a given receipt.`)] };
}
