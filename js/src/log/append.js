// Appends entries, and checks that the log's signed tree has each where the answer says.

import { isHash } from "../base/bytes.js";
import { CheckFailedError, InputError, NotWitnessedError, SlotTakenError, catching, refuseUnknown } from "../base/errors.js";
import { inParts, remembered } from "../base/lists.js";
import { numeral } from "../base/words.js";
import { MAX_POSITION, leafHash, markerPrefix } from "../formats/leaves.js";
import { isSize, nodeHash, provesWith, treeBefore } from "../formats/merkle.js";
import { readNote } from "../formats/signed.js";
import { LiveView } from "./live.js";
import { RefusedError } from "./server.js";
import { markerBefore, placesAt } from "./trails.js";
import { anyListed, askReports } from "./witnesses.js";

/** @import { Entry, Proof } from "../../receiptlog.js" */
/** @import { Head, SignedForms } from "../trust/identity.js" */
/** @import { Session } from "./session.js" */
/** @import { Tiles } from "./tiles.js" */
/** @typedef {{leafHash: string, slot?: string, trail?: string}} Sent */
/** @typedef {SignedForms & {inclusions?: Partial<Proof["inclusion"]>[], positions?: unknown[]}} Answer */

const MAX_BATCH = 10_000;

/** @param {unknown} hash @param {string} what */
export function requireHash(hash, what) {
  const lowered = typeof hash === "string" ? hash.toLowerCase() : hash;
  if (!isHash(lowered)) throw new InputError(`${what} must be 64 hex characters.`);
  return lowered;
}

/** @param {Entry} entry @returns {Promise<Sent>} */
async function toSend(entry) {
  refuseUnknown(entry, ["leaf", "leafHash", "slot", "trail"]);
  if (entry.leaf !== undefined && entry.leafHash !== undefined) throw new InputError("An entry has a leaf or a leafHash, but not both.");
  return {
    leafHash: entry.leafHash === undefined ? await leafHash(entry.leaf) : requireHash(entry.leafHash, "A leaf hash"),
    slot: entry.slot === undefined ? undefined : requireHash(entry.slot, "A slot"),
    trail: entry.trail === undefined ? undefined : requireHash(entry.trail, "A trail’s id"),
  };
}

/** @param {Session} session @param {Entry[]} entries @param {boolean | undefined} witnessed */
export async function appendAll(session, entries, witnessed) {
  if (!Array.isArray(entries) || entries.length > MAX_BATCH || [...entries].some((entry) => typeof entry !== "object" || !entry)) {
    throw new InputError(`A batch is a list of up to ${numeral(MAX_BATCH)} entries, each with a leaf or a leafHash.`);
  }
  if (witnessed !== undefined && typeof witnessed !== "boolean") throw new InputError("The option witnessed is true or false.");
  const leaves = await Promise.all(entries.map(toSend));
  // The log would call such a slot taken, by a leaf that it never logged.
  const slots = new Map(leaves.map(({ slot, leafHash }) => [slot, leafHash]));
  if (leaves.some(({ slot, leafHash }) => slot && slots.get(slot) !== leafHash)) throw new InputError("Two entries of the batch have one slot and different leaves.");
  return leaves.length === 0 ? [] : session.withKeys(() => appendOnce(session, leaves, witnessed || session.log.quorum.needsWitnesses));
}

