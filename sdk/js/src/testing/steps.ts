// The host's `steps` interface for one attempt. A wait that has ended gives its answer, and any
// other wait ends the attempt.

import { Permanent, Retry } from "../api/errors.ts";
import { parseJson } from "../api/json.ts";
import type { Host } from "../host.ts";
import type { Attempt } from "./attempt.ts";
import type { Recording } from "./recording.ts";
import { unscripted } from "./unscripted.ts";
import type { Wait } from "./waits.ts";
import type { Answer } from "./world.ts";

/** As in the runner. It is what ends a test of a loop that never does. */
const MOST_WAITS = 10_000;

type Answers = Wait["answers"];
type Waits = Omit<Host["steps"], "emit">;

export function stepsOf(attempt: Attempt): Host["steps"] {
  const { held, recording } = attempt.world;
  return {
    ...(recording ? recordedWaits(attempt, recording) : scriptedWaits(attempt)),
    emit(event, payload, options) {
      const { key } = JSON.parse(options);
      held.add("events", [event, key, payload], { event, key, payload: parseJson(payload) });
    },
  };
}

function scriptedWaits(attempt: Attempt): Waits {
  const { world, run } = attempt;
  /** For each list of answers, how many this attempt has had. */
  const given = new Map<Answers, number>();

  /** The answer to this attempt's next wait of that name, if the wait has ended. */
  function nextOf(answers: Answers): string | null | undefined {
    const times = given.get(answers) ?? 0;
    given.set(answers, times + 1);
    return answers[times];
  }

  function deadlineOf(options: string): number {
    return world.now + (JSON.parse(options).timeout_ms ?? Infinity);
  }

  function checkMaySuspend(): void {
    for (const database of attempt.openTransactions) {
      const message = `a job cannot wait while a transaction is open on ${database}: commit first`;
      attempt.end(new Permanent(message));
    }
    if (world.waitCount >= MOST_WAITS) {
      attempt.end(new Permanent(`a job may wait at most ${MOST_WAITS} times`));
    }
  }

  return {
    sleep(name, ms) {
      const answers = world.answersOf("sleep", name);
      if (nextOf(answers) !== undefined) return;
      if (ms === 0n) return void answers.push(null);
      checkMaySuspend();
      attempt.suspend({ kind: "sleep", name, answers, deadline: world.now + Number(ms) });
    },
    waitFor(name, options) {
      const { key = "" } = JSON.parse(options);
      const answers = world.answersOf("event", JSON.stringify([name, key]));
      const answer = nextOf(answers);
      if (answer !== undefined) return answer;
      checkMaySuspend();
      return attempt.suspend({ kind: "event", name, key, answers, deadline: deadlineOf(options) });
    },
    call(name, job, json, options) {
      const answers = world.answersOf("call", name);
      const answer = nextOf(answers);
      if (answer !== undefined) return answer as string;
      if (json === "[]") {
        answers.push(json);
        return json;
      }
      checkMaySuspend();
      if (!world.children.has(job)) attempt.end(unscripted(`a call of the job ${job}`, "child"));
      const payloads = parseJson<unknown[]>(json);
      for (const payload of payloads) run.calls.push({ name, job, payload });
      const deadline = deadlineOf(options);
      return attempt.suspend({ kind: "call", name, job, payloads, answers, deadline });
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
    const isLasting = kind === "permanent" || kind === "unknown-job";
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
