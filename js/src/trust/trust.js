// Whom the caller trusts. Evidence adds only the keys that a trusted one signed over to, or that were left to first use.

import { parseDigest } from "../base/bytes.js";
import { CheckFailedError, InputError } from "../base/errors.js";
import { distinct, present } from "../base/lists.js";
import { systemClock } from "../base/time.js";
import { printable, quoted } from "../base/words.js";
import { NOTE_KEY, hasKey, importKeys, keyName, parseVerifierKey } from "../formats/keys.js";
import { readNote } from "../formats/signed.js";
import { Identity } from "./identity.js";
import { NO_POLICY, parsePolicy } from "./policy.js";

/** @import { Clock, TrustOptions } from "../../receiptlog.js" */
/** @import { Key } from "../formats/keys.js" */
/** @import { Policy } from "./policy.js" */
/** One with no id stands for any log that its key signs for. @typedef {{id?: string, key: Key, url?: string}} NamedLog */

export const TRUST_OPTIONS = ["trust", "issuerKeys", "logKey", "pin", "logId", "seen", "clock"];

/** @param {TrustOptions} options */
export async function loadTrust(options) {
  const { trust, logKey, logId, pin, seen, issuerKeys = [], clock = systemClock } = options;
  for (const [name, value] of Object.entries({ trust, logKey, logId, pin, seen })) {
    // An unset variable must not turn a check off.
    if (value !== undefined && (typeof value !== "string" || value.trim() === "")) throw new InputError(`The option ${name} must be text that is not empty.`);
  }
  if (!Array.isArray(issuerKeys) || issuerKeys.some((key) => typeof key !== "string")) throw new InputError("The option issuerKeys must be a list of keys, each as text.");
  if (typeof clock?.now !== "function" || typeof clock.sleep !== "function") throw new InputError("The option clock must have the functions now and sleep.");
  const policy = trust ? await parsePolicy(trust) : NO_POLICY;
  const keyId = pin && parseDigest(pin.trim());
  if (pin && !keyId) throw new InputError("A pin is a key id of 64 hex characters.");
  const given = logKey ? await readLogKey(logKey, logId) : [];
  const agrees = (/** @type {NamedLog} */ log) => (!logId || log.id === logId) && (!keyId || log.key.id === keyId);
  const lines = present(policy.logs.map(({ vkey: { name, key }, url }) => key && { id: name, key, url }));
  const chosen = (/** @type {NamedLog} */ line) => given.length === 0 || given.some(({ id, key }) => key.id === line.key.id && (!id || id === line.id));
  const logs = (policy.logs.length > 0 ? lines.filter(chosen) : given).filter(agrees);
  if (logs.length === 0 && policy.logs.length + given.length > 0) throw new InputError("The log’s key, pin and id, and the trust file’s log lines, do not agree on any log.");
  return new Trust({ policy, logs, logId, keyId, seen: seen && readSeen(seen), clock }, (await Promise.all(issuerKeys.map(importKeys))).flat());
}

/** Storage may have changed its line ends. Other damage is the caller's, and must not pass for the log's lie. @param {string} text */
function readSeen(text) {
  try {
    return readNote(`${text.trim().replaceAll("\r\n", "\n")}\n`).text;
  } catch {
    throw new InputError("The option seen is not a whole checkpoint.");
  }
}

/** @param {string} text @param {string | undefined} logId @returns {Promise<NamedLog[]>} */
async function readLogKey(text, logId) {
  if (!/^[^\s+]+\+[0-9a-f]{8}\+/i.test(text.trim())) return (await importKeys(text)).map((key) => ({ id: logId, key }));
  const vkey = await parseVerifierKey(text.trim());
  if (!vkey?.key || vkey.type !== NOTE_KEY) throw new InputError("The log’s verifier key is damaged, or is a witness’s. Copy it again, whole.");
  return [{ id: vkey.name, key: vkey.key }];
}

export class Trust {
  /**
   * @param {{policy: Policy, logs: NamedLog[], logId?: string, keyId?: string, seen?: string, clock: Clock}} parts
   * @param {Key[]} unnamedIssuers
   */
  constructor({ policy, logs, logId, keyId, seen, clock }, unnamedIssuers) {
    this.policy = policy;
    this.logs = logs;
    this.logId = logId;
    this.keyId = keyId;
    this.seen = seen;
    this.clock = clock;
    /** Has the trust file's names, by the keys' fingerprints. */
    this.issuerNames = new Map(policy.issuers.map(({ name, key }) => [key.fingerprint, name]));
    this.issuerKeys = [...new Map([...policy.issuers.map(({ key }) => key), ...unnamedIssuers].map((key) => [key.id, key])).values()];
    this.namesLog = logs.length > 0 || Boolean(keyId);
  }

  /** @param {Key} key */
  signerName(key) {
    return printable(this.issuerNames.get(key.fingerprint) ?? keyName(key));
  }

  /** Gives the address of the one log that the trust file lists, if it has one. */
  listedURL() {
    const [url, another] = distinct(present(this.logs.map((log) => log.url)));
    if (another) throw new InputError("The trust file lists several logs. Choose one by its id or its address.");
    return url;
  }

  /**
   * Gives the trusted log that evidence claims to be of.
   * @param {string} claimedId @param {Key[]} offered the keys that come with it, the current one first @param {string} [url]
   */
  identify(claimedId, offered, url) {
    const atURL = this.logs.filter((log) => url && log.url?.replace(/\/+$/, "") === url);
    const logs = atURL.length > 0 ? atURL : this.logs;
    const matching = logs.filter(({ id }) => !id || id === claimedId);
    const expected = this.logId ?? (matching.length === 0 ? logs[0]?.id : undefined) ?? claimedId;
    if (expected !== claimedId) throw new CheckFailedError(`This is the log ${quoted(claimedId)}, but the trusted log is ${quoted(expected)}.`);
    const named = logs.length > 0 ? matching.map(({ key }) => key) : offered.filter((key, i) => (this.keyId ? key.id === this.keyId : i === 0));
    if (named.length === 0 || (url && !named.some((key) => hasKey(offered, key)))) throw new CheckFailedError("This log does not have the trusted key.");
    return new Identity(this, claimedId, named);
  }

  /**
   * Says why an absence from a log shows nothing: one key signs for all of a server's tenants.
   * @param {Identity} log @param {boolean} fixedByURL
   */
  whyAnyHistory(log, fixedByURL) {
    const ids = distinct(this.logs.map(({ id }) => id));
    if (fixedByURL || this.logId || (ids.length === 1 && ids[0])) return "";
    if (ids.length > 1) return `The evidence is of the log ${quoted(log.id)}, but another of the trusted logs may hold another history. Give the id of the one that you mean.`;
    if (log.current.length === 1 && log.named.some((key) => log.derivesFrom(key))) return "";
    return `The evidence is of the log ${quoted(log.id)}, but no log id was given, and another log under the same key may hold another history.`;
  }
}
