// Finds who signed each Agent Receipt, and which receipts make one chain.

import { distinct, groupBy, inParts } from "../base/lists.js";
import { hasKey } from "../formats/keys.js";

/** @import { Key } from "../formats/keys.js" */
/** @import { ChainRecord } from "./record.js" */

/** Gives the key that a well-formed rotation, which the outgoing key signed, leads to. @param {ChainRecord} record */
export const successorIn = ({ rotation, signer }) => (signer && rotation?.from === signer.fingerprint ? rotation.to : undefined);

/**
 * Tries the issuers' keys, and each key that one of them rotated to.
 * @param {ChainRecord[]} records @param {Key[]} issuerKeys @param {(part: number) => void} [onProgress]
 */
export async function findSigners(records, issuerKeys, onProgress) {
  const known = [...issuerKeys];
  /** @type {Map<string, Key>} */
  const likeliest = new Map();
  const trySigners = async (/** @type {ChainRecord} */ record, /** @type {Key[]} */ keys) => {
    const likely = likeliest.get(record.chainId);
    for (const key of record.signature ? distinct(likely && keys.includes(likely) ? [likely, ...keys] : keys) : []) {
      for (const form of record.forms) {
        if (!record.signature || !(await key.verifies(record.signature, form.text))) continue;
        likeliest.set(record.chainId, key);
        return void Object.assign(record, { signer: key, form, forms: [form] });
      }
    }
  };
  // Rotations go first, so that no other receipt is tried with a key twice.
  const rotations = records.filter(({ rotation }) => rotation?.to);
  for (let tried = 0; tried < known.length; ) {
    const untried = known.slice(tried);
    tried = known.length;
    await inParts(rotations.filter(({ signer }) => !signer), (record) => trySigners(record, untried));
    for (const next of rotations.map(successorIn)) if (next && !hasKey(known, next)) known.push(next);
  }
  await inParts(records.filter(({ rotation }) => !rotation?.to), (record) => trySigners(record, known), { size: 64, onProgress });
}

/** Settles the form of receipts that no signature has decided: by the next one's link, or else as for the one before. @param {ChainRecord[]} sorted */
export function chooseForms(sorted) {
  const linked = new Set(sorted.map(({ previous }) => previous));
  let before = "";
  for (const record of sorted.filter(({ forms }) => forms.length > 1)) {
    record.form = record.forms.find(({ hash }) => linked.has(hash)) ?? record.forms.find(({ kind }) => kind === before) ?? record.form;
    before = record.form.kind;
  }
}

/** Joins values into sets. @template T */
export class Sets {
  /** @type {Map<T, T>} */
  #above = new Map();

  /** Gives the one value that stands for its set. @param {T} value */
  root(value) {
    for (let above; (above = this.#above.get(value)) !== undefined; ) value = above;
    return value;
  }

  /** @param {T} kept @param {T} joined */
  join(kept, joined) {
    if (this.root(kept) !== this.root(joined)) this.#above.set(this.root(joined), this.root(kept));
  }
}

/**
 * Splits the receipts of one chain id where unrelated keys share it. One that no key verifies goes where it fits, so that its chain fails there.
 * @param {ChainRecord[]} sorted @param {ChainRecord[]} rotations the valid ones of all chains
 */
export function splitByKey(sorted, rotations) {
  /** @type {Sets<string | undefined>} */
  const related = new Sets();
  for (const record of rotations) related.join(record.signer?.id, successorIn(record)?.id);
  const byHash = groupBy(sorted, ({ form }) => form.hash);
  const signerOf = (/** @type {string | undefined} */ hash) => byHash.get(hash ?? "")?.find(({ signer }) => signer)?.signer?.id;
  for (const { signer, previous } of sorted) {
    if (signer && signerOf(previous)) related.join(signerOf(previous), signer.id);
  }
  /** @type {Map<string | undefined, string | undefined>} */
  const placed = new Map();
  const firstSigner = sorted.find(({ signer }) => signer)?.signer?.id;
  return [...groupBy(sorted, ({ signer, form, previous }) => {
    const root = related.root(signer?.id ?? signerOf(form.hash) ?? placed.get(previous) ?? firstSigner);
    placed.set(form.hash, root);
    return root;
  }).values()];
}
