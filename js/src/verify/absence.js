// As of when a view shows that the log lacked something (docs/trust.md, "As of when").

import { MAX_AGE, hasCome } from "../base/time.js";
import { duration, entries, moment } from "../base/words.js";
import { Timeline } from "../trust/dates.js";

/** @import { View } from "../log/view.js" */
/** @import { Question } from "./question.js" */
/** stale is empty, or says why the moment does not answer the question. @typedef {{size: number, time: number, stale: string}} Moment */

/** @param {Question} question @param {View} view @returns {Moment} */
export function absenceAsOf(question, view) {
  const { since, until, to } = question;
  const { quorum, trust: { clock } } = view.log;
  if (until) {
    const { after = Infinity, afterTime = 0 } = view.bounds.until ?? {};
    if (after < Infinity) return { size: after, time: afterTime, stale: "" };
    const who = quorum.needsWitnesses ? "No quorum of witnesses" : "No head";
    return { ...view.asOf, stale: until > clock.now() ? "The period has not ended yet, so more may be logged in it." : `${who} shows how large the log was after ${moment(until)}.` };
  }
  if (to !== undefined) return { size: to, time: 0, stale: whyNotAtSize(to, view) };
  return { ...view.asOf, stale: whyNotNow(question, view) || (since && view.asOf.time < since ? "The evidence is from before the period began." : "") };
}

/** Words the moment of an answer that is not about the present. @param {Question} question @param {View | undefined} view */
export function pastMoment({ until, to }, view) {
  if (until) return moment(until);
  if (view?.fromPack && (to ?? view.asOf.size) === view.asOf.size) return moment(view.asOf.time);
  return to === undefined ? "" : `the time when the log had ${entries(to)}`;
}

/** @param {number} size @param {View} view */
function whyNotAtSize(size, { log: { quorum }, head, heads, bounds }) {
  if (size < (bounds.since?.before ?? 0)) return "The period is empty: the log had outgrown that size before it began.";
  if (size > head.size) return `The log shows only ${entries(head.size)}.`;
  // Leaves that no quorum has cosigned may be another history's, made up to fill the range.
  return quorum.needsWitnesses && size > 0 && !quorum.met(new Timeline(heads).of(size - 1).cosigned) ? `No quorum of witnesses has cosigned the log’s first ${entries(size)}.` : "";
}

/** @param {Question} question @param {View} view */
function whyNotNow({ maxAge }, { log, asOf, presence, fromPack, grownTo }) {
  const now = log.trust.clock.now();
  const age = now - asOf.time;
  // An old pack, put in place of the receipts, would hide a cut.
  if (fromPack && grownTo > 0 && (!maxAge || presence !== "not asked")) return `This pack is as of ${moment(asOf.time)}, and the log has grown since. To accept that moment, name it.`;
  if (fromPack) {
    const accepted = presence === "answered" || maxAge || age <= MAX_AGE;
    return accepted ? "" : `This pack is as of ${moment(asOf.time)}, which its maker chose, so it would hide what was logged in the ${duration(age)} since. Choose a period, or accept that moment.`;
  }
  if (presence === "stopped") return "The log has stopped signing, and may have lost entries. Ask its operator.";
  if (!asOf.time) return "No quorum of witnesses says how large the log is. Try again later.";
  if (!hasCome(asOf.time, now)) return `The log’s newest head is dated ${moment(asOf.time)}, and your clock says ${moment(now)}. One of them is wrong.`;
  const whose = log.quorum.needsWitnesses ? "The newest quorum of cosignatures" : "The log’s newest head";
  return age > (maxAge ?? MAX_AGE) ? `${whose} is ${duration(age)} old, so it could hide what was logged since. Check your clock, or try again later.` : "";
}

/** Says how a pack falls short of what was asked. It then fails, where a live log would get another try. @param {Question} question @param {View} view */
export function packShortfall({ to = 0, from, until, maxAge = Infinity }, { log, asOf, bounds }) {
  const now = log.trust.clock.now();
  if (log.quorum.needsWitnesses && !asOf.time) return "The pack has no quorum of the trusted witnesses’ cosignatures. Ask for one that is made with your trust file.";
  if (!hasCome(asOf.time, now)) return "The pack’s head is dated in the future. Check your clock.";
  const short = Math.max(to, from) > asOf.size || (until && bounds.until?.after === Infinity) || now - asOf.time > maxAge;
  return short ? `The pack is as of ${moment(asOf.time)}, which is earlier than was asked about, so it would hide what was logged since. Ask for a newer one.` : "";
}
