// A Promise that runs on our own queue, in the standard's order. The build turns each async
// function into a generator, so that `await` comes here too.

import { type AsyncContext, getContext, microtasks, type Task } from "./microtasks.ts";

type Settle = (value: unknown) => void;
type Executor = (resolve: Settle, reject: Settle) => void;
type Callback = ((value: unknown) => unknown) | null | undefined;

/** A task that runs once a promise has settled, and finds in its fields how. */
interface Reaction extends Task {
  ok: boolean;
  value: unknown;
}

/** The reasons of the rejected promises that nothing listens to. */
export const unhandled = new Map<object, unknown>();

/** Stands in for the executor of a promise that this file settles itself. */
const INTERNAL: Executor = () => {};

// These reach into a promise, and must not show as its methods.
let listen: (promise: QueuedPromise, reaction: Reaction) => void;
let settle: (promise: QueuedPromise, ok: boolean, value: unknown) => void;
let isPromise: (value: unknown) => value is QueuedPromise;
/**
 * What `await value` would give, if nothing else would run before it did, or else `MUST_WAIT`.
 * It holds only for code that the queue has called, with no other code to return to first.
 */
export let withoutWaiting: (value: unknown) => unknown;
export const MUST_WAIT = Symbol();
/** For `util.inspect`. */
export let promiseState: (promise: object) => { state: string; value: unknown };

export class QueuedPromise {
  #ok: boolean | undefined;
  #value: unknown;
  #reactions: Reaction[] | undefined;

  constructor(executor: Executor) {
    if (executor === INTERNAL) return;
    if (typeof executor !== "function") {
      throw new TypeError(`Promise resolver ${String(executor)} is not a function`);
    }
    follow(this, executor, undefined);
  }

