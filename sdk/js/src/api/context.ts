// What a handler knows of its job, and its way to the host. Every call here is synchronous.

import * as host from "../host.ts";
import { Cache } from "./cache.ts";
import { callHost, Permanent } from "./errors.ts";
import { http } from "./http.ts";
import {
  type Batch,
  batchMembers,
  enqueue,
  type JobOptions,
  type Member,
  openBatch,
} from "./jobs.ts";
import { parseJson } from "./json.ts";
import { type Mail, sendMail } from "./mail.ts";
import { Database } from "./sql.ts";
import { runStep } from "./steps.ts";
import { amount, text } from "./values.ts";

interface Facts {
  id: string;
  job: string;
  attempt: number;
  max_attempts: number;
  vars: Record<string, string>;
  previous: unknown;
}

/** A handler's first argument. Logs go through `console`, and the time comes from `Date`. */
export class Context {
  readonly #facts = parseJson<Facts>(host.job.context());
  /** The same on every attempt, so it serves as an idempotency key. */
  readonly jobId = this.#facts.id;
  /** The job type's name in the config. */
  readonly jobType = this.#facts.job;
  /** The number of this attempt, from 1. */
  readonly attempt = this.#facts.attempt;
  readonly maxAttempts = this.#facts.max_attempts;
  /** The job type's `vars`. */
  readonly vars: Readonly<Record<string, string | undefined>> = this.#facts.vars;
  /** In a chain, the result of the job before this one; otherwise `null`. */
  readonly previous = this.#facts.previous;
  /** Requests to the origins in the job type's `http` grant. */
  readonly http = http;

  /** An entry of `vars` that the handler cannot do without. */
  requireVar(name: string): string {
    if (Object.hasOwn(this.vars, name)) return this.#facts.vars[name];
    throw new Permanent(`add \`vars = { ${name} = "…" }\` under [jobs.${this.jobType}]`);
  }

  /** An entry of the job type's `secrets`. */
  secret(name: string): string {
    return callHost(() => host.secrets.read(text(name)));
  }

  /** Bytes from a cryptographic generator; at most 1 MiB a call. */
  randomBytes(length: number): Uint8Array {
    return host.job.random(length);
  }

  /**
   * Tells whoever looks the job up how far this attempt has come. It needs no grant, never blocks,
   * and is cheap enough to call for every row. It throws a `TypeError` for what is not a number,
   * and a `RangeError` for a number that is negative or not finite.
   */
  progress(done: number | bigint, total: number | bigint): void {
    host.job.progress(amount("done", done), amount("total", total));
  }

  /** A database in the job type's `sql` grant. */
  sql(database: string): Database {
    return new Database(database);
  }

  /** A namespace in the job type's `cache` grant. */
  cache(namespace: string): Cache {
    return new Cache(namespace);
  }

  /** Returns once the server has taken the mail. The job type needs `mail = true`. */
  mail(mail: Mail): void {
    sendMail(mail);
  }

  /**
   * Runs `step` and keeps its result, so that a later attempt of this job skips it. The result has
   * been through JSON on every attempt. The job type needs `once = true`.
   *
   * Jobs that are enqueued while the step runs are kept with it, and sent when this job succeeds.
   * Steps may overlap, but while one is pending, only its own code may enqueue.
   *
   * A crash between the step's effect and its record repeats that one step.
   */
  once<T>(key: string, step: () => T): T | Awaited<T> {
    return runStep(text(key), step);
  }

  /** Enqueues a follow-up job once this one succeeds, and returns its id. */
  enqueue(job: string, payload?: unknown, options?: JobOptions): string {
    return enqueue(job, payload, options);
  }

  /**
   * Opens a batch once this job succeeds. The runner adds a suffix to `name`. Once the batch is
   * sealed and all its members have ended, the job type `then` gets a `BatchEnded` with `data`.
   */
  batch(name: string, options: { then?: string; data?: unknown } = {}): Batch {
    return openBatch(name, options);
  }

  /** In a batch's `then` job: every member, fetched a page at a time. */
  batchMembers<Result = unknown, Payload = unknown>(): Generator<Member<Result, Payload>> {
    return batchMembers();
  }
}
