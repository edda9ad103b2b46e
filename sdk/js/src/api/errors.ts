// The errors by which a handler chooses its outcome.

import { failureOf } from "../host.ts";

/** A failure whose outcome is chosen. Any other error that a handler throws is a retry. */
export class JobError extends Error {
  /** The host's name for the fault, such as `denied`, if a host call caused it. */
  kind?: string;
}

/** Fails this attempt. The job runs again after `afterMs`, or else after its backoff. */
export class Retry extends JobError {
  override name = "Retry";
  readonly afterMs?: number;

  constructor(message: string, options: ErrorOptions & { afterMs?: number } = {}) {
    super(message, options);
    this.afterMs = options.afterMs === undefined ? undefined : millis(options.afterMs);
  }
}

/** Sends the job to the failed-job store with no further attempt. */
export class Permanent extends JobError {
  override name = "Permanent";
}

/** Runs the job again after `ms`. This costs no attempt. */
export class Snooze extends Error {
  override name = "Snooze";
  readonly ms: number;

  constructor(ms: number) {
    super("snoozed");
    this.ms = millis(ms);
  }
}

/** Rounded up, so that nothing happens early. */
export function millis(ms: number): number {
  if (typeof ms !== "number" || Number.isNaN(ms)) {
    throw new Permanent(`a duration is a number of milliseconds, not ${String(ms)}`);
  }
  return Math.min(Math.max(Math.ceil(ms), 0), Number.MAX_SAFE_INTEGER);
}

/** The `timeoutMs` of a wait. `Infinity` is the same as none. */
export function timeout(ms: number | undefined): number | undefined {
  return ms === undefined || ms === Infinity ? undefined : millis(ms);
}

/** Turns a host call's failure into a `Permanent` or a `Retry`. */
export function callHost<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    const failure = failureOf(error);
    if (!failure) throw error;
    // The same call would be refused in the same way next time.
    const lasting = ["denied", "permanent", "unknown-job"].includes(failure.kind);
    throw Object.assign(new (lasting ? Permanent : Retry)(failure.message), { kind: failure.kind });
  }
}
