// Tells a file's format, as the Go package receipt does. A test compares the two.

import { encodingOf, hashBytes, sha256 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { isPack } from "../files/pack.js";
import { digestLeaf } from "../formats/leaves.js";
import { readAgentics } from "./agentics.js";
import { readAgentReceipts } from "./agentreceipts.js";
import { readCustody } from "./custody.js";
import { MAX_RECEIPT_BYTES, decodeSource, unchecked } from "./item.js";
import { readLines } from "./lines.js";
import { readLiyagent } from "./liyagent.js";

/** @import { Bytes } from "../base/bytes.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { Item } from "./item.js" */
/** @import { ChainRecord } from "./record.js" */

export const DATABASE_START = "SQLite format 3\0";

/**
 * Gives the receipts of chains apart, since a chain may span files.
 * @param {string} path @param {Bytes} bytes @param {Trust} trust @returns {Promise<Item | ChainRecord[]>}
 */
export async function readFile(path, bytes, trust) {
  if (isPack(bytes)) throw new InputError("This is a pack, which is checked by itself. Give it alone.");
  const source = decodeSource(bytes);
  // A database with no table may have all of them in its -wal file.
  const isDatabase = source.text.startsWith(DATABASE_START);
  if (isDatabase && (/receipt_json/i.test(source.text) || !/create table/i.test(source.text))) {
    throw new InputError("This is a database of receipts, which only logctl opens. Ask whoever sent it for a pack of it, which “logctl pack” makes, or for its receipts as JSON.");
  }
  const records = await readAgentReceipts(source, path);
  if (records) return records;
  for (const read of [readCustody, readLiyagent, readAgentics]) {
    const item = await read(source, trust);
    if (item) return { ...item, path };
  }
  const digest = await hashBytes(bytes);
  const isText = source.wellFormed && encodingOf(bytes) === "utf-8" && bytes.length <= MAX_RECEIPT_BYTES && source.text.includes("\n");
  const withLF = isText ? new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes).replaceAll("\r\n", "\n") : "";
  const others = await Promise.all((isText ? [withLF, withLF.replaceAll("\n", "\r\n")] : []).map((text) => sha256(text)));
  return {
    format: "file", path, id: `sha256:${digest}`, leaves: [{ hash: await digestLeaf(digest) }], notes: [],
    checks: isDatabase ? [unchecked("database holds no receipts", "Only logctl checks whether this database holds receipts.")] : [],
    lines: trust.issuerKeys.length > 0 ? undefined : await readLines(path, bytes, source),
    otherLineEnds: await Promise.all(others.filter((other) => other !== digest).map(digestLeaf)),
  };
}
