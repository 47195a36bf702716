// Proof files (c2sp.org/tlog-proof).

import { MIB, fromBase64, fromHex, toBase64, toHex } from "../base/bytes.js";
import { InputError } from "../base/errors.js";
import { readNote } from "./signed.js";

/** @import { Proof } from "../../receiptlog.js" */
/** @typedef {{index: number, hashes: string[], checkpoint: string, logId: string}} ProofFile */

const FIRST_LINE = "c2sp.org/tlog-proof@v1";
const PROOF_FORM = /^c2sp\.org\/tlog-proof@v1\n(?:extra (?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\n)?index (0|[1-9]\d*)\n((?:[A-Za-z0-9+/]{43}=\n)*)\n([^]*)$/;

/** @param {Proof} proof */
export function proofFile(proof) {
  if (!Array.isArray(proof?.inclusion?.hashes)) throw new InputError("Give a proof that the log returned.");
  const { leafHash, inclusion, checkpoint } = proof;
  const hashes = inclusion.hashes.map((hash) => `${toBase64(fromHex(hash))}\n`);
  return { name: `${leafHash}.tlog-proof`, content: `${FIRST_LINE}\nindex ${inclusion.leafIndex}\n${hashes.join("")}\n${checkpoint}` };
}

/** @param {string} text */
export const startsAsProof = (text) => text.trimStart().startsWith("c2sp.org/tlog-proof@");

/** Gives the leaf hash of a file that is named as `logctl` stores proofs. @param {string} path */
export const storedLeaf = (path) => /(?:^|\/)([0-9a-f]{64})\.tlog-proof$/.exec(path)?.[1];

/**
 * Verifies nothing. It takes CRLF, and blank lines around the text.
 * @param {string} text @returns {ProofFile}
 */
export function readProofFile(text) {
  const [, index, hashes = "", checkpoint] = (text.length <= MIB && PROOF_FORM.exec(`${text.trim().replaceAll("\r\n", "\n")}\n`)) || [];
  try {
    return { index: Number(index), hashes: hashes.split("\n").slice(0, -1).map((hash) => toHex(fromBase64(hash))), checkpoint, logId: readNote(checkpoint).logId };
  } catch {
    throw new InputError(`This proof is damaged: it is not a whole ${FIRST_LINE} file. Fetch it again.`);
  }
}
