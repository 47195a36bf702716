// The answer to a check, in words.

const FORMAT_NAMES = { "agent-custody": "an agent-custody receipt", "agent-receipts": "Agent Receipts", liyagent: "Liyagent receipts", agentics: "Agentics receipts", file: "a plain file" };
const MISSING_SHOWN = 20;
const UNCOVERED_SHOWN = 12;

function answerNodes(findings) {
  if (findings.byLines) return byLinesNodes(findings);
  const whole = findings.missing.length === 0;
  return [
    whole ? loggedVerdict(findings) : missingVerdict(findings),
    isPartlyCovered(findings.subject) && notice("warn", uncoveredWarning(findings.subject)),
    ...logWarnings(findings).map(({ tone, text }) => notice(tone, text)),
    ...witnessWarnings(findings.witnessing, findings.head).map((text) => notice("warn", text)),
    !whole && findings.subject.receipts.length > 1 && missingList(findings.missing),
    el("section", { class: "card columns" },
      el("div", {}, el("h3", {}, "What your browser checked"), points("good", whole ? loggedChecks(findings) : missingChecks(findings))),
      el("div", {}, el("h3", {}, "What it did not check"), points("quiet", unchecked(findings)))),
    whole && pathSection(findings),
    keepSection(findings, whole),
  ];
}

function byLinesNodes(findings) {
  return [
    verdict("quiet", "Check it with logctl", "The log holds lines of this file one by one. This page cannot tell whether any were cut, changed or added.",
      "This says nothing for or against the file.", subjectLine(findings.subject)),
    keepSection(findings, false),
  ];
}

function subjectLine({ format, fileName, empty, receipts }) {
  if (!fileName) return ["Checked: ", code(receipts[0].name)];
  if (empty) return `Checked: ${quoted(fileName)}, which is empty. If it should not be, get it again.`;
  const id = format !== "file" && receipts.length === 1 && receipts[0].name;
  return `Checked: ${quoted(fileName)}, read as ${FORMAT_NAMES[format]}${id ? `: ${quoted(id)}` : ""}.`;
}

const isPartlyCovered = ({ uncovered = [] }) => uncovered.length > 0;

function uncoveredWarning({ uncovered }) {
  const names = [...uncovered.slice(0, UNCOVERED_SHOWN).map((name) => quoted(name)), ...(uncovered.length > UNCOVERED_SHOWN ? ["more"] : [])];
  return `Neither the log nor a signature vouches for what this file says in ${listed(names)}. Do not rely on that.`;
}

const witnessNames = (cosignatures) => listed(cosignatures.map(({ witness }) => quoted(witness.name)));

// The sentence names only the witnesses who had signed by the time that it gives.
function loggedVerdict({ subject, time, logTime, timeIsKept, timeWitnesses, vouchers, witnessing }) {
  const several = subject.receipts.length > 1;
  const what = several ? `All ${numeral(subject.receipts.length)} receipts were` : `This ${subject.noun} was`;
  const witnesses = counted(timeWitnesses.length, "witness", "witnesses");
  const who = timeWitnesses.length > 0 ? `the log and ${witnesses}: ${witnessNames(timeWitnesses)}` : "the log alone";
  const whose = ["the log’s own", "the witness’s"][timeWitnesses.length] ?? "the witnesses’";
  const later = vouchers.filter((voucher) => !timeWitnesses.includes(voucher));
  const remarks = [
    `The time is ${whose} word.`,
    later.length > 0 && `${witnessNames(later)} vouched only later.`,
    logTime < time - CLOCK_SKEW && `The log itself dates it earlier, to ${moment(logTime)}.`,
    !timeIsKept && "The log has kept no earlier dated record of this yet, so it may have been there sooner.",
    vouchers.length > 0 && "Witnesses watch that the log never changes its past.",
    vouchers.length > 0 && (witnessing.given ? "You pinned the witnesses’ keys." : "Their keys came from the log, so who they are is the log’s word."),
    vouchers.length === 0 && witnessing.given && "None of the witnesses that you pinned vouches for it.",
  ];
  const lack = vouchers.length === 0 && witnessing.given ? "not witnessed" : isPartlyCovered(subject) && "not all that the file says";
  const [tone, title] = lack ? ["warn", `Logged, but ${lack}`] : ["good", "Logged"];
  return verdict(tone, title, [`${what} in the log by `, el("strong", {}, moment(time)), `, vouched for by ${who}.`], remarks.filter(Boolean).join(" "), subjectLine(subject));
}

