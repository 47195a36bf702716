// The picture of an inclusion proof: from the leaf, at the bottom, up to the root.

import { counted, entries, numeral } from "../../src/base/words.js";
import { siblingsOf } from "../../src/formats/merkle.js";
import { code, el, facts, hint, svg } from "./dom.js";

/** @import { Tree } from "../../src/formats/merkle.js" */

const PICTURE = { width: 340, step: 32, pill: 22, sideWidth: 146 };

/** @param {Tree} tree @param {number} index @param {string} leafHash */
export function pathSection(tree, index, leafHash) {
  const siblings = siblingsOf(index, tree.size);
  const how = siblings.length === 0
    ? "The log has only one entry, so its hash is itself the root that the log signed."
    : `Your browser combined this entry’s hash, in ${counted(siblings.length, "step")}, with hashes that stand for every other entry. The result is the root that the log signed. Change any entry, and it would not be.`;
  return el("section", { class: "card columns" },
    el("div", { class: "stack" }, el("h3", {}, "The path from leaf to root"), hint(how), facts([
      ["Leaf index, from 0", `${numeral(index)}, in a log of ${entries(tree.size)}`],
      ["Leaf hash", code(leafHash)],
      ["Root hash", code(tree.root)],
    ])),
    pathPicture(siblings));
}

/** @param {ReturnType<typeof siblingsOf>} siblings */
function pathPicture(siblings) {
  const { width, step, pill, sideWidth } = PICTURE;
  const middle = width / 2;
  const top = pill / 2 + 1;
  const bottom = top + (siblings.length + 1.5) * step;
  /** @type {(className: string, x: number, y: number, across: number, text: string) => SVGElement} */
  const label = (className, x, y, across, text) => svg("g", { class: className },
    svg("rect", { x: x - across / 2, y: y - pill / 2, width: across, height: pill, rx: pill / 2 }),
    svg("text", { x, y: y + 4 }, text));

  const steps = siblings.flatMap(({ left, from, to }, i) => {
    const y = top + (siblings.length - i) * step;
    const x = left ? sideWidth / 2 + 1 : width - sideWidth / 2 - 1;
    const edge = left ? x + sideWidth / 2 : x - sideWidth / 2;
    const [count, side] = [to - from, left ? "earlier" : "later"];
    return [
      svg("path", { class: "branch", d: `M${edge} ${y + 10}Q${middle} ${y + 10} ${middle} ${y}` }),
      label("", x, y + 10, sideWidth, count < 100_000 ? counted(count, `${side} entry`, `${side} entries`) : `${numeral(count)} ${side}`),
      svg("circle", { cx: middle, cy: y, r: 4 }),
    ];
  });
  return svg("svg", { class: "path", viewBox: `0 0 ${width} ${bottom + top}`, role: "img", "aria-label": `This entry leads to the signed root in ${counted(siblings.length, "step")}` },
    svg("path", { class: "trunk", d: `M${middle} ${top}V${bottom}` }), steps,
    label("end", middle, top, 110, "Signed root"), label("end", middle, bottom, 110, "This entry"));
}
