// Turns the files that are given into items, and says what it passes over in a directory (docs/logctl.md, "Inputs").

import { decodeText, hashesIn, utf8 } from "../base/bytes.js";
import { InputError, catching } from "../base/errors.js";
import { groupBy, inParts } from "../base/lists.js";
import { numeral, quoted } from "../base/words.js";
import { importKey } from "../formats/keys.js";
import { readProofFile, startsAsProof, storedLeaf } from "../formats/prooffile.js";
import { assembleChains } from "../receipts/chains.js";
import { isWaiting } from "../receipts/custodychecks.js";
import { failed, requireFewEnough } from "../receipts/item.js";
import { get, has, onlyMembers, parseJSON } from "../receipts/json.js";
import { DATABASE_START, readFile } from "../receipts/read.js";
import { MAX_FILES, MAX_FILE_BYTES, tooLarge } from "./zip.js";

/** @import { InputFile, Result } from "../../receiptlog.js" */
/** @import { Bytes } from "../base/bytes.js" */
/** @import { Item } from "../receipts/item.js" */
/** @import { ChainRecord } from "../receipts/record.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @typedef {{name: string, isLink?: boolean, content: () => Promise<Bytes>}} Input */

const RECEIPT_NAME = /^[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}(?:\..*)?\.json$/;
const PRIVATE_KEY = /^\s*-----BEGIN PRIVATE KEY-----\s*MC4CAQAwBQYDK2VwBCIEI[A-Za-z0-9+/]{43}\s*-----END PRIVATE KEY-----\s*$/;
const MAX_KEY_BYTES = 64 * 1024;
// This is how the signature of an Agent Receipt, or an agent-custody envelope, starts.
const SIGNATURE_MARK = /"proofValue"\s*:\s*"u[\w-]{40}|"payloadType"\s*:\s*"application\/vnd\.in-toto\+json"/g;
const HOLDS_RECEIPTS = "it holds receipts, which were not checked";
const IS_DATABASE = "it is a database, which only logctl opens to look for receipts";

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
/** @param {string} path */
export const directoryOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));
/** @param {string} path */
export const isNamedAsProof = (path) => /\.tlog-proof$/i.test(path);

/** @param {InputFile[]} files @returns {Input[]} */
export function toInputs(files) {
  if (!Array.isArray(files) || files.some((file) => typeof file?.name !== "string")) throw new InputError("Give a list of files, each a File or {name, content}.");
  if (files.length > MAX_FILES) throw new InputError(`There are more than the ${numeral(MAX_FILES)} files that are checked here. Use logctl.`);
  return files.map((file) => {
    const [name, given, isLink] = "content" in file ? [file.name, file.content, file.isLink] : [file.webkitRelativePath || file.name, file];
    async function content() {
      const value = typeof given === "function" ? await given() : given;
      if (!(value instanceof Blob || value instanceof Uint8Array || typeof value === "string")) throw new InputError("A file’s content must be a Blob, a Uint8Array or a string.");
      if ((value instanceof Blob ? value.size : value.length) > MAX_FILE_BYTES) throw tooLarge();
      if (!(value instanceof Blob)) return typeof value === "string" ? utf8(value) : /** @type {Bytes} */ (value);
      try {
        return new Uint8Array(await value.arrayBuffer());
      } catch {
        throw new InputError("It could not be opened. If it has changed or moved, choose it again.");
      }
    }
    /** @type {Promise<Bytes> | undefined} */
    let read;
    // A lone file is looked at to see whether it is a pack, and then read.
    return { name, isLink, content: files.length === 1 ? () => (read ??= content()) : content };
  });
}

/**
 * @param {Input[]} inputs @param {Trust} trust
 * @param {{packed?: boolean, onProgress?: (part: number) => void}} options of a pack's files, only plain ones are passed over
 */
export async function readInputs(inputs, trust, { packed, onProgress }) {
  /** @type {Result["passedOver"]} */
  const passedOver = [];
  const directories = groupBy(inputs, ({ name }) => directoryOf(name));
  let receipts = 0;
  const read = await inParts(inputs.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name)), async (input) => {
    const found = await catching(InputError, readInput(input, trust, packed ? undefined : directories));
    if (found instanceof Error) return { format: "", path: input.name, id: "", leaves: [], checks: [], notes: [], error: found.message };
    if ("reason" in found) return void passedOver.push({ path: input.name, ...found });
    requireFewEnough((receipts += Array.isArray(found) ? found.length : (found.lines?.hashes.length ?? found.leaves.filter(({ role }) => !role).length)));
    return found;
  }, { size: 4, onProgress });
  const items = read.flatMap((found) => (found && !Array.isArray(found) ? [found] : []));
  const chains = await assembleChains(read.flatMap((found) => (Array.isArray(found) ? found : [])), trust, onProgress);
  return { items: [...items, ...chains], passedOver };
}

