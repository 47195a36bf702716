// The checks of an agent-custody bundle that need no key but the issuer's. It names those that it leaves to logctl.

import { fromBase64, isHash, sha256 } from "../base/bytes.js";
import { CheckFailedError, catching } from "../base/errors.js";
import { present } from "../base/lists.js";
import { listed, quoted } from "../base/words.js";
import { leafHash } from "../formats/leaves.js";
import { envelopeSigners } from "../formats/signed.js";
import { CUSTODY_FORM, writeJSON } from "./canonical.js";
import { failed, noIssuerKey, passed, unchecked } from "./item.js";
import { elementsOf, get, has, integerOf, isObject, membersOf, onlyMembers, parseJSON, textOf, without } from "./json.js";
import { custodyTime } from "./times.js";
import { othersIn, roundedNumber, twinsIn, uncovered } from "./unsigned.js";

/** @import { Check, Envelope } from "../../receiptlog.js" */
/** @import { Trust } from "../trust/trust.js" */
/** @import { Item, Leaf } from "./item.js" */
/** @import { Value } from "./json.js" */
/** Is a check's name, whether it holds, and what is wrong if not. @typedef {[string, unknown, string]} Rule */

export const STATEMENT_TYPE = "application/vnd.in-toto+json";
export const BUNDLE_MEMBERS = ["envelope", "treeHead", "inclusion"];
const ENVELOPE_MEMBERS = ["payloadType", "payload", "signatures"];
const RECEIPT_TYPE = "https://agent-custody.dev/receipt/v0.2";
const AUTHORIZATION_TYPE = "https://agent-custody.dev/authorization/v0.1";
const KINDS = ["gateway", "sdk", "door", "egress", "guardian"];
const SIGNATURE = "receipt signature (issuer key)";
const COVERED = "content is covered";

// Nothing may be withheld of these, nor any of the members that are listed with one.
const WHOLE_IN_CLEAR = ["receiptId", "timestamp", "issuer", "principal", "agent", "delegation", "tool", "authorization", "capture"];
const IN_CLEAR = new Map(Object.entries({
  request: "argsDigest provenance", execution: "status provenance upstream", policy: "decision reasons policyDigest enforced provenance",
  consumed: "provenance", session: "provenance", model: "provenance", reconciliation: "original lookup",
  approval: "status requiredApprovers checkedAt consumedAt approverKeyids fields provenance",
  operation: "idempotencyKey lookupDigest status budget originalReceiptId provenance",
}));

/** @param {Value} a @param {Value} b */
const same = (a, b) => writeJSON(a, CUSTODY_FORM) === writeJSON(b, CUSTODY_FORM);

/** @param {Value} value @returns {Envelope} */
const envelopeOf = (value) => ({
  payloadType: textOf(get(value, "payloadType")),
  payload: textOf(get(value, "payload")),
  signatures: elementsOf(get(value, "signatures")).map((each) => ({ keyid: textOf(get(each, "keyid")), sig: textOf(get(each, "sig")) })),
});

/** @param {Value} envelope */
const payloadOf = (envelope) => parseJSON(new TextDecoder("utf-8", { ignoreBOM: true }).decode(fromBase64(textOf(get(envelope, "payload")))));

