// The exports of the WIT's world. The build's entry file calls `createPlugin` once, and every
// attempt starts from a snapshot of what that leaves behind.

import { JobError, Permanent, Retry, Snooze } from "../api/errors.ts";
import { warnOfUnfinishedWrites } from "../api/file-writer.ts";
import { callHandler, type Handler } from "../api/handler.ts";
import { stringifyJson } from "../api/json.ts";
import { hasPendingSteps } from "../api/steps.ts";
import { connect, type Host, job } from "../host.ts";
import { format } from "../node/support/inspect.ts";
import { env } from "./env.ts";
import { runToEnd } from "./loop.ts";
import { Modules, type Program } from "./modules.ts";
import { handlersOf, type Plan, takeSnapshot } from "./snapshot.ts";
import { installStacks, type LineTable, setLineTable, trace } from "./stack.ts";

type Outcome = { tag: "ok" | "retry" | "permanent"; val: string } | { tag: "snooze"; val: bigint };

interface Parts {
  host: Host;
  program: Program;
  provided: Record<string, unknown>;
  lines: LineTable;
  plan: Plan | null;
}

function failure(error: unknown): Outcome {
  if (error instanceof Snooze) return { tag: "snooze", val: BigInt(error.ms) };
  const chosen = error instanceof JobError ? error : undefined;
  const message = error instanceof Error ? trace(error, chosen?.message) : format(error);
  const val = JSON.stringify({
    message: message.toWellFormed(),
    kind: chosen?.kind,
    after_ms: error instanceof Retry ? error.afterMs : undefined,
    // The handler asked for this retry, so a refused request that it caught is not the cause.
    chosen: error instanceof Retry && error.kind === undefined ? true : undefined,
  });
  return { tag: error instanceof Permanent ? "permanent" : "retry", val };
}

export function createPlugin({ host, program, provided, lines, plan }: Parts): {
  describe(): string;
  run(name: string, payload: string): Outcome;
} {
  installStacks();
  setLineTable(lines);
  const modules = new Modules(program, provided);
  const { description, handlers, unsetVars } = takeSnapshot(modules, plan);

  function start(name: string, payload: string): unknown {
    const call = (all: Record<string, Handler>) => callHandler(all[name], payload, all);
    const stale = unsetVars.find((variable) => variable in env);
    if (stale)
      job.log("debug", `a package reads ${stale} as it loads, so the snapshot is not used`);
    if (handlers && !stale) return call(handlers);
    const loading = (stale ? new Modules(program, provided) : modules).loadMain();
    return loading.then((main) => call(handlersOf(main)));
  }

  return {
    describe: () => description,
    run(name, payload) {
      connect(host);
      try {
        const val = stringifyJson(runToEnd(start(name, payload), hasPendingSteps));
        warnOfUnfinishedWrites();
        return { tag: "ok", val };
      } catch (error) {
        return failure(error);
      }
    },
  };
}
