// tsc fails here if the code and its published types differ.
import type * as declared from "./receiptlog.js";
import * as actual from "./src/index.js";

type Made = "InputError" | "UnansweredError" | "CheckFailedError" | "SlotTakenError" | "NotWitnessedError";

export const functions: Omit<typeof declared, Made> = actual;
export const errors: { [Name in Made]: { prototype: InstanceType<(typeof declared)[Name]> } } = actual;
export const nothingElse: Record<keyof typeof actual, unknown> = {} as typeof declared;
