import assert from "node:assert/strict";
import { test } from "node:test";
import { fileLeaf, leafHash, verify } from "receiptlog";
import { hash, isOwn, leaves, newKey, refusal, refuted, restate, startLog, times } from "./stage.js";

const [slot, trail, other] = [hash("slot"), hash("trail"), hash("other")];
const kept = await leafHash("kept");
const flip = (text, at) => text.slice(0, at) + (text.at(at) === "A" ? "B" : "A") + text.slice(at).slice(1);

/** Gives a log that has 20 plain leaves, and then one with a slot and a trail. */
async function scene(options) {
  const site = await startLog(options);
  const log = await site.connect({ trust: site.trust });
  await log.appendBatch([...leaves(20), { leaf: "kept", slot, trail }]);
  return { site, log };
}

const append = (log) => log.append("new", { slot: hash("new"), trail });
const proof = (log) => log.proof(kept);
const answers = (lie) => () => ({ "append-batch": lie });
/** The log does other than it was asked, and answers truly about that. */
const logs = (swap) => (site) => ((site.swap = swap), {});
/** Changes what the log signs about the hashes that were asked for, and leaves its answer to a random one. */
const finds = (change) => ({ key }) => ({ lookup: ({ signature }, { body }) => body.leafHashes.length > 1 && restate(signature, key, change) });
const signs = (change) => ({ key }) => ({ "append-batch": ({ treeHead }) => restate(treeHead, key, change) });
const conflict = (details) => answers(() => refusal(409, { conflict: { entry: 0, slot: hash("new"), holds: other, ...details } }));

for (const [name, call, lies, message] of [
  ["a false signature on the head", append, answers(({ treeHead: { signatures: [first] } }) => void (first.sig = flip(first.sig, 9))), /is false/],
  ["a false signature on the checkpoint", append, answers((answer) => void (answer.checkpoint = flip(answer.checkpoint, -9))), /is false/],
  ["a stranger's signature", append, answers(({ treeHead }) => restate(treeHead, newKey())), /not signed/],
  ["no checkpoint", append, answers((answer) => delete answer.checkpoint), /lacks/],
  ["no tree head", append, answers((answer) => delete answer.treeHead), /lacks/],
  ["a head of another tree", append, signs((head) => (head.rootHash = other)), /different trees/],
  ["a head of another log", append, signs((head) => (head.log = "other")), /of the log “other”/],
  ["a superseded head", append, signs((head) => (head.superseded = true)), /older state/],
  ["a false proof", append, answers(({ inclusions }) => (inclusions[0].hashes[1] = other)), /does not lead/],
  ["a short proof", append, answers(({ inclusions }) => inclusions[0].hashes.pop()), /does not lead/],
  ["no proof", append, answers((answer) => delete answer.inclusions), /does not lead/],
  ["a false index", append, answers(({ inclusions }) => inclusions[0].leafIndex--), /does not lead/],
  ["another leaf's proof", append, logs({ leafHash: other }), /does not lead/],
  ["proofs in another order", (log) => log.appendBatch(leaves(2)), answers(({ inclusions }) => inclusions.reverse()), /does not lead/],
  ["a slot that was left out", append, logs({ slot: undefined }), /slot is not right before/],
  ["another slot", append, logs({ slot: other }), /slot is not right before/],
  ["a position in another trail", append, logs({ trail: other }), /position 1/],
  ["a trail that was left out", append, logs({ trail: undefined }), /no position/],
  ["an earlier position", append, answers((answer) => (answer.positions = [1])), /position 1/],
  ["a later position", append, answers((answer) => (answer.positions = [3])), /position 3/],
  ["a position past all markers", append, answers((answer) => (answer.positions = [2 ** 50])), /position/],
  ["a conflict over another slot", append, conflict({ slot }), /does not fit/],
  ["a conflict with the leaf itself", append, conflict({ holds: hash("\0new") }), /does not fit/],
  ["a conflict at no entry", append, conflict({ entry: "0" }), /does not fit/],
  ["a false tile for an append", append, () => ({ spans: (bytes) => bytes.reverse() }), /hashes do not lead/],
  ["a false tile for a proof", proof, () => ({ spans: (bytes) => (bytes[0] ^= 1) }), /hashes do not lead/],
  ["a short tile", proof, () => ({ spans: (bytes) => new Response(bytes.subarray(1)) }), /hashes do not lead/],
  ["a lookup with a false index", proof, finds(({ indexes }) => indexes[0]--), /search result is false/],
  ["a lookup that finds what is absent", (log) => log.slot(other), finds(({ indexes }) => (indexes[0] = 3)), /search result is false/],
  ["a lookup for another question", proof, finds(({ leafHashes }) => (leafHashes[1] = other)), /search result is false/],
  ["a lookup in another tree", proof, finds((claims) => claims.treeSize--), /search result is false/],
  ["a lookup in another log", proof, finds((claims) => (claims.log = "other")), /search result is false/],
  ["a stranger's lookup", proof, () => finds()({ key: newKey() }), /search result is false/],
  ["an absence that is not signed", proof, () => ({ lookup: (answer) => delete answer.signature }), /search result is false/],
  ["a replayed head", (log) => log.head(), () => ({ lookup: (_, { address }) => fetch(address, { method: "POST", body: JSON.stringify({ leafHashes: [other] }) }) }), /search result is false/],
]) {
  test(name, async () => {
    const { site, log } = await scene();
    site.lies = lies(site);
    await assert.rejects(call(log), refuted(message));
    site.lies = {};
    assert.equal((await proof(log)).inclusion.leafIndex, 22, "a lie leaves nothing behind");
  });
}

