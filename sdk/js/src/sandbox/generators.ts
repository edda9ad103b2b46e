// Async generators on our Promise. esbuild's own helper cuts a `finally` block short at its first
// `await` when a loop over the generator is left early.

import { MUST_WAIT, withoutWaiting } from "./promise.ts";

/** How api/file-writer.ts finds the method. */
const FOR_EACH = Symbol.for("jobwick.forEach");

type Resumption = "next" | "throw" | "return";
type Step = IteratorResult<unknown>;
/** What the lowered code yields for an `await`, or with a true second field for a `yield*`. */
type Marker = { 0: unknown; 1?: boolean };
type MarkerClass = new (value: unknown, delegates: boolean) => Marker;

function* handOver(marker: Marker): Generator<Marker> {
  return yield marker;
}

/** The operand of every `yield*`, also in a plain generator. Only an async one needs help. */
export function delegateTo(source: AsyncIterable<unknown>, marker: MarkerClass): unknown {
  if (!source[Symbol.asyncIterator]) return source;
  return handOver(new marker(source[Symbol.asyncIterator](), true));
}

class LoweredGenerator {
  readonly #generator: Generator;
  readonly #marker: MarkerClass;
  /** The iterator of the `yield*` that is under way. */
  #delegate: AsyncIterator<unknown, unknown, unknown> | undefined;
  #busy = false;
  /** Wakes the calls that came while another was under way. */
  readonly #waiting: (() => void)[] = [];

  constructor(generator: Generator, marker: MarkerClass) {
    this.#generator = generator;
    this.#marker = marker;
  }

  next(value?: unknown): Promise<Step> {
    return this.#resume("next", value);
  }

  throw(error?: unknown): Promise<Step> {
    return this.#resume("throw", error);
  }

  return(value?: unknown): Promise<Step> {
    return this.#resume("return", value);
  }

  /** Does what a `for await` around `take` would, but makes no promise for each item. */
  async [FOR_EACH](take: (item: unknown) => void): Promise<void> {
    let failure: { error: unknown } | undefined;
    const offer = (item: unknown) => {
      try {
        take(item);
        return true;
      } catch (error) {
        failure = { error };
        return false;
      }
    };
    await this.#resume("next", undefined, offer);
    if (!failure) return;
    // As in a loop, the body's error wins over one from the generator's `finally`.
    await this.return().catch(() => {});
    throw failure.error;
  }

  /** Runs the generator to its end, or up to the next `yield` whose value `offer` does not take. */
  async #resume(
    how: Resumption,
    value: unknown,
    offer?: (item: unknown) => boolean,
  ): Promise<Step> {
    // From here on, the queue is this function's caller, as `withoutWaiting` requires.
    if (offer) await undefined;
    if (this.#busy) await new Promise<void>((wake) => this.#waiting.push(wake));
    this.#busy = true;
    try {
      for (;;) {
        const step = this.#delegate ? undefined : this.#generator[how](value);
        try {
          if (!step) {
            const inner = await this.#delegate?.[how]?.(value);
            if (inner && !inner.done) {
              const item = await inner.value;
              if (!offer?.(item)) return { value: item, done: false };
              how = "next";
              value = undefined;
              continue;
            }
            this.#delegate = undefined;
            if (inner) value = inner.value;
            if (inner && how === "throw") how = "next";
            continue;
          }
          const yielded = step.value;
          const isMarker = yielded instanceof this.#marker;
          how = "next";
          if (isMarker && yielded[1]) {
            this.#delegate = yielded[0] as AsyncIterator<unknown>;
            value = undefined;
            continue;
          }
          const awaited = isMarker ? yielded[0] : yielded;
          value = offer ? withoutWaiting(awaited) : MUST_WAIT;
          if (value === MUST_WAIT) value = await awaited;
          if (isMarker) continue;
          if (step.done || !offer?.(value)) return { value, done: step.done } as Step;
          value = undefined;
        } catch (error) {
          if (step?.done) throw error;
          this.#delegate = undefined;
          how = "throw";
          value = error;
        }
      }
    } finally {
      this.#busy = this.#waiting.length > 0;
      this.#waiting.shift()?.();
    }
  }
}

// Only `eval` gets past the build's lowering, to the engine's own prototypes.
// biome-ignore lint/security/noGlobalEval: the text is fixed
const nativeFunction = Object.getPrototypeOf(globalThis.eval("(async function* () {})"));
const asyncIterator = Object.getPrototypeOf(nativeFunction.prototype);
Object.setPrototypeOf(LoweredGenerator.prototype, nativeFunction.prototype);
Object.defineProperty(asyncIterator, Symbol.asyncDispose, {
  async value(this: AsyncIterator<unknown>): Promise<void> {
    await this.return?.();
  },
});

/** Packages write `async function* () {}` only to reach those prototypes through it. */
export function emptyAsyncGenerator(): object {
  const lowered = async function* () {
    yield* [];
  };
  lowered.prototype = LoweredGenerator.prototype;
  return Object.setPrototypeOf(lowered, nativeFunction);
}

export function runAsyncGenerator(
  receiver: unknown,
  values: unknown[] | null,
  body: (...values: unknown[]) => Generator,
  marker: MarkerClass,
): object {
  return new LoweredGenerator(body.apply(receiver, values ?? []), marker);
}

/** `Array.fromAsync`. The engine's own would wait on the engine's queue. */
export async function fromAsync(
  source: AsyncIterable<unknown> | Iterable<unknown> | ArrayLike<unknown>,
  map?: (item: unknown, index: number) => unknown,
  receiver?: unknown,
): Promise<unknown[]> {
  const iterable = Symbol.asyncIterator in Object(source) || Symbol.iterator in Object(source);
  const items: unknown[] = [];
  for await (const item of iterable ? (source as Iterable<unknown>) : Array.from(source as [])) {
    items.push(map ? await map.call(receiver, item, items.length) : item);
  }
  return items;
}
