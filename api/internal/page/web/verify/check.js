// The check itself: is a subject in the log, by when, and on whose word?

// An older signed "absent" could be a replay from before the logging.
const MAX_AGE = 10 * MINUTE;
const KEPT_HEADS_TRIED = 16;

// check returns its findings, or throws Unanswered or Refuted. Everything in them
// is tied by proofs to one head, the log's newest.
async function check(subject, log, settings, onProgress) {
  // These come before the lookup, so that an honest lookup is never older than they are.
  const [health, witnessing] = await Promise.all([log.health(), askWitnesses(log, settings.witnessKeys)]);
  const ofLines = subject.lines ? [subject.lines.slot, ...subject.lines.leaves] : [];
  const leaves = [...new Set([...subject.receipts.flatMap((receipt) => receipt.needs.flat()), ...ofLines])];
  const lookup = await (health.stopped ? log.lookUpStopped(leaves) : log.lookUp(leaves));
  const { head } = lookup;

  const claimed = new Map(leaves.map((leaf, i) => [leaf, lookup.indexes[i]]));
  if (subject.lines && isLoggedByLines(subject, claimed)) return { subject, log, byLines: true };
  const placeOf = (choices) => choices.map((leaf) => ({ leaf, index: claimed.get(leaf) })).find(({ index }) => index !== null);
  const receipts = subject.receipts.map((receipt) => ({ ...receipt, places: receipt.needs.map(placeOf) }));
  const missing = receipts.filter((receipt) => !receipt.places.every(Boolean));
  const logged = receipts.filter((receipt) => receipt.places.every(Boolean));
  if (missing.length > 0) requireSoundAbsence(lookup, health, witnessing);
  await log.proveAll(receipts.flatMap((receipt) => receipt.places).filter(Boolean), head, onProgress);

  // A stopped log may have lost the leaves that would join it to a larger head.
  const witnessed = witnessing.heads.filter(({ size }) => !health.stopped || size <= head.size);
  await Promise.all(witnessed.map((other) => log.join(other, head)));

  const findings = { subject, settings, log, health, witnessing, head, asOf: lookup.time, logged, missing };
  if (logged.length === 0) return findings;
  const places = [...new Map(logged.flatMap((receipt) => receipt.places).map((place) => [place.leaf, place])).values()];
  const last = places.reduce((a, b) => (b.index > a.index ? b : a));
  return { ...findings, places, last, path: await log.prove(last, head), ...(await dateLeaf(findings, last.index, witnessed)) };
}

function requireSoundAbsence({ head, time }, health, witnessing) {
  if (health.stopped) throw new Unanswered("The log has stopped and may have lost entries, so it cannot say that something is not in it. Ask its operator.");
  if (Date.now() - time > MAX_AGE || time - Date.now() > CLOCK_SKEW) {
    throw new Unanswered(`The log’s answer is dated ${moment(time)}, and your clock says ${moment(Date.now())}. One of them is wrong, so the answer may be out of date.`);
  }
  if (witnessing.heads.some(({ size }) => size > head.size)) {
    throw new Unanswered("The log searched fewer entries than it has already shown to a witness. Try again, and tell its operator if this persists.");
  }
}

// dateLeaf returns a time by which a leaf was logged, the witnesses who had signed by then, the
// log's own time, all who vouch for the leaf, and the best head to put in a proof file.
async function dateLeaf({ log, head, witnessing, health }, index, witnessed) {
  const kept = (await log.keptHeads(index, KEPT_HEADS_TRIED)).filter(({ size }) => size <= head.size);
  const covering = [...kept, ...witnessed.filter(({ size }) => size > index), head];
  const cosigned = new Map(await Promise.all(covering.map(async (each) => [each, await cosignaturesOn(each, witnessing.witnesses)])));
  const earliestFirst = [...cosigned.values()].flat().sort((a, b) => a.time - b.time);
  const vouchers = witnessing.witnesses.map((witness) => earliestFirst.find((cosignature) => cosignature.witness === witness)).filter(Boolean);

  const first = kept[0] ?? head;
  const logTime = Math.ceil(first.time / SECOND) * SECOND;
  // A log can sign any date, so its own counts only if no witness vouches. The last
  // cosignature counts, so that no single witness can make the time earlier.
  const dating = kept.map((each) => cosigned.get(each)).find((cosignatures) => cosignatures.length > 0) ?? vouchers;
  const time = dating.length > 0 ? Math.max(...dating.map((cosignature) => cosignature.time)) : logTime;
  const timeWitnesses = vouchers.filter((voucher) => voucher.time <= time);

  // Offline, logctl knows only the key that it is given. A stopped log proves only its newest head.
  const usable = covering.filter((each) => each.current && (!health.stopped || each.size === head.size));
  const proofHead = usable.reduce((best, each) => (cosigned.get(each).length > cosigned.get(best).length ? each : best), head);
  await Promise.all([first, proofHead, ...vouchers.map((voucher) => voucher.head)].map((each) => log.join(each, head)));
  return { time, logTime, timeIsKept: kept.length > 0, timeWitnesses, vouchers, proofHead };
}
