// Fills the gaps of QuickJS in the sandbox. Handlers need not import this file.
//
// The build runs all top-level code and takes a snapshot, from which every attempt starts. So the
// host is out of reach until `start`, and nothing random may be drawn before it.

import * as job from "jobwick:plugin/job@1.0.0";

let startedAt: number | undefined;

export function start(): void {
  startedAt = Date.now();
}

// Promises. The engine runs its own queue only under an async export, and `run` is not one.

type Task = () => void;
type Callback = ((value: unknown) => unknown) | null;
type Executor = (resolve: (value: unknown) => void, reject: (reason: unknown) => void) => void;

let tasks: Task[] = [];
const unhandled = new Map<QueuedPromise, unknown>();

class QueuedPromise {
  #end?: { ok: boolean; value: unknown };
  #waiting: Task[] = [];

  constructor(executor: Executor) {
    this.#follow(executor);
  }

  #follow(executor: Executor): void {
    let called = false;
    const first = (ok: boolean) => (value: unknown) => {
      if (called) return;
      called = true;
      if (ok && isThenable(value)) tasks.push(() => this.#follow(value.then.bind(value)));
      else this.#finish(ok, value);
    };
    try {
      executor(first(true), first(false));
    } catch (error) {
      first(false)(error);
    }
  }

