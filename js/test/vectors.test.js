// Holds the library's parsers and checks to vectors/formats.json, which comes on standard input.

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { fromHex, toHex } from "../src/base/bytes.js";
import { CheckFailedError, InputError } from "../src/base/errors.js";
import { readInputs } from "../src/files/intake.js";
import { verifierKey } from "../src/formats/keys.js";
import { markerOf, markerPrefix, parseMarker, rotationSlots, slotOf, trailId } from "../src/formats/leaves.js";
import { provesInclusion } from "../src/formats/merkle.js";
import { readProofFile } from "../src/formats/prooffile.js";
import { readNote } from "../src/formats/signed.js";
import { parsePolicy } from "../src/trust/policy.js";
import { Quorum } from "../src/trust/quorum.js";
import { loadTrust } from "../src/trust/trust.js";

const vectors = await json(process.stdin);

const logOf = async ({ logKey }) => (await loadTrust({ logKey })).identify(logKey.split("+")[0], []);
const refused = (error) => (error instanceof InputError || error instanceof CheckFailedError ? false : Promise.reject(error));

/** A valid entry must give what is wanted, and any other false or one of the package's errors. */
const judged = (check, wanted = () => true) => async (entry) => assert.deepEqual(await check(entry).catch(refused), entry.valid && wanted(entry));
const opens = (formsOf) => judged(async (entry) => (await logOf(entry)).open(formsOf(entry)).then(({ size, root }) => [size, root]), (entry) => [entry.treeSize, entry.rootHash]);

const checks = {
  async leaves({ name, fileName, content, format, leafHashes }) {
    const { items: [item, ...others] } = await readInputs([{ name: fileName, content: async () => fromHex(content) }], await loadTrust({}), {});
    // The library leaves such a file to logctl.
    if (name === "lines in UTF-16, with a lone surrogate") return assert.match(item.error, /Check it with logctl/);
    const { lines, leaves, error } = item;
    const got = lines?.preferred ? ["jsonl", lines.hashes.slice(0, lines.finished)] : [item.format, leaves.map(({ hash }) => hash)];
    assert.deepEqual([error, others, ...got], [undefined, [], format, leafHashes]);
  },
  async slots({ format, key, sequence, id, slot }) {
    const rotation = ["predecessor", "successor"].indexOf(format);
    assert.equal(rotation < 0 ? await slotOf(format, key, sequence, id) : (await rotationSlots(key))[rotation], slot);
  },
  async markers({ publicKey, trail, position, slotted, marker }) {
    assert.deepEqual([await trailId(publicKey), markerOf(trail, position, slotted)], [trail, marker]);
    assert.deepEqual(parseMarker(marker), { prefix: markerPrefix(trail), position, distance: slotted ? 2 : 1 });
  },
  verifierKeys: judged(async ({ text }) => {
    const [{ id, key }] = (await loadTrust({ logKey: text })).logs;
    return [id, toHex(key.raw), key.id, await verifierKey(id, key)];
  }, ({ logId, publicKey, keyId, text }) => [logId, publicKey, keyId, text]),
  inclusionProofs: judged(({ treeSize, rootHash, index, leafHash, hashes }) => provesInclusion({ size: treeSize, root: rootHash }, index, leafHash, hashes)),
  treeHeads: opens(({ envelope }) => ({ treeHead: envelope })),
  checkpoints: opens(({ text }) => ({ checkpoint: text })),
  async quorums({ trust, checkpoint, now, met }) {
    const policy = await parsePolicy(trust);
    const quorum = new Quorum(policy, [], { now: () => Date.parse(now) });
    assert.equal(quorum.met(await quorum.on(readNote(checkpoint))), met);
  },
  // One that is damaged or unrelated is passed over, and not refused.
  handovers: judged(async (entry) => {
    const log = await (await logOf(entry)).follow(entry.handovers);
    return log.handovers.length === entry.handovers.length && verifierKey(log.id, log.current[0]);
  }, ({ currentKey }) => currentKey),
  proofFiles: judged(async (entry) => {
    const { index, hashes, checkpoint } = readProofFile(entry.text);
    return provesInclusion(await (await logOf(entry)).open({ checkpoint }), index, entry.leafHash, hashes);
  }),
  trustFiles: judged(async ({ text }) => Boolean(await parsePolicy(text))),
};

// The library shows consistency from tiles, and reads no consistency proof. trees.test.js covers that.
const LEFT_OUT = ["version", "description", "consistencyProofs"];

test("every list has a check", () => assert.deepEqual(Object.keys(vectors).sort(), [...Object.keys(checks), ...LEFT_OUT].sort()));
for (const [list, check] of Object.entries(checks)) {
  for (const entry of vectors[list]) test(`${list}: ${entry.name}`, () => check(entry));
}
