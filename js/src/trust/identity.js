// Which keys speak for a log: the trusted ones, and those that handovers tie to them.

import { CheckFailedError, passing } from "../base/errors.js";
import { distinct, present } from "../base/lists.js";
import { quoted } from "../base/words.js";
import { hasKey, keyName, parsePEM } from "../formats/keys.js";
import { sameTree } from "../formats/merkle.js";
import { HANDOVER_TYPE, HEAD_TYPE, readEnvelope, readNote } from "../formats/signed.js";
import { Quorum } from "./quorum.js";

/** @import { Envelope } from "../../receiptlog.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { Tree } from "../formats/merkle.js" */
/** @import { Cosignatures } from "./quorum.js" */
/** @import { Trust } from "./trust.js" */
/** @typedef {{treeHead?: Envelope, checkpoint?: string}} SignedForms */
/** A checkpoint that comes alone has the time 0. @typedef {Tree & SignedForms & {time: number, superseded: boolean, signer: Key, cosigned: Cosignatures}} Head */
/** @typedef {Tree & {time: number, from: Key, to: Key}} Handover */

const MAX_HANDOVERS = 100;

/** A retired key signed beyond its handover, as its thief could. */
export class RetiredKeyError extends CheckFailedError {}

/** Never changes. */
export class Identity {
  /**
   * @param {Trust} trust @param {string} id
   * @param {Key[]} named the keys from which handovers are followed @param {Handover[]} handovers
   */
  constructor(trust, id, named, handovers = []) {
    this.trust = trust;
    this.id = id;
    this.named = named;
    /** @type {Handover[]} */
    this.handovers = [];
    const keys = [...named];
    for (const key of keys) { // which grows meanwhile
      for (const handover of handovers.filter(({ from, to }) => hasKey([from, to], key))) {
        if (this.#add(handover)) keys.push(...[handover.from, handover.to].filter((each) => !hasKey(keys, each)));
      }
    }
    this.current = keys.filter((key) => !this.retirement(key));
    if (this.current.length === 0) throw new CheckFailedError("The log’s key handovers contradict each other: they lead back to a retired key.");
    /** Has the current ones first. */
    this.keys = distinct([...this.current, ...keys]);
    const shared = keys.find((key) => hasKey(trust.issuerKeys, key));
    if (shared) throw new CheckFailedError(`The log’s ${keyName(shared)} is also given as an issuer’s, who could then sign any history. Give it only as the log’s key.`);
    this.quorum = new Quorum(trust.policy, [...keys, ...trust.issuerKeys], trust.clock);
  }

  /** Reports whether it is new. A log has one line of keys, along which its tree never shrinks. @param {Handover} handover */
  #add(handover) {
    const sharesEnd = (/** @type {Handover} */ known) => known.from.id === handover.from.id || known.to.id === handover.to.id;
    const takesBack = (/** @type {Handover} */ first, /** @type {Handover} */ next) => first.to.id === next.from.id && next.size < first.size;
    const rivals = this.handovers.filter((known) => sharesEnd(known) || takesBack(known, handover) || takesBack(handover, known));
    if (rivals.some((known) => known.from.id !== handover.from.id || known.to.id !== handover.to.id || !sameTree(known, handover))) {
      throw new CheckFailedError("The log’s key handovers contradict each other.");
    }
    return rivals.length === 0 && this.handovers.push(handover) > 0;
  }

  /** Gives the handover that retired a key. @param {Key} key */
  retirement(key) {
    return this.handovers.find(({ from }) => from.id === key.id);
  }

