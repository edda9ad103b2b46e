// Ends an attempt in the middle of a host call. The runner does that with a trap, after which none
// of the handler's code runs. Node can only throw, so a `catch` or a `finally` does run here. This
// file sees to it that such code reaches nothing, even once the next attempt has begun.

import { AsyncLocalStorage } from "node:async_hooks";
import { writeSync } from "node:fs";
import type { Host } from "../host.ts";

/** Far more throws than a handler can catch on its way out, unless it loops for ever. */
const MOST_THROWS = 1_000_000;
const ENDLESS_LOOP = `The handler catches every error in a loop, so the harness cannot suspend it.
Catch only what you expect, as in \`if (!(error instanceof CallFailed)) throw error\`.
`;

/** Belongs to the attempt from which the running code was started. */
const caller = new AsyncLocalStorage<Cutoff>();

export class Cutoff {
  #announce: (() => void) | undefined;
  /** Resolves when the attempt is cut off, after which the handler may never settle. */
  readonly reached = new Promise<void>((resolve) => {
    this.#announce = resolve;
  });
  #error: Error | undefined;
  #throws = 0;

  get isReached(): boolean {
    return this.#error !== undefined;
  }

  /** Runs the handler. Whatever it starts belongs to this attempt too. */
  watch<T>(handler: () => T): T {
    return caller.run(this, handler);
  }

  /** Ends the attempt from outside the handler's code. */
  reach(): void {
    this.#error ??= new Error("the attempt has ended; in the runner, this code would not run");
    this.#announce?.();
  }

  /** Ends the attempt, or throws again if it has ended. */
  stop(): never {
    this.reach();
    if (++this.#throws > MOST_THROWS) {
      // Such a loop never yields, so not even the test's timeout could end it.
      writeSync(process.stderr.fd, ENDLESS_LOOP);
      process.kill(process.pid, "SIGKILL");
    }
    throw this.#error;
  }
}

/** That of the attempt from which the running code was started, if any. */
export function callersCutoff(): Cutoff | undefined {
  return caller.getStore();
}

/** Whether the running code is left over from an attempt that was cut off. */
export function isCutOff(): boolean {
  return caller.getStore()?.isReached ?? false;
}

export function stopIfCutOff(): void {
  const cutoff = caller.getStore();
  if (cutoff?.isReached) cutoff.stop();
}

/** Makes each of the host's functions refuse code that is left over. */
export function guard(host: Partial<Host>): Partial<Host> {
  for (const functions of Object.values<object>(host)) {
    for (const [name, call] of Object.entries(functions)) {
      Reflect.set(functions, name, (...values: unknown[]) => {
        stopIfCutOff();
        return call(...values);
      });
    }
  }
  return host;
}