for (const keepLeaves of [false, true]) {
  test(`under a quorum, a signed denial is disproved by ${keepLeaves ? "witnesses" : "the entries"}`, async () => {
    const { site, log } = await scene({ witnesses: 1, keepLeaves });
    if (keepLeaves) await site.order("copy");
    site.lies = finds(({ indexes }) => indexes.fill(null))(site);
    assert.deepEqual([(await proof(log)).inclusion.leafIndex, await log.slot(slot), await log.trailLength(trail)], [22, kept, 1]);
    // A witness that gives no answer is asked only once in each of the three calls.
    assert.equal(site.requests.filter(({ route, body }) => route === "witness" && body).length > 3, keepLeaves);
  });
}

test("a log that will not sign lookups shows no absence", async () => {
  const { site, log } = await scene();
  site.lies.lookup = () => refusal(429);
  await assert.rejects(log.proof(other), { name: "UnansweredError", stopped: false });
});

/** Gives a log that has grown since a twin under its key was copied from it. */
async function outgrown(options) {
  const site = await startLog(options);
  const [twin, log] = [await startLog({ key: site.key }), await site.connect({ trust: site.trust })];
  const file = { name: "a.txt", content: "logged" };
  for (const each of [log, await twin.connect()]) await each.append(await fileLeaf(file.content));
  await log.append(await fileLeaf("later"));
  const ask = (given, more) => verify([given], { url: site.url, trust: site.trust, clock: site.clock, fetch: site.fetch, ...more });
  const old = (_, { address, body }) => fetch(address.replace(site.url, twin.url), body && { method: "POST", body: JSON.stringify(body) });
  return { site, file, ask, old };
}

test("a log that shows an old head only once gets no verdict on that head", async () => {
  const { site, file, ask, old } = await outgrown({ witnesses: 1 });
  assert.equal((await ask(file)).verdict, "LOGGED");
  for (const lies of [{ lookup: times(1, old) }, { lookup: () => refusal(503, { stopped: true }), head: times(1, old) }]) {
    site.lies = lies;
    assert.match((await ask(file)).summary, /shows 1 entry as its newest state/);
  }
});

test("a stopped log is held to its own kept heads, and to any witness that is named with its URL", async () => {
  const { site, file, ask, old } = await outgrown({ witnesses: 1 });
  const kept = await (await fetch(`${site.url}/head`)).json();
  site.lies = { lookup: () => refusal(503, { stopped: true }), head: old, spans: old, heads: (answer) => void (answer.heads = [{ ...kept, treeSize: 2 }]) };
  const noPolicy = { trust: undefined, logKey: site.vkey };
  assert.equal((await ask(file, noPolicy)).verdict, "LOGGED");
  for (const more of [{ ...noPolicy, until: new Date(site.clock.now() - 60_000) }, { trust: site.trust.replace(/^quorum .*/m, "quorum none") }]) {
    assert.match((await ask(file, more)).summary, /shows 1 entry as its newest state/);
  }
});

test("a copy that is behind accuses no later file", async () => {
  const { site, ask, old } = await outgrown({ witnesses: 1 });
  site.lies = { keys: (answer) => void (answer.copy = true), head: old, spans: old, proof: old };
  const { verdict, summary } = await ask({ name: "b.txt", content: "later" });
  assert.deepEqual([verdict, /copy that ends at 1 entry/.test(summary)], [null, true]);
});

test("only a 503 to a lookup passes for a stop", async () => {
  const { site, file, ask } = await outgrown();
  site.lies.lookup = () => refusal(403);
  await assert.rejects(ask(file), { name: "UnansweredError", status: 403 });
});

test("a trail with a gap or a repeat is refused", async () => {
  const marker = (position, slotted = 0) => `${Buffer.from("rltrail1").toString("hex")}${trail.slice(0, 36)}${(position + slotted * 2 ** 47).toString(16).padStart(12, "0")}`;
  for (const markers of [[marker(1), marker(3)], [marker(2), marker(1)], [marker(1), marker(1, 1)]]) {
    const site = await startLog({ planted: markers.flatMap((each) => [each, hash(each), hash(`${each} again`)]) });
    await assert.rejects((await site.connect()).trail(trail), refuted(/numbered this trail wrongly/));
  }
});