  /**
   * Gives this same identity if envelopes add nothing. To send a damaged one does no more than to leave it out.
   * @param {unknown} envelopes
   */
  async follow(envelopes) {
    const list = /** @type {Envelope[]} */ (Array.isArray(envelopes) ? envelopes : []);
    if (list.length > MAX_HANDOVERS) throw new CheckFailedError(`The log lists more than the ${MAX_HANDOVERS} key handovers that are followed.`);
    const handovers = await passing(list.map((envelope) => this.#openHandover(envelope)));
    const followed = new Identity(this.trust, this.id, this.named, [...this.handovers, ...handovers]);
    return followed.handovers.length > this.handovers.length ? followed : this;
  }

  /** @param {Envelope} envelope @returns {Promise<Handover | undefined>} */
  async #openHandover(envelope) {
    const { claims, logId, size, root, time, signers } = readEnvelope(envelope, HANDOVER_TYPE, "a key handover");
    const [from, to] = await Promise.all([parsePEM(claims.from), parsePEM(claims.to)]);
    return logId === this.id && from && to && from.id !== to.id && (await signers([from, to])).length === 2 ? { size, root, time, from, to } : undefined;
  }

  /**
   * Checks that a head's signed forms, of which one may be missing, are this log's and agree.
   * That a retired key's head is within its handover's history is for the caller to check.
   * @param {SignedForms} forms @returns {Promise<Head>}
   */
  async open({ treeHead, checkpoint }) {
    const dated = treeHead?.payload ? readEnvelope(treeHead, HEAD_TYPE, "the log’s tree head") : undefined;
    const note = checkpoint || !dated ? readNote(checkpoint) : undefined;
    const forms = present([dated, note]);
    const [first, ...others] = await Promise.all(forms.map((form) => form.signers(this.keys)));
    const [signer] = first;
    if (!signer || others.some((signers) => !hasKey(signers, signer))) {
      throw new CheckFailedError(`A head is not signed with the trusted log’s ${keyName(this.keys[0])}, so it is another log’s or a forgery, unless the log has changed its key since.`);
    }
    const stranger = forms.find(({ logId }) => logId !== this.id);
    if (stranger) throw new CheckFailedError(`A head is of the log ${quoted(stranger.logId)}, where ${quoted(this.id)} is expected.`);
    if (dated && note && !sameTree(dated, note)) throw new CheckFailedError("The log’s tree head and its checkpoint describe different trees.");
    const [{ size, root }] = forms;
    const handover = this.retirement(signer);
    if (handover && size >= handover.size && !sameTree(handover, { size, root })) {
      throw new RetiredKeyError(`The log’s retired ${keyName(signer)} signed a tree beyond its handover, so that key is misused.`);
    }
    const cosigned = await this.quorum.on(note);
    return { size, root, time: dated?.time ?? 0, superseded: Boolean(dated?.claims.superseded), treeHead: dated && treeHead, checkpoint: note?.text, signer, cosigned };
  }

  /** Is open for a head that the log gives as its newest, or once gave. @param {SignedForms} forms */
  async openCurrent(forms, { mayBeRetired = false } = {}) {
    const head = await this.open(forms);
    if (!head.time || !head.checkpoint) throw new CheckFailedError("The log’s answer lacks its tree head or its checkpoint.");
    if (!mayBeRetired && this.retirement(head.signer)) throw new CheckFailedError("The log’s answer is not signed with the log’s current key.");
    if (head.superseded) throw new CheckFailedError("The log showed an older state of itself as its newest.");
    return { ...head, checkpoint: head.checkpoint };
  }

  /** Passes over the heads that the log's keys did not sign. @param {SignedForms[]} list */
  openValid(list) {
    return passing(list.map((forms) => this.open(forms ?? {})));
  }

  /** Reports that the id is the one that logd derives from a key. @param {Key} key */
  derivesFrom(key) {
    return this.id === `receiptlog-${key.id.slice(0, 20)}`;
  }

  /** Says why, with the log not asked, a head may be the work of a thief of one of several named keys. @param {Head} head */
  doubtAbout({ signer }) {
    const mayBeNewer = this.current.some((key) => key.id !== signer.id && !this.derivesFrom(key));
    if (!mayBeNewer || (this.quorum.needsWitnesses && hasKey(this.named, signer))) return "";
    return `The log’s ${keyName(signer)} may have been retired for another of the keys that were given. Ask the log, or give only its current key.`;
  }
}
