// JSON that keeps every digit.

import { Permanent } from "./errors.ts";
import { isThenable } from "./values.ts";

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

export const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;
const INTEGER = /^[+-]?\d+$/;

/** A JSON number that a `number` would round. It is written back with all its digits. */
export class Decimal {
  readonly #text: string;

  constructor(digits: string) {
    if (!NUMBER.test(digits)) throw new TypeError(`${digits} is not a decimal number`);
    this.#text = digits;
  }

  toString(): string {
    return this.#text;
  }

  /** The nearest `number`. */
  toNumber(): number {
    return Number(this.#text);
  }

  toJSON(): unknown {
    return rawJSON(this.#text);
  }

  valueOf(): never {
    throw new TypeError(`arithmetic would round ${this.#text}: use toString() or toNumber()`);
  }
}

export function significant(digits: string): string {
  return digits.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
}

export function exactNumber(source: string): number | bigint | Decimal {
  const value = Number(source);
  // Most numbers are written as the engine would write them, and need no closer look.
  if (Math.abs(value) <= Number.MAX_SAFE_INTEGER && String(value) === source) return value;
  if (INTEGER.test(source)) return Number.isSafeInteger(value) ? value : BigInt(source);
  const exact = Number.isFinite(value) && significant(String(value)) === significant(source);
  return exact ? value : new Decimal(source);
}

function keepDigits(_: string, value: unknown, context?: { source: string }): unknown {
  return typeof value === "number" && context ? exactNumber(context.source) : value;
}

/** What `parseJson` gives, but it looks at every number, whether or not any is long. */
export function parseExactly<T>(json: string): T {
  return JSON.parse(json, keepDigits);
}

/** Like `JSON.parse`, but a number that would be rounded becomes a `bigint` or a `Decimal`. */
export function parseJson<T = unknown>(json: string): T {
  const mayRound = /\d(?:[\d.]{15}|[eE][+-]?\d{3})/.test(json);
  return mayRound ? parseExactly(json) : JSON.parse(json);
}

/** Like `JSON.stringify`, but it takes a `bigint`, `Map`, `Set` or `Uint8Array`, and refuses NaN. */
export function stringifyJson(value: unknown): string {
  const replace = (_: string, item: unknown): unknown => {
    if (typeof item === "bigint") return rawJSON(String(item));
    if (typeof item === "number" && !Number.isFinite(item)) throw new Error(`it holds ${item}`);
    if (typeof item !== "object") return item;
    if (isThenable(item)) throw new Error("it holds a promise; await it");
    if (item instanceof Map) return Object.fromEntries(item);
    return item instanceof Set || item instanceof Uint8Array ? [...item] : item;
  };
  try {
    return JSON.stringify(value, replace) ?? "null";
  } catch (error) {
    throw new Permanent(`the value cannot be JSON: ${(error as Error).message}`);
  }
}
