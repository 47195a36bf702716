// The status view. Sizes, times and cosignatures are verified; the troubles are the log's own report.

const CHART_POINTS = 48;

async function statusNodes(log, settings) {
  const [health, witnessing] = await Promise.all([log.health(), askWitnesses(log, settings.witnessKeys)]);
  const head = await log.newest();
  const [history, standings] = await Promise.all([sampleHistory(log, head), witnessStandings(log, head, witnessing, health)]);
  return [
    statusVerdict(health, witnessing, standings),
    ...witnessWarnings(witnessing, head).map((text) => notice("warn", text)),
    el("section", { class: "card" }, facts([["Log id", log.id], ["Entries", numeral(head.size)], ["Last signed", moment(head.time)]], "figures")),
    el("section", { class: "card" }, el("h2", {}, "Growth"), growthChart(history, head)),
    el("section", { class: "card" }, el("h2", {}, "Witnesses"), standings.map(witnessRow), hint(witnessCaption(witnessing))),
    el("section", { class: "card" }, el("h2", {}, "The log’s keys"), hint(`The log signs with ${keyOrigin({ settings, log })}.`), facts([
      ["Verifier key", code(log.vkey)],
      ["Key id", code(log.keys[0].id)],
      ...log.merelyListed.map(({ id }) => ["Also listed, but tied to that key by no handover yet", code(id)]),
      ...log.keys.slice(1).map(({ id, retiredAt }) => [`Retired on ${moment(retiredAt.time)}, at ${entries(retiredAt.size)}`, code(id)]),
    ])),
  ];
}

function statusVerdict(health, witnessing, standings) {
  const [warning, ...more] = logWarnings({ health, witnessing });
  const report = health.trouble && `The log says: ${quoted(health.trouble, 600)}`;
  if (warning) return verdict(warning.tone, warning.title, warning.text, ...more.map(({ text }) => text), report);
  // A disabled tenant is ready too, so this must not promise that entries are taken.
  const sentence = `The log reports no trouble${witnessing.reports.length > 0 ? ", and that enough of its witnesses answer" : ""}.`;
  if (witnessing.given && !standings.some(({ newest }) => newest)) {
    return verdict("warn", "Running, but not witnessed", "The log shows no signature from any witness that you pinned.", sentence);
  }
  return verdict("good", "Running", sentence);
}

// sampleHistory takes every kept head of a young log, and some from across an old one.
async function sampleHistory(log, head) {
  let kept = await log.keptHeads(0, CHART_POINTS);
  if (kept.length === CHART_POINTS) {
    const sizes = Array.from({ length: CHART_POINTS }, (_, i) => Math.floor((head.size / CHART_POINTS) * i));
    kept = (await inTurns(sizes, (since) => log.keptHeads(since, 1))).flat();
  }
  return [...kept.filter(({ size }) => size <= head.size), head].sort((a, b) => a.time - b.time);
}

function growthChart(history, head) {
  if (head.size === 0) return hint("The log is empty.");
  const [start, end] = [history[0].time, history.at(-1).time];
  // Steps, since a slope would show growth while the log was idle.
  const steps = history.map(({ size, time }) => `H${(((time - start) / (end - start || 1)) * 100).toFixed(2)}V${(100 - (size / head.size) * 100).toFixed(2)}`);
  const curve = `M0 100${steps.join("")}H100`;
  const label = end - start > 48 * 60 * MINUTE ? day : moment;
  const description = `From ${entries(history[0].size)} on ${label(start)} to ${numeral(head.size)} on ${label(end)}`;
  return [
    el("div", { class: "chart", role: "img", "aria-label": description },
      el("div", { class: "sizes" }, el("span", {}, numeral(head.size)), el("span", {}, "0")),
      svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("path", { class: "area", d: `${curve}V100H0Z` }), svg("path", { class: "curve", d: curve })),
      el("div", { class: "times" }, el("span", {}, label(start)), el("span", {}, label(end)))),
    hint("Entries over time, from records that the log signed. The times are its own word."),
  ];
}

async function witnessStandings(log, head, witnessing, health) {
  const reportOn = (witness) => witnessing.reports.find(({ vkey }) => vkey?.key.id === witness.key.id);
  const counting = await Promise.all(witnessing.witnesses.map(async (witness) => {
    const cosignatures = (await Promise.all(witnessing.heads.map((each) => cosignaturesOn(each, [witness])))).flat();
    const [newest] = cosignatures.sort((a, b) => b.head.size - a.head.size || b.time - a.time);
    if (newest && (!health.stopped || newest.head.size <= head.size)) await log.join(newest.head, head);
    return { name: witness.name, vkey: witness.text, report: reportOn(witness), newest, lag: lagOf(newest, head, reportOn(witness)?.error) };
  }));
  const others = witnessing.reports.filter((report) => !counting.some((row) => row.report === report));
  return [...counting, ...others.map((report) => ({ name: report.vkey?.name ?? report.name, vkey: report.vkey?.text, report, lag: ["quiet", "Not counted"] }))];
}

function witnessRow({ name, vkey, report, newest, lag: [tone, lag] }) {
  return el("div", { class: "witness" },
    el("div", { class: "row" }, el("strong", {}, printable(String(name))), el("span", { class: `badge ${report?.alarm ? "bad" : tone}` }, report?.alarm ? "Disagrees" : lag)),
    newest && hint(`Last signed ${ago(newest.time)}, at ${entries(newest.head.size)}.`),
    report?.error && hint(`The log reports: ${quoted(report.error, 300)}`),
    vkey && code(vkey));
}

function lagOf(newest, head, failing) {
  if (!newest) return ["warn", "No signature seen"];
  const behind = head.size - newest.head.size;
  if (behind < 0) return ["bad", `Has seen ${entries(-behind)} more`];
  if (behind === 0) return failing ? ["warn", "Not signing"] : ["good", "Up to date"];
  // A busy log is always a little ahead of its witnesses.
  return [!failing && Date.now() - newest.time < MINUTE ? "quiet" : "warn", `${entries(behind)} behind`];
}

function witnessCaption({ given, reports }) {
  if (given) return "Only the witnesses that you pinned count.";
  if (reports.length === 0) return "This log has no witnesses, so nobody else keeps it to one history.";
  return "A witness signs the log only if nothing that it saw before has changed. These keys came from the log, so who holds them is the log’s word.";
}
