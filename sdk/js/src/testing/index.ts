// Runs a handler in a unit test, against scripted answers and with no runner.

export { Harness, replay } from "./harness.ts";
export type { Called, Emitted, Enqueued, Run, SentRequest, Statement } from "./run.ts";
export type { StoredFile } from "./shelf.ts";
