// The imports of wit/plugin.wit. The sandbox connects them when a job starts, and the test harness
// connects its own. A call that fails throws an error whose `payload` is a `Failure`.

export interface Failure {
  kind: string;
  message: string;
}

export type Level = "debug" | "info" | "warn" | "error";
export type HeaderList = [name: string, value: string][];

export interface Head {
  status: number;
  url: string;
  headers: HeaderList;
}

export type TransferEvent =
  | { tag: "head"; val: Head }
  | { tag: "piece"; val: Uint8Array }
  | { tag: "end" }
  | { tag: "written" }
  | { tag: "failed"; val: Failure };

export interface Host {
  job: {
    context(): string;
    log(level: Level, message: string): void;
    random(length: number): Uint8Array;
    progress(done: number, total: number): void;
    enqueue(job: string, payload: string, options: string): string;
  };
  http: {
    send(
      method: string,
      url: string,
      headers: HeaderList,
      body: Uint8Array,
      options: string,
    ): Head & { body: Uint8Array };
    decode(contentType: string, body: Uint8Array): string;
  };
  transfers: {
    start(
      method: string,
      url: string,
      headers: HeaderList,
      body: Uint8Array | null,
      options: string,
    ): number;
    write(id: number, piece: Uint8Array | null): void;
    read(id: number): void;
    close(id: number): void;
    wait(timeoutMs: bigint | null): [id: number, event: TransferEvent] | null;
  };
  builtins: {
    parseUrl(text: string, base: string | null): string[] | null;
    changeUrl(href: string, part: string, value: string): string[] | null;
    openCoder(kind: string, options: string): number;
    feed(id: number, bytes: Uint8Array, last: boolean): Uint8Array;
    copyHash(id: number): number;
    encodingName(label: string): string | null;
    pbkdf2(
      hash: string,
      password: Uint8Array,
      salt: Uint8Array,
      rounds: number,
      length: number,
    ): Uint8Array;
    scrypt(
      password: Uint8Array,
      salt: Uint8Array,
      n: number,
      r: number,
      p: number,
      length: number,
    ): Uint8Array;
    collate(options: string, left: string, right: string): number;
    timeZone(name: string, unixMs: bigint): string | null;
    readFile(path: string): Uint8Array | null;
  };
  batch: {
    open(name: string, options: string): string;
    seal(name: string): void;
    results(cursor: string | null): string;
  };
  sql: {
    query(database: string, statement: string, parameters: string): string;
    open(database: string, statement: string, parameters: string): number;
    fetch(id: number): string | null;
    close(id: number): void;
  };
  files: {
    stat(name: string, key: string): string | null;
    page(name: string, prefix: string, after: string | null): string;
    delete(name: string, key: string): void;
    link(name: string, key: string, options: string): string;
    open(name: string, key: string, options: string): [handle: number, size: bigint] | null;
    read(handle: number): Uint8Array | null;
    create(name: string, key: string, options: string): number;
    write(handle: number, piece: Uint8Array): void;
    writeText(handle: number, piece: string): void;
    finish(handle: number): void;
    close(handle: number): void;
  };
  mail: {
    send(
      message: string,
      attachments: { name: string; contentType: string; content: Uint8Array }[],
    ): void;
  };
  cache: {
    get(namespace: string, key: string): string | null;
    set(namespace: string, key: string, value: string, ttlMs: bigint): void;
    delete(namespace: string, key: string): void;
    increment(namespace: string, key: string, by: bigint, ttlMs: bigint): bigint;
  };
  once: {
    recall(key: string): string | null;
    keep(key: string, value: string): void;
  };
  /** A wait returns only if it has ended. Otherwise the host ends the attempt inside the call. */
  steps: {
    sleep(name: string, ms: bigint): void;
    waitFor(event: string, options: string): string | null;
    call(name: string, job: string, payloads: string, options: string): string;
    emit(event: string, payload: string, options: string): void;
  };
  secrets: { read(name: string): string };
}

let connected: Partial<Host> | undefined;
let onEarlyUse: ((reason: string) => void) | undefined;

export function connect(host: Partial<Host> | undefined): void {
  connected = host;
}

/** False while the build runs top-level code for the snapshot. */
export function inJob(): boolean {
  return connected !== undefined;
}

/**
 * Call this before giving out anything that differs from job to job. During the build, it defers
 * the module that is loading to each job's start. `reason` follows "it", as in "reads the clock".
 */
export function needsJob(reason: string): void {
  if (connected === undefined) onEarlyUse?.(reason);
}

export function watchEarlyUse(listener: (reason: string) => void): void {
  onEarlyUse = listener;
}

/** The host's reason, if `error` came from a host call that failed. */
export function failureOf(error: unknown): Failure | undefined {
  return (error as { payload?: Failure } | undefined)?.payload;
}

type Functions = Record<string, (...values: unknown[]) => unknown>;

/** An interface that passes each call on. For each function, `reasons` says what a caller does. */
function forward<Name extends keyof Host>(
  name: Name,
  reasons: Record<keyof Host[Name], string>,
): Host[Name] {
  const functions: Functions = {};
  for (const [key, reason] of Object.entries<string>(reasons)) {
    functions[key] = (...values) => {
      const target = connected?.[name] as Functions | undefined;
      if (!target) {
        needsJob(reason);
        throw new Error(`this code ${reason}, which needs a job; in a test, use a Harness`);
      }
      // The bindings trap on half of a surrogate pair.
      for (let index = 0; index < values.length; index++) {
        const value = values[index];
        if (typeof value === "string") values[index] = value.toWellFormed();
      }
      return target[key](...values);
    };
  }
  return functions as Host[Name];
}

const REQUEST = "makes a request";
const CODER = "hashes, compresses or decodes data";
const BATCH = "uses a batch";
const CACHE = "uses the cache";
const SQL = "uses a database";
const FILES = "uses files";

export const job = forward("job", {
  context: "reads the job's context",
  log: "logs",
  random: "draws random numbers",
  progress: "reports progress",
  enqueue: "enqueues a job",
});
export const http = forward("http", { send: REQUEST, decode: CODER });
export const transfers = forward("transfers", {
  start: REQUEST,
  write: REQUEST,
  read: REQUEST,
  close: REQUEST,
  wait: "waits",
});
export const builtins = forward("builtins", {
  parseUrl: "parses a URL",
  changeUrl: "parses a URL",
  openCoder: CODER,
  feed: CODER,
  copyHash: CODER,
  encodingName: "looks up a text encoding",
  pbkdf2: "derives a key",
  scrypt: "derives a key",
  collate: "compares text by a language's rules",
  timeZone: "looks up a time zone",
  readFile: "reads a file or locale data",
});
export const batch = forward("batch", { open: BATCH, seal: BATCH, results: BATCH });
export const sql = forward("sql", { query: SQL, open: SQL, fetch: SQL, close: SQL });
export const files = forward("files", {
  stat: FILES,
  page: FILES,
  delete: FILES,
  link: FILES,
  open: FILES,
  read: FILES,
  create: FILES,
  write: FILES,
  writeText: FILES,
  finish: FILES,
  close: FILES,
});
export const mail = forward("mail", { send: "sends mail" });
export const cache = forward("cache", { get: CACHE, set: CACHE, delete: CACHE, increment: CACHE });
export const once = forward("once", { recall: "runs a step", keep: "runs a step" });
export const steps = forward("steps", {
  sleep: "sleeps",
  waitFor: "waits for an event",
  call: "calls a job",
  emit: "emits an event",
});
export const secrets = forward("secrets", { read: "reads a secret" });
