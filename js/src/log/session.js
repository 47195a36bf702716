// A log over HTTP, held to its keys and to one history.

import { randomHash } from "../base/bytes.js";
import { CheckFailedError, InputError, UnansweredError, catching } from "../base/errors.js";
import { coalesced, present, remembered } from "../base/lists.js";
import { entries, numeral } from "../base/words.js";
import { isKeyName, parsePEM } from "../formats/keys.js";
import { sameTree } from "../formats/merkle.js";
import { weighLookups } from "./search.js";
import { RefusedError, Server, isAuthentic } from "./server.js";
import { SPAN_HEIGHT, Tiles } from "./tiles.js";

/** @import { ConnectOptions, Envelope } from "../../receiptlog.js" */
/** @import { Bytes } from "../base/bytes.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { Tree } from "../formats/merkle.js" */
/** @import { Head, Identity, SignedForms } from "../trust/identity.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @typedef {Tree & {checkpoint?: string}} Seen */
/** Is shared by a session's calls. listed has all the keys that the log publishes. @typedef {{log: Identity, listed: Key[], isCopy: boolean, newest?: Seen, joins: Map<string, Promise<void>>}} State */

const MAX_SPANS = 4096;

/** @param {Server} server */
async function askKeys(server, query = "") {
  /** @type {{log?: unknown, keys?: {publicKeyPem?: string}[], handovers?: unknown, copy?: unknown}} */
  const { log: id, keys, handovers, copy } = await server.ask(`.well-known/agent-custody-log.json${query}`);
  const listed = await Promise.all((Array.isArray(keys) ? keys.slice(0, 256) : []).map((key) => parsePEM(key?.publicKeyPem)));
  if (!isKeyName(id) || !listed[0]) throw new UnansweredError("This address does not publish a log’s name and key. Check the address.", { status: 200 });
  return { id, listed: present(listed), handovers, isCopy: copy === true };
}

/** @param {Seen} known @param {Seen} shown */
export const shrunk = (known, shown) => new CheckFailedError(
  `The log shows ${entries(shown.size)} as its newest state, though it has signed one of ${numeral(known.size)}.`, present([known.checkpoint, shown.checkpoint]),
);

export class Session {
  /** @param {Server} server @param {State} state */
  constructor(server, state) {
    this.server = server;
    this.state = state;
  }

  /** @param {string} url @param {ConnectOptions} options @param {Trust} trust */
  static async open(url, options, trust) {
    const server = new Server(url, options, trust.clock);
    if (!trust.namesLog && !isAuthentic(server.url)) throw new InputError("A key cannot be learnt safely over plain HTTP. Use the log’s https:// address, or give its key.");
    const { id, listed, handovers, isCopy } = await askKeys(server);
    const log = await trust.identify(id, listed, server.url).follow(handovers);
    return new Session(server, { log, listed, isCopy, joins: new Map(), newest: trust.seen ? await log.open({ checkpoint: trust.seen }) : undefined });
  }

  get log() {
    return this.state.log;
  }

  /** @param {AbortSignal | undefined} signal */
  until(signal) {
    return new Session(this.server.until(signal), this.state);
  }

  /**
   * Runs work again if a check failed and the log has handed over to another key meanwhile.
   * @template T @param {() => Promise<T>} work
   */
  async withKeys(work) {
    const before = this.log;
    const result = await catching(CheckFailedError, work());
    if (!(result instanceof CheckFailedError)) return result;
    // The query gets past a shared cache, which may keep the list of keys for minutes.
    const published = await catching(UnansweredError, askKeys(this.server, `?at=${randomHash()}`));
    if (!(published instanceof Error)) {
      const followed = await this.log.follow(published.handovers);
      if (followed.handovers.length > this.log.handovers.length) Object.assign(this.state, { log: followed, listed: published.listed });
    }
    if (this.log === before) throw result;
    return work();
  }

  /** @param {Seen} tree */
  tilesOf(tree) {
    const spans = coalesced(async (names) => {
      const list = names.map((name) => name.split("/").map(Number));
      const bytes = await this.server.bytes("spans", { body: { spans: list } });
      let end = 0;
      return new Map(names.map((name, i) => [name, bytes.subarray(end, (end += list[i][2] * 32))]));
    }, MAX_SPANS);
    return new Tiles(tree, SPAN_HEIGHT, async (...span) => /** @type {Bytes} */ ((await spans([span.join("/")])).get(span.join("/"))));
  }

