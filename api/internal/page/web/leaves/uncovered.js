// What a reader sees in a file of Agent Receipts, and no receipt's hash covers.

const isText = (value) => typeof value === "string";
const PROOF_MEMBERS = new Map([
  ["type", isText], ["proofValue", isText], ["created", isText], ["verificationMethod", isText], ["proofPurpose", (value) => value === "assertionMethod"],
]);

// uncoveredAround names the members of an export that are false, or that the format does not define.
function uncoveredAround(wrapper) {
  if (isChainReceipt(wrapper) || !has(wrapper, "receipts")) return [];
  const receipts = elementsOf(get(wrapper, "receipts"));
  const sound = new Map([
    ["chainId", (id) => receipts.every((receipt) => get(receipt, "credentialSubject", "chain", "chain_id") === id)],
    ["count", (count) => integerOf(count) === receipts.length],
    ["exportedAt", isText],
    ["receipts", (list) => list === null || Array.isArray(list)],
  ]);
  return membersOf(wrapper).filter(([name, value]) => !sound.get(name)?.(value)).map(([name]) => name);
}

function uncoveredInside(receipt) {
  const isDefined = ([name, value]) => PROOF_MEMBERS.has(name) && (value === null || PROOF_MEMBERS.get(name)(value));
  const extras = membersOf(get(receipt, "proof")).filter((member) => !isDefined(member)).map(([name]) => `proof.${name}`);
  const rounded = roundedNumber(without(receipt, "proof"));
  return rounded ? [...extras, rounded.join(".")] : extras;
}

// roundedNumber returns the path of the first number with more digits than a double keeps.
function roundedNumber(value) {
  if (value instanceof Numeral) return exactNumber(value.text) === exactNumber(doubleNumber(value.text)) ? undefined : [];
  for (const [name, member] of Array.isArray(value) ? value.entries() : membersOf(value)) {
    const path = roundedNumber(member);
    if (path) return [name, ...path];
  }
  return undefined;
}
