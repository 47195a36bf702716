// Reads the heads that a log has kept. They are opened, and not yet joined to any other.

import { CheckFailedError, catching } from "../base/errors.js";
import { distinct } from "../base/lists.js";
import { boundOf, precedes } from "../trust/dates.js";

/** @import { Head, SignedForms } from "../trust/identity.js" */
/** @import { Session } from "./session.js" */
/** @typedef {SignedForms & {treeSize: number}} Kept */

const FIRST_PAGE = 16;
const FULL_PAGE = 256;
// These end a search for a quorum's head, as in the Go client.
const MAX_UNWITNESSED = 7 * 24 * 60;
const MAX_OUTWARD = 2048;

/** @param {unknown} list @param {number} most */
const keptIn = (list, most) => /** @type {Kept[]} */ (Array.isArray(list) ? list.slice(0, most).filter((kept) => kept?.treeSize >= 0) : []);

/** Gives, unopened, the kept heads that are larger than since. @param {Session} session @param {number} since @param {number} limit */
export async function keptAfter({ server }, since, limit) {
  /** @type {{checkpoints?: unknown}} */
  const { checkpoints } = await server.ask(`checkpoints?since=${since}&limit=${limit}`);
  return keptIn(checkpoints, limit).filter(({ treeSize }) => treeSize > since);
}

/**
 * Gives for each leaf the first kept head that covers it, and the first that a quorum cosigned too.
 * strangers are those that no trusted key signed.
 * @param {Session} session @param {number[]} indexes
 */
export async function keptCovering(session, indexes) {
  const { log } = session;
  const waiting = distinct(indexes).sort((a, b) => b - a);
  /** @type {{heads: Head[], strangers: Kept[]}} */
  const { heads, strangers } = { heads: [], strangers: [] };
  let [since, limit, unwanted] = [0, FIRST_PAGE, 0];
  while (waiting.length > 0 && unwanted < MAX_UNWITNESSED) {
    const from = Math.max(since, waiting[waiting.length - 1]);
    const page = await keptAfter(session, from, limit);
    for (const kept of page) {
      if (!(kept.treeSize > waiting[waiting.length - 1])) continue;
      const head = await catching(CheckFailedError, log.open(kept));
      if (head instanceof Error) strangers.push(kept);
      else heads.push(head);
      const wanted = !(head instanceof Error) && (!log.quorum.needsWitnesses || log.quorum.met(head.cosigned));
      unwanted = wanted ? 0 : unwanted + 1;
      while (wanted && head.size > waiting[waiting.length - 1]) waiting.pop();
    }
    if (page.length < limit) break;
    [since, limit] = [page[page.length - 1].treeSize, FULL_PAGE];
  }
  return { heads, strangers };
}

/** @param {Session} session @param {number} at @param {number} limit */
export async function keptAround({ server }, at, limit, side = "") {
  /** @type {{heads?: unknown}} */
  const { heads } = await server.ask(`heads?at=${new Date(at).toISOString()}&limit=${limit}${side}`);
  return keptIn(heads, 4 * (limit + 1));
}

/** Gives the nearest heads on both sides of a time and, further out, the first that bound it by themselves. @param {Session} session @param {number} at */
export async function headsAround(session, at) {
  const { log } = session;
  const nearest = await keptAround(session, at, 2);
  const heads = await log.openValid(nearest);
  const sides = /** @type {const} */ ([
    ["below", nearest.at(0), (/** @type {Head} */ head) => precedes(head, at, log.quorum)],
    ["above", nearest.at(-1), (/** @type {Head} */ head) => boundOf(at, [head], log.quorum, log.trust.clock.now()).after < Infinity],
  ]);
  for (const [side, start, wanted] of sides) {
    let from = start?.treeSize;
    for (let searched = 0; from !== undefined && !heads.some(wanted) && searched < MAX_OUTWARD; searched += FULL_PAGE) {
      const page = await keptAround(session, at, FULL_PAGE, `&${side}=${from}`);
      if (side === "below") page.reverse();
      heads.push(...(await log.openValid(page)).filter(wanted).slice(0, 1));
      from = page.length < FULL_PAGE ? undefined : page.at(-1)?.treeSize;
    }
  }
  return heads;
}
