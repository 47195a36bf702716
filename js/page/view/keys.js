// The settings form, and the saved copy that carries it.

import { CheckFailedError, UnansweredError, catching } from "../../src/base/errors.js";
import { distinct, present } from "../../src/base/lists.js";
import { counted, listed, quoted } from "../../src/base/words.js";
import { hasPrivateKey, keyName } from "../../src/formats/keys.js";
import { trailOf } from "../../src/formats/leaves.js";
import { placesAt } from "../../src/log/trails.js";
import { describeLog } from "../../src/verify/verify.js";
import { SettingError, readSettings } from "../settings.js";
import { readStanding } from "../standing.js";
import { keyOrigin } from "./answer.js";
import { byId, download, field, keysLink, nodesOf, notice, points, whileBusy } from "./dom.js";

/** @import { Settings, Texts } from "../settings.js" */
/** @import { Standing } from "../standing.js" */
/** @import { Tone } from "./dom.js" */

const COPY_VERSION = 2;
const FIELDS = /** @type {const} */ ([["url", "url"], ["trust", "trust"], ["key", "key"], ["logId", "log-id"]]);

export class SettingsForm {
  /** Is the page as it was loaded, before any answer is in it. */
  #blank = /** @type {HTMLElement} */ (document.documentElement.cloneNode(true));
  #loaded;
  /** Is what checks use. Typing changes nothing until it is applied. @type {Texts} */
  #applied;
  #onChange;
  /** Keeps the settings through a reload, which must not ask an easier question. */
  #storageKey = `receiptlog settings ${COPY_VERSION} ${location.pathname.replace(/\/+$/, "")}`;

  /** @param {() => void} onChange */
  constructor(onChange) {
    const copy = JSON.parse(document.documentElement.dataset.settings ?? "null");
    this.#onChange = onChange;
    this.served = !copy && location.protocol !== "file:";
    const home = this.served ? location.origin + location.pathname.replace(/\/+$/, "") : "";
    /** @type {Texts} */
    this.#loaded = { url: home, trust: "", key: "", logId: "", ...copy };
    this.#applied = { ...this.#loaded, ...JSON.parse(storage()?.getItem(this.#storageKey) ?? "null"), ...(this.served && { url: home }) };
    for (const [name, id] of FIELDS) field(id).value = this.#applied[name];
    field("url").readOnly = this.served;
    if (!this.served) byId("url-hint").textContent = "This copy can ask any log. Give the address of the log’s own page, unless the trust file has it.";
    byId("settings").addEventListener("submit", (event) => (event.preventDefault(), this.apply(byId("apply"), false)));
    byId("save").addEventListener("click", () => this.apply(byId("save"), true));
    this.#summarise();
  }

