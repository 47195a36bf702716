// The steps in which a log grew, each at the time at which the log first signed that size.

import { groupBy, inParts, range } from "../src/base/lists.js";
import { keptAfter, keptAround } from "../src/log/history.js";

/** @import { Session } from "../src/log/session.js" */
/** @import { Head } from "../src/trust/identity.js" */
/** @typedef {{size: number, time: number}} Step */

const ALL_UP_TO = 512;
const SAMPLES = 48;

/** Takes every kept head of a young log. Of an old one it takes samples by size and by time, so that neither a burst nor a quiet spell moves a step. @param {Session} session @param {Head} head @returns {Promise<Step[]>} */
export async function readGrowth(session, head) {
  const kept = await keptAfter(session, 0, ALL_UP_TO);
  const sampled = kept.length === ALL_UP_TO;
  const heads = await session.log.openValid(sampled ? kept.slice(0, 1) : kept);
  const spread = (/** @type {number} */ from, /** @type {number} */ to) => range(1, SAMPLES).map((i) => Math.floor(from + ((to - from) * i) / SAMPLES));
  const [first, last] = [heads.at(0)?.time ?? head.time, heads.at(-1)?.time ?? 1];
  const more = [
    ...(sampled ? spread(0, head.size) : []).map((size) => () => keptAfter(session, size, 1)),
    ...(sampled ? spread(first, head.time) : []).map((time) => () => keptAround(session, time, 1)),
    // The newest head is signed afresh, so its time is not that of the last step.
    () => keptAround(session, Math.max(last - 1, 1), 2, `&above=${Math.max(head.size - 1, 0)}`),
  ];
  heads.push(...(await session.log.openValid((await inParts(more, (ask) => ask(), { size: 6 })).flat())), head);
  const bySize = groupBy(heads.filter(({ size, time }) => time && size > 0 && size <= head.size), ({ size }) => size);
  const steps = [...bySize].map(([size, forms]) => ({ size, time: Math.min(...forms.map(({ time }) => time)) })).sort((a, b) => b.size - a.size);
  // A tree was there by the time of any larger one.
  let latest = head.time;
  return steps.map(({ size, time }) => ({ size, time: (latest = Math.min(latest, time)) })).reverse();
}
