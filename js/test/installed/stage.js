// What the tests of the installed package share. package_test.go runs the logs and witnesses that they ask for.

import { execFile } from "node:child_process";
import { createHash, createPrivateKey, createPublicKey, generateKeyPairSync, sign } from "node:crypto";
import { promisify } from "node:util";
import { CheckFailedError, InputError, NotWitnessedError, SlotTakenError, UnansweredError, connect } from "receiptlog";

export const run = promisify(execFile);
export const hash = (text) => createHash("sha256").update(text).digest("hex");
export const leaves = (count, prefix = "leaf") => Array.from({ length: count }, (_, i) => ({ leaf: `${prefix} ${i}` }));
export const newKey = () => generateKeyPairSync("ed25519").privateKey.export({ type: "pkcs8", format: "pem" });
export const publicOf = (key) => createPublicKey(key).export({ type: "spki", format: "pem" });
export const isOwn = (error) => [CheckFailedError, InputError, NotWitnessedError, SlotTakenError, UnansweredError].some((kind) => error instanceof kind);
export const refuted = (message) => ({ name: "CheckFailedError", message });

/** Starts at the time at which the logs' clocks stand, and moves only by sleeping. */
export function newClock() {
  let now = Number(process.env.STAGE_TIME);
  const pauses = [];
  return { pauses, now: () => now, sleep: async (pause) => void (pauses.push(pause), (now += pause)) };
}

async function direct(action, order) {
  const response = await fetch(`${process.env.STAGE_URL}/${action}`, { method: "POST", body: JSON.stringify(order) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Starts a log. Two with one key make a fork. Its quorum is a majority of its witnesses.
 * @param {{key?: string, id?: string, token?: string, witnesses?: number, keepLeaves?: boolean, planted?: string[]}} [options]
 */
export async function startLog({ key = newKey(), id = "example.com/log", ...others } = {}) {
  const { url, vkey, trust } = await direct("start", { key, id, ...others });
  const site = {
    url, vkey, trust, key, id,
    clock: newClock(),
    /** Has each request that the library made. */
    requests: [],
    /** By route, each changes an answer in place, or gives a Response for it. */
    lies: {},
    /** Is laid over each entry on its way to the log. */
    swap: undefined,
    /** Is another log's URL, which then answers in this one's place. */
    standIn: "",
    routes: () => site.requests.map(({ route }) => route),
    connect: (options) => connect({ url, logKey: vkey, clock: site.clock, fetch: site.fetch, ...options }),
    /** @param {"overlap" | "handover" | "stop" | "copy" | "silence"} action */
    order: (action, details) => direct(action, { url, ...details }),

    async rotate(key = newKey()) {
      await site.order("overlap", { key });
      return { key, ...(await site.order("handover")) };
    },

    async fetch(address, init) {
      const route = address.startsWith(`${url}/`) ? address.slice(url.length + 1).replace(/^\.well-known.*/, "keys").split(/[/?]/)[0] : "witness";
      const request = { route, address, headers: init.headers, body: init.body && JSON.parse(init.body) };
      site.requests.push(request);
      const body = site.swap && request.body?.leaves ? JSON.stringify({ ...request.body, leaves: request.body.leaves.map((entry) => ({ ...entry, ...site.swap })) }) : init.body;
      const response = await fetch(address.replace(url, site.standIn || url), { ...init, body });
      if (!site.lies[route]) return response;
      const isJSON = response.headers.get("Content-Type")?.includes("json");
      const answer = isJSON ? await response.json() : new Uint8Array(await response.arrayBuffer());
      const told = await site.lies[route](answer, request);
      return told instanceof Response ? told : new Response(isJSON ? JSON.stringify(answer) : answer, { status: response.status });
    },
  };
  return site;
}

export const refusal = (status, body = {}, headers = {}) => new Response(JSON.stringify({ error: "no", ...body }), { status, headers });

/** Gives a lie that is told only so often. */
export const times = (count, lie) => (...answer) => (count-- > 0 ? lie(...answer) : undefined);

/** Changes an envelope's claims in place and signs it again, as the holder of a key can. */
export function restate(envelope, key, change = () => {}) {
  const claims = JSON.parse(Buffer.from(envelope.payload, "base64"));
  change(claims);
  const payload = Buffer.from(JSON.stringify(claims));
  const sig = sign(null, Buffer.concat([Buffer.from(`DSSEv1 ${envelope.payloadType.length} ${envelope.payloadType} ${payload.length} `), payload]), createPrivateKey(key));
  envelope.payload = payload.toString("base64");
  envelope.signatures = [{ keyid: hash(createPublicKey(key).export({ type: "spki", format: "der" })), sig: sig.toString("base64") }];
}
