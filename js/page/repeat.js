// What lets someone repeat a check: the logctl command, and the proof files.

import { toHex } from "../src/base/bytes.js";
import { inParts, present } from "../src/base/lists.js";
import { printable } from "../src/base/words.js";
import { directoryOf } from "../src/files/intake.js";
import { writeZip } from "../src/files/zip.js";
import { hasKey } from "../src/formats/keys.js";
import { proofFile } from "../src/formats/prooffile.js";
import { ALL_PROOFS } from "./check.js";

/** @import { LiveView } from "../src/log/live.js" */
/** @import { Answer } from "./check.js" */

/** A zip has no room for more. */
export const MAX_PROOFS = 65_000;

/** Gives one c2sp.org/tlog-proof file, or a zip of several, named as logctl looks for them. @param {LiveView} view @param {Answer} answer @param {(part: number) => void} onProgress */
export async function proofDownload(view, { findings }, onProgress) {
  const places = new Map(findings.flatMap((each) => each.places).map(({ leaf, index = 0 }) => [leaf.hash, index]));
  // A receipt that counts from a later leaf than its own is proved where it lies.
  const found = await view.locate([...places.keys()]);
  const files = await inParts([...places], async ([hash, index]) => proofFile((await view.proof(hash, (await view.tiles.leaf(index)) === hash ? index : Number(found.get(hash)))).proof), { onProgress });
  return files.length === 1 ? files[0] : { name: "proofs.zip", content: writeZip(files) };
}

/** Quotes for a POSIX shell. Curly quotes and backslashes, which other shells read even inside single quotes, are kept out of those too. @param {string} text */
function shellWord(text) {
  if (/^[\w./:+=-]+$/.test(text)) return text;
  return `'${text.replace(/['\u2018-\u201b\\]/g, (special) => `'"${special === "\\" ? "\\\\" : special}"'`)}'`;
}

/** Reports that the reader must supply a name, since it has characters that cannot be shown. @param {Answer} answer */
export const lacksName = ({ plan }) => plan.paths.some((path) => printable(path) !== path);

/** Asks logctl the same question, of the same files, under the same trust. @param {Answer} answer */
export function logctlCommand({ plan, settings: { options, policy, trust }, result }) {
  const { hash, paths, zips, proofs, url, question } = plan;
  const onDisk = (/** @type {string} */ path) => (printable(path) === path ? shellWord(path.replace(/^[-=]/, "./$&")) : "FILE");
  const word = (/** @type {string} */ path) => {
    const [, top, rest, pattern] = /^([^/]*)([^]*?)(\*\.tlog-proof)?$/.exec(path) ?? [];
    const start = zips.includes(top) ? `"$dir"/${zips.indexOf(top) + 1}${rest && (printable(rest) === rest ? shellWord(rest) : "/FILE")}` : onDisk(top + rest);
    return pattern ? start + ALL_PROOFS : start;
  };
  const unzips = zips.map((name) => `unzip -q ${onDisk(name)} -d ${word(name)}`);
  // A policy that only names the log needs no file.
  const [onlyLog] = policy.length === 2 && policy[1] === "quorum none" && !options.logKey ? present([/^log (.*)/i.exec(policy[0])?.[1]]) : [];
  const named = trust.policy.issuers.map(({ key }) => key);
  const flags = /** @type {[string, string | number | boolean | undefined][]} */ ([
    ["hash", hash],
    ["log-url", url],
    ["log-key", trust.namesLog ? onlyLog : result.log?.verifierKey],
    ...(options.logKey ? trust.logs : []).map(({ key }) => ["log-key", toHex(key.raw)]),
    ["pin", options.pin],
    ["log-id", options.logId],
    ...trust.issuerKeys.filter((key) => !hasKey(named, key)).map(({ raw }) => ["issuer-key", toHex(raw)]),
    ["slice", question.slice],
    ["complete=issuer", question.complete === "issuer"],
    ["since", question.since?.toISOString().replace(".000", "")],
    ["until", question.until?.toISOString().replace(".000", "")],
    ["to", question.to],
  ]).flatMap(([name, value]) => (value === undefined || value === false ? [] : [value === true ? `--${name}` : `--${name} ${shellWord(String(value))}`]));
  const command = present([
    "logctl verify", ...paths.map(word), proofs && `--proofs ${word(directoryOf(proofs[0].name) || ".")}`, ...flags,
    policy.length > 0 && !onlyLog && `--trust /dev/stdin <<'END'\n${policy.join("\n")}\nEND`,
  ]).join(" ");
  return [...(zips.length > 0 ? ["dir=$(mktemp -d)", ...unzips] : []), command].join(" && ");
}
