// Reads a zip, and writes one of uncompressed files.

import { MIB, joinBytes, readAtMost, utf8 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { numeral, quoted } from "../base/words.js";

/** @import { Bytes } from "../base/bytes.js" */
/** @typedef {{name: string, size: number, isLink: boolean, isFile: boolean, isStored: boolean, content: () => Promise<Bytes>}} ZipEntry */

export const MAX_FILES = 100_000;
export const MAX_FILE_BYTES = 256 * MIB;
const MAX_UNPACKED_BYTES = 2048 * MIB;

const [LOCAL, LISTED, END, END_64] = [0x04034b50, 0x02014b50, 0x06054b50, 0x06064b50];
const [STORED, DEFLATED] = [0, 8];
const [FILE_MODE, LINK_MODE, DOS_DIRECTORY] = [0x8, 0xa, 0x10];

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, crc) => {
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});

/** @param {Uint8Array} bytes */
function crc32(bytes) {
  let crc = ~0;
  for (let i = 0; i < bytes.length; i++) crc = CRC_TABLE[(crc ^ bytes[i]) & 0xff] ^ (crc >>> 8);
  return ~crc >>> 0;
}

/** @param {string} reason */
const broken = (reason) => new InputError(`This archive cannot be read: ${reason}. Ask for it again.`);

/** Lists the files and folders, and unpacks none yet. @param {Bytes} bytes */
export function readZip(bytes) {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const u16 = (/** @type {number} */ at) => view.getUint16(at, true);
  const u32 = (/** @type {number} */ at) => view.getUint32(at, true);
  const u64 = (/** @type {number} */ at) => Number(view.getBigUint64(at, true));
  /** @type {ZipEntry[]} */
  const entries = [];
  try {
    let end = bytes.length - 22;
    while (u32(end) !== END || end + 22 + u16(end + 20) > bytes.length) end = bytes.length - end > 66_000 ? -1 : end - 1;
    const end64 = (u16(end + 10) === 0xffff || u32(end + 16) === 0xffffffff) && u32(u64(end - 12)) === END_64 ? u64(end - 12) : 0;
    const count = end64 ? u64(end64 + 32) : u16(end + 10);
    if (count > MAX_FILES) throw new InputError(`This archive has more than the ${numeral(MAX_FILES)} files that are checked here. Use logctl.`);
    // Other tools list entries for as long as they follow, whatever the count says.
    for (let at = end64 ? u64(end64 + 48) : u32(end + 16); u32(at) === LISTED && entries.length <= count; at += 46 + u16(at + 28) + u16(at + 30) + u16(at + 32)) {
      const name = new TextDecoder().decode(bytes.subarray(at + 46, at + 46 + u16(at + 28)));
      let extra = at + 46 + u16(at + 28);
      const stated = [u32(at + 24), u32(at + 20), u32(at + 42)];
      const extraEnd = extra + u16(at + 30);
      while (stated.includes(0xffffffff) && u16(extra) !== 1) if ((extra += 4 + u16(extra + 2)) >= extraEnd) throw new RangeError();
      const [size, packed, local] = stated.map((number) => (number === 0xffffffff ? u64((extra += 8) - 4) : number));
      if (u32(local) !== LOCAL) throw new RangeError();
      if (u16(at + 8) & 1) throw new InputError("This archive has a password. Unpack it, and give the folder.");
      const start = local + 30 + u16(local + 26) + u16(local + 28);
      const [method, crc, mode] = [u16(at + 10), u32(at + 16), u16(at + 40) >> 12];
      entries.push({ name, size, isLink: mode === LINK_MODE, isFile: [0, FILE_MODE].includes(mode) && !(u16(at + 38) & DOS_DIRECTORY), isStored: method === STORED, content: () => unpack(name, bytes.subarray(start, start + packed), { method, size, crc }) });
    }
    if (entries.length !== count) throw new RangeError();
  } catch (error) {
    throw error instanceof RangeError ? broken("its list of files is missing or broken, as when it is cut short") : error;
  }
  if (new Set(entries.map(({ name }) => name)).size < entries.length) throw broken("two of its files have one name");
  if (entries.reduce((sum, { size }) => sum + size, 0) > MAX_UNPACKED_BYTES) throw new InputError(`This archive unpacks to more than the ${MAX_UNPACKED_BYTES / MIB / 1024} GiB that are checked here. Use logctl.`);
  return entries;
}

/** @param {string} name @param {Bytes} packed @param {{method: number, size: number, crc: number}} stated */
async function unpack(name, packed, { method, size, crc }) {
  if (method !== STORED && method !== DEFLATED) throw new InputError("It is packed in a way that is not read here. Unpack the archive, and give the folder.");
  if (size > MAX_FILE_BYTES) throw tooLarge();
  const inflate = () => readAtMost(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate-raw")), size).catch(() => null);
  const content = method === STORED ? packed : await inflate();
  if (content?.length !== size || crc32(content) !== crc) throw broken(`${quoted(name)} is damaged`);
  return content;
}

export const tooLarge = () => new InputError(`This file is larger than the ${MAX_FILE_BYTES / MIB} MiB that are read here. Check its SHA-256 hash instead, or use logctl.`);

/** Takes fewer than 65,535 files, with ASCII names. @param {{name: string, content: string}[]} files */
export function writeZip(files) {
  const u16 = (/** @type {number} */ n) => [n & 0xff, (n >>> 8) & 0xff];
  const u32 = (/** @type {number} */ n) => [...u16(n), ...u16(n >>> 16)];
  const [version, firstOfJanuary1980] = [u16(20), [0, 0, 0x21, 0]];
  const [stored, directory] = /** @type {Bytes[][]} */ ([[], []]);
  let offset = 0;
  for (const file of files) {
    const content = utf8(file.content);
    const size = u32(content.length);
    const header = joinBytes([version, u16(0), u16(STORED), firstOfJanuary1980, u32(crc32(content)), size, size, u16(file.name.length), u16(0)]);
    stored.push(joinBytes([u32(LOCAL), header, file.name, content]));
    directory.push(joinBytes([u32(LISTED), version, header, new Uint8Array(10), u32(offset), file.name]));
    offset += stored[stored.length - 1].length;
  }
  const listing = joinBytes(directory);
  return joinBytes([...stored, listing, u32(END), u32(0), u16(files.length), u16(files.length), u32(listing.length), u32(offset), u16(0)]);
}
