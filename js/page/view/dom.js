// Building blocks. Text enters the page only as text nodes.

import { CheckFailedError, InputError, UnansweredError } from "../../src/base/errors.js";
import { present } from "../../src/base/lists.js";
import { MINUTE, SECOND } from "../../src/base/time.js";
import { quoted } from "../../src/base/words.js";
import { SettingError } from "../settings.js";

/** What is false is left out. @typedef {Node | string | false | 0 | null | undefined | Child[]} Child */
/** @typedef {"good" | "warn" | "bad" | "quiet"} Tone */
/** @typedef {Record<string, string | number | boolean>} Attributes */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {Child} child @returns {(Node | string)[]} */
export const nodesOf = (child) => (Array.isArray(child) ? child.flatMap(nodesOf) : child ? [child] : []);

/** @template {Element} E @param {E} node @param {Attributes} attributes @param {Child[]} children */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...nodesOf(children));
  return node;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {Child[]} children */
export const hint = (...children) => el("p", { class: "hint" }, ...children);
/** @param {Child} text */
export const code = (text) => el("code", {}, text);
/** A line must not break inside a flag. @param {string} text */
const flagsWhole = (text) => text.split(/(?<=^| )(--[a-z-]+)/).map((part, i) => (i % 2 ? el("span", { class: "flag" }, part) : part));
/** @param {Tone} tone @param {Child[]} children */
export const notice = (tone, ...children) => el("div", { class: `notice ${tone}` }, ...children);
/** @param {([string, Child] | false)[]} pairs */
export const facts = (pairs, className = "") => el("dl", { class: className }, present(pairs).map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value))));
export const keysLink = (text = "Keys") => el("a", { href: "#keys" }, text);

const ICONS = { good: "M7.5 12.5l3 3 6-7", warn: "M12 7v6M12 16.5v.5", bad: "M8.5 8.5l7 7M15.5 8.5l-7 7", quiet: "M8 12h8" };
/** @param {Tone} tone */
const icon = (tone) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("circle", { cx: 12, cy: 12, r: 10.5 }), svg("path", { d: ICONS[tone] }));
/** @param {Tone} tone @param {Child[]} texts */
export const points = (tone, texts) => texts.some(Boolean) && el("ul", { class: `points ${tone}` }, texts.map((text) => text && el("li", {}, icon(tone), el("span", {}, text))));

/** Is the card that answers. It takes the focus, and a screen reader then says its label. @param {Tone} tone @param {string} title @param {Child} sentence @param {Child[]} rest */
export function verdict(tone, title, sentence, ...rest) {
  const said = el("p", { class: "sentence" }, sentence);
  return el("section", { class: `card verdict ${tone}`, tabindex: -1, "aria-label": `${title}. ${said.textContent}` },
    el("h2", {}, icon(tone), title), said, rest.map((each) => (each instanceof HTMLParagraphElement || each instanceof HTMLDivElement ? each : each && hint(each))));
}

export const LOG_AT_FAULT = "Do not rely on this log’s answer";

/** @param {unknown} error */
export function failure(error) {
  const toSettings = ["Check the settings under ", keysLink(), "."];
  if (error instanceof CheckFailedError) return verdict("bad", LOG_AT_FAULT, error.message, toSettings);
  const expected = error instanceof InputError || error instanceof UnansweredError;
  return verdict("quiet", "Could not check", expected ? error.message : "The log’s answer could not be read. Try again in a current browser, or use logctl.",
    error instanceof SettingError && toSettings, !expected && `The browser says: ${quoted(error, 200)}`, "This says nothing for or against any receipt.");
}

/** Has a button say that it is busy, and take no second click. @template T @param {HTMLElement} node @param {string} doing @param {() => Promise<T>} work */
export async function whileBusy(node, doing, work) {
  if (node.ariaBusy === "true") return undefined;
  const label = (node.dataset.label ??= node.textContent ?? "");
  [node.ariaBusy, node.textContent] = ["true", doing];
  try {
    return await work();
  } finally {
    [node.ariaBusy, node.textContent] = [null, label];
  }
}

/** Shows a failure of its action beside itself, and for a moment the word that it gives. @param {string} id @param {string} label @param {(onProgress: (part: number) => void) => unknown} action */
export function button(id, label, action) {
  const node = el("button", { id, type: "button", "aria-live": "polite" }, label);
  const trouble = fill(notice("warn"), { role: "alert" }, []);
  node.addEventListener("click", async () => {
    trouble.remove();
    try {
      const done = await whileBusy(node, "Working…", async () => action((part) => (node.textContent = `${Math.floor(part * 100)}%`)));
      if (typeof done !== "string") return;
      node.textContent = done;
      setTimeout(() => (node.textContent = label), 2 * SECOND);
    } catch (error) {
      trouble.textContent = error instanceof Error ? error.message : "That failed.";
      node.parentElement?.after(trouble);
    }
  });
  return node;
}

/** @param {string} id @param {string} label @param {string} text */
export function copyable(id, label, text) {
  const shown = el("pre", { id }, flagsWhole(text));
  const select = () => (getSelection()?.selectAllChildren(shown), "Selected");
  return el("div", { class: "row" }, shown, button(`copy-${id}`, label, () => navigator.clipboard.writeText(text).then(() => "Copied", select)));
}

/** @param {{name: string, content: BlobPart}} file */
export function download({ name, content }) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), MINUTE);
}
