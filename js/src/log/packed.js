// The view of a log that a pack gives (docs/logctl.md, "pack").

import { HASH_BYTES } from "../base/bytes.js";
import { CheckFailedError, UnansweredError, catching } from "../base/errors.js";
import { distinct, groupBy, inParts, present } from "../base/lists.js";
import { earlier } from "../base/time.js";
import { hasKey } from "../formats/keys.js";
import { parseMarker } from "../formats/leaves.js";
import { HEAD_TYPE, readEnvelope } from "../formats/signed.js";
import { Timeline } from "../trust/dates.js";
import { weighLookups } from "./search.js";
import { SPAN_HEIGHT, Tiles } from "./tiles.js";
import { View } from "./view.js";

/** @import { Pack } from "../files/pack.js" */
/** @import { Head, Identity } from "../trust/identity.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { LiveView } from "./live.js" */
/** @import { Found } from "./search.js" */

const TILE_HEIGHT = 8;

const notInPack = () => new UnansweredError(
  "This pack has only the part of the log that its maker’s receipts, keys and question needed, and cannot answer this one. Ask for one that is made for it, or with “--scan”.",
);

/** @param {Pack} pack @param {Head} head */
function tilesIn({ levels, spans }, head) {
  if (!levels) return new Tiles(head, SPAN_HEIGHT, async (...span) => spans.get(span.join("/")) ?? Promise.reject(notInPack()));
  if (levels.some((hashes, level) => hashes.length !== Math.floor(head.size / 2 ** (TILE_HEIGHT * level)) * HASH_BYTES)) {
    throw new CheckFailedError("The pack does not have as many hashes as its head needs, so it was altered.");
  }
  const at = (/** @type {number} */ index, width = 0) => (index * 2 ** TILE_HEIGHT + width) * HASH_BYTES;
  return new Tiles(head, TILE_HEIGHT, async (level, index, width) => levels[level].subarray(at(index), at(index, width)));
}

export class PackedView extends View {
  /** @override */
  fromPack = true;
  /** Has, for a small pack, each hash that was looked up, with Infinity for an absent one. @type {Found | undefined} */
  #lookedUp;

  /**
   * With the live log's view, that log must stand by the pack's head.
   * @param {Pack} pack @param {Trust} trust @param {{since?: number, until?: number}} question
   * @param {{live?: LiveView, onProgress?: (part: number) => void}} options
   */
  static async open(pack, trust, { since, until }, { live, onProgress }) {
    const { logId } = readEnvelope(pack.log.treeHead, HEAD_TYPE, "the pack’s head");
    const log = live?.log ?? (await trust.identify(logId, pack.keys).follow(pack.log.handovers));
    const head = await log.openCurrent(pack.log, { mayBeRetired: Boolean(live) });
    const view = new PackedView(log, head, tilesIn(pack, head));
    view.onProgress = onProgress;
    view.anyHistory = live?.anyHistory ?? trust.whyAnyHistory(log, false);
    await (pack.levels ? view.scan() : view.#takeLookups(pack));
    await (live ? view.#holdTo(live) : view.#holdToSeen());
    await view.#takeHeads(pack);
    view.setBounds(since, until);
    return view;
  }

  /** @param {LiveView} live */
  async #holdTo(live) {
    await live.confirm([this.head]);
    [this.presence, this.doubt] = [live.presence, live.doubt];
    this.grownTo = live.head.size > this.head.size ? live.head.size : 0;
  }

  async #holdToSeen() {
    const { log, head } = this;
    this.doubt = log.doubtAbout(head);
    await this.confirm(log.handovers);
    const seen = log.trust.seen ? await log.open({ checkpoint: log.trust.seen }) : head;
    if (seen.size > head.size) this.grownTo = seen.size;
    else if ((await catching(UnansweredError, this.confirm([seen]))) && !log.quorum.needsWitnesses) this.doubt = "The pack has too little of the log to be compared with the checkpoint that was seen earlier.";
  }

  /** @override @param {{size: number, root: string}[]} heads */
  async confirm(heads) {
    if (heads.some(({ size }) => size > this.head.size)) throw new CheckFailedError("The pack’s head is older than one that it holds, so it hides entries.");
    await this.tiles.requireExtends(heads);
  }

  /** @param {Pack} pack */
  async #takeHeads(pack) {
    const { log, head } = this;
    const { quorum, trust } = log;
    const heads = [head, ...(await inParts(pack.heads, (forms) => log.open(forms), { onProgress: this.onProgress }))];
    await this.confirm(heads);
    // Here it is not the log that brings a head, and the thief of a retired key could choose its time.
    const counts = (/** @type {Head} */ { signer }) => !log.retirement(signer) || quorum.needsWitnesses || (trust.namesLog && hasKey(log.named, signer));
    if (!heads.every(counts)) this.undated = "Times that only a retired key of the log signed were not used. To take that key’s word, give it as the log’s.";
    this.heads = [...heads.map((each) => (counts(each) ? each : { ...each, time: 0 })), ...log.handovers.map((handover) => ({ ...handover, superseded: false, cosigned: [] }))];
    this.asOf.time = earlier(head.time, log.retirement(head.signer)?.time ?? 0);
    if (!quorum.needsWitnesses) return;
    const size = new Timeline(heads).largestCosigned(quorum);
    const met = quorum.lastMet(heads.filter((each) => each.size >= size));
    // A witness that is catching up cosigns a tree which is no longer the current one.
    this.asOf = { size, time: met && earlier(met, this.asOf.time) };
  }

  /** @param {Pack} pack */
  async #takeLookups({ lookups }) {
    const { id, quorum } = this.log;
    const lookedUp = (this.#lookedUp = new Map());
    for (const answers of lookups) {
      const { question, found, agreed } = await weighLookups(this.tiles, id, [this.head.signer, ...(quorum.needsWitnesses ? present(quorum.keys) : [])], answers);
      if (question.length === 0) throw new UnansweredError("This pack has lookups in place of the log’s entries, and no trusted key signed them. Check it with the trust file that it was made with.");
      if (quorum.needsWitnesses ? !quorum.metByKeys(agreed) : agreed.length === 0) this.unscanned = "This pack has lookups in place of the log’s entries, and no quorum of the trusted witnesses signed them.";
      for (const hash of question) lookedUp.set(hash, Math.min(found.get(hash) ?? Infinity, lookedUp.get(hash) ?? Infinity));
    }
    const markers = groupBy(present([...lookedUp.keys()].map(parseMarker)), ({ prefix }) => prefix);
    this.knownPositions = (/** @type {string} */ prefix) => distinct((markers.get(prefix) ?? []).map(({ position }) => position)).sort((a, b) => a - b);
  }

  /** What a small pack does not cover is unknown, not absent. @override @param {string[]} hashes */
  async find(hashes) {
    if (this.#lookedUp && !hashes.every((hash) => this.#lookedUp?.has(hash))) throw notInPack();
    return this.probe(hashes);
  }

  /** @override @param {string[]} hashes @returns {Promise<Found>} */
  async probe(hashes) {
    if (!this.#lookedUp) return this.findByScan(hashes);
    return new Map(hashes.map((hash) => /** @type {const} */ ([hash, this.#lookedUp?.get(hash) ?? Infinity])).filter(([, index]) => index < Infinity));
  }
}
