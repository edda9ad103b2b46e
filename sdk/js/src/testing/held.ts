// Follow-up jobs, seals and events, which are held until the job succeeds or is suspended. As in
// the runner, those of a finished step outlast an attempt that fails, and none is sent twice.

import type { Run } from "./run.ts";

type List = "enqueued" | "sealed" | "events";

interface Item {
  /** The same on every attempt that asks for the same thing. */
  identity: string;
  list: List;
  value: unknown;
  inFinishedStep: boolean;
}

export class Held {
  /** Those of earlier attempts' steps come first. */
  #items: Item[] = [];
  /** The identities of the items that suspensions have sent. */
  readonly #sent = new Set<string>();
  /** For each list, its items' numbers by identity. */
  readonly #numbers: Record<List, Map<string, number>> = {
    enqueued: new Map(),
    sealed: new Map(),
    events: new Map(),
  };
  /** How often this attempt has asked for each thing. */
  readonly #asked = new Map<string, number>();
  /** The steps that have started and not finished, the innermost last. */
  #openSteps: { key: string; firstItem: number }[] = [];

  /** `request` is what makes two items equal. Returns the item's number, the same on each attempt. */
  add<Name extends List>(list: Name, request: unknown[], value: Run[Name][number]): number {
    // A step counts its own items, since a later attempt skips it.
    const thing = JSON.stringify([list, request, this.#openSteps.at(-1)?.key]);
    const times = (this.#asked.get(thing) ?? 0) + 1;
    this.#asked.set(thing, times);
    const identity = `${times} ${thing}`;
    if (!this.#sent.has(identity)) {
      this.#items.push({ identity, list, value, inFinishedStep: false });
    }
    const numbers = this.#numbers[list];
    const number = numbers.get(identity) ?? numbers.size + 1;
    numbers.set(identity, number);
    return number;
  }

  startStep(key: string): void {
    this.#openSteps.push({ key, firstItem: this.#items.length });
  }

  finishStep(key: string): void {
    const step = this.#openSteps.findLast((open) => open.key === key);
    if (!step) return;
    this.#openSteps = this.#openSteps.filter((open) => open.key !== key);
    for (const item of this.#items.slice(step.firstItem)) item.inFinishedStep = true;
  }

  /** After a suspension: sends everything, and notes it, since the handler will ask again. */
  sendAndRemember(run: Run): void {
    for (const { identity } of this.#items) this.#sent.add(identity);
    this.send(run);
  }

  /** After a success. */
  send(run: Run): void {
    for (const { list, value } of this.#items) (run[list] as unknown[]).push(value);
    this.#endAttempt([]);
  }

  /** After a failure or a snooze: only what finished steps hold stays. */
  drop(): void {
    this.#endAttempt(this.#items.filter((item) => item.inFinishedStep));
  }

  #endAttempt(left: Item[]): void {
    this.#items = left;
    this.#asked.clear();
    this.#openSteps = [];
  }
}
