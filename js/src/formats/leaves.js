// Leaves, slots and trails' markers (docs/formats.md, "Leaves").

import { fromHex, sha256, toHex, utf8 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { importKey } from "./keys.js";
import { isSize } from "./merkle.js";

/** @import { Key } from "./keys.js" */

const MARKER_TAG = toHex(utf8("rltrail1"));
const TRAIL_DIGITS = 36;
const SLOT_BIT = 2 ** 47;
export const MAX_POSITION = SLOT_BIT - 1;

/** @param {unknown} content */
function requireBytes(content) {
  // UTF-8 has no bytes for one, so different texts would get one hash.
  if (typeof content === "string" && /\p{Surrogate}/u.test(content)) throw new InputError("This text has a lone surrogate. Give its bytes instead.");
  if (typeof content === "string" || content instanceof Uint8Array) return content;
  throw new InputError("A leaf or a file's content must be a string or a Uint8Array.");
}

/** @param {Uint8Array | string} leaf */
export const leafHash = async (leaf) => sha256([0], requireBytes(leaf));

/** @param {string} digest */
export const digestLeaf = (digest) => leafHash(`sha256:${digest}`);

/** @param {Uint8Array | string} content */
export const fileLeaf = async (content) => `sha256:${await sha256(requireBytes(content))}`;

/** @param {string} format @param {string} key a fingerprint, or a first line's leaf hash @param {number} sequence */
export const slotOf = (format, key, sequence, id = "") => sha256(`receiptlog slot v1\n${format}\n`, fromHex(key + sequence.toString(16).padStart(16, "0")), id);

/** @param {string} publicKey @param {string} chainId @param {number} sequence */
export async function chainSlot(publicKey, chainId, sequence) {
  if (typeof chainId !== "string" || !isSize(sequence) || sequence < 1) throw new InputError("A slot needs a chain's id, and a sequence of 1 or more.");
  return slotOf("agent-receipts", (await importKey(publicKey)).fingerprint, sequence, chainId);
}

/** Gives the slots that record a key's rotation: from its predecessor, and to its successor. @param {string} fingerprint */
export const rotationSlots = (fingerprint) => Promise.all([slotOf("predecessor", fingerprint, 0), slotOf("successor", fingerprint, 0)]);

/** @param {Key} key */
export const trailOf = (key) => sha256("receiptlog trail v1\n", key.raw);

/** @param {string} publicKey */
export const trailId = async (publicKey) => trailOf(await importKey(publicKey));

/** Is how all of a trail's markers begin. @param {string} trail */
export const markerPrefix = (trail) => MARKER_TAG + trail.slice(0, TRAIL_DIGITS);

/** @param {string} trail @param {number} position @param {boolean} slotted */
export const markerOf = (trail, position, slotted) => markerPrefix(trail) + (position + (slotted ? SLOT_BIT : 0)).toString(16).padStart(12, "0");

/** distance is how far after the marker its entry's leaf lies. @param {string | undefined} hash */
export function parseMarker(hash) {
  if (!hash?.startsWith(MARKER_TAG)) return undefined;
  const number = parseInt(hash.slice(-12), 16);
  return { prefix: hash.slice(0, -12), position: number % SLOT_BIT, distance: number >= SLOT_BIT ? 2 : 1 };
}
