// Request.

import { AbortSignal } from "./abort.ts";
import { Body, bodyOf, extractBody, isStreamed, Message } from "./body.ts";
import { Headers, TOKEN } from "./headers.ts";
import { defineInterface } from "./interface.ts";
import { parseUrl } from "./url.ts";

/** Of these, only `redirect` and `integrity` have a meaning outside a browser. */
const DEFAULTS = {
  cache: "default",
  credentials: "same-origin",
  integrity: "",
  keepalive: false,
  mode: "cors",
  redirect: "follow",
  referrer: "about:client",
  referrerPolicy: "",
};

type Settings = typeof DEFAULTS;
const SETTINGS = Object.keys(DEFAULTS) as (keyof Settings)[];

export interface RequestInit extends Partial<Settings> {
  method?: string;
  headers?: unknown;
  body?: unknown;
  signal?: AbortSignal | null;
  duplex?: string;
}

function toUrl(input: unknown): string {
  let parts: string[];
  try {
    parts = parseUrl(input);
  } catch (cause) {
    throw new TypeError(`Failed to parse URL from ${input}`, { cause });
  }
  // In the order of the URL's `PARTS`. Destructuring would run an iterator.
  if (parts[3] || parts[4]) {
    throw new TypeError("Request cannot be constructed from a URL that includes credentials");
  }
  return parts[0];
}

function toMethod(method: string): string {
  if (method === "GET" || method === "POST") return method;
  if (!TOKEN.test(method)) throw new TypeError(`'${method}' is not a valid HTTP method.`);
  if (/^(CONNECT|TRACE|TRACK)$/i.test(method)) {
    throw new TypeError(`'${method}' HTTP method is unsupported.`);
  }
  return /^(DELETE|GET|HEAD|OPTIONS|POST|PUT)$/i.test(method) ? method.toUpperCase() : method;
}

function toSettings(init: RequestInit, inherited: Settings): Settings {
  const settings = { ...inherited };
  for (const name of SETTINGS) {
    if (init[name] !== undefined) Reflect.set(settings, name, init[name]);
  }
  if (!["follow", "manual", "error"].includes(settings.redirect)) {
    throw new TypeError(`redirect is follow, manual or error, not ${settings.redirect}`);
  }
  return settings;
}

function toBody(init: RequestInit, inherited: Body | null, headers: Headers): Body | null {
  const { body, duplex } = init;
  if (body instanceof Body) return body;
  if (body === undefined || body === null) return inherited && new Body(inherited.take());
  if (isStreamed(body) && duplex !== "half") {
    throw new TypeError("RequestInit: duplex option is required when sending a body.");
  }
  return extractBody(body, headers);
}

/** The signal that the request was given, if any. */
export let signalOf: (request: Request) => AbortSignal | null;

export class Request extends Message {
  readonly #url: string;
  readonly #method: string;
  readonly #settings: Settings;
  readonly #givenSignal: AbortSignal | null;
  #signal: AbortSignal | undefined;

  declare readonly redirect: string;
  declare readonly integrity: string;

  static {
    signalOf = (request) => request.#givenSignal;
    for (const name of SETTINGS) {
      function get(this: Request): unknown {
        return this.#settings[name];
      }
      // biome-ignore lint/complexity/noThisInStatic: the bundler binds the class's name too late
      Object.defineProperty(this.prototype, name, { get, configurable: true });
    }
  }

  constructor(input: unknown, options?: RequestInit | null) {
    const init = options ?? {};
    const from = input instanceof Request ? input : undefined;
    const url = from ? from.#url : toUrl(input);
    const method = toMethod(`${init.method ?? from?.method ?? "GET"}`);
    const headers = new Headers(init.headers ?? from?.headers);
    const inherited = from ? bodyOf(from) : null;
    if ((method === "GET" || method === "HEAD") && (init.body ?? inherited) !== null) {
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    }
    super(headers, toBody(init, inherited, headers));
    this.#url = url;
    this.#method = method;
    const settings = from ? from.#settings : DEFAULTS;
    this.#settings = options ? toSettings(init, settings) : settings;
    const inheritedSignal = from ? from.#givenSignal : null;
    this.#givenSignal = init.signal === undefined ? inheritedSignal : init.signal;
  }

  get url(): string {
    return this.#url;
  }

  get method(): string {
    return this.#method;
  }

  get signal(): AbortSignal {
    this.#signal ??= AbortSignal.any(this.#givenSignal ? [this.#givenSignal] : []);
    return this.#signal;
  }

  get destination(): string {
    return "";
  }

  get duplex(): string {
    return "half";
  }

  clone(): Request {
    return new Request(this, { body: bodyOf(this)?.clone() });
  }
}

defineInterface(Request, "Request", ({ method, url, headers }) => ({ method, url, headers }));
