// Reads a trail by looking up its markers (docs/formats.md, "Trails and markers").

import { inParts, present, range } from "../base/lists.js";
import { markerOf, markerPrefix, parseMarker } from "../formats/leaves.js";

/** @import { View } from "./view.js" */
/** @typedef {{position: number, markerIndex: number, index: number}} Place */

const SEARCH_WIDTH = 16;

/** Gives the entries at a position, in the log's order. An honest log has one at most. @param {View} view @param {string} trail @param {number} position @returns {Promise<Place[]>} */
export async function placesAt(view, trail, position, find = view.find) {
  const markers = [markerOf(trail, position, false), markerOf(trail, position, true)];
  const found = await find.call(view, markers);
  const places = markers.map((marker, slots) => ({ position, markerIndex: found.get(marker) ?? -1, index: (found.get(marker) ?? -1) + 1 + slots }));
  return places.filter(({ markerIndex }) => markerIndex >= 0).sort((a, b) => a.index - b.index);
}

/** Gives how many entries a trail had when the log had size leaves. @param {View} view @param {string} trail @param {number} size */
export async function trailLength(view, trail, size) {
  // The last position that is found counts, not the first that is not, so that reading the entries meets a gap.
  const lastOf = async (/** @type {number[]} */ positions, find = view.find) => {
    const places = await Promise.all(positions.map((position) => placesAt(view, trail, position, find)));
    return positions.findLast((_, i) => places[i][0]?.index < size) ?? 0;
  };
  if (size < 2) return 0;
  if (view.knownPositions) {
    const length = await lastOf(view.knownPositions(markerPrefix(trail)), view.probe);
    await placesAt(view, trail, length + 1); // which throws unless the view shows that the trail ends there
    return length;
  }
  // The length is found a digit at a time, from the highest.
  let length = await lastOf(range(0, 12).map((digit) => SEARCH_WIDTH ** digit).filter((position) => position <= size / 2));
  for (let step = length; step >= 1; ) {
    const positions = range(1, SEARCH_WIDTH + 1).map((i) => length + i * step);
    length = (await lastOf(positions)) || length;
    if (length < positions[SEARCH_WIDTH - 1]) step /= SEARCH_WIDTH;
  }
  return length;
}

/**
 * Gives the entries from one position up to and with another. They end early, at broken, if a position is absent, repeated or out of order.
 * @param {View} view @param {string} trail @param {number} first @param {number} last
 */
export async function trailEntries(view, trail, first, last) {
  /** @type {(Place & {leafHash: string})[]} */
  const entries = [];
  for (let from = first; from <= last; from += 4096) {
    const run = await inParts(range(from, Math.min(from + 4096, last + 1)), async (position) => {
      const [place, repeat] = await placesAt(view, trail, position);
      const leafHash = place && !repeat ? await view.tiles.leaf(place.index) : undefined;
      return leafHash ? { ...place, leafHash } : undefined;
    }, { size: 4096 });
    for (const entry of run) {
      if (!entry || entry.index <= (entries.at(-1)?.index ?? 0)) return { entries, broken: first + entries.length };
      entries.push(entry);
    }
  }
  return { entries, broken: 0 };
}

/** Gives the marker of the entry whose leaf is at an index, if it is an entry's. @param {Pick<View, "tiles">} view @param {number} index */
export async function markerBefore({ tiles }, index) {
  const markers = await Promise.all([1, 2].map(async (distance) => {
    const marker = parseMarker(await tiles.leaf(index - distance));
    return marker?.distance === distance && marker;
  }));
  return present(markers).at(0);
}
