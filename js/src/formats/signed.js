// DSSE envelopes and signed notes (docs/formats.md, "Signed formats"). To read one verifies nothing.

import { decodeText, fromBase64, isHash, parseOutsideJSON, toHex } from "../base/bytes.js";
import { CheckFailedError } from "../base/errors.js";
import { SECOND, parseTime } from "../base/time.js";
import { COSIGNING_KEY, NOTE_KEY, keyHash } from "./keys.js";
import { isSize } from "./merkle.js";

/** @import { Envelope } from "../../receiptlog.js" */
/** @import { Key } from "./keys.js" */

export const HEAD_TYPE = "application/vnd.agent-custody.treehead+json";
export const LOOKUP_TYPE = "application/vnd.receiptlog.lookup.v1+json";
export const HANDOVER_TYPE = "application/vnd.receiptlog.handover.v1+json";

/**
 * A log's statement about a tree. signers gives those of keys that signed it, and throws if a signature by one is false.
 * @typedef {{logId: string, size: number, root: string, signers: (keys: Key[]) => Promise<Key[]>}} Signed
 */

/** @typedef {{superseded?: unknown, from?: unknown, to?: unknown, leafHashes?: unknown, indexes?: unknown}} Claims */

/** @param {Envelope} envelope @param {Key[]} keys @param {string} what */
export async function envelopeSigners({ payloadType, payload, signatures }, keys, what) {
  const bytes = fromBase64(payload);
  const signers = [];
  for (const key of keys) {
    const signature = signatures.find((each) => each?.keyid === key.id);
    if (!signature) continue;
    if (!(await key.verifies(fromBase64(signature.sig), `DSSEv1 ${payloadType.length} ${payloadType} ${bytes.length} `, bytes))) {
      throw new CheckFailedError(`The signature on ${what} is false.`);
    }
    signers.push(key);
  }
  return signers;
}

/**
 * @param {Envelope | undefined} envelope @param {string} type @param {string} what
 * @returns {Signed & {time: number, claims: Claims}}
 */
export function readEnvelope(envelope, type, what) {
  let claims;
  try {
    claims = parseOutsideJSON(decodeText(fromBase64(envelope?.payload ?? "")));
  } catch {
    // reported below
  }
  if (!claims || envelope?.payloadType !== type || !Array.isArray(envelope.signatures)) throw new CheckFailedError(`The form of ${what} is wrong.`);
  const time = parseTime(claims.timestamp);
  if (!isSize(claims.treeSize) || !isHash(claims.rootHash) || !time) throw new CheckFailedError(`A size, a root or a time is missing from ${what}.`);
  return { claims, logId: claims.log ?? "", size: claims.treeSize, root: claims.rootHash, time, signers: (keys) => envelopeSigners(envelope, keys, what) };
}

/**
 * cosignedAt gives 0 if a witness did not cosign, and NaN if a cosignature in its name is false.
 * @typedef {Signed & {text: string, cosignedAt: (name: string, key: Key) => Promise<number>}} Note
 */

const NOTE_FORM = /^(([^\n]+)\n(0|[1-9]\d*)\n([A-Za-z0-9+/]{43}=)\n(?:[^\n]+\n)*)\n((?:— [^\s+]+ (?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})\n){1,100})$/;

/** @param {unknown} text @returns {Note} */
export function readNote(text) {
  const [whole, body, logId, size, root, signed] = NOTE_FORM.exec(String(text)) ?? [];
  if (!whole || [...whole].some((letter) => letter < " " && letter !== "\n") || !isSize(Number(size))) throw new CheckFailedError("A checkpoint is malformed.");
  const lines = signed.trimEnd().split("\n").map((line) => {
    const [, name, encoded] = line.split(" ");
    const bytes = fromBase64(encoded);
    return { name, hash: toHex(bytes.subarray(0, 4)), signature: bytes.slice(4) };
  });

  /** @param {string} name @param {number} type @param {Key} key */
  async function signaturesBy(name, type, key) {
    const named = lines.filter((line) => line.name === name);
    const hash = named.length > 0 && (await keyHash(name, type, key));
    return named.filter((line) => line.hash === hash).map((line) => line.signature);
  }

  /** @param {Key[]} keys */
  async function signers(keys) {
    const found = [];
    for (const key of keys) {
      for (const signature of await signaturesBy(logId, NOTE_KEY, key)) {
        if (!(await key.verifies(signature, body))) throw new CheckFailedError("The signature on the log’s checkpoint is false.");
        found.push(key);
      }
    }
    return found;
  }

  /** @param {string} name @param {Key} key */
  async function cosignedAt(name, key) {
    let time = 0;
    for (const signature of await signaturesBy(name, COSIGNING_KEY, key)) {
      const seconds = signature.length === 72 ? new DataView(signature.buffer).getBigUint64(0) : 0n;
      if (seconds === 0n || !(await key.verifies(signature.subarray(8), `cosignature/v1\ntime ${seconds}\n`, body))) return NaN;
      time ||= Number(seconds) * SECOND;
    }
    return time;
  }
  return { text: whole, logId, size: Number(size), root: toHex(fromBase64(root)), signers, cosignedAt };
}
