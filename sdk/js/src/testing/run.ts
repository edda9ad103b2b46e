// What a test learns of one attempt.

import type { Level } from "../host.ts";

/** An HTTP request that the handler made. */
export interface SentRequest {
  method: string;
  url: string;
  /** By their names in lower case. */
  headers: Record<string, string>;
  body: Uint8Array;
  /** The body as UTF-8. */
  text: string;
}

/** A statement that the handler ran. */
export interface Statement {
  database: string;
  statement: string;
  parameters: unknown[];
}

/** A follow-up job. */
export interface Enqueued {
  job: string;
  payload: unknown;
  /** As the host gets them, such as `delay_ms`, `unique` and `batch`. */
  options: Record<string, unknown>;
}

export interface Run {
  outcome: "ok" | "retry" | "permanent" | "snooze";
  /** If it succeeded: what the handler returned, after a trip through JSON. */
  result?: unknown;
  /** If it failed: the error's text, and the error itself. */
  message?: string;
  error?: unknown;
  /** The wait that a snooze or a retry asked for. */
  waitMs?: number;
  logs: { level: Level; message: string }[];
  /** Each call of `cx.progress`. */
  progress: { done: number; total: number }[];
  requests: SentRequest[];
  /** With `BEGIN`, `COMMIT` and `ROLLBACK`. */
  statements: Statement[];
  /** Each has `to`, `cc`, `bcc`, `subject`, `text`, `html` and the names of its `attachments`. */
  mails: ({ to: string[] } & Record<string, unknown>)[];
  /** Empty unless it succeeded, as in the runner. Those of earlier attempts' steps come first. */
  enqueued: Enqueued[];
  /** The batches that it sealed. */
  sealed: string[];
}

export function emptyRun(): Run {
  return {
    outcome: "ok",
    logs: [],
    progress: [],
    requests: [],
    statements: [],
    mails: [],
    enqueued: [],
    sealed: [],
  };
}
