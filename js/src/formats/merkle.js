// RFC 6962 trees.

import { HASH_BYTES, fromHex, isHash, sha256, toHex } from "../base/bytes.js";

/** @import { Bytes } from "../base/bytes.js" */
/** @typedef {{size: number, root: string}} Tree */

/** @param {string} left @param {string} right */
export const nodeHash = (left, right) => sha256([1], fromHex(left), fromHex(right));

/** @param {unknown} n @returns {n is number} */
export const isSize = (n) => Number.isSafeInteger(n) && Number(n) >= 0;

/** @param {Tree} a @param {Tree} b */
export const sameTree = (a, b) => a.size === b.size && a.root === b.root;

/** Gives the size of a tree's left half. @param {number} size */
export function leftSize(size) {
  let half = 1;
  while (half * 2 < size) half *= 2;
  return half;
}

/** Lists the subtrees beside the path from a leaf to the root, lowest first. @param {number} index @param {number} size */
export function siblingsOf(index, size) {
  const siblings = [];
  for (let [from, to] = [0, size]; to - from > 1; ) {
    const middle = from + leftSize(to - from);
    siblings.unshift(index < middle ? { left: false, from: middle, to } : { left: true, from, to: middle });
    [from, to] = index < middle ? [from, middle] : [middle, to];
  }
  return siblings;
}

/** @param {Tree} tree @param {unknown} index @param {string} leaf @param {unknown} hashes */
export const provesInclusion = (tree, index, leaf, hashes) => provesWith(nodeHash, tree, index, leaf, hashes);

/** @param {typeof nodeHash} join @param {Tree} tree @param {unknown} index @param {string} leaf @param {unknown} hashes */
export async function provesWith(join, tree, index, leaf, hashes) {
  if (!isSize(index) || index >= tree.size) return false;
  const siblings = siblingsOf(index, tree.size);
  if (!Array.isArray(hashes) || hashes.length !== siblings.length || !hashes.every(isHash)) return false;
  let hash = leaf;
  for (const [i, { left }] of siblings.entries()) hash = await (left ? join(hashes[i], hash) : join(hash, hashes[i]));
  return hash === tree.root;
}

/**
 * Gives the tree of all the leaves before one, from that leaf's checked proof.
 * @param {number} index @param {number} size @param {string[]} hashes @returns {Promise<Tree>}
 */
export async function treeBefore(index, size, hashes) {
  const siblings = siblingsOf(index, size);
  const [lowest, ...higher] = hashes.filter((_, i) => siblings[i].left);
  let root = lowest ?? (await sha256());
  for (const hash of higher) root = await nodeHash(hash, root);
  return { size: index, root };
}

/**
 * Gives the root over a power of two of hashes, laid end to end. It stays in bytes, since a scan spends its time here.
 * @param {Bytes} hashes @returns {Promise<string>}
 */
export async function rootOver(hashes) {
  const pair = new Uint8Array(1 + 2 * HASH_BYTES).fill(1);
  let level = hashes;
  while (level.length > HASH_BYTES) {
    const digests = [];
    for (let at = 0; at < level.length; at += 2 * HASH_BYTES) {
      pair.set(level.subarray(at, at + 2 * HASH_BYTES), 1);
      digests.push(crypto.subtle.digest("SHA-256", pair)); // which copies its input at once
    }
    const above = new Uint8Array(level.length / 2);
    (await Promise.all(digests)).forEach((digest, i) => above.set(new Uint8Array(digest), i * HASH_BYTES));
    level = above;
  }
  return toHex(level);
}