  current() {
    return readSettings(this.#applied);
  }

  isAsSaved() {
    return this.#applied.key === this.#loaded.key && this.#applied.trust === this.#loaded.trust;
  }

  /** A trust file replaces what was there, and a key adds to it. @param {string[]} texts */
  add(texts) {
    const isWhole = texts.some((text) => /^[>\s]*quorum\s/im.test(text));
    field("trust").value = present([!isWhole && field("trust").value.trim(), ...texts.map((text) => text.trim())]).join("\n");
    // The key that a copy was saved with gives way to one that the reader names.
    if (this.#applied.keySeen && texts.some((text) => /^[>\s]*log\s/im.test(text))) field("key").value = "";
  }

  /** Holds even if the keys are then refused: a wrong key must fail checks, not lapse. */
  use() {
    const [url, trust, key, logId] = FIELDS.map(([, id]) => field(id).value);
    if (hasPrivateKey(trust + key)) {
      for (const [name, id] of FIELDS) field(id).value = this.#applied[name];
      throw new SettingError("This is a private key, so it was not kept. Keep it secret, and give its public half.");
    }
    this.#applied = { url, trust, key, logId, keySeen: this.#loaded.keySeen && key === this.#loaded.key };
    storage()?.setItem(this.#storageKey, JSON.stringify(this.#applied));
    this.#summarise();
    this.#onChange();
  }

  /** @param {HTMLElement} pressed @param {boolean} andSave */
  apply(pressed, andSave) {
    const result = byId("settings-result");
    return whileBusy(pressed, andSave ? "Saving…" : "Checking the keys…", async () => {
      result.replaceChildren();
      try {
        this.use();
        const settings = await this.current();
        const standing = settings.url || !settings.trust.namesLog ? await catching(UnansweredError, readStanding(settings)) : new UnansweredError("The log’s address is not given.");
        if (standing instanceof Error && !settings.trust.namesLog) throw standing;
        const [tone, text, doubts] = standing instanceof Error ? offlineWords(standing) : await keysWords(standing, settings, this.isAsSaved());
        if (andSave) download(await this.#copy(settings, standing instanceof Error ? undefined : standing));
        result.replaceChildren(notice(tone, text, andSave && " Open the saved receiptlog.html whenever you want to check receipts.", points("warn", doubts)));
      } catch (error) {
        result.replaceChildren(notice(error instanceof CheckFailedError || error instanceof SettingError ? "bad" : "warn", error instanceof Error ? error.message : "That failed."));
      }
      result.scrollIntoView({ block: "nearest" });
    });
  }

  /** Gives the page as one file. It always names a key for the log. @param {Settings} settings @param {Standing | undefined} standing */
  async #copy({ texts, trust }, standing) {
    const page = /** @type {HTMLElement} */ (this.#blank.cloneNode(true));
    const seen = standing && !trust.namesLog && { key: (await describeLog(standing.view.log)).verifierKey, keySeen: true };
    page.dataset.settings = JSON.stringify({ ...texts, ...seen, version: COPY_VERSION });
    return { name: "receiptlog.html", content: `<!doctype html>\n${page.outerHTML}\n` };
  }

  /** Says beside the receipts whom the checks trust. */
  async #summarise() {
    const applied = this.#applied;
    const { trust } = await this.current().catch(() => ({ trust: undefined }));
    const issuers = distinct(trust?.issuerKeys.map((key) => trust.signerName(key)) ?? []);
    const others = present([trust?.namesLog && "the log’s key", trust?.policy.witnesses.length && counted(trust.policy.witnesses.length, "witness", "witnesses")]);
    const words = !trust ? "Your keys cannot be used as they are." : present([
      issuers.length > 0 ? `Trusted ${issuers.length > 1 ? "issuers" : "issuer"}: ${listed(issuers, 4)}.` : "To check who signed a receipt, drop or paste its issuer’s key or your trust file here.",
      others.length > 0 && `You have pinned ${listed(others)}.`,
    ]).join(" ");
    if (applied === this.#applied) byId("trusted").replaceChildren(...nodesOf([words, " ", keysLink("See the keys"), "."]));
  }
}

/** A browser may forbid it. */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return undefined;
  }
}

/** @param {Error} cause @returns {[Tone, string, string[]]} */
const offlineWords = (cause) => ["quiet", `These keys are in use, and packs and proofs can be checked with them. They were not compared with the log’s. ${cause.message}`, []];

/** Is green only if every key that was given is seen to count. @param {Standing} standing @param {Settings} settings @param {boolean} saved @returns {Promise<[Tone, string, string[]]>} */
async function keysWords({ view, pinned, rows }, settings, saved) {
  const { log } = view;
  const { trust } = settings;
  const unused = await Promise.all(trust.issuerKeys.map(async (key) => (await placesAt(view, await trailOf(key), 1, view.probe)).length === 0 && key));
  const doubts = present([
    ...(pinned ? rows : []).map(({ name, never, newest, live }) =>
      (never ? `The witness ${quoted(name)} can never count here, since ${never}.`
        : !newest ? `The witness ${quoted(name)} has not cosigned this log, so it does not count now.` : !live && `The witness ${quoted(name)} is not cosigning now.`)),
    ...trust.logs.filter(({ id }) => id !== log.id).map(({ id }) => `The key ${quoted(id)} is another log’s, and does not count here. If it is a witness’s, write “witness” before it.`),
    ...present(unused).map((key) => `This log has no trail under the issuer’s ${keyName(key)}${trust.issuerNames.has(key.fingerprint) ? ` (${trust.signerName(key)})` : ""}. Either nothing was logged under it yet, or it is the wrong key.`),
  ]);
  const witnesses = log.quorum.needsWitnesses ? ` A quorum of ${listed(rows.map(({ name }) => quoted(name)))} must vouch, and no other witness counts.` : "";
  return [doubts.length > 0 ? "warn" : "good", `The log ${quoted(log.id)} signs with ${keyOrigin(await describeLog(log), settings, saved)}.${witnesses}`, doubts.slice(0, 12)];
}