  /**
   * Opens a head that the log gives as its newest. It must be no smaller than any that was seen before it was asked for.
   * @param {SignedForms} forms @param {Seen | undefined} floor
   */
  async openCurrent(forms, floor) {
    const head = await this.log.openCurrent(forms);
    const larger = [...this.log.handovers, floor].find((known) => known && known.size > head.size);
    if (larger) throw shrunk(larger, head);
    return head;
  }

  /**
   * Holds a head to all that were seen, and remembers it. before is a tree that it is known to extend.
   * @param {Head} head @param {Tiles} tiles @param {Tree} [before]
   */
  async accept(head, tiles, before) {
    for (let known = this.state.newest; ; known = this.state.newest) {
      // A handover may be news even if the tree is not.
      await tiles.requireExtends(this.#unjoinedHandovers(head));
      if (known && !sameTree(known, head) && !(before && sameTree(known, before))) await this.#join(known, head, tiles);
      if (known && known.size > head.size) return;
      if (known === this.state.newest) break;
    }
    this.state.newest = head;
    for (const handover of this.#unjoinedHandovers(head)) this.state.joins.set(handover.from.id, Promise.resolve());
  }

  /** @param {Tree} head */
  #unjoinedHandovers(head) {
    return this.log.handovers.filter(({ from, size }) => size <= head.size && !this.state.joins.has(from.id));
  }

  /** Appends that arrive together share a head, and so share this. @param {Seen} known @param {Head} head @param {Tiles} tiles */
  async #join(known, head, tiles) {
    const pair = known.root + head.root;
    const prove = () => (known.size > head.size ? this.tilesOf(known).requireExtends([head]) : tiles.requireExtends([known]));
    const isShared = this.state.joins.has(pair);
    const joining = remembered(this.state.joins, pair, prove).finally(() => this.state.joins.delete(pair));
    // Another call's failure may be only its own signal.
    await (isShared ? joining.catch(prove) : joining);
  }

  /** Gives the newest head. A log that is there now shows it by signing a lookup of a random hash. */
  async current() {
    const [floor, question] = [this.state.newest, [randomHash()]];
    /** @type {Promise<SignedForms & {signature?: Envelope}> | undefined} */
    const asked = this.state.isCopy ? undefined : this.server.ask("lookup", { body: { leafHashes: question } });
    const lookup = asked && (await catching(RefusedError, asked));
    if (lookup instanceof RefusedError && lookup.status !== 503) throw lookup;
    const answer = lookup instanceof RefusedError ? undefined : lookup;
    const head = await this.openCurrent(answer ?? (await this.server.ask("head")), floor);
    const tiles = this.tilesOf(head);
    if (answer) await this.requireLookup(tiles, answer.signature, question);
    await this.accept(head, tiles);
    /** @type {"answered" | "stopped" | "copy"} */
    const presence = this.state.isCopy ? "copy" : answer ? "answered" : "stopped";
    // A log that is only busy may have signed nothing, but has lost nothing either.
    const busy = lookup instanceof RefusedError && !lookup.stopped ? lookup.message : "";
    return { head, tiles, presence, busy };
  }

  /** @param {Tiles} tiles @param {Envelope | undefined} envelope @param {string[]} question */
  async requireLookup(tiles, envelope, question) {
    const { found, agreed } = await weighLookups(tiles, this.log.id, this.log.current, [envelope], question);
    if (agreed.length === 0) throw new CheckFailedError("The log’s search result is false: it is not signed with its current key, or is for another question, or its entries disprove it.");
    return found;
  }

  /** Requires heads, which the log signed earlier, to be in the history that it shows now. @param {Seen[]} heads @param {Tiles} tiles */
  async confirm(heads, tiles) {
    const newest = heads.some(({ size }) => size > tiles.tree.size) ? (await this.current()).tiles : tiles;
    const larger = heads.find(({ size }) => size > newest.tree.size);
    if (larger) throw shrunk(larger, newest.tree);
    await newest.requireExtends(heads);
  }
}
