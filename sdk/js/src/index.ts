// Jobwick's interface for JavaScript and TypeScript handlers.

export { Cache } from "./api/cache.ts";
export { CallFailed, type CallOptions, type ChildOutcome } from "./api/calls.ts";
export { Context } from "./api/context.ts";
export { JobError, Permanent, Retry, Snooze } from "./api/errors.ts";
export type { EventOptions, WaitOptions } from "./api/events.ts";
export type { FileReader } from "./api/file-reader.ts";
export type { FileContent, FileSource, FileWriter } from "./api/file-writer.ts";
export {
  type FileEntry,
  type FileInfo,
  Files,
  type ReadOptions,
  type WriteOptions,
} from "./api/files.ts";
export { type Handler, handler } from "./api/handler.ts";
export { type RequestOptions, Response } from "./api/http.ts";
export { Batch, type BatchEnded, type JobOptions, type Member } from "./api/jobs.ts";
export { Decimal, parseJson, stringifyJson } from "./api/json.ts";
export type { Mail } from "./api/mail.ts";
export type { Infer, Schema } from "./api/schema.ts";
export type { Sequence } from "./api/sequence.ts";
export { type Changed, Database } from "./api/sql.ts";
