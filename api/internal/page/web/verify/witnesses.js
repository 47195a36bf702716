// Who counts as a witness, and what each has cosigned (c2sp.org/tlog-cosignature).

const MAX_WITNESSES = 96;

// askWitnesses returns the witnesses that count, the log's unverified reports on its own,
// and the newest heads that it has cosignatures for. Keys that the reader gave replace the log's.
async function askWitnesses(log, givenKeys) {
  const answer = await log.ask("witnesses");
  const reports = await Promise.all(answer.witnesses.slice(0, MAX_WITNESSES).map(async (report) => ({
    ...report,
    vkey: await parseVerifierKey(report.vkey),
    unreadable: Boolean(report.vkey),
    head: report.checkpoint ? await log.openHead({ checkpoint: report.checkpoint }) : null,
  })));
  const heads = reports.map((report) => report.head);
  if (reports.length > 0) {
    const response = await request(log.url, "checkpoint");
    if (response.status !== 503) heads.push(await log.openHead({ checkpoint: requireOK(response).text }));
  }

  const given = givenKeys.length > 0;
  const vkeys = given ? givenKeys : reports.map((report) => report.vkey).filter(Boolean);
  // One key is one witness under however many names, and a key of the log's is none.
  const independent = vkeys.filter(({ key }) => !log.keys.some((own) => own.id === key.id));
  const witnesses = [...Map.groupBy(independent, ({ key }) => key.id).values()].map((aliases) => ({ ...aliases[0], aliases }));
  return {
    witnesses,
    given,
    reports,
    heads: heads.filter(Boolean),
    lacksQuorum: reports.length > 0 && answer.quorum !== true,
    discounted: vkeys.length - witnesses.length,
    unreadable: given ? 0 : reports.filter((report) => report.unreadable && !report.vkey).length,
  };
}

// cosignedAt returns when a witness cosigned a head, if it did, and throws if any cosignature in its name is false.
async function cosignedAt(witness, { note }) {
  let time;
  for (const { name, key } of witness.aliases) {
    for (const signature of note.signaturesOf(name, await keyHash(name, COSIGNING_KEY, key))) {
      const seconds = signature.length === 72 ? new DataView(signature.buffer).getBigUint64(0) : 0n;
      if (seconds === 0n || !(await key.verifies(signature.subarray(8), `cosignature/v1\ntime ${seconds}\n`, note.body))) {
        throw new Refuted(`The log showed a false signature in the name of the witness ${quoted(name)}.`);
      }
      time ??= Number(seconds) * SECOND;
    }
  }
  return time;
}

// cosignaturesOn lists {witness, head, time} for a head, less those dated in the future.
async function cosignaturesOn(head, witnesses) {
  const all = await Promise.all(witnesses.map(async (witness) => ({ witness, head, time: await cosignedAt(witness, head) })));
  return all.filter(({ time }) => time <= Date.now() + CLOCK_SKEW);
}
