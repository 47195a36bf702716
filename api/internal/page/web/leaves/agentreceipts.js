// Agent Receipts: a receipt's own hash is that of its RFC 8785 form, less its proof.

const CONTEXT_PREFIX = "https://agentreceipts.ai/context/";
const CHAIN_MEMBERS = ["@context", "id", "type", "version", "issuer", "issuanceDate", "credentialSubject", "proof", "chainId", "count", "exportedAt", "receipts"];
const CHAIN_LINK = ["credentialSubject", "chain", "previous_receipt_hash"];
const CHAIN_SNIFF = 8192;

async function readAgentReceipts(source) {
  const what = "a file of Agent Receipts";
  const { text } = source;
  if (!(sniffChain(text.slice(0, CHAIN_SNIFF), text.length <= CHAIN_SNIFF) ?? sniffChain(text, true))) return null;
  const parsed = parseJSONStream(trimEnd(text), { joined: true });
  requireSound(what, source, parsed);
  if (parsed.overflows) throw damaged(what, "a number is too large");
  const receipts = parsed.values.flatMap(unwrapChain);
  if (receipts.length === 0) throw new BadInput("This file holds no receipts, so there is nothing to check.");
  return {
    format: "agent-receipts",
    uncovered: [...new Set([...parsed.values.flatMap(uncoveredAround), ...receipts.flatMap(uncoveredInside)])],
    receipts: await describeEach(receipts, async (receipt, i) => {
      const chain = get(receipt, "credentialSubject", "chain");
      const sequence = integerOf(get(chain, "sequence"));
      if (typeof get(chain, "chain_id") !== "string" || !(sequence >= 1)) throw damaged(what, `receipt ${i + 1} has no place in a chain`);
      const leaves = signedForms(receipt).map(async (form) => digestLeaf(await sha256(form)));
      return { name: `number ${sequence} of chain ${get(chain, "chain_id")}`, needs: [await Promise.all(leaves)] };
    }),
  };
}

// signedForms adds the form that early tools signed, and the one without nulls. All say the same, so any will do.
function signedForms(receipt) {
  const content = without(receipt, "proof");
  const canonical = writeJSON(content, RFC_8785);
  const mayBeLegacy = /^0\.(?:1\.0$|2\.)/.test(textOf(get(receipt, "version")));
  const legacy = mayBeLegacy ? canonical.replace(/[<>&\u2028\u2029]/g, unitEscape) : canonical;
  return [...new Set([canonical, legacy, writeJSON(withoutNulls(content, CHAIN_LINK), RFC_8785)])];
}

// withoutNulls drops the members that are null, at any depth, but for the one at the path keep.
function withoutNulls(value, keep = []) {
  if (Array.isArray(value)) return value.map((element) => withoutNulls(element));
  if (!isObject(value)) return value;
  const kept = [...value].filter(([name, member]) => member !== null || (keep.length === 1 && name === keep[0]));
  return new Map(kept.map(([name, member]) => [name, withoutNulls(member, name === keep[0] ? keep.slice(1) : [])]));
}

// unwrapChain returns the receipts of a list, an export or a lone receipt.
function unwrapChain(value) {
  if (Array.isArray(value)) return value;
  if (isChainReceipt(value)) {
    const [firstList] = membersOf(value).find(([name, member]) => ["@context", "receipts"].includes(name) && Array.isArray(member)) ?? [];
    if (firstList === "receipts") throw damaged("a file of Agent Receipts", "a receipt holds a list of receipts");
    return [value];
  }
  return Array.isArray(get(value, "receipts")) || isEmptyExport(value) ? elementsOf(get(value, "receipts")) : [value];
}

// sniffChain decides by the start of a file, or gives undefined until it sees more.
function sniffChain(start, whole) {
  const text = trimEnd(trimStart(start));
  const isJSON = /^[{[]/.test(text);
  if (whole && isJSON && text.length < CHAIN_SNIFF && isChainStub(text)) return true;
  const marks = countIn(text, [
    '"AgentReceipt"', '"AIActionReceipt"', `"${CONTEXT_PREFIX}`, '"urn:receipt:',
    '"credentialSubject"', '"previous_receipt_hash"', '"proofValue"', '"chainId"',
  ]);
  if (marks > 0) {
    const { value, fault, repeats } = parseJSON(text);
    if (isEmptyExport(value) || [value, ...elementsOf(value), ...elementsOf(get(value, "receipts"))].some(isChainReceipt)) return true;
    // Damage in one place leaves most of a receipt's marks standing.
    if (marks >= 4 && ((has(value, "chainId") && has(value, "exportedAt")) || ((fault || repeats) && startsAsChain(text, value)))) return true;
  }
  return !whole && (isJSON || text === "") ? undefined : false;
}

function startsAsChain(text, value) {
  const first = elementsOf(value).length === 1 ? value[0] : value;
  const spoiltStart = /^(?:[^\n]*\n)?[\s[{]*(?:[^\s[{][\s[{]*)?"(?:@context|chainId|credentialSubject)"\s*:/u;
  return (isObject(first) && onlyMembers(first, CHAIN_MEMBERS)) || spoiltStart.test(text.slice(0, CHAIN_SNIFF));
}

// isChainStub recognises an empty list, and a file cut before it could name its format.
function isChainStub(spaced) {
  const text = spaced.replace(/\s/g, "");
  if (text.startsWith('{"chainId":"')) {
    const { value, fault } = parseJSON(text);
    return fault?.cut && onlyMembers(value, CHAIN_MEMBERS) && without(elementsOf(get(value, "receipts"))[0], "@context").size <= 1;
  }
  const cut = text.replace(/^\[/, "");
  return text === "[]" || (cut.length >= 3 && `{"@context":["https://www.w3.org/ns/credentials/v2","${CONTEXT_PREFIX}`.startsWith(cut));
}

function isChainReceipt(value) {
  return (
    elementsOf(get(value, "@context")).some((context) => textOf(context).startsWith(CONTEXT_PREFIX)) ||
    elementsOf(get(value, "type")).some((type) => type === "AgentReceipt" || type === "AIActionReceipt") ||
    has(value, ...CHAIN_LINK)
  );
}

function isEmptyExport(value) {
  const receipts = get(value, "receipts");
  const empty = receipts !== undefined && elementsOf(receipts).length + membersOf(receipts).length === 0;
  return empty && typeof get(value, "chainId") === "string" && onlyMembers(value, CHAIN_MEMBERS);
}
