// Which cosignatures count, and whether they are enough (docs/trust.md, "Witnesses").

import { CheckFailedError } from "../base/errors.js";
import { earlier, hasCome } from "../base/time.js";
import { listed, quoted } from "../base/words.js";
import { hasKey } from "../formats/keys.js";

/** @import { Clock } from "../../receiptlog.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { Note } from "../formats/signed.js" */
/** @import { Group, Policy, Witness } from "./policy.js" */
/** Has, for each of the policy's witnesses, the time of its cosignature that counts, or 0. @typedef {number[]} Cosignatures */

/** Gives each witness's earlier cosignature. @param {Cosignatures} a @param {Cosignatures} b */
export const earliest = (a, b) => (a.length < b.length ? b.map((time, i) => earlier(time, a[i] ?? 0)) : a.map((time, i) => earlier(time, b[i] ?? 0)));

export class Quorum {
  #policy;
  #clock;

  /** @param {Pick<Policy, "witnesses" | "quorum">} policy @param {Key[]} excluded the log's keys and the issuers' @param {Clock} clock */
  constructor(policy, excluded, clock) {
    this.#policy = policy;
    this.#clock = clock;
    this.witnesses = policy.witnesses;
    /** Has the key of each witness that can count. */
    this.keys = policy.witnesses.map(({ vkey }) => (hasKey(excluded, vkey.key) ? undefined : vkey.key));
    const names = (/** @type {(witness: Witness, i: number) => unknown} */ chosen) => listed(this.witnesses.filter(chosen).map(({ name }) => quoted(name)));
    if (!this.enough((i) => !hasKey(excluded, this.witnesses[i].vkey.key))) {
      throw new CheckFailedError(`The quorum needs ${names(({ vkey }) => hasKey(excluded, vkey.key))}, whose key is the log’s or an issuer’s, and so can never count.`);
    }
    /** Is set even if the quorum can do without such a witness, since a false cosignature in its name would void the others. */
    this.doubt = this.witnesses.every(({ vkey }) => vkey.key) ? "" : `Only logctl checks the kind of key that ${names(({ vkey }) => !vkey.key)} signs with.`;
    /** A quorum that cannot be met here is not applied. */
    this.canBeMet = this.enough((i) => this.keys[i]);
    this.needsWitnesses = this.canBeMet && !this.enough(() => false);
  }

  /** @param {(witness: number) => unknown} counts @param {Group} group @returns {boolean} */
  enough(counts, group = this.#policy.quorum) {
    return typeof group === "number" ? Boolean(counts(group)) : group.members.filter((member) => this.enough(counts, member)).length >= group.threshold;
  }

  /** A false cosignature by a listed witness voids them all. @param {Note | undefined} note @returns {Promise<Cosignatures>} */
  async on(note) {
    const times = await Promise.all(this.witnesses.map(async ({ vkey: { name, key } }) => {
      const time = note && key ? await note.cosignedAt(name, key) : 0;
      // In a rotation's overlap the next key signs as the log, though no handover names it yet.
      return time && key && (await note?.signers([key]))?.length ? 0 : time;
    }));
    return times.map((time, i) => (this.keys[i] && hasCome(time, this.#clock.now()) && !times.includes(NaN) ? time : 0));
  }

  /** @param {Cosignatures} times */
  met(times) {
    return this.enough((i) => times[i]);
  }

  /** @param {Key[]} keys */
  metByKeys(keys) {
    return this.enough((i) => hasKey(keys, this.keys[i]));
  }

  /** Gives the time of the cosignature that completed a quorum, or 0. @param {Cosignatures} times */
  firstMet(times) {
    return times.filter(Boolean).sort((a, b) => a - b).find((at) => this.enough((i) => times[i] && times[i] <= at)) ?? 0;
  }

  /** Gives the latest time since which a whole quorum has cosigned one of heads, or 0. @param {{cosigned: Cosignatures}[]} heads */
  lastMet(heads) {
    const latest = this.witnesses.map((_, i) => heads.reduce((time, { cosigned }) => Math.max(time, cosigned[i] ?? 0), 0));
    return latest.filter(Boolean).sort((a, b) => b - a).find((at) => this.enough((i) => latest[i] >= at)) ?? 0;
  }

  /** @param {Cosignatures} times */
  names(times) {
    return this.witnesses.filter((_, i) => times[i]).map(({ name }) => name);
  }

  /** Is a clause that follows "is". @param {Cosignatures} times */
  describe(times) {
    const names = this.names(times).map((name) => quoted(name));
    const clause = names.length > 0 ? `cosigned only by ${listed(names)}, which is no quorum` : "cosigned by none of the trusted witnesses";
    return this.doubt ? `${clause}, unless by one whose kind of key only logctl checks` : clause;
  }
}
