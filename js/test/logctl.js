// For each line of JSON with a time and the arguments of `logctl verify`, prints one with the library's result.
// Go's suites run their cases through it.

import { lstatSync, readFileSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { InputError, UnansweredError, verify } from "../src/index.js";

/** @param {string} path @param {string} name @returns {import("../receiptlog.js").InputFile[]} */
function filesAt(path, name = basename(path)) {
  const info = (name.includes("/") ? lstatSync : statSync)(path, { throwIfNoEntry: false });
  if (info?.isDirectory()) return readdirSync(path).flatMap((entry) => filesAt(join(path, entry), `${name}/${entry}`));
  return [{ name, isLink: info?.isSymbolicLink(), content: async () => (info ? readFileSync(path) : Promise.reject(new InputError("It is gone."))) }];
}

/** @param {string} value a file, or the text itself */
const textOf = (value) => (statSync(value, { throwIfNoEntry: false }) ? readFileSync(value, "utf8") : value);
/** logctl also reads the keys that rotations left beside a key file. @param {string} path */
const hasEarlierKeys = (path) => path !== textOf(path) && readdirSync(dirname(path)).some((name) => name.startsWith(`${basename(path)}.rotated-`));
/** @param {string} text */
const milliseconds = (text) => [...text.matchAll(/([\d.]+)(ms|s|m|h)/g)].reduce((sum, [, n, unit]) => sum + Number(n) * { ms: 1, s: 1e3, m: 6e4, h: 36e5 }[unit], 0);

/** @type {Record<string, (values: string[]) => object>} */
const FLAGS = {
  "issuer-key": (values) => ({ issuerKeys: values.map(textOf), ...(values.some(hasEarlierKeys) && { earlierIssuerKeys: true }) }),
  "log-key": ([value]) => ({ logKey: textOf(value) }),
  "log-url": ([url]) => ({ url }),
  "log-id": ([logId]) => ({ logId }),
  policy: ([path]) => ({ trust: textOf(path) }),
  trust: ([path]) => ({ trust: textOf(path) }),
  proofs: ([path]) => ({ proofs: filesAt(path) }),
  complete: ([value]) => ({ complete: value }),
  since: ([time]) => ({ since: new Date(time) }),
  until: ([time]) => ({ until: new Date(time) }),
  from: ([size]) => ({ from: Number(size) }),
  to: ([size]) => ({ to: Number(size) }),
  except: (values) => ({ except: values.join().split(",").map(Number) }),
  "max-age": ([span]) => ({ maxAge: milliseconds(span) }),
  "max-delay": ([span]) => ({ maxDelay: milliseconds(span) }),
  // These change no verdict of the library's.
  "allow-partial": () => ({}),
  "principal-key": () => ({}),
};
const SWITCHES = ["slice", "complete", "allow-partial", "repository", "scan"];

const VALUED = [...Object.keys(FLAGS), "hash", "pin", "mirror", "issuer"].filter((name) => !SWITCHES.includes(name));

/** @param {{now: number, args: string[]}} request */
async function answer({ now, args }) {
  const { values, positionals } = parseArgs({ args, strict: false, options: Object.fromEntries(VALUED.map((name) => [name, { type: "string", multiple: true }])) });
  // A flag that the library has no option for reaches it as it is, and is refused.
  const options = Object.entries(values).map(([name, value]) => FLAGS[name]?.([value].flat()) ?? { [name]: [value].flat()[0] });
  const clock = { now: () => now, sleep: async (/** @type {number} */ pause) => void (now += pause) };
  const result = await verify(positionals.flatMap((path) => filesAt(path)), Object.assign({ clock }, ...options));
  return { ...result, reports: result.reports.map((report) => ({ ...report, calls: report.calls.length })) };
}

for await (const line of createInterface(process.stdin)) {
  const refusal = (/** @type {Error} */ error) => (error instanceof InputError || error instanceof UnansweredError ? { summary: error.message } : { crash: error.stack });
  console.log(JSON.stringify(await answer(JSON.parse(line)).catch(refusal)));
}
