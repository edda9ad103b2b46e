// What lasts from one attempt of a job to the next: its settings, its script and its stores.

import type { Failure, HeaderList } from "../host.ts";
import { Children } from "./children.ts";
import { Held } from "./held.ts";
import { Inbox } from "./inbox.ts";
import type { Recording } from "./recording.ts";
import type { Run } from "./run.ts";
import { SeededBytes } from "./seeded.ts";
import { Shelf } from "./shelf.ts";
import type { Wait } from "./waits.ts";

/** The runner's default. */
const ATTEMPTS = 10;

export type Answer = { ok: unknown } | { error: Failure };

/** What the sandbox's bindings throw for an answer that is an error. */
export function fail(payload: Failure): never {
  throw Object.assign(new Error(payload.message), { payload });
}

/** Bytes, as a script or a recording has them. */
export type Body = string | Uint8Array | number[] | { base64: string };

export function bytesOf(body: Body): Uint8Array {
  if (typeof body === "string") return new TextEncoder().encode(body);
  return new Uint8Array("base64" in body ? Buffer.from(body.base64, "base64") : body);
}

/** The answer to an HTTP request, as a recording has it. */
export interface Answered {
  status: number;
  url: string;
  headers: HeaderList;
  body: Body;
  /** Why the body broke off. */
  broken?: Failure;
}

interface Scripted {
  call: "http" | "sql" | "mail";
  /** The method and URL, or the database and a part of the statement, or the address. */
  asks: string[];
  answer: Answer;
}

export class World {
  readonly context = {
    id: "test-job",
    job: "test",
    attempt: 1,
    max_attempts: ATTEMPTS,
    vars: {} as Record<string, string>,
    previous: null as unknown,
  };
  /** Milliseconds since the Unix epoch. */
  now = 1_800_000_000_000;
  random = new SeededBytes(new Uint8Array(32));
  readonly secrets = new Map<string, string>();
  readonly script: Scripted[] = [];
  readonly steps = new Map<string, string>();
  readonly held = new Held();
  readonly inbox = new Inbox();
  readonly children = new Children();
  /** Set while the job is suspended. */
  waiting: Wait | undefined;
  waitCount = 0;
  readonly members: unknown[] = [];
  recording: Recording | undefined;
  readonly #cache = new Map<string, { json: string; expires: number }>();
  readonly #shelves = new Map<string, Shelf>();
  readonly #answers: Record<Wait["kind"], Map<string, Wait["answers"]>> = {
    sleep: new Map(),
    event: new Map(),
    call: new Map(),
  };

  /** The answers of the waits of this kind and name that have ended, in order. */
  answersOf(kind: Wait["kind"], name: string): Wait["answers"] {
    let answers = this.#answers[kind].get(name);
    if (!answers) {
      answers = [];
      this.#answers[kind].set(name, answers);
    }
    return answers;
  }

  /** A job that gets further has all its attempts again. */
  noteFinishedStep(name: string, run: Run): void {
    run.steps.push(name);
    this.context.max_attempts = this.context.attempt - 1 + ATTEMPTS;
  }

  /** Answers that fit are given in turn, and the last of them stays, unless it is for mail. */
  scripted(call: Scripted["call"], fits: (asks: string[]) => boolean): Answer | undefined {
    const first = this.script.find((entry) => entry.call === call && fits(entry.asks));
    if (!first) return undefined;
    const alike = this.script.filter(
      (entry) => entry.call === call && entry.asks.every((ask, at) => ask === first.asks[at]),
    );
    if (alike.length > 1 || call === "mail") this.script.splice(this.script.indexOf(first), 1);
    return first.answer;
  }

  /** The files of this name, which start empty. */
  shelf(name: string): Shelf {
    const shelf = this.#shelves.get(name) ?? new Shelf();
    this.#shelves.set(name, shelf);
    return shelf;
  }

  cached(namespace: string, key: string): { json: string; expires: number } | undefined {
    const entry = this.#cache.get(JSON.stringify([namespace, key]));
    return entry && entry.expires > this.now ? entry : undefined;
  }

  /** An entry with no time to live is gone. */
  store(namespace: string, key: string, json: string, ttlMs: number): void {
    this.#cache.set(JSON.stringify([namespace, key]), { json, expires: this.now + ttlMs });
  }
}
