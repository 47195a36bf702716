// What the reader brings: a pasted hash, or files and folders that are chosen or dropped.

import { MIB, decodeText, hashesIn, toHex } from "../src/base/bytes.js";
import { InputError } from "../src/base/errors.js";
import { distinct } from "../src/base/lists.js";
import { numeral } from "../src/base/words.js";
import { MAX_FILES } from "../src/files/zip.js";

/** A name with a slash is that of a file inside a folder. @typedef {{name: string, content: File}} Chosen */

/** Finds the one hash in what was pasted, whatever surrounds it. @param {string} text */
export function pastedHash(text) {
  const runs = (/** @type {string} */ within) => distinct(hashesIn(within));
  const visible = text.replace(/\p{Cf}/gu, "");
  // A mail or a certificate viewer may have broken it up.
  const [hash, ...others] = runs(visible).length > 0 ? runs(visible) : runs(visible.replace(/(?<=[0-9a-f])[\s>]+(?=[0-9a-f])|(?<=\b[0-9a-f]{2}):/gi, ""));
  if (others.length > 0) throw new InputError(`This has ${numeral(others.length + 1)} different hashes in it. Paste only the one that you mean.`);
  if (!hash) throw new InputError("There is no hash in this. A hash is 64 characters from 0 to 9 and a to f. Copy it again, or choose the file itself.");
  return hash;
}

/** @param {FileList | null} files @returns {Chosen[]} */
export const chosenFiles = (files) => [...(files ?? [])].map((file) => ({ name: file.webkitRelativePath || file.name, content: file }));

/** Must be called while the drop is handled, after which its items are gone. @param {DataTransfer} transfer @returns {Promise<Chosen[]>} */
export async function droppedFiles(transfer) {
  const dropped = [...transfer.items].filter(({ kind }) => kind === "file").map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  /** @type {Chosen[]} */
  const found = [];
  const walk = async (/** @type {FileSystemEntry} */ entry) => {
    if (found.length > MAX_FILES) return;
    if (entry.isFile) return void found.push({ name: entry.fullPath.slice(1), content: await new Promise((...settle) => /** @type {FileSystemFileEntry} */ (entry).file(...settle)) });
    const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
    // Each call gives only some of them.
    for (let some; (some = /** @type {FileSystemEntry[]} */ (await new Promise((...settle) => reader.readEntries(...settle)))).length > 0; ) await Promise.all(some.map(walk));
  };
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) await walk(entry).catch(() => Promise.reject(new InputError("The browser could not read this dropped folder. Use “Choose a folder” instead.")));
    else if (file) found.push({ name: file.name, content: file });
  }
  return found;
}

/** Reports a name that tells its reader that the file is keys. @param {string} name */
export const isNamedAsKeys = (name) => /^[^/]*\.(?:pub|pem|vkey|trust|jwk)$/i.test(name);

/** Gives a key in DER as hex, and nothing for a file that is too large to be keys. @param {Chosen} file */
export async function textOfKeys({ content }) {
  const bytes = content.size > MIB ? new Uint8Array() : new Uint8Array(await content.arrayBuffer().catch(() => new ArrayBuffer(0)));
  return bytes.length <= 44 && /[\0\ufffd]/.test(decodeText(bytes)) ? toHex(bytes) : decodeText(bytes);
}
