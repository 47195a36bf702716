// The view that checks: what the reader brought, what they ask, and the newest answer only.

import { listed, quoted } from "../../src/base/words.js";
import { check, readTime } from "../check.js";
import { isNamedAsKeys, pastedHash, textOfKeys } from "../selection.js";
import { holdsKeys } from "../settings.js";
import { answerNodes } from "./answer.js";
import { button, byId, el, failure, field, nodesOf, notice } from "./dom.js";

/** @import { Question } from "../../receiptlog.js" */
/** @import { Chosen } from "../selection.js" */
/** @import { SettingsForm } from "./keys.js" */

/** @typedef {{files: Chosen[], to: number | undefined, question: string[]}} Kept */

const MAX_KEY_FILES = 20;
const MAX_KEPT_FILES = 5000;
const QUESTION = ["ask", "since", "until"];

export class CheckView {
  #form;
  #onHash;
  /** Is the pasted text or the files. @type {string | Chosen[] | undefined} */
  #subject;
  /** Is the size of a pack whose moment the reader has accepted. @type {number | undefined} */
  #to;
  /** Is unset while the answer is not that of the subject and the settings. @type {AbortController | undefined} */
  #running;

  /** @param {SettingsForm} form @param {() => void} onHash */
  constructor(form, onHash) {
    this.#form = form;
    this.#onHash = onHash;
    byId("question").addEventListener("submit", (event) => (event.preventDefault(), this.#askAgain()));
    byId("ask").addEventListener("change", () => this.#askAgain());
    for (const id of ["since", "until"]) byId(id).addEventListener("input", () => typeof this.#subject !== "string" && this.outdate());
  }

  /** Takes the answer away, since what it answers has changed. */
  outdate() {
    this.#running?.abort();
    this.#running = undefined;
    byId("answer").replaceChildren();
  }

  /** Gives the link of what is checked. */
  get fragment() {
    try {
      return typeof this.#subject === "string" ? `#hash=${pastedHash(this.#subject)}` : "#check";
    } catch {
      return "#check";
    }
  }

  /** @param {string | Chosen[] | undefined} subject */
  take(subject) {
    this.outdate();
    [this.#subject, this.#to] = [subject, undefined];
    byId("offer").replaceChildren();
  }

  #askAgain() {
    this.#to = undefined;
    this.outdate();
    this.refresh();
  }

  /** Keys are taken as keys only if they come alone and are named so. Any that come with receipts could have been planted. @param {Chosen[]} files */
  async takeFiles(files) {
    const candidates = files.filter(({ name }) => !name.includes("/"));
    const texts = await Promise.all((candidates.length > MAX_KEY_FILES ? candidates.filter(({ name }) => isNamedAsKeys(name)) : candidates).map(async (file) => ({ file, text: await textOfKeys(file) })));
    const areKeys = await Promise.all(texts.map(async ({ file, text }) => isNamedAsKeys(file.name) || (await holdsKeys(text)) === "surely"));
    const keys = texts.filter((_, i) => areKeys[i]);
    const rest = files.filter((file) => !keys.some((key) => key.file === file));
    const names = listed(keys.map(({ file }) => quoted(file.name)));
    if (keys.length > 0 && rest.length === 0 && keys.every(({ file }) => isNamedAsKeys(file.name))) return this.trust(keys.map(({ text }) => text), names);
    if (rest.length > 0 || keys.length === 0) {
      field("hash").value = "";
      this.take(rest);
    }
    if (keys.length === 0) return undefined;
    const offer = button("trust-offered", "I know whose they are: trust them", () => this.trust(keys.map(({ text }) => text), names));
    byId("offer").replaceChildren(notice("warn", `${names} ${keys.length > 1 ? "hold" : "holds"} keys, and no receipts. Whoever can alter receipts can put keys beside them, so they are not trusted until you say so.`, el("div", { class: "actions" }, offer)));
    return undefined;
  }

  /** Keys are trusted, and other text is searched for a hash. @param {string} text */
  async takePasted(text) {
    const [keys, source] = [await holdsKeys(text), "what you pasted"];
    if (keys === "surely") await this.trust([text], source);
    else if (keys === "perhaps" && Array.isArray(this.#subject)) {
      const choices = [button("as-key", "Trust it as an issuer’s key", () => this.trust([text], source)), button("as-hash", "Check it as a hash", () => this.#typeHash(text))];
      byId("offer").replaceChildren(notice("warn", "What you pasted could be a key or a hash.", el("div", { class: "actions" }, choices)));
    } else this.#typeHash(text);
  }

  /** @param {string} text */
  #typeHash(text) {
    field("hash").value = text.replace(/\s+/g, " ").trim();
    this.take(text);
    this.#onHash();
  }

  /** Takes up the files and the question that this entry of the browser's history keeps, as after a reload. */
  restore() {
    /** @type {Kept | null} */
    const kept = history.state;
    if (!kept || Array.isArray(this.#subject)) return;
    this.take(kept.files);
    this.#to = kept.to;
    QUESTION.forEach((id, i) => (field(id).value = kept.question[i]));
    byId("asking").toggleAttribute("open", kept.question.join("") !== "whole");
  }

  /** A file is kept as a reference, and not as its content. */
  #keep() {
    const files = this.#subject;
    /** @type {Kept | null} */
    const kept = Array.isArray(files) && files.length <= MAX_KEPT_FILES ? { files, to: this.#to, question: QUESTION.map((id) => field(id).value) } : null;
    try {
      history.replaceState(kept, "");
    } catch {
      // A browser may refuse, and then a reload asks for the files again.
    }
  }

  /** @param {string[]} texts @param {string} source */
  async trust(texts, source) {
    byId("offer").replaceChildren();
    try {
      this.#form.add(texts);
      this.#form.use();
      await this.#form.current();
      byId("offer").replaceChildren(notice("quiet", `The keys in ${source} are now trusted.`));
      this.refresh();
    } catch (error) {
      this.outdate();
      this.#show([failure(error)]);
    }
  }

  /** @returns {Question} */
  #question() {
    const ask = field("ask").value;
    return { slice: ask === "slice", complete: ask === "issuer" && "issuer", since: readTime(field("since").value), until: readTime(field("until").value), to: this.#to };
  }

  /** @param {Question} question */
  #ask({ complete, to }) {
    if (complete) {
      field("ask").value = "issuer";
      byId("asking").toggleAttribute("open", true);
    }
    this.#to = to ?? this.#to;
    this.outdate();
    this.refresh();
  }

  /** Checks the subject, unless its answer is shown or on its way. */
  async refresh() {
    const subject = this.#subject;
    this.#keep();
    if (subject === undefined || this.#running) return;
    const { signal } = (this.#running = new AbortController());
    const bar = /** @type {HTMLProgressElement} */ (el("progress", { "aria-label": "Checking" }));
    byId("answer").replaceChildren(el("div", { class: "card", role: "status" }, "Checking…", bar));
    const { served } = this.#form;
    const work = async () => {
      const [asked, question] = typeof subject === "string" ? [{ hash: pastedHash(subject), files: [] }, {}] : [{ files: subject }, this.#question()];
      const answer = await check(asked, question, await this.#form.current(), { served, signal, onProgress: (part) => (bar.value = part) });
      return answerNodes(answer, { served, saved: this.#form.isAsSaved(), ask: (more) => this.#ask(more) });
    };
    const nodes = await work().catch((error) => [failure(error)]);
    if (!signal.aborted) this.#show(nodes);
  }

  /** The verdict is brought to the top, so that a phone shows its first sentence. @param {import("./dom.js").Child} nodes */
  #show(nodes) {
    byId("answer").replaceChildren(...nodesOf(nodes));
    const card = /** @type {HTMLElement} */ (byId("answer").firstElementChild);
    card.focus({ preventScroll: true });
    if (card.getBoundingClientRect().bottom > innerHeight) (byId("offer").firstElementChild ?? card).scrollIntoView();
  }
}
