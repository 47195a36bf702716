// Is compiled under strict against the installed package, and is not run.

import { CheckFailedError, NotWitnessedError, SlotTakenError, UnansweredError, chainSlot, connect, fileLeaf, proofFile, trailId, verify } from "receiptlog";
import type { Hash, Log, Proof, Result, TrailEntry } from "receiptlog";

export async function issue(trust: string, key: string, file: File): Promise<Result> {
  const log: Log = await connect({ trust, token: "t", attempts: 2, fetch, signal: AbortSignal.timeout(1) });
  const [slot, trail]: Hash[] = [await chainSlot(key, "chain", 1), await trailId(key)];
  const proof: Proof = await log.append(await fileLeaf(new Uint8Array(1)), { slot, trail, witnessed: true });
  const entries: TrailEntry[] = await log.trail(trail, { from: await log.trailLength(trail) });
  const proofs = await log.appendBatch([{ leaf: "a", slot }, { leafHash: entries[0].leafHash }]);
  return verify([file, { name: "a", content: "a" }], { trust, seen: log.checkpoint, since: new Date(), proofs: [proof, ...proofs].map(proofFile) });
}

export function explain(error: unknown): string | number | boolean {
  if (error instanceof SlotTakenError) return error.holds;
  if (error instanceof NotWitnessedError) return error.proofs[0].inclusion.leafIndex;
  if (error instanceof CheckFailedError) return error.checkpoints.join();
  return error instanceof UnansweredError && error.stopped;
}

export async function misuse(log: Log, result: Result) {
  // @ts-expect-error a misspelt option
  await connect({ logkey: "" });
  // @ts-expect-error a leaf is bytes or text
  await log.append({ order: 17 });
  // @ts-expect-error an entry needs a leaf or its hash
  await log.appendBatch([{ slot: "" }]);
  // @ts-expect-error but not both
  await log.appendBatch([{ leaf: "", leafHash: "" }]);
  // @ts-expect-error a slot belongs to an entry
  await log.appendBatch([], { slot: "" });
  // @ts-expect-error a proof may be absent
  proofFile(await log.proof(""));
  // @ts-expect-error it is read only
  log.checkpoint = "";
  // @ts-expect-error a time is a Date
  await verify([], { since: "2026-01-01" });
  // @ts-expect-error there is no such verdict
  return result.verdict === "OK";
}
