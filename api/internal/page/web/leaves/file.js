// Turns what the reader brings into a subject: {format, noun, fileName, receipts}.
// It may also have uncovered, the names of members that no leaf vouches for, or lines, which lines.js explains.
//
// Each receipt is {name, needs}. The log must hold one leaf hash from each list in
// needs. The last list stands for the receipt's own hash.
//
// The formats follow the Go package receipt rule for rule, and a test compares the two.

const MIB = 1 << 20;
// WebCrypto hashes only what is in memory whole.
const MAX_FILE_BYTES = 256 * MIB;
const MAX_RECEIPT_BYTES = 32 * MIB;
// One lookup takes this many leaf hashes, and few receipts have more than two.
const MAX_LEAVES = 10_000;
const MAX_RECEIPTS = MAX_LEAVES / 2;

// copiedDigest finds a hash in quotes, at a sentence's end, in a line of sha256sum's or in a shared link.
function copiedDigest(text) {
  const [, summed, fileName] = /^\s*([0-9a-f]{64}) [ *](.+)$/i.exec(text) ?? [];
  if (summed && !/[0-9a-f]{64}/i.test(fileName)) return parseDigest(summed);
  const bare = text.replace(/[\s\p{Cf}]/gu, "").replace(/^https?:[^#]*#hash=/, "");
  return parseDigest(/^["'`<(\p{Pi}]*(?:sha-?256[:=])?(\w+)["'`>).,;\p{Pf}]*$/iu.exec(bare)?.[1] ?? "");
}

// readHash tries a hash as a leaf hash, and as a receipt's or a file's own.
async function readHash(text) {
  const digest = copiedDigest(text);
  if (!digest) throw new BadInput("A hash is 64 characters from 0 to 9 and a to f, with or without “sha256:” in front. Copy it again, or choose the file itself.");
  return { format: "hash", noun: "hash", receipts: [{ name: digest, needs: [[await digestLeaf(digest), digest]] }] };
}

async function readFile(file) {
  if (file.size > MAX_FILE_BYTES) {
    throw new BadInput(`This file is larger than the ${MAX_FILE_BYTES / MIB} MiB that this page takes. Paste its SHA-256 hash instead, or check it with logctl.`);
  }
  const buffer = await file.arrayBuffer().catch(() => {
    throw new BadInput("The browser could not open this. If it is a folder, choose one file in it.");
  });
  const bytes = new Uint8Array(buffer);
  const found = await readReceipts(decodeSource(bytes));
  if (found) return { ...found, noun: "receipt", fileName: file.name };
  const digest = await hashBytes(bytes);
  const lines = await readLines(file.name, bytes);
  return { format: "file", noun: "file", fileName: file.name, empty: file.size === 0, lines, receipts: [{ name: `sha256:${digest}`, needs: [[await digestLeaf(digest)]] }] };
}

const encodingOf = (bytes) => ({ fffe: "utf-16le", feff: "utf-16be" })[toHex(bytes.subarray(0, 2))] ?? "utf-8";

// decodeSource honours a byte order mark, and keeps as much text as receipts may fill.
function decodeSource(bytes) {
  const encoding = encodingOf(bytes);
  const start = bytes.subarray(0, MAX_RECEIPT_BYTES);
  const source = { whole: start.length === bytes.length, wellFormed: true };
  try {
    source.text = new TextDecoder(encoding, { fatal: encoding === "utf-8" }).decode(start);
  } catch {
    Object.assign(source, { text: new TextDecoder().decode(start), wellFormed: false });
  }
  return source;
}

async function readReceipts(source) {
  refuseContainers(source.text);
  for (const read of [readAgentReceipts, readCustody, readLiyagent, readAgentics]) {
    const found = await read(source);
    if (found) return { ...found, receipts: [...new Map(found.receipts.map((receipt) => [String(receipt.needs), receipt])).values()] };
  }
  return null;
}

// refuseContainers keeps a file full of receipts from being called one unlogged file.
function refuseContainers(text) {
  // A database with no table may have all of them in its -wal file.
  if (text.startsWith("SQLite format 3\0") && (text.includes("receipt_json") || !/create table/i.test(text))) {
    throw new BadInput("This is a database of receipts, which this page cannot open. Export the receipts as JSON, or check it with logctl.");
  }
  if (text.startsWith("PK\x03\x04") && text.slice(0, 64).includes("receiptlog-pack.json")) {
    throw new BadInput("This is a pack. Check it with logctl, or unzip it and choose one of the files inside.");
  }
}

const damaged = (what, reason) => new BadInput(`This looks like ${what}, but it is damaged: ${reason}. Ask whoever issued it for a fresh copy.`);

// requireSound refuses a recognised file that could be read in more than one way, or not to its end.
function requireSound(what, source, { fault, repeats }) {
  if (!source.whole) throw new BadInput(`This page reads up to ${MAX_RECEIPT_BYTES / MIB} MiB of receipts. Split the file, or check it with logctl.`);
  if (fault?.limit) throw new BadInput(`This looks like ${what}, but ${fault.reason} for this page. Check it with logctl.`);
  if (fault) throw damaged(what, fault.reason);
  if (repeats) throw damaged(what, "an object has two members of one name");
  if (!source.wellFormed) throw damaged(what, "it is not UTF-8 text");
}

async function describeEach(receipts, describe) {
  const tooMany = (limit) => new BadInput(`This file holds ${numeral(receipts.length)} receipts, and this page checks ${limit}. Split it, or check it with logctl.`);
  if (receipts.length > MAX_RECEIPTS) throw tooMany(`up to ${numeral(MAX_RECEIPTS)}`);
  const described = await Promise.all(receipts.map(describe));
  if (described.flatMap((receipt) => receipt.needs.flat()).length > MAX_LEAVES) throw tooMany("fewer of this kind");
  return described;
}

// trimEnd removes the newline with which an editor ends even a cut file.
function trimEnd(text) {
  let end = text.length;
  while (end > 0 && " \t\r\n".includes(text[end - 1])) end--;
  return text.slice(0, end);
}

const trimStart = (text) => text.replace(/^[ \t\r\n]+/, "");
const countIn = (text, marks) => marks.filter((mark) => text.includes(mark)).length;
const mentions = (text, name) => text.includes(`"${name}":`) || text.includes(`"${name}" :`);

// markedJSON returns the text of a file that starts as JSON does, if a little spoilt, and holds one of marks.
function markedJSON(source, marks) {
  const jsonStart = /^(?:(?:```|\/\/|\/\*)[^\n]*\n)?[\s[{]*(?:[^\s[{][\s[{]*)?"|^[\s[{]*$|^\{/u;
  return jsonStart.test(trimStart(source.text.slice(0, 4096))) && countIn(source.text, marks) > 0 ? trimEnd(source.text) : "";
}
