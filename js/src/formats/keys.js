// Ed25519 public keys, in the forms in which people hold them.

import { decodeText, fromBase64, fromHex, joinBytes, sha256, toBase64, toHex } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { printable } from "../base/words.js";

/** @import { Bytes, Part } from "../base/bytes.js" */

/**
 * @typedef {object} Key
 * @property {Bytes} raw
 * @property {string} id the SHA-256 of its SubjectPublicKeyInfo
 * @property {string} fingerprint the SHA-256 of raw
 * @property {(signature: Bytes, ...message: Part[]) => Promise<boolean>} verifies
 */

/** A key that is not Ed25519 has none. @typedef {{name: string, type: number, key?: Key, text: string}} VerifierKey */

const KEY_BYTES = 32;
const SPKI_PREFIX = "302a300506032b6570032100";
const SSH_PREFIX = "0000000b7373682d6564323535313900000020";
const DID_PREFIX = "ed01";
// A verifier key's first byte says what it signs.
export const NOTE_KEY = 1;
export const COSIGNING_KEY = 4;

/** @param {Bytes} raw @returns {Promise<Key>} */
export async function keyOf(raw) {
  const verifier = await crypto.subtle.importKey("raw", raw, "Ed25519", false, ["verify"]);
  return {
    raw,
    id: await sha256(fromHex(SPKI_PREFIX), raw),
    fingerprint: await sha256(raw),
    verifies: (signature, ...message) => crypto.subtle.verify("Ed25519", verifier, signature, joinBytes(message)),
  };
}

/** @param {Key} key */
export const keyName = (key) => `key ${key.id.slice(0, 12)}`;

/** @param {Key[]} keys @param {Key | undefined} key */
export const hasKey = (keys, key) => keys.some(({ id }) => id === key?.id);

/** @param {Bytes} bytes @param {string} prefix */
const keyAfter = (bytes, prefix) => (bytes.length === prefix.length / 2 + KEY_BYTES && toHex(bytes).startsWith(prefix) ? bytes.slice(-KEY_BYTES) : undefined);

/** Reads the one spelling that a format gives a key. @param {unknown} text */
export async function parsePEM(text) {
  const raw = keyAfter(fromBase64(/^\s*-----BEGIN PUBLIC KEY-----([^-]*)-----END PUBLIC KEY-----\s*$/.exec(String(text))?.[1] ?? ""), SPKI_PREFIX);
  return raw && keyOf(raw);
}

/** @param {unknown} name @returns {name is string} */
export const isKeyName = (name) => typeof name === "string" && /^[^+ ]{1,255}$/.test(name) && printable(name) === name;

/** @param {string} name @param {number} type @param {{raw: Bytes}} key */
export const keyHash = async (name, type, { raw }) => (await sha256(name, "\n", [type], raw)).slice(0, 8);

/** @param {string} name @param {Key} key */
export const verifierKey = async (name, key) => `${name}+${await keyHash(name, NOTE_KEY, key)}+${toBase64([NOTE_KEY, ...key.raw])}`;

/** @param {unknown} text @returns {Promise<VerifierKey | undefined>} */
export async function parseVerifierKey(text) {
  const [whole, name, hash = "", encoded = ""] = /^([^+]+)\+([0-9a-fA-F]{8})\+([A-Za-z0-9+/]+=*)$/.exec(String(text)) ?? [];
  const typed = fromBase64(encoded);
  const [type, raw] = [typed[0], typed.slice(1)];
  if (!whole || !isKeyName(name) || raw.length < KEY_BYTES) return undefined;
  if (type !== NOTE_KEY && type !== COSIGNING_KEY) return raw.length > KEY_BYTES ? { name, type, text: whole } : undefined;
  const sound = raw.length === KEY_BYTES && (await keyHash(name, type, { raw })) === hash.toLowerCase();
  return sound ? { name, type, key: await keyOf(raw), text: whole } : undefined;
}

