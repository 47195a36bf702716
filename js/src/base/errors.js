// receiptlog.d.ts explains these. Each message is a sentence that is safe to show.

/** @import { Proof } from "../../receiptlog.js" */

export class InputError extends Error {
  name = "InputError";
}

export class UnansweredError extends Error {
  name = "UnansweredError";

  /** @param {string} message @param {{status?: number, stopped?: boolean, cause?: unknown}} [details] */
  constructor(message, details = {}) {
    super(message, details);
    this.status = details.status ?? 0;
    this.stopped = details.stopped ?? false;
  }
}

export class CheckFailedError extends Error {
  name = "CheckFailedError";

  /** @param {string} message @param {string[]} [checkpoints] */
  constructor(message, checkpoints = []) {
    super(message);
    this.checkpoints = checkpoints;
  }
}

export class SlotTakenError extends Error {
  name = "SlotTakenError";

  /** @param {{entry: number, slot: string, holds: string}} conflict */
  constructor({ entry, slot, holds }) {
    super(`The slot ${slot} already holds another leaf, ${holds}.`);
    this.entry = entry;
    this.slot = slot;
    this.holds = holds;
  }
}

export class NotWitnessedError extends Error {
  name = "NotWitnessedError";

  /** @param {string} cause @param {Proof[]} proofs */
  constructor(cause, proofs) {
    super(`Logged, but not witnessed. ${cause}`);
    this.proofs = proofs;
  }
}

/**
 * Gives an error of one kind in place of the result, and throws any other.
 * @template T
 * @template {Error} E
 * @param {new (...args: never[]) => E} kind @param {Promise<T>} work
 * @returns {Promise<T | E>}
 */
export const catching = (kind, work) => work.catch((error) => (error instanceof kind ? error : Promise.reject(error)));

/** Leaves out the work that fails a check, or gives nothing. @template T @param {Promise<T | undefined>[]} works */
export async function passing(works) {
  const results = await Promise.all(works.map((work) => catching(CheckFailedError, work)));
  return /** @type {T[]} */ (results.filter((result) => result && !(result instanceof Error)));
}

/** Throws the message of the first fault that holds. @param {[unknown, string][]} faults */
export function refuseAny(faults) {
  for (const [holds, message] of faults) if (holds) throw new InputError(message);
}

/**
 * A misspelt option would otherwise turn its check off.
 * @param {object} options @param {string[]} known
 */
export function refuseUnknown(options, known) {
  if (typeof options !== "object" || !options) throw new InputError("Give the options as an object.");
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw new InputError(`There is no option ${JSON.stringify(unknown)} here. The options are ${known.join(", ")}.`);
}
