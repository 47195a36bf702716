// Wires the page together. A link can choose a view or a hash to check, and nothing else.

import { fromHex } from "../src/base/bytes.js";
import { printable } from "../src/base/words.js";
import { keyOf } from "../src/formats/keys.js";
import { Session } from "../src/log/session.js";
import { chosenFiles, droppedFiles, textOfKeys } from "./selection.js";
import { CheckView } from "./view/check.js";
import { byId, failure, field, verdict } from "./view/dom.js";
import { SettingsForm } from "./view/keys.js";
import { StatusView } from "./view/status.js";

/** @import { Chosen } from "./selection.js" */

const VIEWS = ["check", "status", "keys"];

const form = new SettingsForm(() => (checkView.outdate(), showLogName()));
const checkView = new CheckView(form, showCheck);
const statusView = new StatusView(form);
let shown = "";

/** @param {string} name */
function showView(name) {
  for (const view of VIEWS) {
    byId(`${view}-view`).hidden = view !== name;
    byId(`to-${view}`).ariaCurrent = view === name ? "page" : null;
  }
  document.title = `${byId(`to-${name}`).textContent} · receiptlog`;
  byId("to-check").setAttribute("href", checkView.fragment);
  if (name !== "status") statusView.hide();
  else if (shown !== name) statusView.show();
  shown = name;
  if (name === "check") checkView.refresh();
}

/** Has the address name what is checked, so that a reload or a copied link does the same. */
function showCheck() {
  const { fragment } = checkView;
  if (location.hash !== fragment) history[fragment === "#check" && shown === "check" ? "replaceState" : "pushState"](null, "", fragment);
  showView("check");
}

function followLink() {
  const fragment = location.hash.slice(1);
  const view = VIEWS.includes(fragment) ? fragment : "check";
  const hash = new URLSearchParams(fragment).get("hash");
  if (view === "check" && (hash === null ? checkView.fragment !== "#check" : checkView.fragment !== location.hash)) {
    field("hash").value = hash ?? "";
    checkView.take(hash ?? undefined);
  }
  if (view === "check" && hash === null) checkView.restore();
  showView(view);
}

/** @param {Promise<Chosen[]>} chosen */
async function takeFiles(chosen) {
  try {
    const files = await chosen;
    if (shown !== "keys") return void (await checkView.takeFiles(files), showCheck());
    // A folder's keys may have come with its receipts.
    form.add(await Promise.all(files.filter(({ name }) => !name.includes("/")).map(textOfKeys)));
    await form.apply(byId("apply"), false);
  } catch (error) {
    checkView.take(undefined);
    showCheck();
    byId("answer").replaceChildren(failure(error));
  }
}

function wireInputs() {
  byId("hash-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const text = field("hash").value;
    checkView.take(text);
    showCheck();
  });
  byId("hash").addEventListener("input", () => {
    checkView.take(undefined);
    history.replaceState(null, "", "#check");
    showView("check");
  });
  for (const input of ["file", "folder", "trust-file"].map(field)) {
    input.addEventListener("change", () => {
      if (input.files?.length) takeFiles(Promise.resolve(chosenFiles(input.files)));
      input.value = ""; // so that the same file can be chosen again
    });
  }
  for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") takeFiles(droppedFiles(event.dataTransfer));
    });
  }
  document.addEventListener("paste", (event) => {
    const text = event.clipboardData?.getData("text") ?? "";
    if (shown !== "check" || ["since", "until"].some((id) => event.target === byId(id))) return;
    event.preventDefault();
    if (event.clipboardData?.files.length) takeFiles(Promise.resolve(chosenFiles(event.clipboardData.files)));
    else checkView.takePasted(text);
  });
}

/** A saved copy asks nobody until it must. */
async function showLogName() {
  const name = async () => {
    const { url = "", trust } = await form.current();
    return form.served ? (await Session.open(url, { attempts: 1 }, trust)).log.id : (trust.logs[0]?.id ?? "");
  };
  byId("log-name").textContent = printable(await name().catch(() => "")); // a check reports whatever is wrong
}

/** Says what this browser lacks, if anything. */
async function missingCrypto() {
  if (!globalThis.crypto?.subtle) {
    return globalThis.isSecureContext
      ? "This browser has no WebCrypto, which the checks need. Use a current browser, or logctl."
      : "Browsers give WebCrypto, which the checks need, only to pages on HTTPS. Open this page by an https:// address, or use logctl.";
  }
  const basePoint = fromHex("58".padEnd(64, "6"));
  return keyOf(basePoint).then(() => "", () => "This browser’s WebCrypto cannot check Ed25519 signatures. Update the browser, or use logctl.");
}

async function start() {
  wireInputs();
  const missing = await missingCrypto();
  if (missing) {
    byId("unsupported").replaceChildren(verdict("warn", "This browser cannot check receipts", missing));
    for (const part of document.querySelectorAll("nav, main > section")) part.toggleAttribute("hidden", true);
    return;
  }
  addEventListener("hashchange", followLink);
  followLink();
  showLogName();
}

start();
