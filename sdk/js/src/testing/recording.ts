// Answers a handler's calls from an exported recording.

import { isDeepStrictEqual } from "node:util";
import { parseJson } from "../api/json.ts";
import type { Failure } from "../host.ts";
import { SeededBytes } from "./seeded.ts";
import { Unscripted } from "./unscripted.ts";
import type { Answer, World } from "./world.ts";

interface Call {
  call: string;
  request: Record<string, unknown>;
  answer?: Answer | null;
}

interface Exported {
  job: { id: string; job: string; payload: unknown; previous?: unknown };
  recording: {
    v: number;
    attempt: number;
    settings: { attempts: number; vars: Record<string, string> };
    seed: string;
    times: number[];
    calls: Call[];
  };
}

function pieces(text: string): string[] {
  return text.replace(/%(24|7B|7D|3A|2F)/g, decodeURIComponent).split(/[/?&=]/);
}

/**
 * A secret stands as its name, which the handler may have encoded. A masked value stands for any
 * one value.
 */
function same(recorded: unknown, made: unknown): boolean {
  if (typeof recorded !== "string" || typeof made !== "string") {
    return isDeepStrictEqual(recorded ?? null, made ?? null);
  }
  const old = pieces(recorded);
  const fresh = pieces(made);
  const fits = (piece: string, at: number) =>
    piece === fresh[at] || piece.includes("JOBWICKMASKED");
  return old.length === fresh.length && old.every(fits);
}

export class Recording {
  readonly #times: number[];
  readonly #calls: Call[];

  constructor({ times, calls }: Exported["recording"]) {
    this.#times = times;
    this.#calls = calls;
  }

  nextTime(): number | undefined {
    return this.#times.shift();
  }

  /**
   * `request` has the fields that tell one call of its kind from another. An HTTP request that
   * `needsBody` cannot be answered by a recorded one that discarded the response's body.
   */
  answer(call: string, request: Record<string, unknown>, needsBody: boolean): Answer {
    const alike = this.#alike(call, request);
    const summary = `${call} ${JSON.stringify(request)}`;
    if (alike.length === 0) {
      throw new Unscripted(`the handler went past the recording, and would call ${summary}`);
    }
    const found = alike.find((old) => !(needsBody && old.request.discard_body));
    if (!found) {
      const wanted = `the body of ${request.method} ${request.url}`;
      throw new Unscripted(`the handler now wants ${wanted}, which the recorded call discarded`);
    }
    const [{ answer }] = this.#calls.splice(this.#calls.indexOf(found), 1);
    if (!answer) throw new Unscripted(`in the recording, this call got no answer: ${summary}`);
    return answer;
  }

  /** For a call that is recorded only if it failed. */
  failure(call: string, request: Record<string, unknown>): Failure | undefined {
    if (this.#alike(call, request).length === 0) return undefined;
    const answer = this.answer(call, request, false);
    return "error" in answer ? answer.error : undefined;
  }

  #alike(call: string, request: Record<string, unknown>): Call[] {
    const fields = Object.entries(request);
    return this.#calls.filter(
      (old) => old.call === call && fields.every(([name, made]) => same(old.request[name], made)),
    );
  }
}

/** Sets a world up as the recorded attempt found it, and returns the job's payload. */
export function loadRecording(world: World, json: string): unknown {
  const { job, recording } = parseJson<Partial<Exported>>(json);
  if (!job || !recording) {
    throw new Error("the file is not from `jobwick failed export --recording`");
  }
  if (recording.v > 1) throw new Error("the recording is from a newer Jobwick; upgrade the SDK");
  Object.assign(world.context, {
    id: job.id,
    job: job.job,
    previous: job.previous ?? null,
    attempt: recording.attempt,
    max_attempts: recording.settings.attempts,
    vars: recording.settings.vars,
  });
  world.random = new SeededBytes(Buffer.from(recording.seed, "hex"));
  world.recording = new Recording(recording);
  return job.payload;
}
