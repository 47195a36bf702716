export { CheckFailedError, InputError, NotWitnessedError, SlotTakenError, UnansweredError } from "./base/errors.js";
export { chainSlot, fileLeaf, leafHash, trailId } from "./formats/leaves.js";
export { proofFile } from "./formats/prooffile.js";
export { connect } from "./log.js";
export { verify } from "./verify/verify.js";
