// Steps that a later attempt skips. The host keeps with a step whatever is enqueued while the step
// is pending, so this file refuses what would be kept with a step that it does not belong to.

import { AsyncLocalStorage } from "node:async_hooks";
import * as host from "../host.ts";
import { callHost, Permanent } from "./errors.ts";
import { parseJson, stringifyJson } from "./json.ts";
import { isThenable } from "./values.ts";

/** The steps that have started and not ended. One that is `async` has a promise of its JSON. */
const pending = new Map<string, PromiseLike<string> | undefined>();
/** The keys of the steps from which the running code was started. */
const enclosing = new AsyncLocalStorage<string[]>();

/** For the test harness, which runs one attempt after another in the same process. */
export function forgetSteps(): void {
  pending.clear();
}

export function hasPendingSteps(): boolean {
  return pending.size > 0;
}

/** `action` says what is about to happen, as in "a job is enqueued". */
export function checkOutsideOtherSteps(action: string): void {
  for (const key of pending.keys()) {
    if (enclosing.getStore()?.includes(key)) continue;
    throw new Permanent(
      `${action} while the step "${key}" is pending, and would be kept as part of it: ` +
        "await that step first",
    );
  }
}

/** A wait ends the attempt, so a pending step would be cut off and run again. */
export function checkNoStepIsPending(wait: string): void {
  if (pending.size === 0) return;
  const inner = enclosing.getStore()?.findLast((key) => pending.has(key));
  if (inner !== undefined) {
    throw new Permanent(
      `${wait} is inside the step "${inner}", which would be cut off and run again: ` +
        "move it out of that step",
    );
  }
  const [other] = pending.keys();
  throw new Permanent(
    `${wait} comes while the step "${other}" is pending, which would be cut off and run again: ` +
      "await that step first",
  );
}

export function runStep<T>(key: string, step: () => T): T | Awaited<T> {
  const outer = enclosing.getStore() ?? [];
  if (pending.has(key)) {
    const running = pending.get(key);
    if (!running || outer.includes(key)) throw new Permanent(`the step "${key}" contains itself`);
    return running.then(parseJson) as T;
  }

  const kept = callHost(() => host.once.recall(key));
  if (kept !== null) return parseJson(kept);

  const keep = (result: unknown): string => {
    pending.delete(key);
    const json = stringifyJson(result);
    callHost(() => host.once.keep(key, json));
    return json;
  };
  const abandon = (error: unknown): never => {
    pending.delete(key);
    throw error;
  };

  pending.set(key, undefined);
  let result: T;
  try {
    result = enclosing.run([...outer, key], step);
  } catch (error) {
    return abandon(error);
  }
  if (!isThenable(result)) return parseJson(keep(result));
  const json = Promise.resolve(result).then(keep, abandon);
  pending.set(key, json);
  return json.then(parseJson) as T;
}
