// The scripted answers to a job's calls.

import type { ChildOutcome } from "../api/calls.ts";
import { JobError, Permanent } from "../api/errors.ts";
import { parseJson, stringifyJson } from "../api/json.ts";

/** A function of the payload, which gives the result or throws, or else a child that never ends. */
type Script = ((payload: unknown) => unknown) | "hangs";

/** The outcome of a child that has not ended when its call times out. */
const TIMED_OUT = { kind: "timeout", message: "it had not ended by the call's timeout" };

export interface ChildrenEnded {
  /** For a child that hangs, the outcome that it has once the call times out. */
  outcomes: ChildOutcome[];
  hangs: boolean;
}

export class Children {
  readonly #scripts = new Map<string, Script[]>();
  #started = 0;

  script(job: string, script: Script): void {
    this.#scripts.set(job, [...(this.#scripts.get(job) ?? []), script]);
  }

  has(job: string): boolean {
    return this.#scripts.has(job);
  }

  /** Runs a child for each payload. */
  async run(job: string, payloads: unknown[]): Promise<ChildrenEnded> {
    const outcomes: ChildOutcome[] = [];
    for (const payload of payloads) outcomes.push(await this.#runOne(job, payload));
    return { outcomes, hangs: outcomes.some(({ error }) => error === TIMED_OUT) };
  }

  async #runOne(job: string, payload: unknown): Promise<ChildOutcome> {
    const id = `child-${++this.#started}`;
    const scripts = this.#scripts.get(job) as Script[];
    const script = scripts[0];
    // Answers are given in turn, and the last repeats.
    if (scripts.length > 1) scripts.shift();
    if (script === "hangs") return { id, error: TIMED_OUT };
    try {
      return { id, result: parseJson(stringifyJson(await script(payload))) };
    } catch (error) {
      const kind = error instanceof Permanent ? "permanent" : "error";
      const message = error instanceof JobError ? error.message : String(error);
      return { id, error: { kind, message } };
    }
  }
}
