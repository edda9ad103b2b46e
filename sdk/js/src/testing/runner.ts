// Takes a job through its suspensions as the runner would. After each, the handler runs from the
// top, so code that belongs in a step shows up as repeated.

import { format } from "node:util";
import { JobError, Permanent, Retry, Snooze } from "../api/errors.ts";
import { abortUnfinishedWrites, warnOfUnfinishedWrites } from "../api/file-writer.ts";
import { callHandler, type Handler } from "../api/handler.ts";
import { parseJson, stringifyJson } from "../api/json.ts";
import { forgetTransactions } from "../api/sql.ts";
import { forgetSteps } from "../api/steps.ts";
import { connect, inJob } from "../host.ts";
import { Attempt } from "./attempt.ts";
import { guard } from "./cutoff.ts";
import { replaceGlobals } from "./globals.ts";
import { finishRequests, routeRequestsTo } from "./network.ts";
import { emptyRun, type Run } from "./run.ts";
import { Strays } from "./strays.ts";
import { Unscripted } from "./unscripted.ts";
import { describeWait, finishWait } from "./waits.ts";
import type { World } from "./world.ts";

type Ending = Pick<Run, "outcome" | "result" | "message" | "error" | "waitMs">;

function failure(error: unknown): Ending {
  if (error instanceof Snooze) return { outcome: "snooze", waitMs: error.ms };
  const plain = error instanceof Error ? String(error) : format(error);
  return {
    outcome: error instanceof Permanent ? "permanent" : "retry",
    message: error instanceof JobError ? error.message : plain,
    error,
    waitMs: error instanceof Retry ? error.afterMs : undefined,
  };
}

async function endingOf(handler: Handler, json: string): Promise<Ending> {
  try {
    return { outcome: "ok", result: parseJson(stringifyJson(await callHandler(handler, json))) };
  } catch (error) {
    return failure(error);
  }
}

/** Weighs the handler's own ending, if it came to one, against what else befell the attempt. */
function verdict(attempt: Attempt, strays: Strays, own: Ending | undefined): Ending | undefined {
  if (attempt.cutoff.isReached && !strays.fatal) {
    // What the handler returned or threw after the cutoff does not count.
    return attempt.refusal ? failure(attempt.refusal) : undefined;
  }
  if (own && own.outcome !== "ok") return own;
  return strays.first ? failure(strays.first.error) : own;
}

/** Runs the handler once. It gives no ending if the job is now suspended. */
async function runAttempt(
  attempt: Attempt,
  handler: Handler,
  json: string,
): Promise<Ending | undefined> {
  if (inJob()) throw new Error("attempts share the globals, so await one before the next");
  const { cutoff } = attempt;
  const restoreGlobals = replaceGlobals(attempt);
  connect(guard(attempt.host()));
  routeRequestsTo(attempt);
  const strays = new Strays(cutoff);
  const own = await Promise.race([cutoff.watch(() => endingOf(handler, json)), cutoff.reached]);
  await finishRequests();
  strays.finish();
  const ending = verdict(attempt, strays, own ?? undefined);
  if (ending?.outcome === "ok") warnOfUnfinishedWrites();
  abortUnfinishedWrites();
  routeRequestsTo(undefined);
  connect(undefined);
  restoreGlobals();
  forgetSteps();
  forgetTransactions();

  if (attempt.unscripted) throw attempt.unscripted;
  if (attempt.refusal instanceof Unscripted) throw attempt.refusal;
  return ending;
}

/** Sends what the job holds, and the children that it calls. */
function sendOnSuspension(world: World, run: Run): void {
  const earlier = run.events.length;
  world.held.sendAndRemember(run);
  // An event reaches every job that waits for it, even its sender.
  for (const { event, key = "", payload } of run.events.slice(earlier)) {
    world.inbox.add({ event, key, json: stringifyJson(payload), at: world.now });
  }
  if (world.waiting?.kind !== "call") return;
  const { name, job, payloads } = world.waiting;
  for (const payload of payloads) run.calls.push({ name, job, payload });
}

/** Runs the job until it succeeds, fails, snoozes, or waits for what will not come. */
export async function runJob(world: World, handler: Handler, payload: unknown): Promise<Run> {
  const json = stringifyJson(payload);
  const run = emptyRun();
  for (;;) {
    const wait = world.waiting;
    if (wait) {
      if (!(await finishWait(world, wait))) {
        return { ...run, outcome: "sleeping", message: describeWait(wait) };
      }
      world.waiting = undefined;
      world.noteFinishedStep(wait.name, run);
    }

    const ending = await runAttempt(new Attempt(world, run), handler, json);
    if (!ending) {
      sendOnSuspension(world, run);
      continue;
    }
    if (ending.outcome === "ok") world.held.send(run);
    else world.held.drop();
    if (ending.outcome === "retry") world.context.attempt++;
    return { ...run, ...ending };
  }
}
