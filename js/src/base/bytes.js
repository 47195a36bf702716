// Bytes, their spellings and SHA-256. A hash is passed around as lowercase hex.

/** @typedef {Uint8Array<ArrayBuffer>} Bytes */
/** @typedef {string | ArrayLike<number>} Part */

export const MIB = 1 << 20;
export const HASH_BYTES = 32;

const HEX_PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));
const encoder = new TextEncoder();

/** @param {string} text */
export const utf8 = (text) => encoder.encode(text);

/** @param {unknown} text @returns {text is string} */
export const isHash = (text) => typeof text === "string" && /^[0-9a-f]{64}$/.test(text);

/** @param {Uint8Array} bytes */
export const toHex = (bytes) => bytes.reduce((hex, byte) => hex + HEX_PAIRS[byte], "");

/** @param {string} hex */
export const fromHex = (hex) => new Uint8Array(hex.length >> 1).map((_, i) => parseInt(hex.slice(2 * i, 2 * i + 2), 16));

/** @param {Iterable<number>} bytes */
export const toBase64 = (bytes) => btoa(String.fromCharCode(...bytes));

/**
 * Takes either alphabet, as DSSE does, and gives no bytes for other text.
 * @param {string} text
 */
export function fromBase64(text) {
  try {
    const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
    return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
  } catch {
    return new Uint8Array();
  }
}

/** @param {Part[]} parts */
export function joinBytes(parts) {
  const chunks = parts.map((part) => (typeof part === "string" ? utf8(part) : part));
  const joined = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
  let end = 0;
  for (const chunk of chunks) {
    joined.set(chunk, end);
    end += chunk.length;
  }
  return joined;
}

/** @param {Bytes} bytes */
export const hashBytes = async (bytes) => toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)));

/** @param {Part[]} parts */
export const sha256 = (...parts) => hashBytes(joinBytes(parts));

/**
 * Gives one of the hashes that are laid end to end in bytes.
 * @param {Uint8Array} bytes @param {number} index
 */
export const hashAt = (bytes, index) => toHex(bytes.subarray(index * HASH_BYTES, (index + 1) * HASH_BYTES));

export const randomHash = () => toHex(crypto.getRandomValues(new Uint8Array(HASH_BYTES)));

/**
 * Reads 64 hex characters in any letter case, bare or after "sha256:" or "0x".
 * @param {string} text
 */
export const parseDigest = (text) => /^(?:sha256:)?(?:0x)?([0-9a-f]{64})$/.exec(text.toLowerCase())?.[1];

/** Finds each run of just 64 hex characters, in any letter case. @param {string} text @returns {string[]} */
export const hashesIn = (text) => text.toLowerCase().match(/(?<![0-9a-f])[0-9a-f]{64}(?![0-9a-f])/g) ?? [];

/** @param {Uint8Array} bytes */
export const encodingOf = (bytes) => ({ fffe: "utf-16le", feff: "utf-16be" })[toHex(bytes.subarray(0, 2))] ?? "utf-8";

/**
 * Honours a byte order mark.
 * @param {Uint8Array} bytes
 */
export const decodeText = (bytes) => new TextDecoder(encodingOf(bytes)).decode(bytes);

/** Leaves out members named toString, since String() and comparisons throw on an object that has one. @param {string} text */
export const parseOutsideJSON = (text) => JSON.parse(text, (name, value) => (name === "toString" ? undefined : value));

/**
 * Gives null once a stream has more than limit bytes.
 * @param {ReadableStream<Uint8Array>} stream @param {number} limit
 */
export async function readAtMost(stream, limit) {
  const reader = stream.getReader();
  const chunks = [];
  for (let size = 0; size <= limit; ) {
    const { value } = await reader.read();
    if (!value) return joinBytes(chunks);
    chunks.push(value);
    size += value.length;
  }
  await reader.cancel();
  return null;
}
