// A JSON Lines file may have been logged line by line. The page only finds that out, by the rule of verify/form.go.

const MAX_SAMPLED = 1000;

// firstLines returns up to limit lines that are not blank, as UTF-8 and without their ends.
function firstLines(bytes, limit) {
  const encoding = encodingOf(bytes);
  const text = encoding === "utf-8" ? bytes.subarray(toHex(bytes.subarray(0, 3)) === "efbbbf" ? 3 : 0) : utf8(new TextDecoder(encoding).decode(bytes));
  const lines = [];
  for (let start = 0, end; start < text.length && lines.length < limit; start = end + 1) {
    end = text.indexOf(10, start);
    if (end < 0) end = text.length;
    const line = text.subarray(start, end);
    if (line.some((byte) => ![9, 13, 32].includes(byte))) lines.push(line.subarray(0, line.findLastIndex((byte) => byte !== 13) + 1));
  }
  return lines;
}

// readLines gives the first slot, and the leaves of the first different lines. It gives nothing for other files.
async function readLines(name, bytes) {
  const named = /\.(jsonl|ndjson)$/i.test(name);
  const lines = firstLines(bytes, named ? MAX_SAMPLED : 2);
  if (named && lines.length === 0) throw new BadInput("This file has no lines. Either it was emptied, or nothing has been written to it yet.");
  if (!named && !lines.some((line) => line.find((byte) => byte > 32) === "{".charCodeAt(0))) return undefined;
  const leaves = await Promise.all((named ? lines : lines.slice(0, 1)).map(async (line) => leafHash(`receiptlog-line/1 sha256:${await hashBytes(line)}`)));
  return { slot: await sha256("receiptlog slot v1\njsonl\n", fromHex(leaves[0]), [0, 0, 0, 0, 0, 0, 0, 1]), leaves: [...new Set(leaves)] };
}

// isLoggedByLines reports that the log had the file's lines before its own leaf, if it has that at all.
function isLoggedByLines({ lines, receipts }, indexes) {
  const whole = indexes.get(receipts[0].needs[0][0]) ?? Infinity;
  const cameFirst = (leaf) => (indexes.get(leaf) ?? Infinity) < whole;
  const earlier = lines.leaves.filter(cameFirst).length;
  return cameFirst(lines.slot) || (whole === Infinity ? earlier > 0 : lines.leaves.length > 1 && 2 * earlier >= lines.leaves.length);
}