/** Reads a bundle, or one inside a statement. @param {Value} bundle @param {Trust} trust */
async function openBundle(bundle, trust) {
  const envelope = envelopeOf(get(bundle, "envelope"));
  const { value: statement, fault, repeats } = payloadOf(get(bundle, "envelope"));
  const type = envelope.payloadType === STATEMENT_TYPE && !fault && !repeats ? get(statement, "predicateType") : undefined;
  const predicate = get(statement, "predicate");
  // The first signature that names a trusted key decides.
  const claimed = present(envelope.signatures.map(({ keyid }) => trust.issuerKeys.find(({ id }) => id === keyid))).slice(0, 1);
  const signers = await catching(CheckFailedError, envelopeSigners(envelope, claimed, "a receipt"));
  const isAuthorization = type === AUTHORIZATION_TYPE;
  const inclusion = get(bundle, "inclusion");
  /** @type {Leaf} */
  const leaf = {
    hash: await leafHash(writeJSON(get(bundle, "envelope"), CUSTODY_FORM)),
    id: textOf(get(predicate, "receiptId")) && textOf(get(predicate, "receiptId")) + (isAuthorization ? ".authorization" : ""),
    signer: signers instanceof Error || (!isAuthorization && type !== RECEIPT_TYPE) ? undefined : signers[0],
    times: [custodyTime(get(predicate, "timestamp"))],
    tool: textOf(get(predicate, "tool", "name")),
    outcome: isAuthorization ? "authorized" : textOf(get(predicate, "execution", "status")),
    carried: {
      treeHead: envelopeOf(get(bundle, "treeHead")),
      inclusion: { leafIndex: integerOf(get(inclusion, "leafIndex")) ?? -1, treeSize: integerOf(get(inclusion, "treeSize")) ?? -1, hashes: elementsOf(get(inclusion, "hashes")).map(textOf) },
    },
  };
  const keyids = present(envelope.signatures.map(({ keyid }) => keyid));
  const mayBeSigned = trust.issuerKeys.length > 0 ? !(signers instanceof Error) && signers.length > 0 : keyids.length > 0;
  return { leaf, statement, predicate, type, keyids, mayBeSigned };
}

/** @typedef {Awaited<ReturnType<typeof openBundle>>} Bundle */

/** @param {Value} file @param {boolean} repeats @param {Trust} trust @returns {Promise<Omit<Item, "path">>} */
export async function checkBundle(file, repeats, trust) {
  const bundle = await openBundle(file, trust);
  const { leaf, predicate, type } = bundle;
  const isReceipt = type === RECEIPT_TYPE;
  const inner = isReceipt ? await innerBundles(predicate, trust) : [];
  const leaves = [...inner.map((each) => ({ ...each.leaf, role: /** @type {const} */ ("inner") })), leaf];
  const item = { format: type === AUTHORIZATION_TYPE ? "agent-custody-authorization" : "agent-custody", id: textOf(get(predicate, "receiptId")), leaves, notes: [] };
  const stop = (/** @type {string} */ name, /** @type {string} */ detail) => ({ ...item, checks: [failed(name, detail)], unsought: true });
  if (bundle.keyids.length === 0) return stop(SIGNATURE, "The receipt has no signature, or none that names its key.");
  if (!bundle.mayBeSigned) return stop(SIGNATURE, "No trusted key signed this receipt. Either it was changed after signing, or its key was not given.");
  if (!isReceipt && type !== AUTHORIZATION_TYPE) return stop("receipt payload type", "What was signed is not a readable agent-custody receipt of version 0.2.");
  const withheld = withheldPaths(predicate);
  if (!withheld || !hasStructure(predicate, isReceipt)) return stop("structural parts in clear", "A part that every receipt must show is missing, malformed or withheld.");

  const rules = [...(await contentRules(bundle, withheld)), ...(isReceipt ? receiptRules(bundle) : []), ...(has(predicate, "authorization") && isReceipt ? authorizationRules(bundle, inner.at(-1)) : [])];
  const omitted = present([
    !isReceipt && "what an authorization by itself permits",
    has(predicate, "delegation") && "its grant",
    has(predicate, "approval") && "its approval",
    has(predicate, "operation") && "its operation",
    has(predicate, "reconciliation") && "its reconciliation",
    get(predicate, "issuer", "kind") === "egress" && "its destination",
    membersOf(get(predicate, "facts")).some(([, fact]) => get(fact, "provenance") === "attested") && "its attested facts",
    inner.some((each) => has(each.predicate, "approval") || has(each.predicate, "operation")) && "its authorization’s approval or operation",
  ]);
  const checks = present([
    leaf.signer ? passed(SIGNATURE, `${trust.signerName(leaf.signer)} signed the receipt.`) : noIssuerKey(SIGNATURE),
    ...rules.map(([name, holds, fault]) => !holds && failed(name, `The receipt breaks a rule of its format: ${fault}.`)),
    ...checkCovered(file, repeats, bundle),
    omitted.length > 0 && unchecked("checks that only logctl makes", `Only logctl checks ${listed(omitted, 8)}.`),
  ]);
  leaf.times?.push(...inner.slice(-1).filter((each) => each.type === AUTHORIZATION_TYPE).flatMap((each) => each.leaf.times ?? []));
  const notes = present([has(predicate, "execution", "upstream") && "The receipt carries the upstream’s evidence for its result, which only logctl checks."]);
  return { ...item, checks, notes };
}

