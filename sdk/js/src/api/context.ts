// What a handler knows of its job, and its way to the host. Every call here is synchronous.

import * as host from "../host.ts";
import { Cache } from "./cache.ts";
import { type CallOptions, callAll } from "./calls.ts";
import { callHost, millis, Permanent } from "./errors.ts";
import { type EventOptions, emit, type WaitOptions, waitFor } from "./events.ts";
import { Files } from "./files.ts";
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
import { checkNoStepIsPending, runStep } from "./steps.ts";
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
  /** The number of this attempt, from 1. A suspension does not raise it. */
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

  /** A folder or a bucket in the job type's `files` grant. */
  files(name: string): Files {
    return new Files(name);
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
   * Jobs that are enqueued while the step runs are kept with it, and sent when this job succeeds
   * or is suspended. Steps may overlap, but while one is pending, only its own code may enqueue,
   * and no code may wait.
   *
   * A crash between the step's effect and its record repeats that one step.
   */
  once<T>(key: string, step: () => T): T | Awaited<T> {
    return runStep(text(key), step);
  }

  /**
   * Suspends the job for `ms`, during which it holds no worker.
   *
   * Like every wait, it ends the attempt on the spot, and no `catch` or `finally` runs. Afterwards
   * the handler runs from the top, and this call returns at once. So put whatever must not happen
   * twice in `once`. A name may come again, as in a loop.
   */
  sleep(name: string, ms: number): void {
    checkNoStepIsPending("cx.sleep");
    host.steps.sleep(text(name), BigInt(millis(ms)));
  }

  /**
   * Suspends the job, as `sleep` does, until an event with this name and key comes. It gives the
   * event's payload, or `undefined` after the timeout. Any event counts that was sent after the job
   * was accepted, and the job takes each one once.
   */
  waitFor<Payload = unknown>(
    event: string,
    options?: WaitOptions & { timeoutMs?: undefined },
  ): Payload;
  waitFor<Payload = unknown>(event: string, options: WaitOptions): Payload | undefined;
  waitFor(event: string, options?: WaitOptions): unknown {
    return waitFor(event, options);
  }

  /**
   * Runs a child job, and suspends this one, as `sleep` does, until the child has ended. It gives
   * the child's result, or throws `CallFailed`.
   */
  call<Result = unknown>(
    name: string,
    job: string,
    payload: unknown = {},
    options?: CallOptions,
  ): Result {
    return callAll<Result>(name, job, [payload], options)[0];
  }

  /**
   * Like `call`, with a child for each payload. They run side by side. Once all have ended, it
   * gives their results in order, or throws `CallFailed` if any has failed.
   */
  callAll<Result = unknown>(
    name: string,
    job: string,
    payloads: readonly unknown[],
    options?: CallOptions,
  ): Result[] {
    return callAll(name, job, payloads, options);
  }

  /** Sends an event to the jobs that wait for it, once this job succeeds or is suspended. */
  emit(event: string, payload?: unknown, options?: EventOptions): void {
    emit(event, payload, options);
  }

  /** Enqueues a follow-up job once this one succeeds or is suspended, and returns its id. */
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
