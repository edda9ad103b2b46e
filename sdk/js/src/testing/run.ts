// What a test learns of one `run`. If the job was suspended, the lists cover every time the handler ran.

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

/** A child job of `cx.call` or `cx.callAll`. */
export interface Called {
  /** The name of the call. */
  name: string;
  job: string;
  payload: unknown;
}

/** An event of `cx.emit`. */
export interface Emitted {
  event: string;
  /** As text, even if the handler gave a number. */
  key?: string;
  payload: unknown;
}

export interface Run {
  /** `sleeping` means that the job waits for something that the test has not supplied. */
  outcome: "ok" | "retry" | "permanent" | "snooze" | "sleeping";
  /** If it succeeded: what the handler returned, after a trip through JSON. */
  result?: unknown;
  /** If it failed: the error's text, and the error itself. If it sleeps: what it waits for. */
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
  /**
   * What was sent. As in the runner, that happens only when the job succeeds or is suspended.
   * Those of earlier attempts' steps come first.
   */
  enqueued: Enqueued[];
  /** The batches that it sealed. */
  sealed: string[];
  /** The events that were sent, by the same rule as `enqueued`. */
  events: Emitted[];
  calls: Called[];
  /** The names of the `once` steps and the waits that finished in this run, in order. */
  steps: string[];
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
    events: [],
    calls: [],
    steps: [],
  };
}
