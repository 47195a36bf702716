// Gathers cosigned checkpoints, from the log and from the policy's witnesses.

import { decodeText, sha256 } from "../base/bytes.js";
import { CheckFailedError, InputError, UnansweredError, catching } from "../base/errors.js";
import { distinct, present } from "../base/lists.js";
import { SECOND } from "../base/time.js";
import { parseVerifierKey } from "../formats/keys.js";
import { readNote } from "../formats/signed.js";
import { RetiredKeyError } from "../trust/identity.js";
import { Quorum } from "../trust/quorum.js";

/** @import { Head, Identity } from "../trust/identity.js" */
/** @import { Server } from "./server.js" */
/** @import { Session } from "./session.js" */
/** Is the log's unsigned word on one of its witnesses. @typedef {{name?: string, vkey?: string, checkpoint?: string, error?: string, alarm?: boolean}} WitnessReport */

const MAX_LISTED = 128;
const WITNESS_TIMEOUT = 3 * SECOND;
const QUORUM_WAIT = 5 * SECOND;
const QUORUM_PAUSE = 250;

/** Gives the quorum that any one of the log's own witnesses meets. @param {WitnessReport[]} reports @param {Identity} log */
export async function anyListed(reports, log) {
  const vkeys = present(await Promise.all(reports.map(({ vkey }) => parseVerifierKey(vkey))));
  // One key is one witness, under however many names.
  const witnesses = vkeys.filter(({ key }, i) => key && vkeys.findIndex((other) => other.key?.id === key.id) === i).map((vkey) => ({ name: vkey.name, vkey }));
  return new Quorum({ witnesses, quorum: { threshold: 0, members: [] } }, [...log.keys, ...log.trust.issuerKeys], log.trust.clock);
}

/** @param {Server} server */
export async function askReports(server) {
  /** @type {{witnesses?: WitnessReport[], quorum?: boolean}} */
  const { witnesses, quorum } = await server.ask("witnesses");
  return { reports: Array.isArray(witnesses) ? witnesses.slice(0, MAX_LISTED).map((report) => report ?? {}) : [], quorum: quorum === true };
}

export class Witnesses {
  #session;
  #gaveUp = false;
  /** Are signed by the log, and not yet joined to any other. @type {Head[]} */
  heads = [];
  /** @type {WitnessReport[]} */
  reports = [];
  /** Is the log's word that enough of its own witnesses answer. */
  logHasQuorum = false;
  /** Has, by URL, the witnesses that showed a checkpoint when last asked. @type {Map<string, Server>} */
  answering = new Map();

  /** @param {Session} session */
  constructor(session) {
    this.#session = session;
  }

  /** Whoever does not answer is passed over, since that shows nothing. */
  async ask() {
    const { server, log } = this.#session;
    const urls = distinct(present(log.quorum.witnesses.map(({ url }) => url)));
    const [listed, ...notes] = await Promise.all([
      catching(UnansweredError, askReports(server)),
      catching(UnansweredError, server.bytes("checkpoint", { attempts: 1 }).then(decodeText)),
      ...urls.map((url) => catching(InputError, catching(UnansweredError, this.#askWitness(url)))),
    ]);
    if (!(listed instanceof Error)) [this.reports, this.logHasQuorum] = [listed.reports, listed.quorum];
    for (const checkpoint of distinct([...notes, ...this.reports.map((report) => report.checkpoint)])) {
      if (typeof checkpoint === "string" && !this.heads.some((head) => head.checkpoint === checkpoint)) await this.#take(checkpoint);
    }
  }

  /** @param {string} url */
  async #askWitness(url) {
    const witness = this.#session.server.other(`${url.replace(/\/+$/, "")}/${await sha256(this.#session.log.id)}`);
    this.answering.delete(url);
    const note = decodeText(await witness.bytes("checkpoint", { timeout: WITNESS_TIMEOUT }));
    this.answering.set(url, witness);
    return note;
  }

  /** @param {string} checkpoint */
  async #take(checkpoint) {
    const { log } = this.#session;
    const head = await catching(CheckFailedError, log.open({ checkpoint }));
    if (!(head instanceof Error)) this.heads.push(head);
    // A thief of the key can sign such a tree. But if a witness saw it, the log has handed over at an earlier one to be rid of entries.
    if (head instanceof RetiredKeyError && (await log.quorum.on(readNote(checkpoint))).some(Boolean)) throw head;
  }

  /**
   * Asks again until met, for witnesses that are a moment behind the log. After one wait in vain, it waits no more.
   * @param {() => boolean} met @param {() => Promise<void>} [askMore]
   */
  async until(met, askMore) {
    const { quorum, trust: { clock } } = this.#session.log;
    for (const deadline = clock.now() + QUORUM_WAIT; quorum.needsWitnesses && !this.#gaveUp && !met(); ) {
      await this.#session.server.sleep(QUORUM_PAUSE);
      await this.ask();
      await askMore?.();
      this.#gaveUp = !met() && clock.now() >= deadline;
    }
  }
}
