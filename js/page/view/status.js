// The status view, which asks the log again for as long as it is shown.

import { UnansweredError, catching } from "../../src/base/errors.js";
import { present } from "../../src/base/lists.js";
import { CLOCK_SLACK, MINUTE, SECOND } from "../../src/base/time.js";
import { day, duration, entries, moment, numeral, printable, quoted } from "../../src/base/words.js";
import { hasKey } from "../../src/formats/keys.js";
import { describeLog } from "../../src/verify/verify.js";
import { readGrowth } from "../growth.js";
import { readStanding } from "../standing.js";
import { keyOrigin } from "./answer.js";
import { byId, code, el, facts, failure, hint, nodesOf, notice, svg, verdict } from "./dom.js";

/** @import { Step } from "../growth.js" */
/** @import { Settings } from "../settings.js" */
/** @import { Standing } from "../standing.js" */
/** @import { Child, Tone } from "./dom.js" */
/** @import { SettingsForm } from "./keys.js" */

const REFRESH = 5 * SECOND;
/** After this long with no answer, the last one is no longer shown as the present. */
const STALE = 20 * SECOND;

export class StatusView {
  #form;
  /** Changes whenever the view is shown or left, which ends the asking for the time before. */
  #visit = 0;
  #answeredAt = 0;
  /** Is when the card at the top was made, or 0 if that card cannot grow stale. */
  #shownAt = 0;
  /** @type {Child[]} */
  #details = [];
  /** @type {{size: number, at: number, steps: Step[]} | undefined} */
  #growth;

