// Reads a pack (docs/formats.md, "Packs"). Nothing in it is verified yet.

import { HASH_BYTES, MIB, decodeText, hashBytes, parseOutsideJSON, utf8 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { printable, quoted } from "../base/words.js";
import { parsePEM } from "../formats/keys.js";
import { readZip } from "./zip.js";

/** @import { Envelope } from "../../receiptlog.js" */
/** @import { Bytes } from "../base/bytes.js" */
/** @import { SignedForms } from "../trust/identity.js" */
/** @import { ZipEntry } from "./zip.js" */
/** @typedef {SignedForms & {publicKeyPems?: string[], handovers?: Envelope[], leftOut?: {name: string, reason: string}[]}} PackedLog */
/** @typedef {Awaited<ReturnType<typeof readPack>>} Pack */

const MANIFEST = "receiptlog-pack.json";
const SEAL = /^receiptlog-pack sha256:([^]{64})$/;
const SEAL_BYTES = 87;
const [WHOLE, SMALL] = [1, 2];
const LEVELS = ["tiles/0", "tiles/1", "tiles/2", "tiles/3"];
const LOG_MEMBERS = ["treeHead", "checkpoint", "publicKeyPems", "handovers", "leftOut"];
const MAX_HEADS = 200_000;
const MAX_ANSWERS = 64;

/** @param {Uint8Array} bytes @param {number} from @param {number} [to] */
const latin = (bytes, from, to) => String.fromCharCode(...bytes.subarray(from, to));

/** Either end will do, so that damage at one does not make it a plain file. @param {Uint8Array} bytes */
export const isPack = (bytes) => latin(bytes, 30, 50) === MANIFEST || (latin(bytes, 0, 2) === "PK" && SEAL.test(latin(bytes, -SEAL_BYTES)));

/** @param {string} reason */
const altered = (reason) => new InputError(`This pack is damaged or was altered: ${reason}. Ask for it again.`);

/** @param {string} name */
const isSafeName = (name) => utf8(name).length <= 1024 && printable(name) === name && !/[\\:]/.test(name) && name.split("/").every((part) => !/^\.{0,2}$/.test(part));

/** @param {Bytes} bytes */
export async function readPack(bytes) {
  const entries = readZip(bytes);
  const byName = new Map(entries.map((entry) => [entry.name, entry]));
  if (entries[0]?.name !== MANIFEST) throw altered(`it does not start with ${MANIFEST}`);
  /** @type {{version?: number}[]} */
  const [{ version = 0 } = {}] = await records(entries[0], false);
  if (version > SMALL) throw new InputError("This pack is of a later version than is read here. Check it with a newer release.");
  if (version !== WHOLE && version !== SMALL) throw altered("it names no version");
  if (SEAL.exec(latin(bytes, -SEAL_BYTES))?.[1] !== (await hashBytes(bytes.subarray(0, -64)))) throw altered("it does not match its checksum");

  const own = [MANIFEST, "log.json", "heads.jsonl", ...(version === SMALL ? ["spans", "lookups.jsonl"] : LEVELS)];
  const files = entries.filter(({ name }) => !own.includes(name));
  const stray = files.find(({ name, isFile }) => !name.startsWith("files/") || !isSafeName(name) || !isFile) ?? entries.find(({ name, isStored }) => LEVELS.includes(name) && !isStored);
  if (stray) throw altered(`it has an entry that no pack may have, ${quoted(stray.name)}`);
  const [logEntry, headsEntry] = [byName.get("log.json"), byName.get("heads.jsonl")];
  if (!logEntry || !headsEntry) throw altered("it lacks log.json or heads.jsonl");
  /** @type {PackedLog[]} */
  const [log] = await records(logEntry, false);
  /** @type {SignedForms[]} */
  const heads = await records(headsEntry, true);
  /** @type {Envelope[][]} */
  const lookups = await records(byName.get("lookups.jsonl"), true);
  const keys = await keysOfSound(log);
  if (!keys || lookups.some((answers) => !Array.isArray(answers) || answers.length > MAX_ANSWERS)) throw altered("one of its lists is malformed");
  const content = async (/** @type {string} */ name) => (await byName.get(name)?.content()) ?? new Uint8Array();
  return {
    log, keys, heads, lookups,
    files: files.map((entry) => ({ ...entry, name: entry.name.slice("files/".length) })),
    levels: version === WHOLE ? await Promise.all(LEVELS.map(content)) : undefined,
    spans: readSpans(await content("spans")),
  };
}

/** Gives nothing if log.json is malformed. @param {PackedLog} log */
async function keysOfSound(log) {
  // Go reads a member's name in any letter case.
  const isRespelt = (/** @type {string} */ name) => LOG_MEMBERS.some((known) => known !== name && known.toUpperCase() === name.toUpperCase());
  if (Object.keys(log).some(isRespelt) || ![log.publicKeyPems, log.handovers, log.leftOut].every((list) => Array.isArray(list ?? []))) return undefined;
  const keys = await Promise.all((log.publicKeyPems ?? []).map(parsePEM));
  return keys.every((key) => key !== undefined) ? keys : undefined;
}

/** @template {object} Record @param {ZipEntry | undefined} entry @param {boolean} byLines @returns {Promise<Record[]>} */
async function records(entry, byLines) {
  if (!entry) return [];
  if (!byLines && entry.size > MIB) throw altered(`${entry.name} is too large`);
  const text = decodeText(await entry.content());
  const lines = byLines ? text.split("\n", MAX_HEADS + 2).filter((line, i, all) => line || i < all.length - 1) : [text];
  if (lines.length > MAX_HEADS) throw altered(`${entry.name} has too many lines`);
  try {
    return lines.map((line) => Object(parseOutsideJSON(line)));
  } catch {
    throw altered(`${entry.name} is no JSON`);
  }
}

/** Gives them by "level/index/width". @param {Bytes} bytes */
function readSpans(bytes) {
  /** @type {Map<string, Bytes>} */
  const spans = new Map();
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let at = 0; at < bytes.length; ) {
    const [level, width] = bytes.subarray(at, at + 2);
    const end = at + 10 + width * HASH_BYTES;
    const name = end <= bytes.length && width > 0 && width <= 16 && `${level}/${view.getBigUint64(at + 2)}/${width}`;
    if (!name || spans.has(name)) throw altered("a span is cut short, repeated or of an impossible width");
    spans.set(name, bytes.subarray(at + 10, end));
    at = end;
  }
  return spans;
}
