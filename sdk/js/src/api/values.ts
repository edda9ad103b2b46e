// Checks and conversions for what a handler passes to the context.

import { Permanent } from "./errors.ts";

export function optional<T, U>(value: T | undefined, convert: (value: T) => U): U | undefined {
  return value === undefined ? undefined : convert(value);
}

/** The bindings trap on an argument of the wrong type, where plain JavaScript expects a cast. */
export function text(value: string): string {
  return String(value).toWellFormed();
}

export function pairs(
  fields: Record<string, unknown> | [string, string][] = [],
): [string, string][] {
  const entries = Array.isArray(fields) ? fields : Object.entries(fields);
  return entries.map(([name, value]) => [text(name), text(value as string)]);
}

export function bytes(content: string | Uint8Array): Uint8Array {
  if (content instanceof Uint8Array) return content;
  if (typeof content === "string") return new TextEncoder().encode(content);
  throw new Permanent("a body or an attachment is a string or a Uint8Array");
}

/** An amount of work, for `cx.progress`. `name` is the argument's. */
export function amount(name: string, value: number | bigint): number {
  if (typeof value !== "number" && typeof value !== "bigint") {
    throw new TypeError(`progress: \`${name}\` must be a number, not ${typeof value}`);
  }
  const number = Number(value);
  if (!Number.isFinite(number) || number < 0) {
    throw new RangeError(`progress: \`${name}\` must be finite and at least 0, not ${number}`);
  }
  return number;
}

/** Refuses a misspelt option, which would otherwise be dropped in silence. */
export function noOthers(others: object): void {
  for (const name of Object.keys(others)) throw new Permanent(`there is no option \`${name}\``);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | null | undefined)?.then === "function";
}

/** Applies `next` now, or once `value` is there if it is a promise. */
export function andThen<T>(value: T, next: (value: unknown) => unknown): T {
  return (isThenable(value) ? value.then(next) : next(value)) as T;
}