// isAltered reports that the log holds a receipt's stated hash, but not its fields as they are here.
const isAltered = ({ places }) => Boolean(places.at(-1));

function missingVerdict({ subject, logged, missing, asOf }) {
  const total = subject.receipts.length;
  const when = `as of ${moment(asOf)}, by the log’s own signed word`;
  const line = subjectLine(subject);
  if (total > 1) {
    const altered = missing.filter(isAltered).length;
    const remark = altered > 0 && `${counted(altered, "receipt")} may have been changed after logging: the log holds the stated hash, but not these contents.`;
    if (logged.length === 0) return verdict("warn", "Not logged", `None of these ${numeral(total)} receipts is in the log ${when}.`, remark, line);
    return verdict("warn", "Not all logged", `${numeral(missing.length)} of these ${numeral(total)} receipts ${missing.length > 1 ? "are" : "is"} not in the log ${when}.`, remark, line);
  }
  if (isAltered(missing[0])) {
    return verdict("warn", "Not logged in this form", `The log holds the hash that this receipt states, but not these contents, ${when}.`, "The receipt may have been changed after it was logged.", line);
  }
  const advice = {
    hash: "If you have the receipt itself, choose that instead. The hash of a receipt’s file is not the hash under which the receipt is logged.",
    file: "A file that differs by a single byte is another file. It may also be in another log, or not be submitted yet.",
    receipt: "It may be in another log, not be submitted yet, or have been changed since.",
  };
  return verdict("warn", "Not logged", `This ${subject.noun} is not in the log ${when}.`, advice[subject.noun], line);
}

function missingList(missing) {
  const lines = missing.slice(0, MISSING_SHOWN).map((receipt) => `${quoted(receipt.name)}${isAltered(receipt) ? ": its hash is logged, but not these contents" : ""}`);
  return el("section", { class: "card" }, el("h3", {}, "Not in the log"), points("warn", lines),
    missing.length > MISSING_SHOWN && hint(`And ${numeral(missing.length - MISSING_SHOWN)} more. The command below checks them all.`));
}

// logWarnings lists the troubles that the log reports, the gravest first.
function logWarnings({ health, witnessing }) {
  const warning = (tone, title, text) => ({ tone, title, text });
  return [
    health.stopped && warning("bad", "Stopped", "This log has stopped. It takes nothing new, and may have lost entries."),
    witnessing.reports.some((report) => report.alarm) && warning("bad", "A witness disagrees", "The log reports that a witness claims to have seen another version of it."),
    health.trouble && !health.stopped && warning("warn", "Not taking entries", "The log cannot take new entries at the moment."),
    // A stopped log asks no witness, so it lacks a quorum however well they are.
    witnessing.lacksQuorum && !health.stopped && warning("warn", "No quorum of witnesses", "Too few of the log’s witnesses are answering, so its newest entries may rest on the log’s word alone."),
  ].filter(Boolean);
}

function witnessWarnings({ discounted, unreadable, witnesses }, head) {
  const clockIsBehind = witnesses.length > 0 && head.time > Date.now() + CLOCK_SKEW;
  return [
    clockIsBehind && `Your clock says ${moment(Date.now())}, and the log’s says ${moment(head.time)}. A witness’s signature is not counted if it is dated after yours.`,
    discounted > 0 && `Not counted: ${counted(discounted, "witness", "witnesses")} with the same key as the log or as another witness.`,
    unreadable > 0 && `Not counted: ${counted(unreadable, "witness", "witnesses")} with a kind of key that this page cannot check.`,
  ].filter(Boolean);
}

