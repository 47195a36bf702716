// Trust files: c2sp.org/tlog-policy, with issuer lines.

import { MIB, toHex, utf8 } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { counted, printable, quoted } from "../base/words.js";
import { NOTE_KEY, importKeys, parseVerifierKey } from "../formats/keys.js";

/** @import { Key, VerifierKey } from "../formats/keys.js" */
/** A witness, by its index, or a threshold over others. @typedef {number | {threshold: number, members: Group[]}} Group */
/** @typedef {{name: string, vkey: VerifierKey, url?: string}} Witness */
/** @typedef {{logs: {vkey: VerifierKey, url?: string}[], witnesses: Witness[], issuers: {name: string, key: Key}[], quorum: Group}} Policy */

const MAX_WITNESSES = 96;
const MAX_DEFINITIONS = 10_000;
const MAX_NAME_BYTES = 100;

/** @type {Policy} */
export const NO_POLICY = { logs: [], witnesses: [], issuers: [], quorum: { threshold: 0, members: [] } };

/** @param {unknown} holds @param {string} fault @returns {asserts holds} */
function need(holds, fault) {
  if (!holds) throw new InputError(fault);
}

/** @param {string} text @returns {Promise<Policy>} */
export async function parsePolicy(text) {
  need(text.length <= MIB, "A trust file may have at most 1 MiB.");
  const parser = new PolicyParser();
  let definitions = 0;
  for (const [i, line] of text.replace(/^\ufeff/, "").split(/\r*\n|\r+$/).entries()) {
    const [keyword, ...words] = line.split(/[ \t]+/).filter(Boolean);
    try {
      need(!/[^\t -~\u0080-\uffff]/.test(line), "It has a control character, such as a lone carriage return.");
      if (!keyword || keyword.startsWith("#")) continue;
      need(++definitions <= MAX_DEFINITIONS, `A trust file may have at most ${counted(MAX_DEFINITIONS, "definition")}.`);
      await parser.define(keyword.toLowerCase(), words);
    } catch (error) {
      throw error instanceof InputError ? new InputError(`Line ${i + 1} of the trust file cannot be used. ${error.message}`) : error;
    }
  }
  const { logs, witnesses, issuers, quorum } = parser;
  need(quorum !== undefined, "The trust file has no quorum line. End it with “quorum NAME”, or “quorum none”.");
  return { logs, witnesses, issuers, quorum };
}

class PolicyParser {
  /** @type {Policy["logs"]} */ logs = [];
  /** @type {Witness[]} */ witnesses = [];
  /** @type {Policy["issuers"]} */ issuers = [];
  /** @type {Group | undefined} */ quorum;
  /** @type {Map<string, Group>} */ #groups = new Map();
  /** @type {Set<string>} */ #members = new Set();
  /** Has, for each key, the keyword and the names of its lines. @type {Map<string, {keyword: string, names: string[]}>} */
  #keys = new Map();

  /** @param {string} keyword @param {string[]} words */
  async define(keyword, words) {
    if (keyword === "log") return this.#log(words);
    if (keyword === "witness") return this.#witness(words);
    if (keyword === "issuer") return this.#issuer(words);
    if (keyword === "group") return this.#group(words);
    // The word is not quoted, since a private key may have been pasted here.
    need(keyword === "quorum", "Its first word is not log, witness, group, quorum or issuer.");
    need(words.length === 1 && this.quorum === undefined, "Write one line “quorum NAME”, or “quorum none”.");
    this.quorum = words[0] === "none" ? NO_POLICY.quorum : this.#lookUp(words[0]);
  }

  /** @param {string[]} words */
  async #log([text, url, extra]) {
    const vkey = await parseVerifierKey(text);
    need(vkey && !extra && (!vkey.key || vkey.type === NOTE_KEY), "Write “log KEY [URL]”, with the log’s whole verifier key.");
    // One key signs for all of a server's tenants.
    this.#claim(vkey.key ?? vkey, "log", vkey.name, (names) => !names.includes(vkey.name));
    this.logs.push({ vkey, url });
  }

  /** @param {string[]} words */
  async #witness([name, text, url, extra]) {
    const vkey = await parseVerifierKey(text);
    need(vkey && !extra, "Write “witness NAME KEY [URL]”, with the witness’s whole verifier key.");
    need(this.witnesses.length < MAX_WITNESSES, `A trust file may have at most ${MAX_WITNESSES} witnesses.`);
    this.#claim(vkey.key ?? vkey, "witness", name, () => false);
    this.#name(name, this.witnesses.push({ name, vkey, url }) - 1);
  }

  /** @param {string[]} words */
  async #issuer([name, ...key]) {
    need(key.length > 0, "Write “issuer NAME KEY”.");
    need(printable(name) === name && utf8(name).length <= MAX_NAME_BYTES, `An issuer’s name is up to ${MAX_NAME_BYTES} bytes of printable text.`);
    for (const each of await importKeys(key.join(" "))) {
      if (this.#claim(each, "issuer", name, (names) => names[0] === name)) this.issuers.push({ name, key: each });
    }
  }

  /** @param {string[]} words */
  #group([name, count, ...names]) {
    need(names.length > 0, "Write “group NAME THRESHOLD MEMBER…”.");
    const members = names.map((member) => {
      need(!this.#members.has(member), `${quoted(member)} is already a member of a group, and would count twice.`);
      this.#members.add(member);
      return this.#lookUp(member);
    });
    const threshold = /^\d+$/.test(count) ? Number(count) : new Map([["any", 1], ["all", members.length]]).get(count.toLowerCase());
    need(threshold && threshold <= members.length, `The threshold ${quoted(count)} is not all, any or a number from 1 to ${members.length}.`);
    this.#name(name, { threshold, members });
  }

  /**
   * Reports whether the key is new.
   * @param {Key | VerifierKey} key @param {string} keyword @param {string} name @param {(names: string[]) => boolean} mayRepeat
   */
  #claim(key, keyword, name, mayRepeat) {
    const material = "raw" in key ? toHex(key.raw) : key.text.split("+").slice(2).join("+");
    const earlier = this.#keys.get(material);
    need(!earlier || (earlier.keyword === keyword && mayRepeat(earlier.names)), `An earlier ${earlier?.keyword} line has the same key, and a key may have only one name and one role.`);
    this.#keys.set(material, { keyword, names: [...(earlier?.names ?? []), name] });
    return !earlier;
  }

  /** @param {string} name @param {Group} group */
  #name(name, group) {
    need(name !== "none" && !this.#groups.has(name), `The name ${quoted(name)} is taken.`);
    this.#groups.set(name, group);
  }

  /** @param {string} name */
  #lookUp(name) {
    const group = this.#groups.get(name);
    need(group !== undefined, `No earlier line defines a witness or group called ${quoted(name)}.`);
    return group;
  }
}