  /** @param {SettingsForm} form */
  constructor(form) {
    this.#form = form;
    setInterval(() => this.#tick(), SECOND);
    document.addEventListener("visibilitychange", () => this.#tick());
  }

  hide() {
    this.#visit++;
  }

  async show() {
    const visit = ++this.#visit;
    [this.#answeredAt, this.#shownAt, this.#details, this.#growth] = [0, 0, [], undefined];
    this.#render(el("div", { class: "card", role: "status" }, "Asking the log…", el("progress", { "aria-label": "Asking the log" })));
    for (let first = true; visit === this.#visit; first = false) {
      const card = first || !document.hidden ? await this.#ask(visit) : undefined;
      if (card && visit === this.#visit) this.#render(card);
      if (first && visit === this.#visit) card?.focus();
      await new Promise((resolve) => setTimeout(resolve, REFRESH));
    }
  }

  /** @param {number} visit */
  async #ask(visit) {
    try {
      const settings = await this.#form.current();
      const standing = await readStanding(settings);
      const { session, view: { head } } = standing;
      const known = this.#growth && (this.#growth.size === head.size || Date.now() - this.#growth.at < MINUTE) ? this.#growth : undefined;
      const steps = known?.steps ?? (await catching(UnansweredError, readGrowth(session, head)));
      const details = await detailNodes(standing, steps instanceof Error ? undefined : steps, settings, this.#form.isAsSaved());
      if (visit !== this.#visit) return undefined;
      this.#growth = known ?? (steps instanceof Error ? undefined : { size: head.size, at: Date.now(), steps });
      [this.#answeredAt, this.#shownAt, this.#details] = [Date.now(), Date.now(), details];
      return statusVerdict(standing);
    } catch (error) {
      if (visit === this.#visit) [this.#shownAt, this.#details] = [0, []];
      return error instanceof UnansweredError ? verdict("bad", "Not answering", error.message, "This page keeps asking.") : failure(error);
    }
  }

  /** Leaves what has not changed in place, so that it keeps the focus and the selection. @param {HTMLElement} card */
  #render(card) {
    const region = byId("status");
    const nodes = /** @type {Node[]} */ (nodesOf([card, this.#details]));
    nodes.forEach((node, i) => (region.children[i] ? region.children[i].isEqualNode(node) || region.children[i].replaceWith(node) : region.append(node)));
    while (region.children.length > nodes.length) region.lastChild?.remove();
    this.#tick();
  }

  #tick() {
    const age = Date.now() - this.#answeredAt < 2 * SECOND ? "just now" : `${duration(Date.now() - this.#answeredAt)} ago`;
    byId("status-age").textContent = this.#answeredAt ? `The log last answered ${age}. It is asked every ${duration(REFRESH)}.` : "";
    if (!this.#shownAt || Date.now() - this.#shownAt <= STALE) return;
    [this.#shownAt, this.#details] = [0, []];
    this.#render(verdict("quiet", "No recent answer", "What the log last said is too old to show.", "This page keeps asking."));
  }
}

/** @param {Standing} standing */
function statusVerdict({ trouble, view, pinned, rows, hasQuorum }) {
  const stopped = trouble.stopped === true;
  const [first, ...more] = present(/** @type {(false | undefined | "" | [Tone, string, string])[]} */ ([
    stopped && ["bad", "Stopped", "This log has stopped. It takes nothing new, and may have lost entries."],
    view.witnesses.reports.some(({ alarm }) => alarm) && ["bad", "A witness disagrees", "The log reports that a witness claims to have seen another version of it."],
    trouble.disabled && ["warn", "Disabled", "Its administrator has disabled this log. It takes nothing new, and its proofs stay readable."],
    trouble.overQuota && ["warn", "Past its quota", "This log takes nothing new until next month, or until its quota is raised. Its proofs stay readable."],
    trouble.error && !stopped && !trouble.disabled && !trouble.overQuota && ["warn", "Not taking entries", "The log cannot take new entries at the moment."],
    !trouble.error && view.presence !== "answered" && ["warn", "Not signing", "The log signs no search now, so what it shows could be old."],
    // A stopped log asks no witness, so it lacks a quorum however well they are.
    !hasQuorum && !stopped && (pinned
      ? ["warn", "Not witnessed", "Too few of the witnesses that you trust are cosigning this log now."]
      : ["warn", "No quorum of witnesses", "Too few of the log’s witnesses are answering, so its newest entries may rest on its word alone."]),
  ]));
  if (first) return verdict(...first, ...more.map(([, , text]) => text), trouble.error && `The log says: ${quoted(trouble.error, 600)}`);
  return verdict("good", "Running", `The log takes entries${rows.length > 0 ? `, and enough of ${pinned ? "your" : "its"} witnesses are cosigning` : ""}.`);
}

/** @param {Standing} standing @param {Step[] | undefined} steps @param {Settings} settings @param {boolean} saved */
async function detailNodes({ session, view: { log, head }, pinned, rows, others }, steps, settings, saved) {
  const described = await describeLog(log);
  const untied = session.state.listed.filter((key) => !hasKey(log.keys, key));
  const caption = pinned ? "Only the witnesses that you trust count."
    : rows.length + others.length === 0 ? "This log has no witnesses, so nobody else keeps it to one history."
      : "A witness signs the log only if nothing that it saw before has changed. These keys came from the log, so who holds them is its word.";
  return [
    head.time > Date.now() + CLOCK_SLACK && notice("warn", `Your clock says ${moment(Date.now())}, and the log’s says ${moment(head.time)}. A cosignature is not counted if it is dated after yours.`),
    el("section", { class: "card" }, facts([["Log id", printable(log.id)], ["Entries", numeral(head.size)], ["Last signed", moment(head.time)]], "figures")),
    el("section", { class: "card" }, el("h2", {}, "Growth"), steps ? growthChart(steps, head) : hint("The log did not show its history."),
      untied.length > 0 && hint("Records that only the log’s other key signed are left out until a handover ties that key to this one, so earlier growth may be drawn late.")),
    el("section", { class: "card" }, el("h2", {}, "Witnesses"), rows.map((row) => witnessRow(row, head.size)),
      others.map((report) => witnessRow({ name: String(report.vkey ?? report.name).split("+")[0], vkey: String(report.vkey ?? ""), report, never: pinned ? "you do not trust it" : "it has no key of its own that is checked here" }, head.size)), hint(caption)),
    el("section", { class: "card" }, el("h2", {}, "The log’s keys"), hint(`The log signs with ${keyOrigin(described, settings, saved)}.`), facts([
      ["Verifier key", code(described.verifierKey)],
      ["Key id", code(log.current[0].id)],
      ...untied.map(({ id }) => /** @type {[string, Child]} */ (["Also listed, but tied to that key by no handover yet", code(id)])),
      ...log.handovers.map(({ from, time, size }) => /** @type {[string, Child]} */ ([`Retired on ${moment(time)}, at ${entries(size)}`, code(from.id)])),
    ])),
  ];
}

/** @param {Step[]} known @param {Step} head */
function growthChart(known, head) {
  if (head.size === 0) return hint("The log is empty.");
  const steps = known.at(-1)?.size === head.size ? known : [...known, head];
  const [start, end] = [steps[0].time, Math.max(head.time, steps[0].time + 1)];
  // Steps, since a slope would show growth while the log was idle.
  const curve = `M0 100${steps.map(({ size, time }) => `H${(((time - start) / (end - start)) * 100).toFixed(2)}V${(100 - (size / head.size) * 100).toFixed(2)}`).join("")}H100`;
  const label = end - start > 48 * 60 * MINUTE ? day : moment;
  return [
    el("div", { class: "chart", role: "img", "aria-label": `From ${entries(steps[0].size)} on ${label(start)} to ${numeral(head.size)} on ${label(steps[steps.length - 1].time)}` },
      el("div", { class: "sizes" }, el("span", {}, numeral(head.size)), el("span", {}, "0")),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("path", { class: "area", d: `${curve}V100H0Z` }), svg("path", { class: "curve", d: curve })),
      el("div", { class: "times" }, el("span", {}, label(start)), el("span", {}, label(end)))),
    hint("Entries over time, from records that the log signed. The times are its own word."),
  ];
}

/** @param {Pick<Standing["rows"][0], "name" | "vkey" | "report" | "never"> & Partial<Standing["rows"][0]>} row @param {number} size */
function witnessRow({ name, vkey, report, newest, away, never, live }, size) {
  const behind = size - (newest?.size ?? 0);
  const [[tone, standing]] = present(/** @type {(false | undefined | "" | [Tone, string])[]} */ ([
    report?.alarm && ["bad", "Disagrees"],
    never && ["quiet", "Not counted"],
    !newest && ["warn", "No signature seen"],
    behind < 0 && ["bad", `Has seen ${entries(-behind)} more`],
    // A busy log is always a little ahead of its witnesses.
    behind > 0 && [live && Date.now() - Number(newest?.time) < MINUTE ? "quiet" : "warn", `${entries(behind)} behind`],
    live ? ["good", "Up to date"] : ["warn", "Not signing"],
  ]));
  return el("div", { class: "witness" },
    el("div", { class: "row" }, el("strong", {}, printable(name)), el("span", { class: `badge ${tone}` }, standing)),
    never && hint(`It does not count, since ${never}.`),
    newest && hint(`Last signed on ${moment(newest.time)}, at ${entries(newest.size)}.`),
    away && hint("It does not answer at its address."),
    report?.error && hint(`The log reports: ${quoted(report.error, 300)}`),
    vkey && code(printable(vkey)));
}
