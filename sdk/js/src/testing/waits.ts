// When and how a wait ends.

import { stringifyJson } from "../api/json.ts";
import type { ChildrenEnded } from "./children.ts";
import type { World } from "./world.ts";

/** A sleep, a wait for an event or a call that the job has begun. */
export type Wait = {
  /** The name of the sleep, the event or the call. */
  name: string;
  /** When it ends at the latest, in milliseconds since the Unix epoch. It may be `Infinity`. */
  deadline: number;
  /** The answers of the earlier waits of this name. This wait's answer is added to them. */
  answers: (string | null)[];
} & (
  | { kind: "sleep" }
  | { kind: "event"; key: string }
  | { kind: "call"; job: string; payloads: unknown[]; children?: ChildrenEnded }
);

/** The host's answer if the wait is over as it begins, so that the job need not be suspended. */
export function answerAtOnce(world: World, wait: Wait): string | null | undefined {
  if (wait.kind === "call") return wait.payloads.length === 0 ? "[]" : undefined;
  const event = wait.kind === "event" && world.inbox.take(wait.name, wait.key, world.now);
  if (event) return event.json;
  return wait.deadline <= world.now ? null : undefined;
}

/** When the wait ends, and what the host then answers. */
async function endOf(world: World, wait: Wait): Promise<{ at: number; answer: string | null }> {
  switch (wait.kind) {
    case "sleep":
      return { at: wait.deadline, answer: null };
    case "event": {
      const event = world.inbox.take(wait.name, wait.key, wait.deadline);
      return event ? { at: event.at, answer: event.json } : { at: wait.deadline, answer: null };
    }
    case "call": {
      // A later `run` asks again about a call that hangs, and must not start its children anew.
      wait.children ??= await world.children.run(wait.job, wait.payloads);
      const { outcomes, hangs } = wait.children;
      return { at: hangs ? wait.deadline : world.now, answer: stringifyJson(outcomes) };
    }
  }
}

/** Moves the clock to the end of the wait, and keeps its answer. False if it would never end. */
export async function finishWait(world: World, wait: Wait): Promise<boolean> {
  const { at, answer } = await endOf(world, wait);
  if (at === Infinity) return false;
  world.now = Math.max(world.now, at);
  wait.answers.push(answer);
  return true;
}

export function describeWait(wait: Wait): string {
  if (wait.kind !== "event") return `the job waits for the ${wait.kind} "${wait.name}"`;
  const key = wait.key ? ` with the key "${wait.key}"` : "";
  return `the job waits for the event "${wait.name}"${key}`;
}
