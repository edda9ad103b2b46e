// The files or the streams of rows that one attempt has open.

import { fail } from "./world.ts";

export class Handles<T> {
  readonly #open = new Map<number, T>();
  readonly #most: number;
  readonly #things: string;
  #last = 0;

  /** `things` names them in a message, as in "files". */
  constructor(most: number, things: string) {
    this.#most = most;
    this.#things = things;
  }

  checkRoom(): void {
    if (this.#open.size < this.#most) return;
    const message = `an attempt may have at most ${this.#most} ${this.#things} open`;
    fail({ kind: "permanent", message });
  }

  add(thing: T): number {
    this.#open.set(++this.#last, thing);
    return this.#last;
  }

  /** As in the runner, a failure closes the handle. */
  use<Result>(handle: number, work: (thing: T) => Result): Result {
    const thing = this.#open.get(handle);
    if (!thing) fail({ kind: "permanent", message: "the handle is closed" });
    try {
      return work(thing);
    } catch (error) {
      this.close(handle);
      throw error;
    }
  }

  close(handle: number): void {
    this.#open.delete(handle);
  }
}
