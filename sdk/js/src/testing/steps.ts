// The host's `steps` interface for one attempt. A wait that has ended gives its answer, and any
// other wait ends the attempt.

import { Permanent, Retry } from "../api/errors.ts";
import { parseJson } from "../api/json.ts";
import type { Host } from "../host.ts";
import type { Attempt } from "./attempt.ts";
import type { Recording } from "./recording.ts";
import { unscripted } from "./unscripted.ts";
import { answerAtOnce, type Wait } from "./waits.ts";
import { type Answer, fail, type World } from "./world.ts";

// The runner's rules. The limit on waits is what ends a test of an endless loop.
const MOST_WAITS = 10_000;
const LONGEST_NAME = 512;
const LONGEST_WAIT_MS = 3660 * 86_400_000;
const EVENT_NAME = /^[\w.:-]{1,64}$/;

type Answers = Wait["answers"];
type Waits = Omit<Host["steps"], "emit">;

function badEventName(name: string): string {
  const advice = "use 1 to 64 letters, digits, `-`, `_`, `.` or `:`";
  return `the event's name is wrong: "${name}" is not a valid name: ${advice}`;
}

export function stepsOf(attempt: Attempt): Host["steps"] {
  const { held, recording } = attempt.world;
  return {
    ...(recording ? recordedWaits(attempt, recording) : scriptedWaits(attempt)),
    emit(event, payload, options) {
      if (!EVENT_NAME.test(event)) fail({ kind: "permanent", message: badEventName(event) });
      const { key } = JSON.parse(options);
      held.add("events", [event, key, payload], { event, key, payload: parseJson(payload) });
    },
  };
}

/** Why the runner would not let the job begin this wait. */
function objection(world: World, { kind, name, deadline }: Wait): string | undefined {
  if (kind === "event" && !EVENT_NAME.test(name)) return badEventName(name);
  if (name === "" || Buffer.byteLength(name) > LONGEST_NAME) {
    return `a step's name must have 1 to ${LONGEST_NAME} bytes`;
  }
  if (deadline !== Infinity && deadline - world.now > LONGEST_WAIT_MS) {
    return "a job may wait for a time of at most ten years";
  }
  if (world.waitCount >= MOST_WAITS) return `the job has ${MOST_WAITS} waits, which is the limit`;
  return undefined;
}

function scriptedWaits(attempt: Attempt): Waits {
  const { world, run } = attempt;
  /** For each list of answers, how many this attempt has had. */
  const given = new Map<Answers, number>();

  /** The answer to this attempt's next wait of that name, if the wait has ended. */
  function nextOf(answers: Answers): string | null | undefined {
    if (attempt.openTransactions.size > 0) {
      const [database] = attempt.openTransactions;
      const problem = `a job cannot wait inside a transaction on ${database}`;
      attempt.end(new Permanent(`${problem}, which would be rolled back; commit first`));
    }
    const times = given.get(answers) ?? 0;
    given.set(answers, times + 1);
    return answers[times];
  }

  function deadlineOf(options: string): number {
    return world.now + (JSON.parse(options).timeout_ms ?? Infinity);
  }

  /** Suspends the job, unless the wait is over already. */
  function begin(wait: Wait): string | null {
    const problem = objection(world, wait);
    if (problem) attempt.end(new Permanent(problem));
    world.waitCount++;
    const answer = answerAtOnce(world, wait);
    if (answer === undefined) return attempt.suspend(wait);
    wait.answers.push(answer);
    world.noteFinishedStep(wait.name, run);
    return answer;
  }

  return {
    sleep(name, ms) {
      const answers = world.answersOf("sleep", name);
      if (nextOf(answers) !== undefined) return;
      begin({ kind: "sleep", name, answers, deadline: world.now + Number(ms) });
    },
    waitFor(name, options) {
      const { key = "" } = JSON.parse(options);
      const answers = world.answersOf("event", JSON.stringify([name, key]));
      const answer = nextOf(answers);
      if (answer !== undefined) return answer;
      return begin({ kind: "event", name, key, answers, deadline: deadlineOf(options) });
    },
    call(name, job, json, options) {
      const answers = world.answersOf("call", name);
      const answer = nextOf(answers);
      if (answer !== undefined) return answer as string;
      const payloads = parseJson<unknown[]>(json);
      if (payloads.length > 0 && !world.children.has(job)) {
        attempt.end(unscripted(`a call of the job ${job}`, "child"));
      }
      const deadline = deadlineOf(options);
      return begin({ kind: "call", name, job, payloads, answers, deadline }) as string;
    },
  };
}

function recordedWaits(attempt: Attempt, recording: Recording): Waits {
  function recorded(call: string, request: Record<string, string>): string {
    let answer: Answer;
    try {
      answer = recording.answer(call, request, false);
    } catch (error) {
      return attempt.end(error);
    }
    if ("ok" in answer) return answer.ok as string;
    const { kind, message } = answer.error;
    const isLasting = ["permanent", "unknown-job", "follow-ups"].includes(kind);
    return attempt.end(Object.assign(new (isLasting ? Permanent : Retry)(message), { kind }));
  }

  return {
    sleep: (name) => void recorded("steps.sleep", { name }),
    waitFor(name, options) {
      const { key = "" } = JSON.parse(options);
      // The answer is `[PAYLOAD]`, or `[]` after a timeout.
      return recorded("steps.wait", { name, key }).slice(1, -1) || null;
    },
    call: (name, job) => recorded("steps.call", { name, job }),
  };
}
