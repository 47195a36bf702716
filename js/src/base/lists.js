// Lists, and work that is done for many values at once.

/** @template T, K @param {Iterable<T>} values @param {(value: T) => K} keyOf */
export function groupBy(values, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const value of values) remembered(groups, keyOf(value), () => []).push(value);
  return groups;
}

/** @template T @param {Iterable<T>} values */
export const distinct = (values) => [...new Set(values)];

/** @template T @param {(T | false | 0 | "" | null | undefined)[]} values */
export const present = (values) => /** @type {T[]} */ (values.filter(Boolean));

/** Lists the numbers from one up to, and without, another. @param {number} from @param {number} to */
export const range = (from, to) => Array.from({ length: Math.max(to - from, 0) }, (_, i) => from + i);

/** Math.max of a list that may be too long for a call. @param {number[]} numbers */
export const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

/**
 * Maps a list a part at a time, so that memory does not grow with all of it.
 * @template T, R
 * @param {T[]} list @param {(value: T, i: number) => Promise<R>} each
 * @param {{size?: number, onProgress?: (part: number) => void}} [options]
 */
export async function inParts(list, each, { size = 256, onProgress } = {}) {
  /** @type {R[]} */
  const results = [];
  for (let from = 0; from < list.length; from += size) {
    results.push(...(await Promise.all(list.slice(from, from + size).map((value, i) => each(value, from + i)))));
    onProgress?.(results.length / list.length);
  }
  return results;
}

/** @template K, V @param {Map<K, V>} known @param {K} key @param {() => V} make */
export function remembered(known, key, make) {
  if (!known.has(key)) known.set(key, make());
  return /** @type {V} */ (known.get(key));
}

/**
 * Asks for each key once, and for all that arrive during one request in the next. A failure ends all later ones.
 * @template V
 * @param {(keys: string[]) => Promise<Map<string, V>>} ask @param {number} most
 * @returns {(keys: string[]) => Promise<Map<string, V>>}
 */
export function coalesced(ask, most) {
  /** @type {Map<string, Promise<Map<string, V>>>} */
  const answers = new Map();
  /** @type {string[]} */
  let waiting = [];
  /** @type {Promise<Map<string, V>>} */
  let last = Promise.resolve(new Map());
  const enqueue = (/** @type {string} */ key) => {
    if (waiting.length % most === 0) {
      const batch = (waiting = /** @type {string[]} */ ([]));
      last = last.then(() => {
        if (waiting === batch) waiting = [];
        return ask(batch);
      });
    }
    waiting.push(key);
    return last;
  };
  return async (keys) => {
    const batches = keys.map((key) => remembered(answers, key, () => enqueue(key)));
    const settled = new Map(await Promise.all(distinct(batches).map(async (batch) => /** @type {const} */ ([batch, await batch]))));
    const found = new Map();
    keys.forEach((key, i) => settled.get(batches[i])?.has(key) && found.set(key, settled.get(batches[i])?.get(key)));
    return found;
  };
}
