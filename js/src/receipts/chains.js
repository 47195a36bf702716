// The rules of a chain of Agent Receipts (docs/checks.md, "Agent Receipts").

import { distinct, groupBy, inParts, present } from "../base/lists.js";
import { counted, listed, numeral, quoted } from "../base/words.js";
import { hasKey } from "../formats/keys.js";
import { digestLeaf } from "../formats/leaves.js";
import { anyFailed, failed, noIssuerKey, passed, unchecked } from "./item.js";
import { chooseForms, findSigners, splitByKey, successorIn } from "./signers.js";
import { uncovered } from "./unsigned.js";

/** @import { Key } from "../formats/keys.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { Chain, Item, Rotation } from "./item.js" */
/** @import { ChainRecord } from "./record.js" */
/** Is a run of receipts that one key signed. acknowledged says that it links to the rotation to that key. @typedef {{key: Key, records: ChainRecord[], acknowledged: boolean}} Run */

const SIGNATURES = "receipt signatures";

/** @param {ChainRecord} record */
const dateOf = ({ times }) => Math.max(...times);

/** @param {ChainRecord} record @returns {Rotation[]} */
function asRotation(record) {
  const key = successorIn(record);
  return key && record.signer ? [{ position: record.position, from: record.signer.fingerprint, to: key.fingerprint, key }] : [];
}

/** Words ascending positions as "receipt 3", "receipts 3 to 7" or "receipt 3 and 4 more". @param {number[]} positions */
export function numbered(positions, noun = "receipt", count = positions.length) {
  const [first, last] = [positions[0], positions[positions.length - 1]];
  if (count === 1) return `${noun} ${numeral(first)}`;
  return last - first + 1 === count ? `${noun}s ${numeral(first)} ${count === 2 ? "and" : "to"} ${numeral(last)}` : `${noun} ${numeral(first)} and ${numeral(count - 1)} more`;
}

/** @param {ChainRecord[]} records those of all files @param {Trust} trust @param {(part: number) => void} [onProgress] @returns {Promise<Item[]>} */
export async function assembleChains(records, trust, onProgress) {
  await findSigners(records, trust.issuerKeys, onProgress);
  const rotations = records.filter(successorIn);
  /** Has the earliest rotation away from each key. */
  const retirements = groupBy(rotations.filter((record) => successorIn(record)?.id !== record.signer?.id).sort((a, b) => dateOf(a) - dateOf(b) || a.position - b.position), ({ signer }) => signer?.id);
  const chains = [...groupBy(records, ({ chainId }) => chainId).values()].flatMap((group) => {
    chooseForms(group.sort((a, b) => a.position - b.position));
    return splitByKey(group.sort((a, b) => a.position - b.position || a.form.hash.localeCompare(b.form.hash) || Number(!a.signer) - Number(!b.signer)), rotations);
  });
  return inParts(chains, (chain) => new Walk(chain, trust).item(retirements));
}

/** Applies the rules to one chain's records, in order. */
class Walk {
  /** Has, by what is wrong, where it is. @type {Map<string, {name: string, words: (where: string) => string, positions: number[], count: number, status: string}>} */
  #found = new Map();
  /** Has one record for each different receipt. @type {ChainRecord[]} */
  #distinct = [];
  /** @type {Run[]} */ #runs = [];
  /** @type {Rotation[]} */ #rotations = [];
  /** @type {Map<number, string>} */ #linked = new Map();
  /** Must sign the next receipt. It is unset until a receipt shows which key that is. @type {Key | undefined} */
  #inForce;
  /** Is the rotation to the key in force, until that key has signed. @type {ChainRecord | undefined} */
  #lastRotation;
  /** @type {Key[]} */ #retired = [];
  /** Says that a gap may have hidden a rotation. */
  #afterGap = false;
  #closedAt = 0;

  /** @param {ChainRecord[]} records @param {Trust} trust */
  constructor(records, trust) {
    this.records = records;
    this.trust = trust;
    this.chain = `the chain ${quoted(records[0].chainId)}`;
    this.hasKeys = trust.issuerKeys.length > 0;
    for (const record of records) this.#step(record);
  }

