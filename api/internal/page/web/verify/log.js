// A log, asked over HTTP. What its methods return has been verified, unless they say otherwise.

const LOOKUP_TYPE = "application/vnd.receiptlog.lookup.v1+json";
const TIMEOUT = 30 * SECOND;
const CLOCK_SKEW = 5 * MINUTE;

// request returns the response whatever its status.
async function request(url, route, body) {
  try {
    // A body of plain text needs no preflight from a saved copy.
    const response = await fetch(`${url}/${route}`, { method: body ? "POST" : "GET", body: JSON.stringify(body), cache: "no-store", signal: AbortSignal.timeout(TIMEOUT) });
    const bytes = new Uint8Array(await response.arrayBuffer());
    return { status: response.status, bytes, text: new TextDecoder().decode(bytes) };
  } catch {
    throw new Unanswered("The log could not be reached. Check your connection, and try again.");
  }
}

function bodyOf(response) {
  try {
    return JSON.parse(response.text) ?? {};
  } catch {
    return {};
  }
}

function requireOK(response) {
  if (response.status === 200) return response;
  const { error, stopped } = bodyOf(response);
  if (stopped === true) throw new Unanswered(`The log answered with error ${response.status}, because it has stopped. Ask its operator.`);
  const advice = response.status === 404 ? "Check the log’s address, or ask its operator." : "Try again later.";
  throw new Unanswered(`The log answered with error ${response.status}${error ? `: ${quoted(error, 300)}` : ""}. ${advice}`);
}

async function ask(url, route, body) {
  const answer = bodyOf(requireOK(await request(url, route, body)));
  if (Object.keys(answer).length === 0) throw new Unanswered("What came back is not a log’s answer. Check the address, or try again later.");
  return answer;
}

// inTurns maps a list with as many requests at once as a browser makes.
async function inTurns(list, each, onProgress = () => {}) {
  const results = [];
  const waiting = [...list.entries()].reverse();
  let done = 0;
  async function work() {
    try {
      while (waiting.length > 0) {
        const [i, item] = waiting.pop();
        results[i] = await each(item);
        onProgress(++done / list.length);
      }
    } finally {
      waiting.length = 0;
    }
  }
  await Promise.all(Array.from({ length: 6 }, work));
  return results;
}

async function connect(settings, query = "") {
  const identity = await identify(await ask(settings.url, `.well-known/agent-custody-log.json${query}`), settings.pin);
  return new Log(settings.url, identity, await verifierKey(identity.id, identity.keys[0]));
}

// withLog runs work again if it is refuted and the log has changed its key meanwhile.
async function withLog(settings, work) {
  const log = await connect(settings);
  try {
    return await work(log);
  } catch (error) {
    // The query gets past a shared cache, which may keep the list of keys for minutes.
    const now = error instanceof Refuted && (await connect(settings, `?at=${Date.now()}`).catch(() => null));
    const handedOver = now && now.id === log.id && now.keys.slice(1).some((retired) => retired.id === log.keys[0].id);
    if (!handedOver) throw error;
    return work(now);
  }
}

class Log {
  joins = new Map();

  constructor(url, identity, vkey) {
    Object.assign(this, identity, { url, vkey });
  }

  ask(route, body) {
    return ask(this.url, route, body);
  }

  // health is the log's own word: {stopped, trouble}.
  async health() {
    const response = await request(this.url, "ready");
    const { stopped, error } = bodyOf(response);
    if (response.status === 503 && error) return { stopped: stopped === true, trouble: error };
    requireOK(response);
    return {};
  }

  // signerOf returns the newest key that signed, if it could for a tree of that size.
  async signerOf(signed) {
    if (signed.logId !== this.id) throw new Refuted(`The log answered in the name of another log, ${quoted(signed.logId)}.`);
    for (const key of this.keys) {
      if (await signed.signedBy(key)) return key.retiredAt && signed.size > key.retiredAt.size ? null : key;
    }
    return null;
  }

  // openHead returns {size, root, time, note, current, superseded}, or null if no key of the log's
  // counts for it. A checkpoint that comes alone has no time.
  async openHead({ treeHead, checkpoint }) {
    const note = readNote(checkpoint);
    const dated = treeHead && readEnvelope(treeHead, HEAD_TYPE, "tree head");
    const signers = await Promise.all([note, dated].filter(Boolean).map((signed) => this.signerOf(signed)));
    if (dated && !sameTree(note, dated)) throw new Refuted("The log’s tree head and its checkpoint describe different trees.");
    if (signers.includes(null)) return null;
    const current = signers.every((key) => key === this.keys[0]);
    return { size: note.size, root: note.root, time: dated?.time, note, current, superseded: dated?.claims.superseded !== undefined };
  }

