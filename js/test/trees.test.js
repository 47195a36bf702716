// Compares proofs and tiles with those of Go's naivetree, which come on standard input.

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { fromHex } from "../src/base/bytes.js";
import { CheckFailedError } from "../src/base/errors.js";
import { provesInclusion, treeBefore } from "../src/formats/merkle.js";
import { Tiles } from "../src/log/tiles.js";

/** levels has, by a tile's height, each level's hashes. A proof's old is the root of the leaves before its own. */
const { levels, trees } = await json(process.stdin);
const other = "0".repeat(64);

test("every proof of a small tree is accepted, and no other", async () => {
  for (const { proofs, ...tree } of trees.filter(({ size }) => size <= 18)) {
    for (const { index, leaf, hashes, old } of proofs) {
      const spoilt = [[...hashes, other], ...hashes.map((_, i) => hashes.with(i, other)), ...hashes.map((_, i) => hashes.toSpliced(i, 1))];
      const tried = [[index, leaf, hashes], [index + 1, leaf, hashes], [index - 1, leaf, hashes], [index, other, hashes], ...spoilt.map((each) => [index, leaf, each])];
      assert.deepEqual(await Promise.all(tried.map((each) => provesInclusion(tree, ...each))), tried.map((_, i) => i === 0), `${index} of ${tree.size}`);
      assert.deepEqual(await treeBefore(index, tree.size, hashes), { size: index, root: old });
    }
  }
});

for (const height of [4, 8]) {
  const source = async (level, index, width) => fromHex(levels[height][level].slice(index << height, (index << height) + width).join(""));

  test(`tiles of height ${height} give each leaf, proof and earlier root`, async () => {
    for (const { proofs, ...tree } of trees) {
      const tiles = new Tiles(tree, height, source);
      await tiles.edge();
      assert.deepEqual([await tiles.leaf(-1), await tiles.leaf(tree.size), await tiles.extends(tree), await tiles.extends({ ...tree, size: tree.size + 1 })], [undefined, undefined, true, false]);
      for (const { index, leaf, hashes, old } of proofs) {
        const got = [tiles.leaf(index), tiles.inclusion(index), tiles.extends({ size: index, root: old }), tiles.extends({ size: index, root: other })];
        assert.deepEqual(await Promise.all(got), [leaf, hashes, true, false], `${index} of ${tree.size}`);
      }
    }
  });

  test(`a false bit in any tile of height ${height} on a leaf's way is noticed`, async () => {
    for (const { proofs, ...tree } of trees.filter(({ size }) => size % 2)) {
      for (const { index } of [proofs[0], proofs.at(-1)]) {
        const read = [];
        await new Tiles(tree, height, (...name) => (read.push(`${name}`), source(...name))).leaf(index);
        for (const spoilt of read) {
          const lying = async (...name) => (await source(...name)).map((byte, at, { length }) => byte ^ (`${name}` === spoilt && at === index % length));
          await assert.rejects(new Tiles(tree, height, lying).leaf(index), CheckFailedError, `${spoilt} of ${tree.size}`);
        }
      }
    }
  });
}
