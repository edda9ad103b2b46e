// Errors that nothing catches, and rejections that nothing handles. They fail the attempt as they do
// in sandbox/loop.ts, and the test runner never hears of them.

import { clearTimeout, setTimeout } from "node:timers";
import { type Cutoff, callersCutoff } from "./cutoff.ts";

/**
 * The sandbox lets a handler go on after a rejection, since it may yet handle it, and gives up once
 * nothing can settle the handler. Node cannot tell when that is, so the harness waits this long.
 */
const PATIENCE_MS = 1000;

/** Each rejection that was kept from the test runner, with the attempt that took it, if any. */
const hidden = new WeakMap<object, Strays | undefined>();
let running: Strays | undefined;

/** Collects the stray errors of one attempt, from its construction until `finish`. */
export class Strays {
  readonly cutoff: Cutoff;
  /** Set if a stray error cut the attempt off. */
  fatal: { error: unknown } | undefined;
  readonly #rejections = new Map<object, { error: unknown; timer: NodeJS.Timeout }>();

  constructor(cutoff: Cutoff) {
    this.cutoff = cutoff;
    running = this;
  }

  /** The error that fails the attempt, unless the handler has one of its own. */
  get first(): { error: unknown } | undefined {
    return this.fatal ?? this.#rejections.values().next().value;
  }

  uncaught(error: unknown): void {
    // A wait may throw in a task that nothing awaits. That is no fault of the handler's.
    if (this.cutoff.isReached) return;
    this.fatal = { error };
    this.cutoff.reach();
  }

  rejected(promise: object, error: unknown): void {
    const timer = setTimeout(() => this.uncaught(error), PATIENCE_MS);
    this.#rejections.set(promise, { error, timer });
  }

  handled(promise: object): void {
    clearTimeout(this.#rejections.get(promise)?.timer);
    this.#rejections.delete(promise);
  }

  finish(): void {
    running = undefined;
    for (const { timer } of this.#rejections.values()) clearTimeout(timer);
  }
}

/** Gives whether this event of the process is about a handler's code. */
function take(event: unknown, value: unknown, promise: object): boolean {
  if (event === "rejectionHandled") {
    hidden.get(value as object)?.handled(value as object);
    return hidden.has(value as object);
  }
  if (event !== "uncaughtException" && event !== "unhandledRejection") return false;
  // Node forgets where some callbacks came from, such as those of `queueMicrotask`.
  const origin = callersCutoff() ?? running?.cutoff;
  if (!origin) return false;
  // Code that is left over from an earlier attempt would not have run in the sandbox.
  const strays = origin === running?.cutoff ? running : undefined;
  if (event === "uncaughtException") {
    strays?.uncaught(value);
  } else {
    hidden.set(promise, strays);
    strays?.rejected(promise, value);
  }
  return true;
}

// No listener can keep an event from the other listeners, such as the test runner's.
process.emit = new Proxy(process.emit, {
  apply: (emit, self, values) =>
    take(values[0], values[1], values[2]) || Reflect.apply(emit, self, values),
});
