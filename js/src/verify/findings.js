// A report in the making.

import { anyFailed, failed, passed, unchecked } from "../receipts/item.js";

/** @import { Check } from "../../receiptlog.js" */
/** @import { Input } from "../files/intake.js" */
/** @import { View } from "../log/view.js" */
/** @import { Item, Leaf } from "../receipts/item.js" */
/** @import { Head, Identity } from "../trust/identity.js" */
/** @import { Question } from "./question.js" */

/**
 * Is one verification. It has no view if there are only proofs of single leaves, which show no absence.
 * @typedef {object} Run
 * @property {Identity} log
 * @property {Question} question
 * @property {Item[]} items
 * @property {View} [view]
 * @property {Map<string, Input>} proofs the stored ones, by their leaves
 * @property {(checkpoint: string) => Promise<Head>} openCheckpoint
 * @property {(heads: Head[]) => Promise<void>} confirm holds heads to one history
 * @property {Promise<(key: string) => string[]>} [lineages] gives the keys of one issuer, once they were sought
 */

/** Is where the log holds a leaf. proof is the head of a proof that came with it, or was stored. @typedef {{leaf: Leaf, index?: number, slotted?: boolean, proof?: Head}} Place */

export class Findings {
  /** Says why there is no verdict, unless a check fails. */
  error = "";
  /** Says that the log vouches for the item, or for all but its newest receipts. */
  logged = false;
  /** Is whether that was shown to be all of a chain or a file. */
  whole = false;

  /** @param {Item} item @param {Question} question */
  constructor(item, question, allowsPart = question.allowsPart) {
    this.item = item;
    this.question = question;
    this.error = item.error ?? "";
    /** @type {Check[]} */
    this.checks = item.checks.flatMap(({ unlessSlice, ...check }) => (unlessSlice && allowsPart ? [] : [check]));
    this.notes = [...item.notes];
    /** Has the leaves that the log must hold. @type {Place[]} */
    this.places = item.leaves.filter(({ role }) => role !== "inner").map((leaf) => ({ leaf }));
  }

  get failed() {
    return anyFailed(this.checks);
  }

  /** @param {string} name @param {string} detail @param {number} [position] @returns {false} */
  fail(name, detail, position) {
    this.checks.push(failed(name, detail, position));
    return false;
  }

  /** @param {string} name @param {string} detail */
  doubt(name, detail) {
    this.checks.push(unchecked(name, detail));
  }

  /** @param {string} name @param {string} detail */
  pass(name, detail) {
    this.checks.push(passed(name, detail));
  }
}

export const HELD = "log holds the leaf";
export const WHY_NOT_HELD = "Either it was never submitted to this log, or it has changed since.";
