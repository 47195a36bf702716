// Places leaves in time, and times among the leaves, by the heads of one history (docs/trust.md, "A period" and "Time").

import { SECOND, earlier, hasCome } from "../base/time.js";
import { earliest } from "./quorum.js";

/** @import { Head } from "./identity.js" */
/** @import { Cosignatures, Quorum } from "./quorum.js" */
/** @typedef {Pick<Head, "size" | "time" | "superseded" | "cosigned">} Dated */
/** The first `before` leaves were logged before a time, and those from `after` on after it. @typedef {{before: number, after: number, afterTime: number}} Bound */

export class Timeline {
  #sizes;
  /** @type {{logged: number, cosigned: Cosignatures}[]} */
  #datings = [{ logged: 0, cosigned: [] }];

  /** @param {Dated[]} heads */
  constructor(heads) {
    const largestFirst = heads.toSorted((a, b) => b.size - a.size);
    this.#sizes = largestFirst.map(({ size }) => size);
    for (const [i, { time, cosigned }] of largestFirst.entries()) {
      this.#datings.push({ logged: earlier(time, this.#datings[i].logged), cosigned: earliest(cosigned, this.#datings[i].cosigned) });
    }
  }

  /** Gives the earliest time at which the log, and each witness, signed a tree that holds a leaf. @param {number} index */
  of(index) {
    let [covering, most] = [0, this.#sizes.length];
    while (covering < most) {
      const middle = (covering + most) >> 1;
      [covering, most] = this.#sizes[middle] > index ? [middle + 1, most] : [covering, middle];
    }
    return this.#datings[covering];
  }

  /** Gives the most leaves that a quorum's checkpoints cover. @param {Quorum} quorum */
  largestCosigned(quorum) {
    return this.#sizes.find((_, i) => quorum.met(this.#datings[i + 1].cosigned)) ?? 0;
  }
}

/** A cosignature's time is cut to the second. @param {number} cosigned @param {number} at */
const cosignedBefore = (cosigned, at) => cosigned !== 0 && cosigned + SECOND <= at;

/** @param {number} at @param {Dated[]} heads @param {Quorum} quorum @param {number} now @returns {Bound} */
export function boundOf(at, heads, quorum, now) {
  const ascending = heads.toSorted((a, b) => a.size - b.size || a.time - b.time);
  const current = ascending.find(({ time, superseded }) => !superseded && hasCome(time, now) && time >= at);
  let bound = { before: ascending.findLast(({ time }) => time && time < at)?.size ?? 0, after: current?.size ?? Infinity, afterTime: current?.time ?? 0 };
  if (quorum.needsWitnesses) {
    /** @type {Cosignatures[]} */
    let [early, late] = [[], []];
    const before = ascending.findLast(({ cosigned }) => cosignedBefore(quorum.firstMet((early = earliest(early, cosigned))), at));
    // The log's word is needed too, since a witness that is catching up cosigns a tree which is no longer the current one.
    const after = ascending.find(({ size, cosigned }) => quorum.met((late = earliest(late, cosigned.map((time) => (time >= at ? time : 0))))) && size >= bound.after);
    bound = { before: before?.size ?? 0, after: after?.size ?? Infinity, afterTime: after ? quorum.firstMet(late) : 0 };
  }
  // Signed times that contradict each other leave all between them in doubt.
  return bound.before > bound.after ? { before: 0, after: Infinity, afterTime: 0 } : bound;
}

/** Reports whether a head by itself shows that its tree existed before a time. @param {Dated} head @param {number} at @param {Quorum} quorum */
export const precedes = (head, at, quorum) => (quorum.needsWitnesses ? cosignedBefore(quorum.firstMet(head.cosigned), at) : head.time !== 0 && head.time < at);