  // openNewest also needs the key that signs now, and a tree that keeps all that earlier keys handed over.
  async openNewest(answer) {
    const head = await this.openHead(answer);
    if (!head?.current || !head.time) throw new Refuted("The log’s answer is not signed with the log’s current key.");
    if (head.superseded) throw new Refuted("The log showed an older state of itself as its newest.");
    for (const { retiredAt } of this.keys.slice(1)) {
      if (retiredAt.size > head.size) throw new Refuted("The log is smaller now than when it changed its key.");
      await this.join(retiredAt, head);
    }
    return head;
  }

  async newest() {
    return this.openNewest(await this.ask("head"));
  }

  // join throws unless the larger of two trees begins with the smaller.
  join(a, b) {
    const [older, newer] = a.size <= b.size ? [a, b] : [b, a];
    const pair = [older.size, older.root, newer.size, newer.root].join();
    const prove = async () => {
      const joined = older.size === newer.size
        ? older.root === newer.root
        : older.size === 0 || (await provesExtension(older, newer, (await this.ask(`consistency?old=${older.size}&new=${newer.size}`)).hashes));
      if (joined) return;
      const conflict = older.size === newer.size
        ? `each of ${entries(newer.size)}, and they differ`
        : `of ${numeral(older.size)} and ${entries(newer.size)}, and cannot show that they agree`;
      throw new Refuted(`The log signed two versions of itself, ${conflict}.`);
    };
    if (!this.joins.has(pair)) this.joins.set(pair, prove());
    return this.joins.get(pair);
  }

  // lookUp returns the newest head, and the log's signed word of where each leaf is under it, and when.
  async lookUp(leaves) {
    const answer = await this.ask("lookup", { leafHashes: leaves });
    const head = await this.openNewest(answer);
    const statement = readEnvelope(answer.signature, LOOKUP_TYPE, "search result");
    if ((await this.signerOf(statement)) !== this.keys[0]) throw new Refuted("The log’s search result is not signed with the log’s current key.");
    const { leafHashes, indexes } = statement.claims;
    const answersAll = Array.isArray(indexes) && indexes.length === leaves.length && indexes.every((index) => index === null || isSize(index));
    if (JSON.stringify(leafHashes) !== JSON.stringify(leaves) || !answersAll || !sameTree(statement, head)) {
      throw new Refuted("The log signed an answer to another question than the one asked.");
    }
    return { head, indexes, time: statement.time };
  }

  // lookUpStopped finds what a log that signs nothing can still prove. Here null does not mean absent.
  async lookUpStopped(leaves) {
    const head = await this.newest();
    const indexes = await inTurns(leaves, async (leaf) => bodyOf(await request(this.url, `proof/${leaf}`)).inclusion?.leafIndex);
    return { head, indexes: indexes.map((index) => (isSize(index) ? index : null)) };
  }

  // prove returns the inclusion proof's hashes.
  async prove({ leaf, index }, tree) {
    const hashes = (await this.ask(`proof/${leaf}?size=${tree.size}`)).inclusion?.hashes;
    if (!(await provesInclusion(tree, index, leaf, hashes))) throw new Refuted("The log claims to hold this, but its proof does not lead to the root that it signed.");
    return hashes;
  }

  // proveAll checks places that lie close together with one tile and one proof.
  proveAll(places, tree, onProgress) {
    const tiles = Map.groupBy(places, ({ index }) => Math.floor(index / TILE_WIDTH));
    return inTurns([...tiles], async ([number, inTile]) => {
      const hashes = await this.prove(inTile[0], tree);
      if (inTile.length === 1) return;
      const leaves = await this.unverifiedTile(number, Math.min(TILE_WIDTH, tree.size - number * TILE_WIDTH));
      if (!(await provesTile(tree, inTile[0].index, leaves, hashes)) || inTile.some(({ leaf, index }) => leaves[index % TILE_WIDTH] !== leaf)) {
        throw new Refuted("The log claims to hold these, but its list of entries does not bear that out.");
      }
    }, onProgress);
  }

  async unverifiedTile(number, width) {
    const digits = String(number);
    const path = digits.padStart(Math.ceil(digits.length / 3) * 3, "0").replace(/...(?=.)/g, "x$&/");
    const { bytes } = requireOK(await request(this.url, `tile/0/${path}${width < TILE_WIDTH ? `.p/${width}` : ""}`));
    if (bytes.length !== width * 32) throw new Refuted("The log sent a list of entries of the wrong length.");
    return toHex(bytes).match(/.{64}/g);
  }

  // keptHeads returns signed heads larger than since, smallest first. They are not yet joined to any other.
  async keptHeads(since, limit) {
    const { checkpoints } = await this.ask(`checkpoints?since=${since}&limit=${limit}`);
    const heads = await Promise.all(checkpoints.slice(0, limit).map((kept) => this.openHead(kept)));
    return heads.filter((head) => head?.time && head.size > since).sort((a, b) => a.size - b.size);
  }
}
