// What the host gives a page at a time: a file's pieces or lines, a listing, a statement's rows.

/** The build makes `for await` prefer this method. See `useOurAsync` in build/rewrite.mjs. */
const FOR_AWAIT = Symbol.for("jobwick.forAwait");

export interface Pages<T> {
  /** The next items, or `undefined` after the last. */
  next(): T[] | undefined;
  /** Gives up the rest. It is not called after the end, nor after `next` has thrown. */
  close(): void;
}

/** Items to read once, with `for await` or with `for … of`. Leaving the loop early closes it. */
export class Sequence<T> implements Iterable<T>, AsyncIterable<T> {
  /** Unset once it has ended. */
  #pages: Pages<T> | undefined;
  #page: T[] = [];
  #place = 0;

  constructor(pages: Pages<T>) {
    this.#pages = pages;
  }

  /** Gives up the items that have not been read. */
  close(): void {
    const pages = this.#pages;
    this.#pages = undefined;
    this.#page = [];
    pages?.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  [Symbol.iterator](): IterableIterator<T> {
    return {
      next: () =>
        this.#place < this.#page.length || this.#turnPage()
          ? { done: false, value: this.#page[this.#place++] }
          : { done: true, value: undefined },
      return: () => {
        this.close();
        return { done: true, value: undefined };
      },
      [Symbol.iterator]() {
        return this;
      },
    };
  }

  [Symbol.asyncIterator](): AsyncIterableIterator<T> {
    const items = this[Symbol.iterator]() as Required<Iterator<T>>;
    return {
      next: async () => items.next(),
      return: async () => items.return(),
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  /**
   * A loop is done with one step before it asks for the next, so one promise serves for them all.
   * A new one for each item would cost an interpreter more than the item does.
   * @internal
   */
  [FOR_AWAIT](): unknown {
    const step = { done: false, value: undefined as T | undefined };
    const ready = Promise.resolve(step);
    return {
      next: () => {
        if (this.#place < this.#page.length || this.#turnPage()) {
          step.value = this.#page[this.#place++];
        } else {
          step.done = true;
        }
        return ready;
      },
      return: () => this.close(),
    };
  }

  /** Moves on to the next page that has an item. False if there is none. */
  #turnPage(): boolean {
    const pages = this.#pages;
    // It stays unset if `next` throws.
    this.#pages = undefined;
    this.#page = [];
    this.#place = 0;
    for (let page = pages?.next(); page; page = pages?.next()) {
      if (page.length === 0) continue;
      this.#pages = pages;
      this.#page = page;
      return true;
    }
    return false;
  }
}
