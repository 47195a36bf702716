// By when a logged item existed, and whether a quorum vouches for it (docs/trust.md, "Time").

import { CLOCK_SLACK, SECOND, earlier, hasCome } from "../base/time.js";
import { duration, listed, moment, quoted } from "../base/words.js";
import { earliest } from "../trust/quorum.js";

/** @import { Timeline } from "../trust/dates.js" */
/** @import { Findings, Place, Run } from "./findings.js" */

const QUORUM = "witness quorum";
const DELAY = "logged within the allowed delay";

/** Gives who cosigned a leaf, and the time that counts for it, which may be 0. @param {Run} run @param {Timeline} timeline @param {Omit<Place, "leaf">} place */
export function existence({ log: { quorum, trust, handovers } }, timeline, { index = Infinity, proof }) {
  const known = timeline.of(index);
  const cosigned = earliest(known.cosigned, proof?.cosigned ?? []);
  // The thief of a retired key could choose the time on a proof.
  const logged = earlier(known.logged, proof && !handovers.some(({ from }) => from.id === proof.signer.id) ? proof.time : 0);
  return { cosigned, by: quorum.needsWitnesses ? quorum.firstMet(cosigned) : hasCome(logged, trust.clock.now()) ? logged : 0 };
}

/** @param {Run} run @param {Timeline} timeline @param {Findings} findings */
export function checkQuorumAndDelay(run, timeline, findings) {
  const { log: { quorum }, view, question: { maxDelay } } = run;
  const dated = findings.logged ? findings.places.map((place) => ({ ...place, ...existence(run, timeline, place) })) : [];
  if (quorum.needsWitnesses && findings.logged) {
    const stored = dated.find(({ proof }) => proof?.checkpoint && !quorum.met(proof.cosigned));
    const lacking = dated.find(({ by }) => !by);
    const all = quorum.witnesses.map((_, i) => Number(dated.every(({ cosigned }) => cosigned[i])));
    if (stored?.proof) findings.fail(QUORUM, `The stored proof is ${quorum.describe(stored.proof.cosigned)}. Ask for one that the witnesses have cosigned.`);
    else if (!lacking) findings.pass(QUORUM, `${listed(quorum.names(all).map((name) => quoted(name))) || "A quorum of witnesses"} cosigned the same history.`);
    else if (view && !view.fromPack) findings.error = `This is logged, but has no quorum yet: it is ${quorum.describe(lacking.cosigned)}. Try again later.`;
    else findings.fail(QUORUM, `This is ${quorum.describe(lacking.cosigned)}. Ask for evidence that the witnesses have cosigned.`);
  }
  const delays = dated.flatMap(({ leaf: { times = [0], position }, by }) => times.map((time) => ({ time, position, delay: time && by ? by - time : NaN })));
  // A cosignature's time is cut to the second.
  const postdated = delays.find(({ delay }) => delay < -Math.min((maxDelay ?? Infinity) + SECOND, CLOCK_SLACK));
  const falseTime = postdated && `A receipt is dated ${moment(postdated.time)}, ${duration(-postdated.delay)} after it was logged, so its time is false or a clock is wrong.`;
  if (!maxDelay) return void (falseTime && findings.notes.push(falseTime));
  if (findings.error || !findings.logged) return;
  const late = delays.find(({ delay }) => delay > maxDelay);
  if (falseTime) findings.fail(DELAY, falseTime, postdated.position);
  else if (late && view?.undated && !view.fromPack) findings.error = view.undated;
  else if (late) findings.fail(DELAY, `A receipt is dated ${moment(late.time)}, but is first shown to exist ${duration(late.delay)} later. It was backdated, or logged late.`, late.position);
  else if (delays.some(({ delay }) => Number.isNaN(delay))) findings.doubt(DELAY, "The delay is unknown: it states no time with a zone, or nobody vouches for when it was logged.");
  else findings.pass(DELAY, `It was logged within ${duration(maxDelay)} of its own time.`);
}