/** @param {Input} input @param {Trust} trust @param {Map<string, Input[]> | undefined} directories @returns {Promise<Item | ChainRecord[] | {reason: string, doubt?: string}>} */
async function readInput(input, trust, directories) {
  const { name } = input;
  const inDirectory = name.includes("/");
  if (inDirectory && input.isLink) return { reason: "it is a symbolic link", doubt: "it could lead to receipts" };
  const hidden = inDirectory && directories && whyHidden(name, directories);
  const bytes = hidden ? await catching(InputError, input.content()) : await input.content();
  if (bytes instanceof Error) return { reason: String(hidden), doubt: "it cannot be read" };
  if (!inDirectory && isNamedAsProof(name)) return proofItem(name, bytes);
  const reason = hidden || (inDirectory && directories && (await whyAuxiliary(name, bytes, directories)));
  if (reason) return isDatabase(bytes) ? { reason, doubt: IS_DATABASE } : (await holdsReceipts(name, bytes, trust)) ? { reason, doubt: HOLDS_RECEIPTS } : { reason };
  if (!directories && isDatabase(bytes)) throw new InputError("This is a database, which a pack may not hold. Ask for the pack again.");

  const found = await readFile(name, bytes, trust);
  if (Array.isArray(found) || found.format !== "file" || trust.issuerKeys.length === 0) return found;
  if (inDirectory) return { reason: "it is no receipt", ...doubtPlain(name, bytes) };
  const detail = "This is in no known receipt format, so no issuer vouches for it. To check only that it is logged, trust no issuer’s key.";
  return { ...found, checks: [failed("file is a receipt", detail)], unsought: true };
}

/** The file does not hold its leaf's hash, but its name may. @param {string} path @param {Bytes} bytes @returns {Item} */
export function proofItem(path, bytes) {
  const named = hashesIn(baseName(path));
  return { format: "tlog-proof", path, id: "", leaves: [], checks: [], notes: [], proof: readProofFile(decodeText(bytes)), readings: named.length === 1 ? named : [] };
}

/** Goes by the path alone. Its first part was named outright, and so is never passed over. @param {string} path @param {Map<string, Input[]>} directories */
function whyHidden(path, directories) {
  const parts = path.split("/");
  if (parts.slice(1).some((part) => part.startsWith("."))) return "it is hidden";
  const hasReceipts = (/** @type {number} */ depth) => directories.get(parts.slice(0, depth).join("/"))?.some(({ name }) => RECEIPT_NAME.test(baseName(name)));
  // These are ordinary names, so a file that is named for a receipt must lie in the directory or beside it.
  const own = parts.slice(0, -1).find((part, i) => i > 0 && ["salts", "outbox"].includes(part) && (hasReceipts(i) || hasReceipts(i + 1)));
  if (own) return `it is in an issuer’s ${quoted(own)}`;
  return parts.at(-1) === "anchor.ndjson" ? "it is Obsigna’s anchor file" : "";
}

/** @param {string} path @param {Bytes} bytes @param {Map<string, Input[]>} directories */
async function whyAuxiliary(path, bytes, directories) {
  const start = decodeText(bytes.subarray(0, MAX_KEY_BYTES));
  if (storedLeaf(path)) return startsAsProof(start) ? "it is a stored proof" : "it is named as a stored proof, but is none";
  const mayBeKey = /\.(?:pub|key|pem)(?:\.rotated-\w+)?$/.test(path) && bytes.length <= MAX_KEY_BYTES;
  if (mayBeKey && (PRIVATE_KEY.test(start) || !((await catching(InputError, importKey(start))) instanceof Error))) return "it is a key";
  const main = /-(?:wal|shm|journal)$/.test(path) && directories.get(directoryOf(path))?.find(({ name }) => name === path.replace(/-\w+$/, ""));
  return main && DATABASE_START.startsWith(decodeText((await main.content()).subarray(0, 16))) ? "it is part of the database beside it" : "";
}

/** @param {Bytes} bytes */
const isDatabase = (bytes) => decodeText(bytes.subarray(0, 16)) === DATABASE_START;

/** Reports a signed receipt anywhere in a text, where a person could find one that no reader does. @param {Bytes} bytes */
const embeds = (bytes) => !bytes.subarray(0, 64 * 1024).includes(0) && decodeText(bytes).search(SIGNATURE_MARK) >= 0;

/** Reports what Obsigna writes as one: checkpoints, and copies of rotations, which tell of no call. @param {Bytes} bytes */
function isAnchorFile(bytes) {
  const lines = decodeText(bytes).split("\n").filter((line) => line.trim());
  return lines.length > 0 && lines.every((line) => {
    const { value, fault, repeats } = parseJSON(line.trim());
    const signatures = line.match(SIGNATURE_MARK)?.length ?? 0;
    const isRotation = signatures === 1 && has(value, "payload", "proof") && get(value, "payload", "credentialSubject", "action", "type") === "agent.key.rotate";
    return !fault && !repeats && onlyMembers(value, ["anchored_at", "event_type", "payload"]) && (isRotation || (signatures === 0 && get(value, "event_type") === "checkpoint"));
  });
}

/** Reports whether a reader could take what was passed over for verified receipts. @param {string} path @param {Bytes} bytes @param {Trust} trust */
async function holdsReceipts(path, bytes, trust) {
  if (baseName(directoryOf(path)) === "outbox" && (await isWaiting(decodeText(bytes), trust))) return false;
  const found = await catching(InputError, readFile("", bytes, trust));
  return (!("format" in found) || found.format !== "file" || embeds(bytes)) && !isAnchorFile(bytes);
}

/** An edit may have made a receipt unrecognisable to all but a person. @param {string} path @param {Bytes} bytes */
function doubtPlain(path, bytes) {
  const suggestive = /\.(?:json|jsonl|ndjson|db|sqlite3?)$/i.test(path) && !["log.jsonl", "audit.db"].includes(baseName(path).toLowerCase());
  const doubt = isDatabase(bytes) ? IS_DATABASE : embeds(bytes) ? HOLDS_RECEIPTS : suggestive && "its name suggests receipts";
  return doubt && !isAnchorFile(bytes) ? { doubt } : {};
}
