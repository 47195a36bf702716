// Reads a tree from tiles of hashes. Whatever it gives has been checked against the root.

import { HASH_BYTES, hashAt, joinBytes, sha256 } from "../base/bytes.js";
import { CheckFailedError } from "../base/errors.js";
import { range, remembered } from "../base/lists.js";
import { entries, numeral } from "../base/words.js";
import { leftSize, nodeHash, rootOver, siblingsOf } from "../formats/merkle.js";

/** @import { Bytes } from "../base/bytes.js" */
/** @import { Tree } from "../formats/merkle.js" */
/** Gives a tile's hashes, unchecked. @typedef {(level: number, index: number, width: number) => Promise<Bytes>} TileSource */

/** Is that of the tiles that the route spans serves, and that a small pack has. */
export const SPAN_HEIGHT = 4;

const mismatch = () => new CheckFailedError("The log’s hashes do not lead to the root that it signed.");

/** @param {Tree & {checkpoint?: string}} a @param {Tree & {checkpoint?: string}} b */
export function fork(a, b) {
  const how = a.size === b.size ? `each of ${entries(a.size)}, and they differ` : `of ${numeral(a.size)} and ${entries(b.size)}, which do not agree`;
  return new CheckFailedError(`The log signed two versions of itself, ${how}.`, [a.checkpoint, b.checkpoint].filter((text) => text !== undefined));
}

export class Tiles {
  #height;
  #source;
  /** @type {Map<string, Promise<Bytes>>} */ #checked = new Map();
  /** @type {Map<string, Promise<string>>} */ #nodes = new Map();
  /** @type {Promise<Bytes[]> | undefined} */ #edge;

  /** @param {Tree & {checkpoint?: string}} tree @param {number} height @param {TileSource} source */
  constructor(tree, height, source) {
    this.tree = tree;
    this.#height = height;
    this.#source = source;
    this.width = 2 ** height;
  }

  /** @param {number} level */
  #count(level) {
    return Math.floor(this.tree.size / this.width ** level);
  }

  /** Gives the partial tile of each level. Together they make the root. */
  edge() {
    const read = async () => {
      const levels = range(0, 64 / this.#height).filter((level) => this.#count(level) > 0);
      const tiles = await Promise.all(levels.map((level) => this.#fetch(level, Math.floor(this.#count(level) / this.width), this.#count(level) % this.width)));
      /** @type {string | undefined} */
      let root;
      for (const tile of tiles) {
        // Each set bit of its width is one whole subtree, and the last is the smallest.
        for (let end = tile.length, size = HASH_BYTES; end > 0; size *= 2) {
          if ((end & size) === 0) continue;
          const subtree = await rootOver(tile.subarray(end - size, end));
          [root, end] = [root ? await nodeHash(subtree, root) : subtree, end - size];
        }
      }
      if ((root ?? (await sha256())) !== this.tree.root) throw mismatch();
      return tiles;
    };
    return (this.#edge ??= read());
  }

  /** @param {number} level @param {number} index @param {number} width */
  async #fetch(level, index, width) {
    const tile = width > 0 ? await this.#source(level, index, width) : new Uint8Array();
    if (tile.length !== width * HASH_BYTES) throw mismatch();
    return tile;
  }

  /** @param {number} level @param {number} index @returns {Promise<Bytes>} */
  #tile(level, index) {
    return remembered(this.#checked, `${level}/${index}`, async () => {
      if ((index + 1) * this.width > this.#count(level)) return (await this.edge())[level];
      const [tile, parent] = await Promise.all([this.#fetch(level, index, this.width), this.#stored(level + 1, index)]);
      if ((await rootOver(tile)) !== parent) throw mismatch();
      return tile;
    });
  }

  /** @param {number} level @param {number} index */
  async #stored(level, index) {
    return hashAt(await this.#tile(level, Math.floor(index / this.width)), index % this.width);
  }

  /** Gives the root over the leaves from one up to another, which must be a subtree of some size's tree. @param {number} from @param {number} to @returns {Promise<string>} */
  #root(from, to) {
    const level = range(0, 64 / this.#height).find((each) => this.width ** each === to - from);
    if (level !== undefined) return this.#stored(level, from / (to - from));
    const middle = from + leftSize(to - from);
    return remembered(this.#nodes, `${from}/${to}`, async () => nodeHash(...(await Promise.all([this.#root(from, middle), this.#root(middle, to)]))));
  }

  /** Gives nothing for an index outside the tree. @param {number} index */
  async leaf(index) {
    return index >= 0 && index < this.tree.size ? this.#stored(0, index) : undefined;
  }

  /** Gives the leaves of whole tiles, from one up to another, end to end. @param {number} from @param {number} to */
  async leaves(from, to) {
    return joinBytes(await Promise.all(range(from, Math.min(to, Math.ceil(this.tree.size / this.width))).map((index) => this.#tile(0, index))));
  }

  /** @param {number} index */
  inclusion(index) {
    return Promise.all(siblingsOf(index, this.tree.size).map(({ from, to }) => this.#root(from, to)));
  }

  /** Reports whether the tree begins with another. @param {Tree} other */
  async extends({ size, root }) {
    if (size >= this.tree.size) return size === this.tree.size && root === this.tree.root;
    return root === (await (size === 0 ? sha256() : this.#root(0, size)));
  }

  /** @param {(Tree & {checkpoint?: string})[]} trees */
  async requireExtends(trees) {
    const sound = await Promise.all(trees.map((tree) => this.extends(tree)));
    if (sound.includes(false)) throw fork(trees[sound.indexOf(false)], this.tree);
  }
}
