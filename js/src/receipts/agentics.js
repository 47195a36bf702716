// Agentics: a held leaf binds a receipt's fields, and a second leaf is its stated hash.

import { parseDigest, sha256 } from "../base/bytes.js";
import { inParts, present } from "../base/lists.js";
import { digestLeaf } from "../formats/leaves.js";
import { heldLeaf } from "./canonical.js";
import { damaged, failed, markedJSON, mentions, requireFewEnough, requireSound, unchecked } from "./item.js";
import { elementsOf, firstOf, get, has, isObject, parseJSONStream, textOf, without } from "./json.js";
import { statedTime } from "./times.js";

/** @import { Trust } from "../trust/trust.js" */
/** @import { Item, Leaf, Source } from "./item.js" */
/** @import { Fault, Value } from "./json.js" */

const WHAT = "a file of Agentics receipts";

const AGENTICS = {
  hashes: ["event_hash", "receipt_hash"],
  // The telling names are rare in other audit trails, and the common ones are not.
  telling: ["hash_version", "agent_version_id", "owner_user_id", "approver_user_id", "approval_channel", "business_impact_usd", "inputs_digest", "outputs_digest", "legacy_ref"],
  common: [
    "event_id", "prev_hash", "action_type", "agent_id", "policy_id", "policy_version", "decision", "reason", "amount_usd", "currency",
    "cost_usd", "provenance", "occurred_at", "recorded_at", "run_id", "parent_event_id", "root_event_id", "idempotency_key",
  ],
  task: ["receipt_id", "agent_handle", "started_at", "ended_at", "platform", "status"],
  anchors: ["anchor_batch", "anchor_batch_id", "batch_id"],
  provenances: ["verified_by_agentics", "self_reported", "imported"],
  wrapperDepth: 3,
};

/** @param {Source} source @param {Trust} trust @returns {Promise<Omit<Item, "path"> | undefined>} */
export async function readAgentics(source, trust) {
  const text = markedJSON(source, ['"event_hash"', '"receipt_hash"', '"hash_version"', '"agent_handle"', '"owner_user_id"']);
  if (!text) return undefined;
  const parsed = parseJSONStream(text);
  const receipts = collectAgentics(parsed.values, AGENTICS.wrapperDepth + 1);
  if (receipts.length === 0 && !(parsed.fault && isBrokenAgentics(text, parsed.fault))) return undefined;
  requireSound(WHAT, source, parsed);
  requireFewEnough(receipts.length);
  const events = [...new Map((await inParts(receipts, readEvent)).map((event) => [event.leaves[0].hash, event])).values()];
  const repeats = (/** @type {string[]} */ values) => new Set(values).size < values.length;
  const name = "receipt hash and signature";
  const checks = present([
    events.some(({ hashes }) => hashes.length > 1 && hashes[0] !== hashes[1]) && failed("stated hashes agree", "A receipt states two different hashes for itself."),
    (repeats(events.flatMap(({ hashes }) => hashes.slice(0, 1))) || repeats(present(events.map(({ previous }) => previous)))) &&
      failed("place in the chain", "Two different receipts state one hash, or one predecessor."),
    trust.issuerKeys.length > 0
      ? failed(name, "Agentics has published no signature rule, so nothing shows that a trusted issuer made this. If it is from Agentics, name no issuer for it.")
      : unchecked(name, "Agentics has published no rule for its hashes or signatures, so neither was checked."),
  ]);
  return { format: "agentics", id: events[0].leaves[0].id ?? "", leaves: events.flatMap(({ leaves }) => leaves), checks, notes: [] };
}

/** @param {Value} receipt @param {number} i */
async function readEvent(receipt, i) {
  const flaw = agenticsFlaw(receipt, firstOf(receipt, ...AGENTICS.hashes));
  if (flaw) throw damaged(WHAT, `receipt ${i + 1} ${flaw}`);
  const stated = present(AGENTICS.hashes.map((name) => textOf(get(receipt, name))));
  const hashes = (await Promise.all(stated.map((text) => parseDigest(text) ?? sha256(text)))).filter((hash) => /[^0]/.test(hash));
  const said = (/** @type {string[]} */ ...names) => textOf(firstOf(receipt, ...names));
  const times = [["occurred_at", "ended_at"], ["recorded_at", "occurred_at", "ended_at"]].map((names) => statedTime(firstOf(receipt, ...names)));
  const call = { position: i + 1, times, tool: said("action_type"), outcome: said("decision", "status") };
  const held = await heldLeaf("agentics", without(receipt, ...AGENTICS.anchors));
  /** @type {Leaf[]} */
  const leaves = [{ ...call, hash: held, id: said("event_id", "receipt_id"), ...(hashes[0] && { role: "held" }) }];
  if (hashes[0]) leaves.push({ ...call, hash: await digestLeaf(hashes[0]) });
  return { leaves, hashes, previous: parseDigest(said("prev_hash"))?.replace(/^0+$/, "") };
}

/** Judges an object, or a text that is no longer JSON, by which names it holds. @param {(name: string) => boolean} holds */
function agenticsShape(holds) {
  const [hashes, telling, common, tasks] = [AGENTICS.hashes, AGENTICS.telling, AGENTICS.common, AGENTICS.task].map((names) => names.filter(holds).length);
  const event = hashes === 0
    ? holds("hash_version") && holds("prev_hash") && telling >= 3
    : (telling >= 1 && telling + common >= 3) || ((holds("agent_id") || holds("provenance")) && common >= 4);
  return { hashes, telling, event, task: holds("agent_handle") && (tasks >= 5 || (tasks >= 4 && holds("receipt_id"))) };
}

/** Members that are objects are passed over, or a JSON Schema's "properties" would be a receipt. @param {Value} value */
const shapeOfValue = (value) => agenticsShape((name) => has(value, name) && !isObject(get(value, name)));

/** @param {Value} value */
function isAgenticsReceipt(value) {
  if (!isObject(value)) return false;
  const shape = shapeOfValue(value);
  return shape.event || shape.task || (shape.hashes > 0 && AGENTICS.provenances.includes(textOf(get(value, "provenance"))));
}

/** Lets one receipt make its whole list count, so that no neighbour is passed over. @param {Value} value @param {number} depth @returns {Value[]} */
function collectAgentics(value, depth) {
  if (isAgenticsReceipt(value)) return [value];
  if (elementsOf(value).some(isAgenticsReceipt)) {
    return elementsOf(value).flatMap((element) => {
      const inner = collectAgentics(element, Math.max(depth - 1, 0));
      return inner.length > 0 ? inner : [element];
    });
  }
  const children = isObject(value) ? [...value.values()] : elementsOf(value);
  return depth > 0 ? children.flatMap((child) => collectAgentics(child, depth - 1)) : [];
}

/** @param {string} text @param {Fault} fault */
function isBrokenAgentics(text, fault) {
  const shape = agenticsShape((name) => mentions(text, name));
  const begun = shape.telling >= 2 || (mentions(text, "agent_handle") && mentions(text, "receipt_id"));
  return shape.event || shape.task || (begun && (fault.cut || text.endsWith("\0")));
}

/** @param {Value} receipt @param {Value} stated */
function agenticsFlaw(receipt, stated) {
  const { event, task } = shapeOfValue(receipt);
  const lacking = task && !event && AGENTICS.task.find((name) => firstOf(receipt, name) === undefined);
  if (lacking) return `has no “${lacking}”`;
  if (stated === undefined) return task ? "" : "has no hash";
  return textOf(stated) ? "" : "has a hash that is empty or not text";
}
