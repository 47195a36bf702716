// All that is kept of one Agent Receipt.

import { fromBase64, sha256 } from "../base/bytes.js";
import { distinct, present } from "../base/lists.js";
import { parseTime } from "../base/time.js";
import { quoted } from "../base/words.js";
import { keyOf } from "../formats/keys.js";
import { RFC_8785, unitEscape, writeJSON } from "./canonical.js";
import { elementsOf, get, integerOf, isObject, membersOf, textOf, without } from "./json.js";
import { roundedNumber, twinsIn, walk } from "./unsigned.js";

/** @import { Key } from "../formats/keys.js" */
/** @import { Value } from "./json.js" */
/** Is one way in which tools make the bytes that they sign. @typedef {{kind: string, text: string, hash: string}} Form */
/** @typedef {Exclude<Awaited<ReturnType<typeof describeReceipt>>, string>} ChainRecord */

/** Is the one member that is signed even if it is null. */
export const CHAIN_LINK = ["credentialSubject", "chain", "previous_receipt_hash"];

const REQUIRED_TEXTS = [
  "id", "version", "issuer.id", "issuanceDate",
  ...["principal.id", "action.id", "action.type", "action.risk_level", "action.timestamp", "outcome.status"].map((path) => `credentialSubject.${path}`),
];

// These are the members of protocol 0.6.0 that may be absent, by the objects that hold them.
const OPTIONAL_MEMBERS = new Map(Object.entries({
  "": "issuer credentialSubject",
  issuer: "type name operator model session_id runtime",
  "issuer.operator": "id name",
  credentialSubject: "principal action intent outcome authorization chain delegation keyRotation correlation_id",
  "credentialSubject.principal": "type",
  "credentialSubject.action": "tool_name parameters_hash parameters_disclosure trusted_timestamp idempotency_key target peer_credential emitter_metadata",
  "credentialSubject.action.target": "system resource",
  "credentialSubject.action.peer_credential": "platform pid uid gid exe_path",
  "credentialSubject.action.emitter_metadata": "drop_count",
  "credentialSubject.intent": "conversation_hash prompt_preview prompt_preview_truncated reasoning_hash",
  "credentialSubject.outcome": "error reversible reversal_method reversal_window_seconds reversal_of response_hash response_disclosure state_change",
  "credentialSubject.outcome.state_change": "before_hash after_hash",
  "credentialSubject.authorization": "scopes granted_at expires_at grant_ref",
  "credentialSubject.chain": "previous_receipt_hash terminal status",
}).map(([path, names]) => [JSON.stringify(present(path.split("."))), names.split(" ")]));

/** @param {Value} value */
const isSet = (value) => value !== undefined && value !== null;
/** @param {Value} value */
const digestIn = (value) => /^sha256:([0-9a-f]{64})$/.exec(textOf(value))?.[1];
/** Obsigna's daemon signs nulls in the one member that may hold any JSON. @param {string[]} path */
const inRuntime = (path) => path.length > 2 && path[0] === "issuer" && path[1] === "runtime";

/** Reads "u" and unpadded base64url, with no spare bit set. @param {Value} value @param {32 | 64} size */
function multibase(value, size) {
  const form = size === 32 ? /^u[\w-]{42}[AEIMQUYcgkosw048]$/ : /^u[\w-]{85}[AQgw]$/;
  return form.test(textOf(value)) ? fromBase64(textOf(value).slice(1)) : undefined;
}

/**
 * Gives a clause for a receipt that has no place in a chain.
 * @param {Value} receipt @param {{path: string, lone: boolean, escapes: boolean}} file escapes says that it has no <, > or & as they are
 */
export async function describeReceipt(receipt, file) {
  const subject = get(receipt, "credentialSubject");
  const [chain, action] = [get(subject, "chain"), get(subject, "action")];
  const [chainId, position = 0] = [get(chain, "chain_id"), integerOf(get(chain, "sequence"))];
  if (typeof chainId !== "string" || position < 1) return "has no place in a chain";
  const content = without(receipt, "proof");
  const nulls = nullsIn(content);
  const forms = await formsOf(content, nulls, file.escapes);
  const link = get(receipt, ...CHAIN_LINK);
  const proof = get(receipt, "proof");
  return {
    file, chainId, position, forms,
    /** Is the likeliest, until a signature or a link decides. */
    form: forms[0],
    /** @type {Key | undefined} */
    signer: undefined,
    signature: get(proof, "type") === "Ed25519Signature2020" ? multibase(get(proof, "proofValue"), 64) : undefined,
    previous: digestIn(link),
    id: textOf(get(receipt, "id")),
    issuer: textOf(get(receipt, "issuer", "id")),
    tool: textOf(get(action, "tool_name")) || textOf(get(action, "type")),
    outcome: textOf(get(subject, "outcome", "status")),
    times: [get(receipt, "issuanceDate"), get(action, "timestamp")].map((time) => parseTime(textOf(time))),
    terminal: get(chain, "terminal") === true,
    malformed: missingMember(receipt) || badEnding(chain) || (link !== null && !/[^0]/.test(digestIn(link) ?? "") ? "its previous_receipt_hash is neither null nor a hash" : ""),
    rotation: await readRotation(get(subject, "keyRotation")),
    uncovered: uncoveredIn(content, proof),
    /** Are uncovered too, if it was signed without them. */
    undefinedNulls: nulls.strays,
    /** Is the member of its export that says otherwise, if one does. */
    contradicted: "",
    /** @type {string[]} */
    around: [],
  };
}

