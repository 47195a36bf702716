import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { describe, test } from "node:test";
import { InputError, NotWitnessedError, SlotTakenError, chainSlot, connect, fileLeaf, leafHash, proofFile, trailId, verify } from "receiptlog";
import { hash, leaves, newKey, publicOf, refuted, run, startLog } from "./stage.js";

const [slot, trail] = [hash("slot"), hash("trail")];
const indexOf = ({ inclusion }) => inclusion.leafIndex;
const offline = (proof, options) => verify([proofFile(proof)], { ...options, fetch: assert.fail });

describe("an honest log", { concurrency: 3 }, () => {
  // This comes first, since the log waits five seconds for its witnesses.
  test("too few witnesses leave the leaves logged, with their proofs", async () => {
    const site = await startLog({ witnesses: 2 });
    const log = await site.connect({ trust: site.trust });
    await log.append("early");
    await site.order("silence", { witnesses: 1 });
    const error = await log.appendBatch(leaves(2)).catch((error) => error);
    assert.ok(error instanceof NotWitnessedError, error);
    assert.deepEqual(error.proofs.map(indexOf), [1, 2]);
    assert.deepEqual(site.requests.filter(({ route }) => route === "append-batch").map(({ body }) => body.witnessed), [true, true, false]);
    assert.equal((await offline(error.proofs[1], { logKey: site.vkey })).ok, true);
    assert.equal((await offline(error.proofs[1], { trust: site.trust, proofs: [] })).ok, false);
    await assert.rejects(log.proof(error.proofs[0].leafHash), (error) => error instanceof NotWitnessedError && indexOf(error.proofs[0]) === 1);
    assert.equal(indexOf(await log.proof(await leafHash("early"))), 0);
  });

  test("bytes and text are logged by their hashes, and a repeat keeps its index", async () => {
    const site = await startLog();
    const log = await site.connect();
    assert.deepEqual([log.id, log.verifierKey, (await log.head()).treeSize], [site.id, site.vkey, 0]);
    const given = ["café", new Uint8Array([0xff, 0]), "", Buffer.from("xcafé").subarray(1)];
    for (const [i, leaf] of given.entries()) {
      const proof = await log.append(leaf);
      assert.deepEqual([proof.leafHash, indexOf(proof), proof.position], [hash(Buffer.concat([Buffer.of(0), Buffer.from(leaf)])), i % 3, undefined]);
      assert.equal(log.checkpoint, proof.checkpoint);
    }
    assert.deepEqual(site.routes().slice(-4), Array(4).fill("append-batch"), "a lone issuer makes one request for each leaf");
    assert.doesNotMatch(JSON.stringify(site.requests), /café/);
    assert.equal((await log.head()).treeSize, 3);
  });

  test("concurrent appends, by two issuers, each get a place of their own", async () => {
    const site = await startLog();
    const logs = [await site.connect(), await site.connect()];
    const proofs = await Promise.all(leaves(60).map(({ leaf }, i) => logs[i % 2].append(leaf, { trail, slot: i % 3 ? undefined : hash(leaf) })));
    const inOrder = proofs.toSorted((a, b) => a.position - b.position).map((proof, i) => ({ position: i + 1, index: indexOf(proof), leafHash: proof.leafHash }));
    assert.deepEqual(await logs[0].trail(trail), inOrder);
    assert.equal(logs[1].checkpoint.split("\n")[1], String(Math.max(...proofs.filter((_, i) => i % 2).map(({ inclusion }) => inclusion.treeSize))));
  });

  test("a batch has up to 10,000 entries", async () => {
    const site = await startLog();
    const log = await site.connect();
    const mixed = await log.appendBatch([{ leaf: "a" }, { leafHash: hash("b").toUpperCase(), slot }, { leaf: "a" }, { leaf: "c", trail }]);
    assert.deepEqual(mixed.map((proof) => [indexOf(proof), proof.position]), [[0, undefined], [2, undefined], [0, undefined], [4, 1]]);
    assert.deepEqual(await log.appendBatch([]), []);
    await assert.rejects(log.appendBatch(leaves(10_001)), InputError);
    const proofs = await log.appendBatch(leaves(10_000).map((entry, i) => (i % 100 ? entry : { ...entry, trail, slot: hash(entry.leaf) })));
    assert.deepEqual([proofs.length, indexOf(proofs.at(-1)), proofs[9900].position], [10_000, 10_204, 101]);
    assert.equal((await offline(proofs[5000], { logKey: site.vkey })).ok, true);
  });

  test("a slot is filled once", async () => {
    const log = await (await startLog()).connect();
    assert.equal(await log.slot(slot), null);
    await log.append("first");
    const proof = await log.append("first", { slot });
    assert.deepEqual([indexOf(proof), indexOf(await log.append("first", { slot })), await log.slot(slot)], [2, 2, proof.leafHash]);
    const error = await log.appendBatch([{ leaf: "other" }, { leaf: "second", slot }]).catch((error) => error);
    assert.ok(error instanceof SlotTakenError, error);
    assert.deepEqual([error.entry, error.slot, error.holds], [1, slot, proof.leafHash]);
    assert.equal(await log.proof(await leafHash("other")), null);
    await assert.rejects(log.appendBatch(leaves(2).map((entry) => ({ ...entry, slot: hash("new") }))), InputError);
  });

  for (const [name, options] of Object.entries({ "its word": {}, "its entries": { witnesses: 1 }, "its witnesses": { witnesses: 1, keepLeaves: true } })) {
    test(`trails, slots and proofs are read by ${name}`, async () => {
      const site = await startLog(options);
      const [log, id] = [await site.connect({ trust: site.trust }), await trailId(publicOf(newKey()))];
      const steps = [
        ["old", {}, 0, undefined],
        ["new", { trail: id }, 2, 1],
        ["old", { trail: id }, 0, 2],
        ["old", { trail: id }, 0, 2],
        ["new", { trail: id, slot }, 6, 1],
        ["new", { trail }, 2, 1],
        ["slotted", { trail: id, slot: hash("2") }, 11, 3],
        ["slotted", { trail: id }, 11, 3],
      ];
      for (const [leaf, entry, ...place] of steps) {
        const proof = await log.append(leaf, entry);
        assert.deepEqual([indexOf(proof), proof.position], place, leaf);
      }
      if (options.keepLeaves) await site.order("copy");
      assert.deepEqual((await log.trail(id)).map(({ index }) => index), [2, 4, 11]);
      assert.deepEqual(await log.trail(id, { from: 2, to: 2 }), [{ position: 2, index: 4, leafHash: await leafHash("old") }]);
      assert.deepEqual([await log.trail(id, { from: 4 }), await log.trail(hash("none")), (await log.trail(id, { to: 99 })).length], [[], [], 3]);
      assert.deepEqual([await log.slot(slot), await log.slot(hash("none")), await log.proof(hash("none"))], [await leafHash("new"), null, null]);
      const proof = await log.proof(await leafHash("slotted"));
      assert.deepEqual([indexOf(proof), (await offline(proof, { trust: site.trust, proofs: [], clock: site.clock })).ok], [11, true]);
    });
  }

  test("a trail's length is found on both sides of each power of 16", async () => {
    const log = await (await startLog()).connect();
    for (const length of [0, 1, 2, 15, 16, 17, 32, 255, 256, 257, 273]) {
      await log.appendBatch(leaves(length).slice(await log.trailLength(trail)).map((entry) => ({ ...entry, trail })));
      assert.equal(await log.trailLength(trail), length);
    }
  });

  test("under a quorum, to enter an old leaf in a trail does not read the whole log", async () => {
    const site = await startLog({ witnesses: 1, planted: leaves(2000).map(({ leaf }) => hash(`\0${leaf}`)) });
    assert.equal((await (await site.connect({ trust: site.trust })).append("leaf 7", { trail })).position, 1);
    assert.ok(site.requests.flatMap(({ body }) => body?.spans ?? []).length < 30);
  });

  test("verify and logctl accept a proof file offline, and only for its file", async () => {
    const site = await startLog({ witnesses: 3 });
    const log = await connect({ trust: site.trust, clock: site.clock });
    const [, appended] = await log.appendBatch([{ leaf: "other" }, { leaf: await fileLeaf("a receipt") }]);
    for (const { name, content } of [appended, await log.proof(appended.leafHash)].map(proofFile)) {
      const cwd = mkdtempSync("offline-");
      mkdirSync(`${cwd}/proofs`);
      // With no address in it, nothing can be asked.
      const trust = site.trust.replace(/ http\S+/g, "");
      for (const [path, text] of Object.entries({ [`proofs/${name}`]: content, trust, good: "a receipt", bad: "another" })) writeFileSync(`${cwd}/${path}`, text);
      const logctl = (file) => run("logctl", ["verify", file, "--proofs", "proofs", "--trust", "trust"], { cwd });
      const library = (file) => verify([{ name: file, content: readFileSync(`${cwd}/${file}`) }], { trust, proofs: [{ name, content }], clock: site.clock });
      assert.match((await logctl("good")).stdout, /LOGGED/);
      await assert.rejects(logctl("bad"));
      assert.deepEqual([(await library("good")).verdict, (await library("bad")).ok], ["LOGGED", false]);
    }
  });

  test("the quorum is the trust file's, whatever the log's is", async () => {
    const [site, other] = [await startLog({ witnesses: 1 }), await startLog({ witnesses: 1 })];
    const trust = site.trust.replace(/^witness .*/m, /^witness .*/m.exec(other.trust)[0]);
    await assert.rejects((await site.connect({ trust })).append("a"), { name: "NotWitnessedError", message: /none of the trusted/ });
    const log = await site.connect({ trust: site.trust });
    site.lies["append-batch"] = (answer) => void (answer.checkpoint = answer.checkpoint.replace(/— w0.*\n/, ""));
    await assert.rejects(log.append("b", { witnessed: false }), NotWitnessedError);
    await site.clock.sleep(11 * 60_000);
    await assert.rejects(log.proof(hash("none")), { name: "UnansweredError", message: /lately/ });
  });

  test("with no trust file, witnessed asks for one of the log's own witnesses", async () => {
    const site = await startLog({ witnesses: 1 });
    const log = await site.connect();
    assert.match((await log.append("a", { witnessed: true })).checkpoint, /— w0/);
    site.lies["append-batch"] = (answer) => void (answer.checkpoint = answer.checkpoint.replace(/— w0.*\n/, ""));
    await assert.rejects(log.append("b", { witnessed: true }), NotWitnessedError);
    await assert.rejects((await (await startLog()).connect()).append("a", { witnessed: true }), { status: 400, message: /no witnesses/ });
  });

  test("either key will do during an overlap, and a handover is followed in mid-session", async () => {
    const [site, next] = [await startLog(), newKey()];
    const [writer, reader] = [await site.connect(), await site.connect()];
    await writer.append("before");
    const seen = writer.checkpoint;
    await site.order("overlap", { key: next });
    const early = await site.connect({ logKey: publicOf(next) });
    await Promise.all([writer.append("overlap"), early.append("early")]);
    assert.equal(writer.verifierKey, site.vkey);
    await site.order("handover");
    await early.append("between");
    const { vkey } = await site.rotate();
    await Promise.all([...leaves(8).map(({ leaf }) => writer.append(leaf, { trail })), early.append("late")]);
    const proof = await reader.proof(await leafHash("before"));
    const later = [await site.connect({ seen }), await site.connect({ seen, logKey: vkey })];
    assert.deepEqual([writer, reader, early, ...later].map((log) => log.verifierKey), Array(5).fill(vkey));
    assert.equal((await offline(proof, { logKey: vkey })).ok, true);
  });

  test("appends go on while the key changes, under a trust file that names the old one", async () => {
    const site = await startLog({ witnesses: 1 });
    const log = await site.connect({ trust: site.trust });
    await log.append("before");
    let rotated;
    // The answer is signed with a key that is retired by the time it is read.
    site.lies["append-batch"] = async () => void (await (rotated ??= site.rotate().then(() => log.head())));
    assert.equal(indexOf(await log.append("meanwhile")), 1);
    assert.notEqual(log.verifierKey, site.vkey);
  });

  test("the log is named by its key, its pin or its id", async () => {
    const site = await startLog();
    const pin = (await (await fetch(`${site.url}/.well-known/agent-custody-log.json`)).json()).keys[0].keyid;
    for (const options of [{}, { pin }, { logKey: publicOf(site.key), logId: site.id }, { url: `${site.url}/` }]) await site.connect({ logKey: undefined, ...options });
    for (const options of [{ pin: hash("x") }, { logKey: publicOf(newKey()) }, { logId: "other" }]) await assert.rejects(site.connect({ logKey: undefined, ...options }), refuted(/trusted/));
  });

  test("misuse is an InputError, and appends nothing", async () => {
    const site = await startLog();
    const log = await site.connect();
    const options = [{ url: "log.example" }, { logkey: "x" }, { trust: "" }, { seen: "x" }, { attempts: 0 }, { token: "" }, { signal: {} }, { fetch: "x" }, { clock: {} }, { allowHttp: "false" }];
    const calls = [
      ...options.map((each) => Object.assign(() => site.connect(each), { toString: () => JSON.stringify(each) })),
      () => connect(), () => connect(null), () => connect(site.url), () => verify([], null),
      () => log.append(), () => log.append({}), () => log.append("a", null), () => log.append("a", { slots: slot }), () => log.append("a", { slot: "1" }),
      () => log.append("a", { witnessed: "no" }), () => log.append("a", { signal: 1 }), () => log.append("\ud800"),
      () => log.appendBatch("a"), () => log.appendBatch(["a"]), () => log.appendBatch(Array(1)), () => log.appendBatch([{}]), () => log.appendBatch([{ leaf: "a", leafHash: slot }]),
      () => log.proof("a"), () => log.slot(), () => log.trailLength(1), () => log.trail(trail, { from: 0 }), () => log.head(null),
      () => trailId(), () => trailId(newKey()), () => chainSlot(publicOf(newKey()), "chain", 0), () => fileLeaf(1), async () => proofFile(null),
    ];
    const accepted = [];
    for (const call of calls) await call().then(() => accepted.push(`${call}`), (error) => error instanceof InputError || accepted.push(`${call}: ${error}`));
    assert.deepEqual([accepted, site.routes().includes("append-batch")], [[], false]);
  });

  test("the manual's examples run", async () => {
    const [site, cwd] = [await startLog({ witnesses: 1, token: "secret" }), mkdtempSync("manual-")];
    const examples = [...readFileSync("node_modules/receiptlog/README.md", "utf8").matchAll(/```js\n([^]*?)```/g)];
    writeFileSync(`${cwd}/team.trust`, site.trust);
    writeFileSync(`${cwd}/refund.json`, '{"order": 17}\n');
    let printed = "";
    for (const [, code] of examples) printed += (await run(process.execPath, ["--input-type=module", "-e", code], { cwd, env: { LOG_TOKEN: "secret" } })).stdout;
    assert.match(printed, /^LOGGED /m);
  });
});
