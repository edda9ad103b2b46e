// The events that have been sent, or will be, and that the job has not taken yet.

export interface SuppliedEvent {
  event: string;
  /** Empty for an event with no key. */
  key: string;
  json: string;
  /** When it is sent, in milliseconds since the Unix epoch. */
  at: number;
}

export class Inbox {
  /** In the order in which they are sent. */
  readonly #events: SuppliedEvent[] = [];

  add(event: SuppliedEvent): void {
    const previous = this.#events.findLastIndex(({ at }) => at <= event.at);
    this.#events.splice(previous + 1, 0, event);
  }

  /** The first event of this name and key, unless it comes after the deadline. */
  take(event: string, key: string, deadline: number): SuppliedEvent | undefined {
    const place = this.#events.findIndex((next) => next.event === event && next.key === key);
    if (place < 0 || this.#events[place].at > deadline) return undefined;
    return this.#events.splice(place, 1)[0];
  }
}