/** Counts the members that are null, but for the link, and names the first that the protocol does not define. @param {Value} content */
function nullsIn(content) {
  const nulls = { count: 0, inRuntime: 0, strays: /** @type {string[]} */ ([]) };
  walk(content, (value, path, isMember) => {
    if (!isMember || value !== null || (path.length === CHAIN_LINK.length && path.every((name, i) => name === CHAIN_LINK[i]))) return;
    nulls.count++;
    if (inRuntime(path)) nulls.inRuntime++;
    else if (nulls.strays.length < 8 && !OPTIONAL_MEMBERS.get(JSON.stringify(path.slice(0, -1)))?.includes(path[path.length - 1])) nulls.strays.push(`the null member ${quoted(path.join("."))}`);
  });
  return nulls;
}

/** No member says which form was signed. The likeliest comes first. @param {Value} content @param {ReturnType<typeof nullsIn>} nulls @param {boolean} escapes @returns {Promise<Form[]>} */
function formsOf(content, nulls, escapes) {
  const plain = { kind: "plain", text: writeJSON(content, RFC_8785) };
  const forms = [plain];
  // Early Go tools escaped these.
  const escaped = /^0\.(?:1\.0$|2\.)/.test(textOf(get(content, "version"))) ? plain.text.replace(/[<>&\u2028\u2029]/g, unitEscape) : plain.text;
  if (escaped !== plain.text) forms[escapes ? "unshift" : "push"]({ kind: "escaped", text: escaped });
  // The Python and TypeScript SDKs sign no nulls, though they may write them out.
  if (nulls.count > 0) forms[nulls.inRuntime === nulls.count ? "push" : "unshift"]({ kind: "without nulls", text: writeJSON(withoutNulls(content, CHAIN_LINK), RFC_8785) });
  return Promise.all(forms.map(async (form) => ({ ...form, hash: await sha256(form.text) })));
}

/** Drops the members that are null, at any depth, but for the one at the path keep. @param {Value} value @param {string[]} keep @returns {Value} */
function withoutNulls(value, keep = []) {
  if (Array.isArray(value)) return value.map((element) => withoutNulls(element));
  if (!isObject(value)) return value;
  const kept = [...value].filter(([name, member]) => member !== null || (keep.length === 1 && name === keep[0]));
  return new Map(kept.map(([name, member]) => [name, withoutNulls(member, name === keep[0] ? keep.slice(1) : [])]));
}

/** @param {Value} receipt */
function missingMember(receipt) {
  if (!Array.isArray(get(receipt, "@context"))) return "its @context is missing or is no list";
  if (!elementsOf(get(receipt, "type")).some((type) => type === "AgentReceipt" || type === "AIActionReceipt")) return "its type does not name AgentReceipt";
  const missing = REQUIRED_TEXTS.find((path) => typeof get(receipt, ...path.split(".")) !== "string");
  return missing ? `its ${missing} is missing or is no text` : "";
}

/** @param {Value} chain */
function badEnding(chain) {
  const [terminal, status] = [get(chain, "terminal"), get(chain, "status")];
  if (isSet(terminal) && terminal !== true) return "its chain.terminal must be true or absent";
  return !isSet(status) || (terminal && (status === "complete" || status === "interrupted")) ? "" : "its chain.status must be complete or interrupted, on a terminal receipt";
}

/** Gives no keys for a rotation that is malformed. @param {Value} value @returns {Promise<{from?: string, to?: Key} | undefined>} */
async function readRotation(value) {
  if (!isSet(value)) return undefined;
  const fixed = Object.entries({ event_type: "key_rotated", signed_with: "old", old_algorithm: "ed25519", new_algorithm: "ed25519" });
  const [raw, from] = [multibase(get(value, "new_public_key"), 32), digestIn(get(value, "old_key_fingerprint"))];
  const to = raw && (await keyOf(raw));
  return to && from && fixed.every(([name, text]) => get(value, name) === text) && digestIn(get(value, "new_key_fingerprint")) === to.fingerprint ? { from, to } : {};
}

/** @param {Value} content @param {Value} proof */
function uncoveredIn(content, proof) {
  const isDefined = (/** @type {[string, Value]} */ [name, value]) =>
    ["type", "proofValue"].includes(name) ||
    (["created", "verificationMethod"].includes(name) && (value === null || typeof value === "string")) ||
    (name === "proofPurpose" && (value === null || value === "assertionMethod"));
  const twins = present([...OPTIONAL_MEMBERS.keys()].map((path) => twinsIn(get(content, ...JSON.parse(path)))));
  return distinct([
    ...membersOf(proof).filter((member) => !isDefined(member)).map(([name]) => `the member ${quoted(`proof.${name}`)}`),
    ...roundedNumber(content),
    ...twins.map((names) => `the order of the members ${names}`),
  ]);
}
