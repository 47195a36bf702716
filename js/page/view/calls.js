// A set's calls, as a timeline and as a table with the failures first.

import { distinct, groupBy, largest } from "../../src/base/lists.js";
import { moment, numeral, shortened } from "../../src/base/words.js";
import { amountOf } from "../../src/verify/result.js";
import { button, el, hint, svg } from "./dom.js";

/** @import { Call, Report, Verdict } from "../../receiptlog.js" */
/** @import { Tone } from "./dom.js" */
/** rank is lower for what is worse. @typedef {Partial<Call> & {report: Report, rank: number, problem: string}} Row */

const PAGE = 100;
const MAX_LANES = 8;
const COLUMNS = 200;

/** Has the worst first. @type {Map<Verdict, [Tone, string]>} */
const VERDICTS = new Map([
  ["NOT VERIFIED", ["bad", "Not verified"]],
  [null, ["quiet", "Could not check"]],
  ["PARTLY CHECKED", ["warn", "Partly checked"]],
  ["LOGGED", ["good", "Logged"]],
  ["VERIFIED", ["good", "Verified"]],
]);

/** @param {Verdict} verdict */
export const shownAs = (verdict) => /** @type {[Tone, string]} */ (VERDICTS.get(verdict));
/** @param {Row} row */
const timeOf = ({ time, loggedBy }) => (time ?? loggedBy)?.getTime() ?? 0;

/** A chain passes or fails as a whole, so the receipts at which it fails come first. @param {Report} report @returns {Row[]} */
function rowsOf(report) {
  const failures = report.checks.filter(({ status }) => status === "fail");
  const unsigned = failures.some(({ name }) => name === "receipt signatures");
  /** @type {Partial<Call>[]} */
  const calls = report.calls.length > 0 ? report.calls : [{ path: report.path }];
  return calls.map((call) => {
    const isAt = calls.length === 1 || failures.some(({ position }) => position === call.position) || (unsigned && call.tool === undefined);
    const problem = failures.length === 0 || calls.length === 1 ? "" : isAt ? "It fails here" : `With its ${report.format === "agent-receipts" ? "chain" : "file"}`;
    return { ...call, report, problem, rank: 2 * [...VERDICTS.keys()].indexOf(report.verdict) + (failures.length > 0 && !isAt ? 1 : 0) };
  });
}

/** @param {Report[]} reports @param {boolean} dated whether to say by when each was logged */
export function callsSection(reports, dated) {
  const rows = reports.flatMap(rowsOf).map((row) => (dated ? row : { ...row, loggedBy: undefined })).sort((a, b) => a.rank - b.rank || timeOf(a) - timeOf(b) || Number(a.position) - Number(b.position));
  const counts = [...groupBy(rows, ({ report }) => report.verdict)].map(([verdict, some]) => `${numeral(some.length)} ${shownAs(verdict)[1].toLowerCase()}`);
  const headings = ["Verdict", "Time (UTC)", "Tool", "Outcome", "Signer", "Receipt or file", "Logged by (UTC)"];
  const body = el("tbody", {});
  const showMore = () => {
    body.append(...rows.slice(body.children.length, body.children.length + PAGE).map((row) => rowNode(row, headings)));
    more.hidden = body.children.length === rows.length;
  };
  const more = button("more-calls", "Show more", showMore);
  showMore();
  return el("section", { class: "card" }, el("h3", {}, `${amountOf(reports).words}: ${counts.join(", ")}`),
    timeline(rows.filter(timeOf)),
    el("div", { class: "scrolls" }, el("table", { id: "calls", class: "calls" }, el("thead", {}, el("tr", {}, headings.map((heading) => el("th", { scope: "col" }, heading)))), body)),
    el("div", { class: "actions" }, more),
    hint("The time, tool and outcome are the signer’s word. They are left out for a receipt whose signature failed."));
}

/** @param {Row} row @param {string[]} headings */
function rowNode({ report, problem, time, tool = "", outcome = "", signer, position, path = "", loggedBy }, headings) {
  const [tone, title] = shownAs(report.verdict);
  const stamp = (/** @type {Date | undefined} */ at) => at && el("time", {}, at.toISOString().slice(0, 19).replace("T", " "));
  const name = report.format === "agent-receipts" ? `${shortened(report.id, 40)}, no.\u00a0${numeral(position ?? 0)}` : `${shortened(path.slice(-60))}${position ? `, no.\u00a0${numeral(position)}` : ""}`;
  const cells = [[title, problem && el("small", {}, problem)], stamp(time), shortened(tool, 60), shortened(outcome, 30), signer ?? (tool && "not checked"), name, stamp(loggedBy)];
  return el("tr", { class: tone }, cells.map((cell, i) => el("td", { "data-label": headings[i], class: ["", "", "tool", "outcome", "", "name", ""][i] }, cell)));
}

/** Has a lane for each chain, or else each signer. @param {Row[]} rows */
function timeline(rows) {
  if (rows.length < 2) return undefined;
  const [start, end] = [-largest(rows.map((row) => -timeOf(row))), largest(rows.map(timeOf))];
  const laneOf = (/** @type {Row} */ { report, signer }) => (report.format === "agent-receipts" ? shortened(report.id, 40) : (signer ?? "others"));
  const named = distinct(rows.map(laneOf));
  const lanes = groupBy(rows, (row) => (named.length <= MAX_LANES || named.slice(0, MAX_LANES - 1).includes(laneOf(row)) ? laneOf(row) : "others"));
  const column = (/** @type {Row} */ row) => Math.round((end > start ? (timeOf(row) - start) / (end - start) : 0.5) * COLUMNS);
  // The worst are drawn last, and so on top.
  const ticks = (/** @type {Row[]} */ lane) => [...groupBy(lane, ({ report }) => shownAs(report.verdict)[0])].reverse()
    .map(([tone, some]) => svg("path", { class: tone, d: distinct(some.map(column)).map((x) => `M${x} 0V10`).join("") }));
  return el("div", { id: "timeline", class: "chart timeline", role: "img", "aria-label": `A timeline from ${moment(start)} to ${moment(end)}` },
    [...lanes].map(([name, lane]) => [el("span", {}, name), svg("svg", { viewBox: `0 0 ${COLUMNS} 10`, preserveAspectRatio: "none" }, ticks(lane))]),
    el("div", { class: "times" }, el("span", {}, moment(start)), el("span", {}, moment(end))));
}
