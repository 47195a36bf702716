// Proofs of single leaves: those that a receipt carries, and those in files.

import { decodeText } from "../base/bytes.js";
import { CheckFailedError, InputError, catching } from "../base/errors.js";
import { inParts, present } from "../base/lists.js";
import { quoted } from "../base/words.js";
import { provesInclusion, sameTree } from "../formats/merkle.js";
import { readProofFile } from "../formats/prooffile.js";
import { HEAD_TYPE, readEnvelope } from "../formats/signed.js";

/** @import { Input } from "../files/intake.js" */
/** @import { ProofFile } from "../formats/prooffile.js" */
/** @import { Leaf } from "../receipts/item.js" */
/** @import { Head, Identity } from "../trust/identity.js" */
/** @import { Findings, Place, Run } from "./findings.js" */

const STORED = "stored proof";

/** @param {Input} input */
export const readStored = async (input) => readProofFile(decodeText(await input.content()));

/**
 * Gives the tree of a carried proof, and its head if that is the log's. One that the issuer signed
 * and that names no log is of its local log, and is set aside.
 * @param {Identity} log @param {Leaf} leaf @param {NonNullable<Leaf["carried"]>} carried
 */
async function openCarried(log, { hash }, { treeHead, inclusion }) {
  const claimed = readEnvelope(treeHead, HEAD_TYPE, "the receipt’s tree head");
  const claimsLog = log.keys.some(({ id }) => treeHead.signatures.some(({ keyid }) => keyid === id));
  const head = claimsLog ? await log.open({ treeHead }) : undefined;
  if (!head && claimed.logId) throw new CheckFailedError(`The receipt’s tree head names the log ${quoted(claimed.logId)}, but the trusted log’s key did not sign it, so it is another log’s or a forgery.`);
  const { issuerKeys } = log.trust;
  if (!head && (issuerKeys.length > 0 ? (await claimed.signers(issuerKeys)).length === 0 : !treeHead.signatures.some(({ keyid }) => keyid))) {
    throw new CheckFailedError("Neither the log nor a trusted issuer signed the receipt’s tree head.");
  }
  if (inclusion.treeSize !== claimed.size || !(await provesInclusion(claimed, inclusion.leafIndex, hash, inclusion.hashes))) {
    throw new CheckFailedError("The proof inside the receipt does not lead to the root of its tree head.");
  }
  return { tree: claimed, head, index: inclusion.leafIndex };
}

/** Reports false if a proof inside the item fails. @param {Run} run @param {Findings} findings */
export async function checkCarried({ log, confirm }, findings) {
  const opened = await catching(CheckFailedError, Promise.all(findings.item.leaves.flatMap((leaf) => (leaf.carried ? [openCarried(log, leaf, leaf.carried)] : []))));
  if (opened instanceof Error) return findings.fail("tree head", opened.message);
  const [own, ...before] = opened.toReversed();
  const precedes = (/** @type {typeof own} */ { tree, index }) =>
    tree.logId === own.tree.logId && index < own.index && (tree.size < own.tree.size || sameTree(tree, own.tree));
  if (!before.every(precedes)) return findings.fail("authorization logged before execution", "The receipt’s authorization was not logged before it, in the same log.");
  if (own?.head) Object.assign(findings.places[0], { index: own.index, proof: own.head });
  else if (own) findings.notes.push("A tree head inside a receipt is of its issuer’s local log, and was set aside.");
  await confirm(present(opened.map(({ head }) => head)));
  return true;
}

/** Takes a proof file for a place, or says what is wrong with it. @param {Run} run @param {Place} place @param {ProofFile} file */
async function takeProof({ openCheckpoint }, place, { index, hashes, checkpoint }) {
  const head = await catching(CheckFailedError, openCheckpoint(checkpoint));
  if (head instanceof Error) return `The proof is not the trusted log’s. ${head.message}`;
  if (!(await provesInclusion(head, index, place.leaf.hash, hashes))) return "The proof does not lead from this leaf to the root that the log signed, so it is another leaf’s, or was altered.";
  Object.assign(place, { index: place.index ?? index, proof: { ...head, time: place.proof?.time ?? 0 } });
  return "";
}

/** Reports false if a stored proof fails. @param {Run} run @param {Findings} findings */
export async function checkStored(run, findings) {
  const { proof } = findings.item;
  // The log need not hold an inner leaf, but a proof that says it does must be true.
  const places = [...findings.places, ...findings.item.leaves.filter(({ role }) => role === "inner").map((leaf) => /** @type {Place} */ ({ leaf }))];
  const faults = await inParts(places, async (place) => {
    const input = run.proofs.get(place.leaf.hash);
    const file = proof ?? (input && (await catching(InputError, readStored(input))));
    return file instanceof Error ? file.message : file && takeProof(run, place, file);
  });
  const at = faults.findIndex(Boolean);
  if (at >= 0) return findings.fail(STORED, String(faults[at]), places[at].leaf.position);
  await run.confirm([...new Map(present(places.map((place) => place.proof)).map((head) => [head.root + head.size, head])).values()]);
  return true;
}