// The points of small order, less their sign bit. Anyone can sign for such a key.
const SMALL_ORDER = /^(?:0[01]0{62}|e[cde]f{60}7f|26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05|c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a)$/;
const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";

/**
 * Reads one or more keys as PEM, hex, base64, JWK, did:key or OpenSSH. No error quotes the text, which may be a secret.
 * @param {string} text
 */
export async function importKeys(text) {
  const found = typeof text === "string" ? rawKeys(text) : [];
  if (found.length === 0 || found.includes(undefined)) {
    throw new InputError("This is no Ed25519 public key, or a damaged one. Give it whole, as PEM, hex, base64, JWK, did:key or an OpenSSH line. Only logctl takes a fingerprint.");
  }
  return Promise.all(/** @type {Bytes[]} */ (found).map((raw) => {
    if (SMALL_ORDER.test(toHex(raw.with(-1, raw[KEY_BYTES - 1] & 0x7f)))) throw new InputError("Anyone can sign for this key, so it may be a placeholder.");
    return keyOf(raw);
  }));
}

/** @param {string} text */
export const hasPrivateKey = (text) => /PRIVATE[\s+]+KEY|"d"\s*:/.test(text);

/** @param {string} written @returns {(Bytes | undefined)[]} */
function rawKeys(written) {
  // A key in a comment has been withdrawn, so comments go before escapes make new lines.
  const text = written.replaceAll("\r", "\n").replace(/^[ \t]*#.*$/gm, "").replace(/\\+[rn]/g, "\n").trim().replace(/^["'`]+|["'`]+$/g, "").trim();
  if (hasPrivateKey(text)) throw new InputError("This is a private key. Keep it secret, and give its public half.");
  if (/^[{[]/.test(text)) return jwkKeys(text);
  if (text.includes("-----BEGIN")) {
    return text.split("-----BEGIN").slice(1).map((block) => keyAfter(fromBase64(/^\s+PUBLIC\s+KEY-----([^-]*)-----END/.exec(block)?.[1] ?? ""), SPKI_PREFIX));
  }
  const joined = text.replace(/\s/g, "");
  const hex = /^(?:0x)?((?:[0-9a-f]{2})+)$/i.exec(joined.replaceAll(":", ""))?.[1];
  const bytes = hex ? fromHex(hex) : fromBase64(joined);
  const bare = keyAfter(bytes, "") ?? keyAfter(bytes, SPKI_PREFIX);
  if (bare) return [bare];
  if (decodeText(bytes).includes("-----BEGIN")) return rawKeys(decodeText(bytes));
  return text.split("\n").map((line) => line.trim()).filter(Boolean).map(lineKey);
}

/** @param {string} line */
function lineKey(line) {
  const digits = /^(?:did:key:)?z(6Mk[1-9A-HJ-NP-Za-km-z]{44})(?:#\w+)?$/.exec(line)?.[1];
  if (digits) return keyAfter(fromHex([...digits].reduce((sum, digit) => sum * 58n + BigInt(BASE58.indexOf(digit)), 0n).toString(16)), DID_PREFIX);
  return keyAfter(fromBase64(/^ssh-ed25519\s+(\S+)/.exec(line)?.[1] ?? ""), SSH_PREFIX);
}

/** @param {string} text */
function jwkKeys(text) {
  try {
    const parsed = JSON.parse(text);
    const list = /** @type {{kty?: string, crv?: string, use?: string, x: string}[]} */ ([Array.isArray(parsed) ? parsed : (parsed.keys ?? parsed)].flat());
    return list.filter(({ kty, crv, use }) => kty === "OKP" && crv === "Ed25519" && use !== "enc").map(({ x }) => keyAfter(fromBase64(x), ""));
  } catch {
    return [];
  }
}

/** @param {string} text */
export async function importKey(text) {
  const [key, another] = await importKeys(text);
  if (another) throw new InputError("This has several keys, where one is needed.");
  return key;
}
