// Two ways to find where hashes first occur in a tree: by signed lookups, and by reading every leaf.

import { HASH_BYTES, fromHex, hashAt, isHash } from "../base/bytes.js";
import { passing } from "../base/errors.js";
import { groupBy, inParts, range } from "../base/lists.js";
import { parseMarker } from "../formats/leaves.js";
import { isSize, sameTree } from "../formats/merkle.js";
import { LOOKUP_TYPE, readEnvelope } from "../formats/signed.js";

/** @import { Envelope } from "../../receiptlog.js" */
/** @import { Bytes } from "../base/bytes.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { Tiles } from "./tiles.js" */
/** Has the index of each hash that the log holds. @typedef {Map<string, number>} Found */

/** Is how many leaves are read, at most. WebCrypto takes a call for each. */
export const MAX_SCANNED = 2 ** 22;
const SCANNED_AT_ONCE = 2 ** 16;

/**
 * Passes over an answer that none of keys signed, or that is about another tree or question. With no
 * question, it is that of the first answer that counts. One proof outweighs any number of absences.
 * agreed has the keys that signed just what was found.
 * @param {Tiles} tiles @param {string} logId @param {Key[]} keys @param {(Envelope | undefined)[]} envelopes @param {string[]} [asked]
 */
export async function weighLookups(tiles, logId, keys, envelopes, asked) {
  const open = async (/** @type {Envelope | undefined} */ envelope) => {
    const statement = readEnvelope(envelope, LOOKUP_TYPE, "a lookup");
    const { leafHashes, indexes } = statement.claims;
    const signers = await statement.signers(keys);
    const sound = Array.isArray(leafHashes) && leafHashes.every(isHash) && Array.isArray(indexes) && indexes.length === leafHashes.length;
    if (!sound || signers.length === 0 || statement.logId !== logId || !sameTree(statement, tiles.tree)) return undefined;
    return { signers, hashes: leafHashes, indexes: /** @type {unknown[]} */ (indexes) };
  };
  const opened = await passing(envelopes.map(open));
  const question = asked ?? opened[0]?.hashes ?? [];
  const answers = opened.filter(({ hashes }) => hashes.join() === question.join());

  /** @type {Found} */
  const found = new Map();
  await Promise.all(answers.flatMap(({ indexes }) => indexes.map(async (index, i) => {
    if (isSize(index) && (await tiles.leaf(index)) === question[i]) found.set(question[i], Math.min(index, found.get(question[i]) ?? index));
  })));
  const agreeing = answers.filter(({ indexes }) => indexes.every((index, i) => index === (found.get(question[i]) ?? null)));
  return { question, found, agreed: agreeing.flatMap(({ signers }) => signers) };
}

/** Every leaf of a tree. */
export class Scan {
  #leaves;

  /** @param {Bytes} leaves */
  constructor(leaves) {
    this.#leaves = leaves;
  }

  /** @param {Tiles} tiles @param {(part: number) => void} [onProgress] */
  static async of(tiles, onProgress) {
    await tiles.edge();
    const leaves = new Uint8Array(tiles.tree.size * HASH_BYTES);
    const step = SCANNED_AT_ONCE / tiles.width;
    const read = async (/** @type {number} */ part) => leaves.set(await tiles.leaves(part * step, (part + 1) * step), part * SCANNED_AT_ONCE * HASH_BYTES);
    await inParts(range(0, Math.ceil(tiles.tree.size / SCANNED_AT_ONCE)), read, { size: 1, onProgress });
    return new Scan(leaves);
  }

  /** @param {number} index */
  leaf(index) {
    return hashAt(this.#leaves, index);
  }

  /** Yields the indexes of the leaves that have one of some words of four bytes, at a place. @param {number} place @param {{has: (word: number) => boolean}} wanted */
  *#having(place, wanted) {
    const words = new Int32Array(this.#leaves.buffer);
    for (let index = 0; index < words.length / 8; index++) {
      if (wanted.has(words[index * 8 + place])) yield index;
    }
  }

  /** @param {string[]} hashes */
  find(hashes) {
    // The last word also tells a trail's markers apart.
    const wanted = groupBy(hashes, (hash) => new Int32Array(fromHex(hash.slice(-8)).buffer)[0]);
    const asked = new Set(hashes);
    /** @type {Found} */
    const found = new Map();
    for (const index of this.#having(7, wanted)) {
      const leaf = this.leaf(index);
      if (asked.has(leaf) && !found.has(leaf)) found.set(leaf, index);
    }
    return found;
  }

  /** Gives the index of the first marker that does not have its trail's next position, which no lookup can see. @param {string} prefix */
  breakIn(prefix) {
    let due = 1;
    for (const index of this.#having(2, new Set(new Int32Array(fromHex(prefix.slice(16, 24)).buffer)))) {
      const marker = parseMarker(this.leaf(index));
      if (marker?.prefix === prefix && marker.position !== due++) return index;
    }
    return Infinity;
  }
}