  #finish(ok: boolean, value: unknown): void {
    this.#end = { ok, value };
    if (!ok && this.#waiting.length === 0) unhandled.set(this, value);
    for (const task of this.#waiting.splice(0)) tasks.push(task);
  }

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  then(onValue?: Callback, onError?: Callback): QueuedPromise {
    unhandled.delete(this);
    return new QueuedPromise((resolve, reject) => {
      (this.#end ? tasks : this.#waiting).push(() => {
        const [callback, pass] = this.#end?.ok ? [onValue, resolve] : [onError, reject];
        try {
          if (typeof callback === "function") resolve(callback(this.#end?.value));
          else pass(this.#end?.value);
        } catch (error) {
          reject(error);
        }
      });
    });
  }
}

// The standard defines all the other methods in terms of the constructor and `then`.
for (const [ours, native] of [
  [QueuedPromise, Promise],
  [QueuedPromise.prototype, Promise.prototype],
]) {
  for (const key of Reflect.ownKeys(native)) {
    const property = Object.getOwnPropertyDescriptor(native, key);
    if (property && !Object.hasOwn(ours, key)) Object.defineProperty(ours, key, property);
  }
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === "function";
}

/** Runs every pending task, and gives what `value` comes to. As in Node, a stray rejection throws. */
export function settle(value: unknown): unknown {
  let end: (() => unknown) | undefined;
  Promise.resolve(value).then(
    (result) => {
      end = () => result;
    },
    (error) => {
      end = () => {
        throw error;
      };
    },
  );
  while (tasks.length > 0) {
    const due = tasks;
    tasks = [];
    for (const task of due) task();
  }
  const result = end?.();
  for (const reason of unhandled.values()) throw reason;
  if (!end) throw new Error("the handler awaits a promise that nothing can settle");
  return result;
}

// Text. `escape` and the URI functions are the engine's only native UTF-8 codec.

const CHUNK = 8192;
const SEQUENCE =
  /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

export function encode(text = ""): Uint8Array {
  const binary = unescape(encodeURIComponent(text.toWellFormed()));
  return Uint8Array.fromBase64(btoa(binary));
}

function decodeOr(binary: string, otherwise: () => string): string {
  try {
    return decodeURIComponent(escape(binary));
  } catch {
    return otherwise();
  }
}

/** A byte that is not UTF-8 becomes U+FFFD. */
export function decode(data: ArrayBufferView | ArrayBuffer = new Uint8Array()): string {
  const bytes = ArrayBuffer.isView(data) ? bytesOf(data) : new Uint8Array(data);
  const parts: string[] = [];
  for (let from = 0, to = 0; from < bytes.length; from = to) {
    to = from + CHUNK;
    while (to < from + CHUNK + 3 && bytes[to] >> 6 === 2) to++;
    const binary = atob(bytes.subarray(from, to).toBase64());
    const mend = () => binary.replace(SEQUENCE, (one) => decodeOr(one, () => "\ufffd"));
    parts.push(decodeOr(binary, mend));
  }
  return parts.join("").replace(/^\ufeff/, "");
}

function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

// Randomness. It comes from the host, so each attempt has its own and a replay repeats it.

export function randomBytes(length: number): Uint8Array {
  if (startedAt === undefined) {
    throw new Error("random bytes drawn outside a handler would be the same in every job");
  }
  return job.random(length);
}

const buildTimeRandom = Math.random;
let pool = new Uint32Array();
let drawn = 0;

Math.random = () => {
  if (startedAt === undefined) return buildTimeRandom();
  if (drawn === pool.length) [pool, drawn] = [getRandomValues(new Uint32Array(256)), 0];
  return ((pool[drawn++] >>> 11) * 2 ** 32 + pool[drawn++]) / 2 ** 53;
};

function getRandomValues<T extends ArrayBufferView>(array: T): T {
  bytesOf(array).set(randomBytes(array.byteLength));
  return array;
}

function randomUUID(): string {
  const bytes = randomBytes(16);
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

// Stack traces and the console.

const OUR_FILES = ["jobwick.ts", "runtime.ts", "<stdin>"];
let origins: { files: string[]; lines: number[][][] } | undefined;

Object.assign(Error, { stackTraceLimit: 40 });

/** The error's frames in the plugin's own files and its dependencies, by their source lines. */
function frames(error: Error): string[] {
  origins ??= JSON.parse(Reflect.get(globalThis, "jobwickOrigins"));
  const places = String(error.stack).matchAll(/at (?:(.*) \()?\S*bundle\.js:(\d+):(\d+)/g);
  return [...places].flatMap(([, name = "<anonymous>", row, column]) => {
    const runs = origins?.lines[Number(row) - 1] ?? [];
    const run = runs.findLast(([from]) => from < Number(column)) ?? runs[0];
    const file = run && origins?.files[run[1]];
    return !file || OUR_FILES.includes(file) ? [] : [`    at ${name} (${file}:${run[2]})`];
  });
}

/** The error's message, then its stack, then its causes. */
export function trace(error: unknown, headline?: string, depth = 0): string {
  if (!(error instanceof Error)) return show(error);
  const lines = [headline ?? String(error), ...frames(error).slice(0, 10)];
  if (error.cause !== undefined && depth < 4) {
    lines.push(`caused by ${trace(error.cause, undefined, depth + 1)}`);
  }
  return lines.join("\n");
}

function show(value: unknown, parents: unknown[] = []): string {
  if (typeof value === "string") return parents.length > 0 ? JSON.stringify(value) : value;
  if (typeof value === "function") return `[function ${value.name}]`;
  if (typeof value !== "object" || value === null) return String(value);
  if (value instanceof Error) return trace(value);
  if (parents.includes(value) || parents.length > 5) return "[…]";
  const inner = (item: unknown) => show(item, [...parents, value]);
  if (Symbol.iterator in value && !("next" in value)) {
    return `[${Array.from(value as Iterable<unknown>, inner).join(", ")}]`;
  }
  if (value instanceof Date) return String(value.toJSON());
  if (value.toString && value.toString !== Object.prototype.toString) return value.toString();
  const fields = Object.entries(value).map(([key, item]) => `${key}: ${inner(item)}`);
  return `{${fields.join(", ")}}`;
}

function logger(level: Parameters<typeof job.log>[0]): (...values: unknown[]) => void {
  return (...values) => {
    if (startedAt === undefined) return;
    if (typeof values[0] === "string" && values.length > 1) {
      const next = (mark: string) => (values.length > 1 ? show(values.splice(1, 1)[0]) : mark);
      values[0] = values[0].replace(/%[sdifjoO]/g, next);
    }
    const words = values.map((value) => show(value));
    job.log(level, words.join(" ").toWellFormed());
  };
}

Object.assign(globalThis, {
  Promise: QueuedPromise,
  queueMicrotask: (task: Task) => void tasks.push(task),
  console: {
    debug: logger("debug"),
    log: logger("info"),
    info: logger("info"),
    warn: logger("warn"),
    error: logger("error"),
  },
  crypto: { getRandomValues, randomUUID },
  // The engine's own counts from the build, and a replay would not repeat it.
  performance: { now: () => (startedAt === undefined ? 0 : Date.now() - startedAt) },
  TextEncoder: class {
    encode = encode;
  },
  TextDecoder: class {
    decode = decode;
    constructor(encoding = "utf-8") {
      if (!/^utf-?8$/i.test(encoding)) throw new RangeError("only UTF-8 can be decoded");
    }
  },
});
