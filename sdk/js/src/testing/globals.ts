// For the length of an attempt, gives Node the job's vars, log, clock and random numbers.

import { format } from "node:util";
import type { Level } from "../host.ts";
import { getRandomValues, randomNumbers, randomUUID } from "../random.ts";
import type { Attempt } from "./attempt.ts";
import { isCutOff, stopIfCutOff } from "./cutoff.ts";
import type { World } from "./world.ts";

const LEVELS: Record<string, Level> = {
  debug: "debug",
  log: "info",
  info: "info",
  warn: "warn",
  error: "error",
};

/** The clock stands still, but for the time that a timeout waits. */
function clockOf(world: World): { Date: DateConstructor; setTimeout: typeof setTimeout } {
  const now = () => {
    world.now = world.recording?.nextTime() ?? world.now;
    return world.now;
  };
  return {
    Date: new Proxy(Date, {
      apply: (Real) => new Real(now()).toString(),
      construct: (Real, values, kind) =>
        Reflect.construct(Real, values.length > 0 ? values : [now()], kind),
      get: (Real, key) => (key === "now" ? now : Reflect.get(Real, key)),
    }),
    setTimeout: new Proxy(setTimeout, {
      apply(real, _, [callback, delay, ...values]) {
        const due = world.now + (Math.ceil(delay) || 0);
        function fire(this: unknown): void {
          if (isCutOff()) return;
          world.now = Math.max(world.now, due);
          callback.apply(this, values);
        }
        return real(fire, delay);
      },
    }),
  };
}

/** Returns a function that puts everything back. */
export function replaceGlobals({ world, run }: Attempt): () => void {
  const undo: (() => void)[] = [];
  const replace = (target: object, values: object) => {
    for (const [key, value] of Object.entries(values)) {
      const old = Object.getOwnPropertyDescriptor(target, key);
      undo.push(() =>
        old ? Object.defineProperty(target, key, old) : Reflect.deleteProperty(target, key),
      );
      Reflect.set(target, key, value);
    }
  };

  replace(process.env, world.context.vars);
  replace(globalThis, clockOf(world));
  replace(Math, { random: randomNumbers() });
  replace(crypto, { getRandomValues, randomUUID });
  for (const [name, level] of Object.entries(LEVELS)) {
    const write = (...values: unknown[]) => {
      stopIfCutOff();
      run.logs.push({ level, message: format(...values) });
    };
    replace(console, { [name]: write });
  }
  return () => {
    for (const step of undo) step();
  };
}