/** Gives them in the order in which they were logged. @param {Value} predicate @param {Trust} trust */
async function innerBundles(predicate, trust) {
  const original = isObject(get(predicate, "reconciliation", "original")) && (await openBundle(get(predicate, "reconciliation", "original"), trust));
  const authorizationIn = (/** @type {Value} */ holder) => isObject(get(holder, "authorization")) && openBundle(get(holder, "authorization"), trust);
  return present([original && original.type !== AUTHORIZATION_TYPE && (await authorizationIn(original.predicate)), original, await authorizationIn(predicate)]);
}

/** Gives nothing if the list is malformed, or withholds what must stay in clear. @param {Value} predicate */
function withheldPaths(predicate) {
  const capture = get(predicate, "capture");
  if (capture === undefined) return [];
  const list = get(capture, "withheld");
  const paths = elementsOf(list).map((path) => (elementsOf(path).every((name) => typeof name === "string") ? elementsOf(path).map(textOf) : []));
  const mayHide = (/** @type {string[]} */ [first, second, third, ...rest]) => {
    if (first === "facts") return third !== undefined && third !== "tool" && third !== "provenance";
    const members = IN_CLEAR.get(first)?.split(" ");
    const fixed = first === "execution" && rest.length === 0 && ["upstream.provider", "result.isError"].includes(`${second}.${third}`);
    return first !== undefined && !WHOLE_IN_CLEAR.includes(first) && !fixed && !(members && (second === undefined || (third === undefined && members.includes(second))));
  };
  const sound = ["digest", "encrypted"].includes(textOf(get(capture, "mode"))) && Array.isArray(list) && new Set(paths.map((path) => JSON.stringify(path))).size === paths.length;
  return sound && paths.every(mayHide) ? paths : undefined;
}

/** @param {Value} predicate @param {boolean} isReceipt */
function hasStructure(predicate, isReceipt) {
  const at = (/** @type {string} */ path) => get(predicate, ...path.split("."));
  const texts = (/** @type {string[]} */ ...paths) => paths.every((path) => typeof at(path) === "string");
  const objects = (/** @type {string[]} */ ...paths) => paths.every((path) => isObject(at(path)));
  const ifThere = (/** @type {string} */ path, /** @type {boolean} */ holds) => at(path) === undefined || holds;
  const call = [
    texts("receiptId", "timestamp", "tool.name", "request.argsDigest"),
    objects("issuer", "principal", "agent", "request.args", "facts"),
    at("principal.provenance") !== "attested" || texts("principal.keyid"),
    at("policy") === null || (["allow", "deny"].includes(textOf(at("policy.decision"))) && Array.isArray(at("policy.reasons")) && texts("policy.policyDigest")),
    membersOf(at("facts")).every(([, fact]) => typeof get(fact, "tool") === "string"),
    ifThere("consumed", objects("consumed")),
    ifThere("delegation", objects("delegation.envelope")),
  ];
  const receipt = [
    objects("session", "model"),
    ["executed", "failed", "denied", "withheld", "error"].includes(textOf(at("execution.status"))),
    ifThere("execution.upstream.provider", texts("execution.upstream.provider")),
    ifThere("authorization", objects(...BUNDLE_MEMBERS.map((name) => `authorization.${name}`))),
  ];
  return call.every(Boolean) && (!isReceipt || receipt.every(Boolean));
}

