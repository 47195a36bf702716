// What the log records of issuers' key rotations (docs/checks.md, "Rotated keys").

import { UnansweredError } from "../base/errors.js";
import { distinct, groupBy, present } from "../base/lists.js";
import { numeral } from "../base/words.js";
import { rotationSlots } from "../formats/leaves.js";
import { Sets } from "../receipts/signers.js";

/** @import { View } from "../log/view.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { Findings, Run } from "./findings.js" */

const MAX_ROTATIONS = 1000;
const BEFORE_ROTATION = "logged before its key was retired";

/** Gives the log's records of a key's predecessor and its successor. @param {View} view @param {string} fingerprint */
export const recordsOf = async (view, fingerprint) => view.slots(await rotationSlots(fingerprint));

/** Joins the fingerprints of the keys that the trust file gives one name. @param {Trust} trust */
export function keysByName({ issuerNames }) {
  /** @type {Sets<string>} */
  const sets = new Sets();
  for (const keys of groupBy(issuerNames, ([, name]) => name).values()) for (const [key] of keys) sets.join(keys[0][0], key);
  return sets;
}

/**
 * Learns which keys are one issuer's: from the caller, from the chains' rotations and from those that
 * the log records. A false record can fail a chain, but never pass one.
 * @param {Run} run @param {View} view @returns {Promise<(key: string) => string[]>}
 */
export async function findLineages({ log: { trust }, items }, view) {
  const sets = keysByName(trust);
  const chains = present(items.map(({ chain }) => chain));
  const rotations = chains.flatMap(({ rotations, retired }) => present([...rotations, retired]));
  for (const { from, to } of rotations) sets.join(from, to);
  const known = new Set(present([...trust.issuerKeys.map(({ fingerprint }) => fingerprint), ...chains.map(({ key }) => key), ...rotations.flatMap(({ from, to }) => [from, to])]));
  for (let [round, unasked] = [0, [...known]]; unasked.length > 0; round++) {
    if (round > MAX_ROTATIONS) throw new UnansweredError(`The log records more than the ${numeral(MAX_ROTATIONS)} rotations of an issuer’s key that are followed.`);
    const others = await Promise.all(unasked.map(async (key) => present((await recordsOf(view, key)).map((slot) => slot?.holds))));
    unasked.forEach((key, i) => others[i].forEach((other) => sets.join(key, other)));
    unasked = distinct(others.flat()).filter((key) => !known.has(key) && known.add(key));
  }
  const byRoot = groupBy(known, (key) => sets.root(key));
  return (key) => distinct([key, ...(byRoot.get(sets.root(key)) ?? [])]);
}

/** Holds a chain to those records. @param {View} view @param {Findings} findings */
export async function checkRotations(view, findings) {
  const { rotations = [], retired } = findings.item.chain ?? {};
  const takeItsWord = "To take that key’s word, give it as the issuer’s.";
  for (const { position, from, to } of rotations) {
    const [[recorded], [, successor]] = await Promise.all([recordsOf(view, to), recordsOf(view, from)]);
    if (recorded?.holds !== from) findings.notes.push("The log has no record of a key rotation, so its chain could be signed again under the new key.");
    if (successor?.holds && successor.holds !== to && !view.log.trust.issuerKeys.some(({ fingerprint }) => fingerprint === from)) {
      return findings.doubt(BEFORE_ROTATION, `Receipt ${numeral(position)} rotates a key that had been rotated to another already, so two hosts shared it, or it is misused. ${takeItsWord}`);
    }
  }
  if (!retired) return;
  const [record] = await recordsOf(view, retired.to);
  if (record?.holds !== retired.from) findings.doubt(BEFORE_ROTATION, `A chain’s key is retired, and the log has no record of when. ${takeItsWord}`);
  else if (findings.places.some(({ index = 0 }) => index > record.index)) findings.doubt(BEFORE_ROTATION, `A chain was logged after its key was retired: late, or by whoever has that key now. ${takeItsWord}`);
}
