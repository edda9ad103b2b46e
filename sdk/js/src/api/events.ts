// Events: waiting for one, and sending one.

import * as host from "../host.ts";
import { callHost, Permanent, timeout } from "./errors.ts";
import { parseJson, stringifyJson } from "./json.ts";
import { checkNoStepIsPending, checkOutsideOtherSteps } from "./steps.ts";
import { noOthers, text } from "./values.ts";

export interface EventOptions {
  /** Tells events of one name apart, as an order's id does. 7 and "7" are the same key. */
  key?: string | number | bigint;
}

export interface WaitOptions extends EventOptions {
  /** Stops waiting after this long. Without it, the job waits for ever. */
  timeoutMs?: number;
}

/**
 * The key as text, if the options name one. A key that is `undefined` is refused: it is most
 * likely a misspelt field, and with no key the job would wait for an event that never comes.
 */
export function keyOf(options: EventOptions): string | undefined {
  if (typeof options !== "object" || options === null) {
    throw new Permanent(`an event's options are an object, such as { key }, not ${options}`);
  }
  if (!("key" in options)) return undefined;
  const { key } = options;
  if (typeof key === "string") return text(key);
  if (typeof key === "bigint" || Number.isSafeInteger(key)) return String(key);
  throw new Permanent(`an event's key is a string or a whole number, not ${String(key)}`);
}

export function waitFor<Payload>(event: string, options: WaitOptions = {}): Payload | undefined {
  const key = keyOf(options);
  const { key: _, timeoutMs, ...others } = options;
  noOthers(others);
  checkNoStepIsPending("cx.waitFor");
  const how = JSON.stringify({ key, timeout_ms: timeout(timeoutMs) });
  const payload = host.steps.waitFor(text(event), how);
  return payload === null ? undefined : parseJson<Payload>(payload);
}

export function emit(event: string, payload: unknown = {}, options: EventOptions = {}): void {
  const key = keyOf(options);
  const { key: _, ...others } = options;
  noOthers(others);
  checkOutsideOtherSteps("an event is emitted");
  callHost(() => host.steps.emit(text(event), stringifyJson(payload), JSON.stringify({ key })));
}