/** @param {Value} value */
function isCommitment(value) {
  const fits = (/** @type {string} */ name, /** @type {RegExp} */ length) => /^[A-Za-z0-9+/]+={0,2}$/.test(textOf(get(value, name))) && length.test(textOf(get(value, name)));
  const encrypted = get(value, "alg") === "A256GCM" && isHash(get(value, "keyid")) && fits("iv", /^.{16}$/) && fits("tag", /^.{24}$/) && fits("ciphertext", /./);
  return isHash(get(value, "sha256")) && (get(value, "$custody") === "withheld" || (get(value, "$custody") === "encrypted" && encrypted));
}

/** @param {Value} policy */
const permits = (policy) => get(policy, "decision") === "allow" || (get(policy, "decision") === "deny" && get(policy, "enforced") === false);

/** A withheld value passes as committed. @param {Bundle} bundle @param {string[][]} withheld @returns {Promise<Rule[]>} */
async function contentRules({ leaf, statement, predicate, keyids, type }, withheld) {
  const digestsTo = async (/** @type {string} */ part, /** @type {string} */ name) =>
    withheld.some((path) => path[0] === part && path[1] === name) || (await sha256(writeJSON(get(predicate, part, name), CUSTODY_FORM))) === get(predicate, part, `${name}Digest`);
  const ran = type === RECEIPT_TYPE && ["executed", "failed"].includes(leaf.outcome ?? "");
  const [keyid, errors] = [textOf(get(predicate, "issuer", "keyid")), get(predicate, "policy", "errors")];
  const subject = get(elementsOf(get(statement, "subject"))[0], "digest", "sha256");
  return [
    ["issuer keyid matches signer", leaf.signer ? keyid === leaf.signer.id : keyids.includes(keyid), "it names another key than the one that signed it"],
    ["captured commitments are well formed", withheld.every((path) => isCommitment(get(predicate, ...path))), "a value that it withholds has no commitment"],
    ["request args digest", subject === get(predicate, "request", "argsDigest") && (await digestsTo("request", "args")), "its arguments are not the ones that were digested"],
    ["execution result digest", !ran || (has(predicate, "execution", "result") && (await digestsTo("execution", "result"))), "its result is not the one that was digested"],
    ["no policy errors on an allow", get(predicate, "policy", "decision") !== "allow" || (elementsOf(errors).length === 0 && !isCommitment(errors)), "its policy allowed the call in spite of errors"],
  ];
}

/** @param {Bundle} bundle @returns {Rule[]} */
function receiptRules({ predicate, leaf: { outcome } }) {
  const [kind, policy] = [textOf(get(predicate, "issuer", "kind")), get(predicate, "policy")];
  const onlyDecides = kind === "guardian" || (kind === "door" && get(predicate, "issuer", "framework") === "authz");
  return [
    ["issuer kind is known", KINDS.includes(kind), `its issuer’s kind, ${quoted(kind)}, is unknown`],
    ["gateway receipt carries a delegation", kind !== "gateway" || has(predicate, "delegation"), "a gateway’s receipt has no grant"],
    ["receipt carries a policy decision", kind === "sdk" || isObject(policy), "it has no policy decision"],
    ["issuer decided, executed nothing", !onlyDecides || outcome === (get(policy, "decision") === "allow" ? "withheld" : "denied"), "its issuer only decides, yet it claims more"],
    ["principal is claimed, not attested", has(predicate, "delegation") || get(predicate, "principal", "provenance") === "claimed", "no grant backs what it says of its principal"],
    ["policy decision consistent with execution", policy === null || permits(policy) === (outcome !== "denied"), "the call’s status contradicts the policy’s decision"],
  ];
}