function keyOrigin({ settings, log }) {
  if (!settings.pin) return "the key that it showed just now";
  const origin = settings.texts.keySeen ? "the key that it showed when this copy was saved" : settings.saved ? "the key that is pinned in this copy" : "the key that you pinned";
  return log.handedOver ? `a key that took over, by signed handover, from ${origin}` : origin;
}

function loggedChecks(findings) {
  const { subject, log, head, vouchers } = findings;
  return [
    `A proof ties ${subject.receipts.length > 1 ? "each receipt" : `this ${subject.noun}`} to the whole log, which has ${entries(head.size)}.`,
    `The log ${quoted(log.id)} signed that, with ${keyOrigin(findings)}.`,
    ...vouchers.map(({ witness, time }) => `${quoted(witness.name)} signed the same history on ${moment(time)}.`),
  ];
}

function missingChecks(findings) {
  const { log, head, logged } = findings;
  return [
    `The log ${quoted(log.id)} signed this answer, with ${keyOrigin(findings)}.`,
    `The answer is recent, is to this very question, and covers ${entries(head.size)}.`,
    logged.length > 0 && "A proof ties each of the other receipts to the whole log.",
  ];
}

function unchecked({ subject, settings, missing }) {
  const lead = (words, rest) => [el("strong", {}, words), ` ${rest}`];
  return [
    missing.length > 0 && lead("The log’s search.", "The log’s entries were not read one by one. This “no” is the log’s signed word."),
    subject.format === "hash" && missing.length === 0 && lead("What the hash stands for.", "To check a receipt’s contents, choose the receipt itself."),
    subject.format === "file"
      ? lead("Who made it.", "Its author was not checked, nor whether what it says is true.")
      : lead("Who issued it.", "The issuer’s signature was not checked, nor whether what it says is true."),
    lead("Completeness.", "Other receipts, or other versions, may exist that you were not shown."),
    ["liyagent", "agentics"].includes(subject.format) && lead("The rest of the file.", "Only the receipts in it were looked up."),
    settings.served && lead("This page.", "It comes from the log, so it is only as honest as the log.").concat(" ", el("a", { href: "#keys" }, "Keep your own copy"), "."),
    !settings.served && !settings.pin && lead("Whose log this is.", "No key is pinned, so that rests on the log’s address."),
  ];
}

function keepSection(findings, whole) {
  const { subject, places, vouchers } = findings;
  const several = places?.length > 1;
  const downloads = whole && [
    el("h3", {}, "Keep the proof"),
    hint(`With the log’s key, ${several ? "the proofs still hold" : "the proof still holds"} if the log is gone. logctl reads proofs from the folder given as `, flag("--proofs"), "."),
    el("div", { class: "actions" }, button("download-proof", several ? "Download the proofs" : "Download the proof", async (onProgress) => download(await proofDownload(findings, onProgress)))),
    el("h3", {}, "Share this check"),
    hint(`The link holds only a hash${subject.receipts.length > 1 ? ", that of the receipt that was logged last" : ""}.`),
    copyable("link", "Copy link", shareLink(findings)),
  ];
  const policy = whole && vouchers.length > 0 && [
    hint("To require the same witnesses, download their policy and add ", flag(`--policy ${POLICY_FILE}`), "."),
    el("div", { class: "actions" }, button("download-policy", "Download the policy", () => download({ name: POLICY_FILE, content: policyText(findings) }))),
  ];
  const place = commandFileName(subject) ? "Run this in the file’s folder." : "logctl checks the file itself: put its name in place of FILE.";
  return el("section", { class: "card keep" }, downloads,
    el("h3", {}, "Repeat it without this page"),
    hint(place, subject.format !== "file" && [" To check the issuer’s signature too, add ", flag("--issuer-key"), " and the issuer’s key file."]),
    copyable("command", "Copy command", logctlCommand(findings)), policy);
}