for (const [name, size, message] of [["a fork of one size", 23, /two versions/], ["a larger fork", 40, /two versions/], ["a smaller tree", 5, /as its newest state/]]) {
  test(`${name} is refused by every call, and by seen`, async () => {
    const { site, log } = await scene();
    const [twin, seen] = [await startLog({ key: site.key }), log.checkpoint];
    await (await twin.connect()).appendBatch(leaves(size));
    site.standIn = twin.url;
    const calls = [() => log.head(), () => proof(log), () => log.slot(slot), () => log.trail(trail), () => log.append("leaf 0"), () => twin.connect({ seen }), () => log.append("new")];
    for (const call of calls) await assert.rejects(call, (error) => error.name === "CheckFailedError" && message.test(error.message) && error.checkpoints[0] === seen && error.checkpoints.length === 2);
    assert.equal(log.checkpoint, seen);
    site.standIn = "";
    await log.append("more");
    // An environment variable or a form loses the last line feed.
    for (const stored of [seen, seen.trim(), seen.replaceAll("\n", "\r\n")]) await site.connect({ seen: stored });
  });
}

test("a fork between two answers that cross is refused", async () => {
  const { site, log } = await scene();
  const twin = await scene({ key: site.key });
  site.lies["append-batch"] = times(1, async () => {
    site.standIn = twin.site.url;
    await log.appendBatch(leaves(3, "fork"));
  });
  await assert.rejects(log.append("new"), refuted(/two versions/));
});

test("another log under the same key is refused", async () => {
  const { site, log } = await scene();
  const tenant = await scene({ key: site.key, id: "example.com/other" });
  await assert.rejects(site.connect({ seen: tenant.log.checkpoint }), refuted(/example.com\/other/));
  site.standIn = tenant.site.url;
  for (const call of [() => append(log), () => proof(log), () => site.connect()]) await assert.rejects(call, refuted(/example.com\/other/));
});

test("a retired key is refused, and a handover is followed only if both keys signed it for this history", async () => {
  const { site, log } = await scene();
  const [thief, forked, stale] = [await scene({ key: site.key }), await startLog({ key: site.key }), await site.connect()];
  const { key, vkey } = await site.rotate();
  await log.head();
  site.standIn = thief.site.url;
  await assert.rejects(log.head(), refuted(/current key/));
  await assert.rejects(append(log), refuted(/retired key/));
  await assert.rejects(site.connect({ logKey: vkey }), refuted(/trusted key/));
  site.standIn = "";
  for (const lie of [(keys) => delete keys.handovers, ({ handovers }) => handovers[0].signatures.shift(), ({ handovers }) => handovers[0].signatures.pop()]) {
    site.lies.keys = lie;
    await assert.rejects(append(stale), refuted(/not signed/));
  }
  await (await forked.connect()).appendBatch(leaves(3, "fork"));
  await forked.rotate(key);
  site.lies.keys = () => fetch(`${forked.url}/.well-known/agent-custody-log.json`);
  await assert.rejects(append(stale), refuted(/two versions/));
});

/** Lists the path of every value, but only of a list's first. */
const pathsIn = (value) => (value && typeof value === "object" ? Object.keys(value).slice(0, Array.isArray(value) ? 1 : Infinity).flatMap((name) => [[name], ...pathsIn(value[name]).map((path) => [name, ...path])]) : []);
// The last cannot be made a string or a number.
const JUNK = [null, "x", [[]], { toString: 0 }];

test("junk anywhere in an answer gives the truth or one of the package's errors", async () => {
  const { site, log } = await scene({ witnesses: 1 });
  await site.rotate();
  await log.append("kept", { witnessed: true });
  const [plain, faults] = [await site.connect(), []];
  const place = ({ inclusion, position }) => [inclusion.leafIndex, inclusion.hashes, position];
  const calls = {
    "keys": async () => (await site.connect()).id,
    "lookup": async () => (await plain.head()).rootHash,
    "append-batch": async () => place(await plain.append("kept", { trail })),
    "witnesses": async () => place(await plain.append("kept", { witnessed: true })),
    "checkpoints": async () => place(await proof(log)),
  };
  const refused = (route) => [route, () => plain.append("other", { slot }).catch((error) => (error.name === "SlotTakenError" ? [error.entry, error.holds] : Promise.reject(error)))];
  for (const [route, call] of [...Object.entries(calls), refused("append-batch")]) {
    let paths;
    site.lies = { [route]: (answer) => void (paths ??= pathsIn(answer)) };
    const truth = await call();
    for (const path of paths) {
      for (const junk of JUNK) {
        site.lies[route] = (answer) => void (Object(path.slice(0, -1).reduce((at, name) => at?.[name], answer))[path.at(-1)] = junk);
        await call().then((got) => assert.deepEqual(got, truth)).catch((error) => isOwn(error) || faults.push(`${route} ${path} ${JSON.stringify(junk)}: ${error}`));
      }
    }
  }
  assert.deepEqual(faults, []);
});
