// The log as an issuer uses it.

import { CheckFailedError, InputError, NotWitnessedError, UnansweredError, refuseUnknown } from "./base/errors.js";
import { MAX_AGE } from "./base/time.js";
import { verifierKey } from "./formats/keys.js";
import { markerPrefix } from "./formats/leaves.js";
import { isSize } from "./formats/merkle.js";
import { appendAll, requireHash } from "./log/append.js";
import { LiveView } from "./log/live.js";
import { SERVER_OPTIONS } from "./log/server.js";
import { Session } from "./log/session.js";
import { trailEntries, trailLength } from "./log/trails.js";
import { TRUST_OPTIONS, loadTrust } from "./trust/trust.js";

/** @import { CallOptions, ConnectOptions, Log, Proof } from "../receiptlog.js" */

/** @param {ConnectOptions} options @returns {Promise<Log>} */
export async function connect(options) {
  refuseUnknown(options, [...TRUST_OPTIONS, ...SERVER_OPTIONS, "token", "allowHttp"]);
  const trust = await loadTrust(options);
  const shared = await Session.open(options.url ?? trust.listedURL() ?? "", options, trust);
  if (!shared.log.quorum.canBeMet) throw new InputError(shared.log.quorum.doubt);
  let currentKey = "";

  /** @template T @param {CallOptions} call @param {string[]} names its other options @param {(session: Session) => Promise<T>} work */
  async function run(call, names, work) {
    refuseUnknown(call, [...names, "signal"]);
    try {
      return await work(shared.until(call.signal));
    } finally {
      currentKey = await verifierKey(shared.log.id, shared.log.current[0]);
    }
  }

  /** @template T @param {CallOptions} call @param {(view: LiveView) => Promise<T>} work */
  const read = (call, work, names = /** @type {string[]} */ ([])) => run(call, names, (session) => session.withKeys(async () => work(await LiveView.open(session))));

  /** @type {Log["head"]} */
  const head = (call = {}) => run(call, [], async (session) => {
    const { size, root, treeHead, checkpoint } = (await session.withKeys(() => session.current())).head;
    return { treeSize: size, rootHash: root, treeHead, checkpoint };
  });
  await head({ signal: options.signal });

  return {
    id: shared.log.id,
    get verifierKey() {
      return currentKey;
    },
    get checkpoint() {
      return shared.state.newest?.checkpoint ?? "";
    },
    head,
    append: (leaf, call = {}) => run(call, ["slot", "trail", "witnessed"], async (session) => {
      const [proof] = await appendAll(session, [{ leaf, slot: call.slot, trail: call.trail }], call.witnessed);
      return proof;
    }),
    appendBatch: (entries, call = {}) => run(call, ["witnessed"], (session) => appendAll(session, entries, call.witnessed)),
    proof: async (leafHash, call = {}) => {
      const hash = requireHash(leafHash, "A leaf hash");
      return read(call, (view) => proofIn(view, hash));
    },
    slot: async (slot, call = {}) => {
      const hash = requireHash(slot, "A slot");
      return read(call, async (view) => sure(view, (await view.slots([hash]))[0]?.holds ?? null));
    },
    trailLength: async (trail, call = {}) => {
      const id = requireHash(trail, "A trail’s id");
      return read(call, (view) => soundLength(view, id));
    },
    trail: async (trail, call = {}) => {
      const id = requireHash(trail, "A trail’s id");
      return read(call, (view) => entriesOf(view, id, call), ["from", "to"]);
    },
  };
}

/** Lets an answer pass that rests on what the log lacks, or on which of two came first. @template T @param {LiveView} view @param {T} answer */
function sure(view, answer) {
  const { quorum, trust: { clock } } = view.log;
  const doubt = view.unscanned || view.doubt || view.busy;
  if (doubt) throw new UnansweredError(doubt);
  if (view.presence !== "answered") throw new UnansweredError("The log has stopped and may have lost entries, so it cannot show what it lacks.", { stopped: true });
  if (quorum.needsWitnesses && clock.now() - view.asOf.time > MAX_AGE) throw new UnansweredError("No quorum of witnesses has cosigned the log lately, so it could be showing an old state.");
  return answer;
}

/** @param {LiveView} view @param {string} leafHash @returns {Promise<Proof | null>} */
async function proofIn(view, leafHash) {
  const index = (await view.locate([leafHash])).get(leafHash);
  if (index === undefined) return sure(view, null);
  const { quorum } = view.log;
  if (quorum.needsWitnesses) await view.date([index]);
  const proof = await view.proof(leafHash, index);
  if (quorum.needsWitnesses && !quorum.met(proof.cosigned)) throw new NotWitnessedError(`Its checkpoint is ${quorum.describe(proof.cosigned)}.`, [proof.proof]);
  return proof.proof;
}

/** @param {number} position */
const brokenAt = (position) => new CheckFailedError(`The log has numbered this trail wrongly${position ? `, at position ${position}` : ""}, so it could be hiding entries.`);

/** @param {LiveView} view @param {string} trail */
async function soundLength(view, trail) {
  const length = await trailLength(view, trail, view.head.size);
  if ((view.scanned?.breakIn(markerPrefix(trail)) ?? Infinity) < Infinity) throw brokenAt(0);
  return sure(view, length);
}

/** @param {LiveView} view @param {string} trail @param {{from?: number, to?: number}} positions */
async function entriesOf(view, trail, { from = 1, to }) {
  if (!isSize(from) || from < 1 || (to !== undefined && !isSize(to))) throw new InputError("A trail’s positions are whole numbers from 1.");
  const { entries, broken } = await trailEntries(view, trail, from, Math.min(to ?? Infinity, await soundLength(view, trail)));
  if (broken) throw brokenAt(broken);
  return sure(view, entries.map(({ position, index, leafHash }) => ({ position, index, leafHash })));
}
