// URL. The host does the parsing, by the URL standard.

import { builtins, inJob } from "../host.ts";
import { defineInterface, toText } from "./interface.ts";
import { link, URLSearchParams } from "./search-params.ts";

/** In the order in which the host gives them. */
const PARTS = [
  "href",
  "origin",
  "protocol",
  "username",
  "password",
  "host",
  "hostname",
  "port",
  "pathname",
  "search",
  "hash",
] as const;

/** A domain in lower case, and a path with nothing to encode and no `.` or `..` in it. */
const PLAIN = /^(https?:)\/\/((?:[a-z\d][a-z\d-]*\.)*[a-z][a-z\d-]*)((?:\/(?:\w[\w.-]*)?)*)$/;

/**
 * HTTP clients make a request to such a URL as they load, to see what `fetch` can do. To parse it
 * without the host keeps them in the snapshot.
 */
function parsePlain(text: string): string[] | undefined {
  const found = PLAIN.exec(text);
  if (!found || text.includes("xn--")) return undefined;
  const [, protocol, host, path] = found;
  const origin = `${protocol}//${host}`;
  const pathname = path || "/";
  return [origin + pathname, origin, protocol, "", "", host, host, "", pathname, "", ""];
}

function tryToParse(url: unknown, base?: unknown): string[] | null {
  const text = toText(url);
  if (base !== undefined) return builtins.parseUrl(text, toText(base));
  return (inJob() ? undefined : parsePlain(text)) ?? builtins.parseUrl(text, null);
}

export function parseUrl(url: unknown, base?: unknown): string[] {
  const parts = tryToParse(url, base);
  if (parts) return parts;
  throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${url}` });
}

export class URL {
  #parts: string[];
  #searchParams: URLSearchParams | undefined;

  declare href: string;
  declare readonly origin: string;
  declare protocol: string;
  declare username: string;
  declare password: string;
  declare host: string;
  declare hostname: string;
  declare port: string;
  declare pathname: string;
  declare search: string;
  declare hash: string;

  static {
    for (const [index, part] of PARTS.entries()) {
      function get(this: URL): string {
        return this.#parts[index];
      }
      function set(this: URL, value: unknown): void {
        if (part === "href") this.#parts = parseUrl(value);
        else this.#change(part, toText(value));
        if (part === "href" || part === "search") this.#linkSearchParams();
      }
      const property = { get, set: part === "origin" ? undefined : set, configurable: true };
      // biome-ignore lint/complexity/noThisInStatic: the bundler binds the class's name too late
      Object.defineProperty(this.prototype, part, property);
    }
  }

  constructor(url: unknown, base?: unknown) {
    this.#parts = parseUrl(url, base);
  }

  static canParse(url: unknown, base?: unknown): boolean {
    return tryToParse(url, base) !== null;
  }

  static parse(url: unknown, base?: unknown): URL | null {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  get searchParams(): URLSearchParams {
    if (!this.#searchParams) {
      this.#searchParams = new URLSearchParams();
      this.#linkSearchParams();
    }
    return this.#searchParams;
  }

  toString(): string {
    return this.#parts[0];
  }

  toJSON(): string {
    return this.#parts[0];
  }

  /** As the standard says, a value that does not fit is passed over. */
  #change(part: string, value: string): void {
    this.#parts = builtins.changeUrl(this.#parts[0], part, value) ?? this.#parts;
  }

  #linkSearchParams(): void {
    if (!this.#searchParams) return;
    link(this.#searchParams, this.search, (query) => this.#change("search", query));
  }
}

defineInterface(URL, "URL", (url) => Object.fromEntries(PARTS.map((part) => [part, url[part]])));
