// One tree of a log, from a live log or a pack. All that it gives is tied to its head.

import { UnansweredError } from "../base/errors.js";
import { coalesced } from "../base/lists.js";
import { entries, numeral } from "../base/words.js";
import { Timeline, boundOf } from "../trust/dates.js";
import { MAX_SCANNED, Scan } from "./search.js";

/** @import { Bound } from "../trust/dates.js" */
/** @import { Head, Identity } from "../trust/identity.js" */
/** @import { Found } from "./search.js" */
/** @import { Tiles } from "./tiles.js" */
/** @typedef {{index: number, holds?: string}} Slot */

export class View {
  /** Says how the log has shown that it stands by the head now, if it has. @type {"answered" | "stopped" | "copy" | "not asked"} */
  presence = "not asked";
  fromPack = false;
  /** Is a larger size that the log is known to have. */
  grownTo = 0;
  /** Are of the question's times. @type {{since?: Bound, until?: Bound}} */
  bounds = {};
  // Each is empty, or says why an absence is only the log's word, why it may be another history's, or why nothing is sure.
  unscanned = "";
  anyHistory = "";
  doubt = "";
  /** Is empty, or says why leaves may be older than its heads show. */
  undated = "";
  /** Date its leaves. @type {Pick<Head, "size" | "time" | "superseded" | "cosigned">[]} */
  heads = [];
  /** Is set once every leaf was read. @type {Scan | undefined} */
  scanned;
  /** @type {((part: number) => void) | undefined} */
  onProgress;
  /** @type {Promise<Scan> | undefined} */
  #scan;

  /** @param {Identity} log @param {Head} head @param {Tiles} tiles */
  constructor(log, head, tiles) {
    this.log = log;
    this.head = head;
    this.tiles = tiles;
    /** Is when the tree was the whole log, as far as the trust can tell. Its time is 0 if no quorum says so. */
    this.asOf = { size: head.size, time: head.time };
    this.findByScan = coalesced(async (hashes) => (await this.scan()).find(hashes), Infinity);
  }

  async scan() {
    if (this.head.size > MAX_SCANNED) throw new UnansweredError(`This needs every entry of the log, which has more than the ${numeral(MAX_SCANNED)} that are read here. Use logctl.`);
    return (this.scanned = await (this.#scan ??= Scan.of(this.tiles, this.onProgress)));
  }

  /** Gives where hashes first occur. The others are absent. @param {string[]} hashes @returns {Promise<Found>} */
  find(hashes) {
    return this.findByScan(hashes);
  }

  /** Is find, where any occurrence will do. @param {string[]} hashes */
  locate(hashes) {
    return this.find(hashes);
  }

  /** Throws if what the view lacks may only have been logged after it. */
  requireUpToDate() {
    if (!this.fromPack && this.grownTo > 0) throw new UnansweredError(`This address serves a copy that ends at ${entries(this.head.size)}, and the log has grown since. Ask the log, or a newer copy.`);
  }

  /** Places a question's times among the leaves, by the heads that were taken. @param {number | undefined} since @param {number | undefined} until */
  setBounds(since, until) {
    const bound = (/** @type {number | undefined} */ at) => (at ? boundOf(at, this.heads, this.log.quorum, this.log.trust.clock.now()) : undefined);
    this.bounds = { since: bound(since), until: bound(until) };
  }

  /** Is find, where no verdict rests on what is not found. @param {string[]} hashes */
  probe(hashes) {
    return this.find(hashes);
  }

  /** Is set by a view that cannot be asked about any position of a trail, and lists those that it can. @type {((prefix: string) => number[]) | undefined} */
  knownPositions;

  /** Gives where each slot first occurs, and the leaf after it, which is absent while the slot ends the log. @param {string[]} hashes @returns {Promise<(Slot | undefined)[]>} */
  async slots(hashes) {
    const found = await this.find(hashes);
    return Promise.all(hashes.map(async (hash) => {
      const index = found.get(hash);
      return index === undefined ? undefined : { index, holds: await this.tiles.leaf(index + 1) };
    }));
  }

  /** Requires heads to be of the view's history. @param {Head[]} heads */
  confirm(heads) {
    return this.tiles.requireExtends(heads);
  }

  /** Gives the times of leaves. A view that can get more heads does so for these. @type {(indexes: number[]) => Promise<Timeline>} */
  date = async () => new Timeline(this.heads);
}