  static {
    isPromise = (value) => typeof value === "object" && value !== null && #ok in value;

    promiseState = (promise) => {
      if (!isPromise(promise) || promise.#ok === undefined) {
        return { state: "pending", value: undefined };
      }
      return { state: promise.#ok ? "fulfilled" : "rejected", value: promise.#value };
    };

    withoutWaiting = (value) => {
      if (microtasks.first || typeof value === "function") return MUST_WAIT;
      if (typeof value !== "object" || value === null) return value;
      const isReady = #ok in value && value.#ok && value.constructor === QueuedPromise;
      return isReady ? value.#value : MUST_WAIT;
    };

    listen = (promise, reaction) => {
      reaction.context = getContext();
      if (promise.#ok === undefined) {
        if (promise.#reactions) promise.#reactions.push(reaction);
        else promise.#reactions = [reaction];
        return;
      }
      if (!promise.#ok) unhandled.delete(promise);
      reaction.ok = promise.#ok;
      reaction.value = promise.#value;
      microtasks.push(reaction);
    };

    settle = (promise, ok, value) => {
      const reactions = promise.#reactions;
      promise.#ok = ok;
      promise.#value = value;
      promise.#reactions = undefined;
      if (!reactions) {
        if (!ok) unhandled.set(promise, value);
        return;
      }
      for (let index = 0; index < reactions.length; index++) {
        reactions[index].ok = ok;
        reactions[index].value = value;
        microtasks.push(reactions[index]);
      }
    };
  }

  static resolve(value: unknown): QueuedPromise {
    // biome-ignore lint/complexity/noThisInStatic: it may be a subclass
    return promiseOf(this, value);
  }

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  then(onValue?: Callback, onError?: Callback): QueuedPromise {
    const chain = new Chain(speciesOf(this), onValue, onError);
    listen(this, chain);
    return chain.promise;
  }

  finally(callback?: (() => unknown) | null): QueuedPromise {
    if (typeof callback !== "function") return this.then();
    const after = () => promiseOf(QueuedPromise, callback());
    return this.then(
      (value) => after().then(() => value),
      (error) =>
        after().then(() => {
          throw error;
        }),
    );
  }
}

function speciesOf(promise: QueuedPromise): typeof QueuedPromise {
  if (promise.constructor === QueuedPromise) return QueuedPromise;
  return Reflect.get(promise.constructor, Symbol.species) ?? QueuedPromise;
}

function promiseOf(kind: typeof QueuedPromise, value: unknown): QueuedPromise {
  if (isPromise(value) && value.constructor === kind) return value;
  if (kind !== QueuedPromise) return new kind((resolve) => resolve(value));
  const promise = new QueuedPromise(INTERNAL);
  resolve(promise, value);
  return promise;
}

/** Calls an executor, or a thenable's `then`. Only its first answer counts. */
function follow(promise: QueuedPromise, executor: Executor, receiver: unknown): void {
  let answered = false;
  const onValue = (value: unknown) => {
    if (answered) return;
    answered = true;
    resolve(promise, value);
  };
  const onError = (error: unknown) => {
    if (answered) return;
    answered = true;
    settle(promise, false, error);
  };
  try {
    executor.call(receiver, onValue, onError);
  } catch (error) {
    onError(error);
  }
}

function resolve(promise: QueuedPromise, value: unknown): void {
  let then: unknown;
  try {
    if (value === promise) throw new TypeError("Chaining cycle detected for promise");
    if (typeof value === "object" || typeof value === "function") {
      then = (value as PromiseLike<unknown> | null)?.then;
    }
  } catch (error) {
    settle(promise, false, error);
    return;
  }
  if (typeof then !== "function") {
    settle(promise, true, value);
    return;
  }
  const run = () => follow(promise, then as Executor, value);
  microtasks.push({ run, context: getContext(), next: undefined });
}

/** One call of `then`: its callbacks, and the promise of what they give. */
class Chain implements Reaction {
  declare ok: boolean;
  declare value: unknown;
  declare context: AsyncContext;
  declare next: Task | undefined;
  readonly promise: QueuedPromise;
  readonly onValue: Callback;
  readonly onError: Callback;
  /** A subclass's promise can be settled only through what its constructor hands out. */
  resolvers: [resolve: Settle, reject: Settle] | undefined;

  constructor(kind: typeof QueuedPromise, onValue: Callback, onError: Callback) {
    this.onValue = onValue;
    this.onError = onError;
    if (kind === QueuedPromise) {
      this.promise = new QueuedPromise(INTERNAL);
    } else {
      this.promise = new kind((...resolvers) => {
        this.resolvers = resolvers;
      });
    }
  }

  run(): void {
    let { ok, value } = this;
    const callback = ok ? this.onValue : this.onError;
    if (typeof callback === "function") {
      try {
        value = callback(value);
        ok = true;
      } catch (error) {
        value = error;
        ok = false;
      }
    }
    if (this.resolvers) this.resolvers[ok ? 0 : 1](value);
    else if (ok) resolve(this.promise, value);
    else settle(this.promise, false, value);
  }
}

/** One call of an async function, whose generator yields what the function awaits. */
class Coroutine implements Reaction {
  // These are only declared, so that a call that never waits does not pay for them.
  declare ok: boolean;
  declare value: unknown;
  declare context: AsyncContext;
  declare next: Task | undefined;
  readonly promise = new QueuedPromise(INTERNAL);
  readonly generator: Generator;

  constructor(generator: Generator) {
    this.generator = generator;
  }

  run(): void {
    const { ok, value } = this;
    this.value = undefined;
    this.resume(ok, value, false);
  }

  /** At the start, the function's caller has yet to go on, so the first `await` always waits. */
  resume(ok: boolean, value: unknown, isStart: boolean): void {
    for (;;) {
      let step: IteratorResult<unknown>;
      try {
        step = ok ? this.generator.next(value) : this.generator.throw(value);
      } catch (error) {
        settle(this.promise, false, error);
        return;
      }
      if (step.done) {
        resolve(this.promise, step.value);
        return;
      }
      // A turn through the queue costs several times what the rest of an `await` does.
      value = isStart ? MUST_WAIT : withoutWaiting(step.value);
      if (value === MUST_WAIT) {
        listen(promiseOf(QueuedPromise, step.value), this);
        return;
      }
      ok = true;
    }
  }
}

/**
 * Takes the place of esbuild's `__async`, whose closures form a cycle. Without one, the engine
 * frees a call's values at once, and need not run its collector.
 */
export function runAsync(
  receiver: unknown,
  values: unknown[] | null,
  body: (...values: unknown[]) => Generator,
): QueuedPromise {
  let coroutine: Coroutine;
  try {
    coroutine = new Coroutine(body.apply(receiver, values ?? []));
  } catch (error) {
    // A parameter's default value may throw.
    return new QueuedPromise((_, reject) => reject(error));
  }
  coroutine.resume(true, undefined, true);
  return coroutine.promise;
}

// The standard defines all the other methods in terms of the constructor and `then`.
for (const [ours, native] of [
  [QueuedPromise, Promise],
  [QueuedPromise.prototype, Promise.prototype],
]) {
  for (const key of Reflect.ownKeys(native)) {
    const property = Object.getOwnPropertyDescriptor(native, key);
    if (property && !Object.hasOwn(ours, key)) Object.defineProperty(ours, key, property);
  }
}
Object.defineProperty(QueuedPromise, "name", { value: "Promise" });
