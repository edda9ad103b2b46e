// Child jobs, whose results a job waits for.

import * as host from "../host.ts";
import { Permanent, timeout } from "./errors.ts";
import { parseJson, stringifyJson } from "./json.ts";
import { checkNoStepIsPending } from "./steps.ts";
import { noOthers, text } from "./values.ts";

export interface CallOptions {
  /** Stops waiting after this long. Children that have not ended go on running. */
  timeoutMs?: number;
}

/** How one child ended. It has either a `result` or an `error`. */
export interface ChildOutcome<Result = unknown> {
  id: string;
  result?: Result;
  error?: host.Failure;
}

/** A child failed, or the call timed out. Unless it is caught, the job fails for good. */
export class CallFailed extends Permanent {
  override name = "CallFailed";
  /** The children's job type. */
  readonly job: string;
  /** The id of the first child that failed. */
  readonly id: string;
  /** That child's error kind, such as `error`, `permanent`, `expired`, `cancelled` or `timeout`. */
  override kind: string;
  /** Every child of the call, in the order of the payloads. */
  readonly outcomes: ChildOutcome[];

  /** At least one of `outcomes` has an error. */
  constructor(call: string, job: string, outcomes: ChildOutcome[]) {
    const failed = outcomes.filter((outcome) => outcome.error);
    const { id, error } = failed[0] as Required<ChildOutcome>;
    const more = failed.length > 1 ? ` (and ${failed.length - 1} more)` : "";
    // The other lines are the child's stack trace, which would pass for this error's own.
    const [problem] = error.message.split("\n", 1);
    super(`the call "${call}" failed: the job ${job} ${id}: ${problem}${more}`);
    this.job = job;
    this.id = id;
    this.kind = error.kind;
    this.outcomes = outcomes;
  }
}

export function callAll<Result>(
  name: string,
  job: string,
  payloads: readonly unknown[],
  options: CallOptions = {},
): Result[] {
  const { timeoutMs, ...others } = options;
  if (typeof job !== "string") {
    throw new Permanent("a call takes the step's name, then a job type, and then the payload");
  }
  if (!Array.isArray(payloads)) throw new Permanent("cx.callAll takes an array of payloads");
  noOthers(others);
  checkNoStepIsPending("a call of a child job");
  const how = JSON.stringify({ timeout_ms: timeout(timeoutMs) });
  const answer = host.steps.call(text(name), job, stringifyJson(payloads), how);
  const outcomes = parseJson<ChildOutcome<Result>[]>(answer);
  if (outcomes.some((outcome) => outcome.error)) throw new CallFailed(name, job, outcomes);
  return outcomes.map((outcome) => outcome.result as Result);
}
