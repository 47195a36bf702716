// Prints what the library makes of each file of a JSON object, whose contents are in base64.

import { json } from "node:stream/consumers";
import { InputError } from "../src/base/errors.js";
import { assembleChains } from "../src/receipts/chains.js";
import { readFile } from "../src/receipts/read.js";
import { loadTrust } from "../src/trust/trust.js";

const trust = await loadTrust({});
const readings = {};
for (const [name, content] of Object.entries(await json(process.stdin))) {
  try {
    const found = await readFile("file", Buffer.from(content, "base64"), trust);
    const items = Array.isArray(found) ? await assembleChains(found, trust) : [found];
    const leaves = items.flatMap((item) => item.leaves).filter(({ role }) => role !== "inner").map(({ hash }) => hash);
    readings[name] = { format: items.at(-1).format, leaves, checks: items.flatMap(({ checks }) => checks) };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    readings[name] = { refusal: error.message };
  }
}
console.log(JSON.stringify(readings));