/** @param {Session} session @param {Sent[]} leaves @param {boolean} witnessed */
async function appendOnce(session, leaves, witnessed) {
  const floor = session.state.newest;
  const answer = await send(session, leaves, witnessed);
  const head = await session.openCurrent(answer, floor);
  const tiles = session.tilesOf(head);
  // A batch's proofs share most of their nodes.
  const nodes = new Map();
  /** @type {typeof nodeHash} */
  const join = (left, right) => remembered(nodes, left + right, () => nodeHash(left, right));
  const proofs = await inParts(leaves, async ({ leafHash, trail }, i) => {
    const { leafIndex, hashes } = answer.inclusions?.[i] ?? {};
    if (!isSize(leafIndex) || !hashes || !(await provesWith(join, head, leafIndex, leafHash, hashes))) {
      throw new CheckFailedError("The log’s proof does not lead from the leaf to the root that it signed.");
    }
    const position = answer.positions?.[i];
    if (trail && !(isSize(position) && position > 0 && position <= MAX_POSITION)) throw new CheckFailedError("The log holds the leaf, but gave it no position in its trail.");
    /** @type {Proof} */
    const proof = { leafHash, inclusion: { leafIndex, treeSize: head.size, hashes }, treeHead: head.treeHead, checkpoint: head.checkpoint };
    return trail ? { ...proof, position: Number(position) } : proof;
  });
  // A lone issuer's proof shows the tree before it, which spares a request.
  const [{ inclusion: first }] = proofs;
  await Promise.all([checkPlaces(session, tiles, leaves, proofs), session.accept(head, tiles, await treeBefore(first.leafIndex, head.size, first.hashes))]);
  const lack = witnessed && (await whyUnwitnessed(session, head));
  if (lack) throw new NotWitnessedError(lack, proofs);
  return proofs;
}

/** @param {Session} session @param {Sent[]} leaves @param {boolean} witnessed @returns {Promise<Answer>} */
async function send({ server }, leaves, witnessed) {
  // The log has then waited for its witnesses already, and a plain append gets the proofs.
  const isFinal = (/** @type {RefusedError} */ { refusal }) => String(refusal.error).startsWith("logged, but not witnessed");
  const post = (/** @type {boolean} */ waits) => catching(RefusedError, server.ask("append-batch", { body: { leaves, proofs: true, witnessed: waits }, withToken: true, isFinal }));
  let answer = await post(witnessed);
  if (answer instanceof RefusedError && isFinal(answer)) answer = await post(false);
  if (!(answer instanceof RefusedError)) return answer;
  const { conflict } = answer.refusal;
  if (answer.status !== 409 || !conflict) throw answer;
  const sent = isSize(conflict.entry) ? leaves[conflict.entry] : undefined;
  if (!sent?.slot || sent.slot !== conflict.slot || !isHash(conflict.holds) || conflict.holds === sent.leafHash) {
    throw new CheckFailedError("The log reports a taken slot that does not fit the request.");
  }
  throw new SlotTakenError(conflict);
}

/** Checks that each slot lies right before its leaf, and each leaf after the marker of its position. @param {Session} session @param {Tiles} tiles @param {Sent[]} leaves @param {Proof[]} proofs */
async function checkPlaces(session, tiles, leaves, proofs) {
  /** @type {Promise<LiveView> | undefined} */
  let later;
  await Promise.all(leaves.map(async ({ leafHash, slot, trail }, i) => {
    const { inclusion: { leafIndex }, position = 0 } = proofs[i];
    const [before, marker] = await Promise.all([slot && tiles.leaf(leafIndex - 1), trail && markerBefore({ tiles }, leafIndex)]);
    if (before !== slot) throw new CheckFailedError(`The log put the leaf at index ${leafIndex}, but its slot is not right before it.`);
    if (!trail || (marker && marker.prefix === markerPrefix(trail) && marker.position === position)) return;
    // A leaf that was logged before is entered at another index than its first.
    const view = await (later ??= LiveView.open(session));
    const entered = await Promise.all((await placesAt(view, trail, position, view.probe)).map(({ index }) => tiles.leaf(index)));
    if (!entered.includes(leafHash)) throw new CheckFailedError(`The log says that the leaf has position ${position} in its trail, but its signed tree does not have it there.`);
  }));
}

/** With no quorum to meet, one of the log's own witnesses will do. @param {Session} session @param {Head} head */
async function whyUnwitnessed({ server, log }, head) {
  if (log.quorum.needsWitnesses) return log.quorum.met(head.cosigned) ? "" : `The log’s answer is ${log.quorum.describe(head.cosigned)}.`;
  const listed = await anyListed((await askReports(server)).reports, log);
  return (await listed.on(readNote(head.checkpoint))).some(Boolean) ? "" : "The log’s answer is cosigned by none of the witnesses that it lists.";
}
