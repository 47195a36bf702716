// How a log and its witnesses stand now. Sizes, times and cosignatures are verified; the troubles are the log's own report.

import { catching } from "../src/base/errors.js";
import { MAX_AGE, SECOND } from "../src/base/time.js";
import { readNote } from "../src/formats/signed.js";
import { LiveView } from "../src/log/live.js";
import { RefusedError } from "../src/log/server.js";
import { Session } from "../src/log/session.js";
import { Witnesses, anyListed } from "../src/log/witnesses.js";
import { SettingError } from "./settings.js";

/** @import { Refusal } from "../src/log/server.js" */
/** @import { Group } from "../src/trust/policy.js" */
/** @import { Settings } from "./settings.js" */
/** @typedef {Awaited<ReturnType<typeof readStanding>>} Standing */

/** @param {Group} group @returns {number[]} */
const membersIn = (group) => (typeof group === "number" ? [group] : group.members.flatMap(membersIn));

/** Any answer will do, so a witness need not allow this page's origin. @param {string} url */
const answers = (url) => fetch(url, { mode: "no-cors", cache: "no-store", signal: AbortSignal.timeout(3 * SECOND) }).then(() => true, () => false);

/** @param {Settings} settings */
export async function readStanding({ url, trust }) {
  if (!url) throw new SettingError("Give the log’s address.");
  const session = await Session.open(url, { attempts: 1 }, trust);
  return session.withKeys(async () => {
    const { log, server } = session;
    const witnesses = new Witnesses(session);
    const [ready] = await Promise.all([catching(RefusedError, server.ask("ready")), witnesses.ask()]);
    if (ready instanceof Error && (ready.status !== 503 || !ready.refusal.error)) throw ready;
    /** @type {Refusal} */
    const trouble = ready instanceof Error ? ready.refusal : {};
    const view = new LiveView(session, witnesses, await session.current());
    // A stopped log may have lost the leaves that would join it to a larger head.
    await view.confirm(witnesses.heads.filter(({ size }) => view.presence === "answered" || size <= view.head.size));

    const pinned = trust.policy.witnesses.length > 0;
    const quorum = pinned ? log.quorum : await anyListed(witnesses.reports, log);
    const heads = await Promise.all(witnesses.heads.map(async ({ size, checkpoint }) => ({ size, times: await quorum.on(readNote(checkpoint)) })));
    const keyOf = (/** @type {string | undefined} */ vkey) => vkey?.split("+").slice(2).join("+").slice(2);
    const rows = await Promise.all(quorum.witnesses.map(async ({ name, vkey, url: address }, i) => {
      const report = witnesses.reports.find((each) => keyOf(each.vkey) === keyOf(vkey.text));
      const [newest] = heads.filter(({ times }) => times[i]).map(({ size, times }) => ({ size, time: times[i] })).sort((a, b) => b.size - a.size || b.time - a.time);
      const away = address !== undefined && !witnesses.answering.has(address) && !(await answers(address));
      const never = !vkey.key ? "its kind of key is checked only by logctl" : !quorum.keys[i] ? "its key is the log’s or an issuer’s" : pinned && !membersIn(trust.policy.quorum).includes(i) ? "it is no part of the quorum" : "";
      return { name, vkey: vkey.text, report, newest, away, never, live: Boolean(newest) && !away && !report?.error && !report?.alarm && Date.now() - newest.time <= MAX_AGE };
    }));
    const others = witnesses.reports.filter((report) => !rows.some((row) => row.report === report));
    return { session, view, trouble, pinned, rows, others, hasQuorum: pinned ? quorum.canBeMet && quorum.enough((i) => rows[i].live) : witnesses.reports.length === 0 || witnesses.logHasQuorum };
  });
}
