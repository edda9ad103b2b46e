// The harness knows no grants, and few limits; `jobwick run` checks those.

import { readFile } from "node:fs/promises";
import { millis, Permanent } from "../api/errors.ts";
import { type EventOptions, keyOf } from "../api/events.ts";
import type { WriteOptions } from "../api/files.ts";
import type { Handler } from "../api/handler.ts";
import { parseJson, stringifyJson } from "../api/json.ts";
import { noOthers } from "../api/values.ts";
import { loadRecording } from "./recording.ts";
import type { Run } from "./run.ts";
import { runJob } from "./runner.ts";
import { keyProblem, type StoredFile } from "./shelf.ts";
import { type Answer, bytesOf, World } from "./world.ts";

function unreachable(message: string): Answer {
  return { error: { kind: "error", message } };
}

/**
 * One job, with the id `test-job`, a fixed clock and fixed random numbers. The cache, the files
 * and the finished steps last from one `run` to the next. The attempt number rises after each retry.
 */
export class Harness {
  readonly #world = new World();

  /** Names the job's type. */
  jobType(name: string): this {
    this.#world.context.job = name;
    return this;
  }

  /** Sets an entry of `cx.vars`, which is also in `process.env` while the handler runs. */
  var(name: string, value: string): this {
    this.#world.context.vars[name] = value;
    return this;
  }

  /** Sets the result of the job before this one in a chain. */
  previous(result: unknown): this {
    this.#world.context.previous = result;
    return this;
  }

  /** Grants a secret. */
  secret(name: string, value: string): this {
    this.#world.secrets.set(name, value);
    return this;
  }

  /** Sets the clock. */
  now(time: Date): this {
    this.#world.now = time.getTime();
    return this;
  }

  /** Moves the clock on. */
  advance(ms: number): this {
    this.#world.now += ms;
    return this;
  }

  /**
   * Answers a request. Several answers for one request are given in turn, and the last repeats.
   * A body that is neither text nor bytes is sent as JSON.
   */
  http(
    method: string,
    url: string,
    status: number,
    body: unknown = "",
    headers: Record<string, string> = {},
  ): this {
    const isRaw = typeof body === "string" || body instanceof Uint8Array;
    const fields = new Headers(headers);
    if (!isRaw && !fields.has("content-type")) fields.set("content-type", "application/json");
    const ok = {
      status,
      url: new URL(url).href,
      headers: [...fields],
      body: isRaw ? body : stringifyJson(body),
    };
    return this.#expect("http", [method, url], { ok });
  }

  /** Makes a request fail as a network fault does. */
  httpDown(method: string, url: string): this {
    return this.#expect("http", [method, url], unreachable("connection refused"));
  }

  /** Answers the statements that contain `part`. The number of rows is also the number changed. */
  sql(database: string, part: string, rows: Record<string, unknown>[]): this {
    const columns = Object.keys(rows[0] ?? {});
    const cells = rows.map((row) => stringifyJson(columns.map((column) => row[column])));
    const ok = { columns, rows: cells, affected: rows.length, last_insert_id: null };
    return this.#expect("sql", [database, part], { ok });
  }

  /** Makes the statements that contain `part` fail as a lost connection does. */
  sqlDown(database: string, part: string): this {
    return this.#expect("sql", [database, part], unreachable("cannot reach the database"));
  }

  /** Makes the next mail to `address` fail as a lost connection does. Other mail is accepted. */
  mailDown(address: string): this {
    return this.#expect("mail", [address], unreachable("cannot reach the mail server"));
  }

  /** Puts a file where `cx.files(name)` finds it. */
  file(name: string, key: string, content: string | Uint8Array, options: WriteOptions = {}): this {
    const problem = keyProblem(key);
    if (problem) throw new Error(problem);
    this.#world.shelf(name).store(key, bytesOf(content), options.contentType, this.#world.now);
    return this;
  }

  /** A file, with its `bytes` and its `text`, unless there is none. */
  storedFile(name: string, key: string): StoredFile | undefined {
    return this.#world.shelf(name).get(key);
  }

  /** The keys of all the files of this name, in order. */
  storedKeys(name: string): string[] {
    const files = this.#world.shelf(name).list("");
    return files.map(({ key }) => key);
  }

  /** Makes every call on these files fail as an outage does, until `filesUp`. */
  filesDown(name: string): this {
    this.#world.shelf(name).isDown = true;
    return this;
  }

  /** Ends the outage of `filesDown`. */
  filesUp(name: string): this {
    this.#world.shelf(name).isDown = false;
    return this;
  }

  /** Puts an entry in the cache. */
  cache(namespace: string, key: string, value: unknown, ttlMs: number): this {
    this.#world.store(namespace, key, stringifyJson(value), ttlMs);
    return this;
  }

  /** An entry of the cache, unless it has expired. */
  cached(namespace: string, key: string): unknown {
    const entry = this.#world.cached(namespace, key);
    return entry && parseJson(entry.json);
  }

  /** Adds a member that succeeded to the batch whose end started this job. */
  batchMember(payload: unknown, result: unknown): this {
    const { members } = this.#world;
    members.push({ id: `member-${members.length + 1}`, state: "succeeded", payload, result });
    return this;
  }

  /** Sends an event, now or `afterMs` from now. A timeout that comes before it wins. */
  event(
    name: string,
    payload: unknown = {},
    options: EventOptions & { afterMs?: number } = {},
  ): this {
    const key = keyOf(options) ?? "";
    const { key: _, afterMs = 0, ...others } = options;
    noOthers(others);
    const at = this.#world.now + millis(afterMs);
    this.#world.inbox.add({ event: name, key, json: stringifyJson(payload), at });
    return this;
  }

  /**
   * Answers the calls of a job type with a result, or with a function of the child's payload. If
   * the function throws, the child has failed. Several answers for one job type are given in turn,
   * one to each child, and the last repeats.
   */
  child<Payload>(job: string, answer: (payload: Payload) => unknown): this;
  child(job: string, result: unknown): this;
  child(job: string, answer: unknown): this {
    this.#world.children.script(job, (payload) =>
      typeof answer === "function" ? answer(payload) : answer,
    );
    return this;
  }

  /** Makes a child fail for good. */
  childFails(job: string, message: string): this {
    return this.child(job, () => {
      throw new Permanent(message);
    });
  }

  /** Makes a child never end, so that only a timeout ends its call. */
  childHangs(job: string): this {
    this.#world.children.script(job, "hangs");
    return this;
  }

  /**
   * Runs the job until an attempt succeeds, fails or snoozes. At each wait, the clock moves on and
   * the handler runs again from the top. A wait that would never end gives the outcome `sleeping`,
   * and the next `run` goes on from there.
   *
   * The payload goes through JSON and the handler's schema, as in the runner. It rejects if
   * a request, a query or a call had no scripted answer, even if the handler caught that.
   */
  run(handler: Handler, payload: unknown = {}): Promise<Run> {
    return runJob(this.#world, handler, payload);
  }

  #expect(call: "http" | "sql" | "mail", asks: string[], answer: Answer): this {
    this.#world.script.push({ call, asks, answer });
    return this;
  }
}

/**
 * Runs a handler against a file from `jobwick failed export --recording`, given by its path.
 * It rejects at a call that the recording cannot answer.
 */
export async function replay(handler: Handler, file: string | URL): Promise<Run> {
  const world = new World();
  const payload = loadRecording(world, await readFile(file, "utf8"));
  return runJob(world, handler, payload);
}