/** Its head and its order are checked with the log's key. @param {Bundle} receipt @param {Bundle | undefined} authorization @returns {Rule[]} */
function authorizationRules(receipt, authorization) {
  const agrees = (/** @type {string} */ path) => same(get(authorization?.predicate, ...path.split(".")), get(receipt.predicate, ...path.split(".")));
  const signed = authorization?.mayBeSigned && authorization.type === AUTHORIZATION_TYPE && authorization.leaf.signer === receipt.leaf.signer;
  const named = ["receiptId", "tool.name", "request.argsDigest", "agent.id", "principal.id"].every(agrees) && permits(get(authorization?.predicate, "policy"));
  return [["authorization signature (issuer key)", signed, "its issuer did not sign its authorization"], ["authorization names this call", named, "what was authorized is not what was done"]];
}

/** Reports that what is shown contradicts the signed value that it seems to repeat. @param {Value} shown @param {Value} signed @returns {boolean} */
function contradicts(shown, signed) {
  if (signed === undefined || isObject(shown) !== isObject(signed) || Array.isArray(shown) !== Array.isArray(signed)) return false;
  return isObject(shown) ? [...shown].some(([name, member]) => contradicts(member, get(signed, name))) : !same(shown, signed);
}

/** @param {Value} file @param {boolean} repeats @param {Bundle} bundle @returns {Check[]} */
function checkCovered(file, repeats, { statement, predicate }) {
  const head = payloadOf(get(file, "treeHead"));
  if (repeats || head.repeats || head.fault) return [failed(COVERED, "An object in the receipt names a member twice, or its tree head is no JSON, so other tools may show what was not checked.")];
  const envelopes = ["envelope", "treeHead"].map((name) => /** @type {const} */ ([name, get(file, name)]));
  const signatures = envelopes.flatMap(([name, envelope]) => elementsOf(get(envelope, "signatures")).map((each, i) => /** @type {const} */ ([`${name}.signatures.${i}`, each])));
  const objects = [file, get(file, "inclusion"), head.value, statement, predicate, ...[...envelopes, ...signatures, ...without(predicate, "facts")].map(([, value]) => value)];
  const twins = objects.map(twinsIn).find(Boolean);
  if (twins) return [failed(COVERED, `The members ${twins} differ only in case, so other tools may show one for the other.`)];
  const namesake = (/** @type {string} */ name) => (["statement", "payload"].includes(name) ? statement : get(has(statement, name) ? statement : predicate, name));
  const [copy] = [...without(file, ...BUNDLE_MEMBERS)].find(([name, shown]) => contradicts(shown, namesake(name))) ?? [];
  if (copy) return [failed(COVERED, `The member ${quoted(copy)} shows something else than what was signed.`)];
  // Anyone may add a signature, which is passed over, so it must not be able to hold a message.
  const isBare = (/** @type {Value} */ each) =>
    onlyMembers(each, ["keyid", "sig"]) && (!has(each, "keyid") || isHash(get(each, "keyid"))) && /^[\w+/-]{86}=*$/.test(textOf(get(each, "sig")).replace(/[ \t\r\n]/g, ""));
  return uncovered(COVERED, [
    ...othersIn("", file, BUNDLE_MEMBERS),
    ...envelopes.flatMap(([name, envelope]) => othersIn(`${name}.`, envelope, ENVELOPE_MEMBERS)),
    ...signatures.filter(([, each]) => !isBare(each)).map(([place]) => quoted(place)),
    ...othersIn("inclusion.", get(file, "inclusion"), ["leafIndex", "treeSize", "hashes"]),
    ...[get(file, "inclusion"), predicate].flatMap(roundedNumber),
  ]);
}

/** Reports an outbox entry: a receipt's envelope and nothing else, which an issuer signed if any is named. @param {string} text @param {Trust} trust */
export async function isWaiting(text, trust) {
  const { value, fault, repeats } = parseJSON(text);
  if (fault || repeats || !has(value, "envelope") || !onlyMembers(value, ["envelope"]) || !onlyMembers(get(value, "envelope"), ENVELOPE_MEMBERS)) return false;
  const { mayBeSigned, type } = await openBundle(value, trust);
  return mayBeSigned && type === RECEIPT_TYPE;
}