  /** @param {string} name @param {(where: string) => string} words @param {number} first */
  #add(name, words, first, last = first, status = "fail") {
    const kind = name + words("").slice(0, 24);
    const finding = this.#found.get(kind) ?? { name, words, positions: [], count: 0, status };
    if (finding.positions.at(-1) === last) return;
    finding.positions.push(first, last);
    finding.count += last - first + 1;
    this.#found.set(kind, finding);
  }

  /** @param {ChainRecord} record */
  #step(record) {
    const { position, form, signature, signer, contradicted } = record;
    const last = this.#distinct.at(-1);
    if (!signature) this.#add(SIGNATURES, (where) => `The signature is missing or malformed in ${where}.`, position);
    else if (this.hasKeys && !signer) this.#add(SIGNATURES, (where) => `No trusted key signed ${where}. Either it was changed after signing, or its key was not given.`, position);
    if (contradicted) this.#add("unsigned copies agree", (where) => `The export’s ${contradicted} contradicts ${where}.`, position);
    if (last?.position === position && last.form.hash === form.hash) return;
    if (last?.position === position) {
      this.#add("one receipt at each sequence", (where) => `Two different receipts claim to be ${where}. Either it was rewritten and signed again, or its id was used twice.`, position);
    } else {
      this.#checkPlace(record, last);
      this.#checkKey(record);
      if (record.malformed) this.#add("receipts are well formed", (where) => `There is a fault of form in ${where}: ${record.malformed}.`, position);
      if (record.issuer !== this.records[0].issuer) this.#add("one issuer", (where) => `The issuer changes at ${where}.`, position);
    }
    this.#distinct.push(record);
  }

  /** @param {ChainRecord} record @param {ChainRecord | undefined} last */
  #checkPlace({ position, previous, terminal }, last) {
    const due = (last?.position ?? 0) + 1;
    if (position > due) {
      const cause = last ? "There is a gap" : "The start is cut off";
      this.#add(last ? "chain has no gaps" : "chain starts at sequence 1", (where) => `${cause}: this copy lacks ${where}.`, due, position - 1, "absent");
      this.#afterGap ||= Boolean(last);
      if (previous) this.#linked.set(position - 1, previous);
    } else if (last && previous !== last.form.hash && this.#distinct.at(-2)?.position !== last.position) {
      this.#add("hash links", (where) => `The link is broken before ${where}: the receipt before was changed, or is of another history.`, position);
    }
    if (!previous !== (position === 1)) this.#add("hash links", (where) => `Only a first receipt links to nothing, and that does not hold for ${where}.`, position);
    if (this.#closedAt) this.#add("nothing follows a terminal receipt", (where) => `After it was closed at ${numeral(this.#closedAt)}, there follows ${where}.`, position);
    else if (terminal) this.#closedAt = position;
  }

  /** @param {ChainRecord} record */
  #checkKey(record) {
    const { signer, rotation, position } = record;
    const continues = signer?.id === this.#inForce?.id;
    const inForce = signer && (continues || !this.#inForce || (this.#afterGap && !hasKey(this.#retired, signer)));
    if (inForce) {
      if (!continues || this.#lastRotation) this.#runs.push({ key: signer, records: [], acknowledged: continues && record.previous === this.#lastRotation?.form.hash });
      this.#runs[this.#runs.length - 1].records.push(record);
      [this.#inForce, this.#lastRotation, this.#afterGap] = [signer, undefined, false];
    } else if (signer) {
      this.#add(SIGNATURES, (where) => `Another key than the one in force signed ${where}.`, position);
    }
    if (!rotation) return;
    if (!rotation.to || (this.#inForce && !this.#afterGap && rotation.from !== this.#inForce.fingerprint)) {
      this.#add("key rotations", (where) => `A key rotation is malformed, or is not from the key in force, in ${where}.`, position);
    } else if (inForce || !this.hasKeys) {
      this.#rotations.push(...asRotation(record));
      if (this.#inForce) this.#retired.push(this.#inForce);
      [this.#inForce, this.#lastRotation, this.#afterGap] = [rotation.to, record, false];
    }
  }

  /** Checks the runs of retired keys, and gives the rotation by which another chain retired one that was not named. @param {Map<string | undefined, ChainRecord[]>} retirements */
  #checkRetired(retirements) {
    let retired;
    const hasGap = [...this.#found.values()].some(({ name }) => name === "chain has no gaps");
    for (const [i, { key, records, acknowledged }] of this.#runs.entries()) {
      const by = retirements.get(key.id)?.[0];
      if (!by) continue;
      const [next, handedTo] = [successorIn(by)?.id, this.#runs[i + 1]?.acknowledged ? this.#runs[i + 1].key.id : undefined];
      if (by.chainId !== records[0].chainId && !hasKey(this.trust.issuerKeys, key) && !handedTo) [retired] = asRotation(by);
      // Links that lead up to the rotation show the order better than a clock does.
      if ((handedTo === next && !hasGap) || (acknowledged && this.#runs[i - 1].key.id === next)) continue;
      for (const record of records) {
        if (dateOf(by) && dateOf(record) > dateOf(by)) {
          this.#add(SIGNATURES, (where) => `A retired key signed ${where}, dated after its rotation. Either that key is misused, or a host kept it or has a wrong clock.`, record.position);
        } else if (!dateOf(by) || record.times.includes(0)) {
          this.#add("key rotations", (where) => `A time that cannot be used leaves open whether the key was retired before ${where}.`, record.position, record.position, "unknown");
        }
      }
    }
    return retired;
  }

  /** @param {Map<string | undefined, ChainRecord[]>} retirements @returns {Promise<Item>} */
  async item(retirements) {
    const retired = this.#checkRetired(retirements);
    /** @type {Item["checks"]} */
    const checks = [...this.#found.values()].map(({ name, words, positions, count, status }) => {
      const detail = words(`${numbered(positions, "receipt", count)} of ${this.chain}`);
      return status === "unknown" ? unchecked(name, detail) : { ...failed(name, detail, positions[0]), ...(status === "absent" && { unlessSlice: true }) };
    });
    const signers = distinct(this.#runs.map(({ key }) => this.trust.signerName(key)));
    if (!anyFailed(checks.filter(({ name }) => name === SIGNATURES))) {
      checks.push(this.hasKeys ? passed(SIGNATURES, `${listed(signers)} signed ${counted(this.#distinct.length, "receipt")} of ${this.chain}.`) : noIssuerKey(SIGNATURES));
    }
    const unsigned = this.records.flatMap((record) => [...record.uncovered, ...record.around, ...(record.form.kind === "without nulls" ? record.undefinedNulls : [])]);
    checks.push(...uncovered("all content is signed", distinct(unsigned)));

    const inForce = new Set(this.#runs.flatMap(({ records }) => records));
    const leaves = await inParts(this.#distinct, async (record) => {
      const { form, position, file, id, signer, times, tool, outcome } = record;
      return { hash: await digestLeaf(form.hash), position, path: file.path, id, signer: inForce.has(record) ? signer : undefined, times, tool, outcome };
    });
    const [first] = this.records;
    /** @type {Chain} */
    const chain = {
      key: this.#runs[0]?.key.fingerprint,
      startIsKnown: first.position === 1 && Boolean(first.signer),
      linked: new Map(await Promise.all([...this.#linked].map(async ([position, digest]) => /** @type {const} */ ([position, await digestLeaf(digest)])))),
      rotations: this.#rotations,
      retired,
      lone: leaves.length === 1 && this.records.every(({ file }) => file.lone),
    };
    const last = this.#distinct[leaves.length - 1];
    const notes = present([!last.terminal && last.outcome === "pending" && `The last call of ${this.chain} is still pending.`]);
    return { format: "agent-receipts", path: first.file.path, id: first.chainId, leaves, checks, notes, chain };
  }
}
