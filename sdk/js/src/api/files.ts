// The folders and buckets in the job type's `files` grant. The host checks the keys.

import * as host from "../host.ts";
import type { Bytes } from "../web/bytes.ts";
import { callHost, millis, Permanent } from "./errors.ts";
import { FileReader } from "./file-reader.ts";
import {
  type FileContent,
  type FileSource,
  FileWriter,
  giveUp,
  isBlob,
  isContent,
  isIterable,
  kindOf,
  writeAll,
} from "./file-writer.ts";
import { Sequence } from "./sequence.ts";
import { noOthers, optional, text } from "./values.ts";

/** A file in a listing. */
export interface FileEntry {
  key: string;
  /** In bytes. */
  size: number;
  /** As RFC 3339 text, which `new Date` takes. */
  modified: string;
}

export interface FileInfo extends FileEntry {
  contentType: string;
}

export interface ReadOptions {
  /** How many bytes to skip. At or past the end, the read is empty. */
  offset?: number;
  /** The most bytes to read. */
  length?: number;
}

export interface WriteOptions {
  /** By default a `Blob`'s type, or a guess from the key's extension. A folder always guesses. */
  contentType?: string;
}

const NOT_CLOSED = "its writer was never closed; call `close()`, or `abort()` to give it up";
const NOT_AWAITED = "the handler returned before its write had ended; `await` the write";

/** A bare value, as in `url(key, 60_000)`, has no fields, so it would be dropped in silence. */
function checkOptions(options: unknown, example: string): void {
  if (Object.prototype.toString.call(options) === "[object Object]") return;
  throw new Permanent(`options are an object, not ${kindOf(options)}; write \`${example}\``);
}

/** A cast would turn a misspelt field into a file named `undefined`. */
function keyOf(key: string): string {
  if (typeof key !== "string") throw new Permanent(`a file's key is text, not ${kindOf(key)}`);
  return key;
}

function byteCount(name: string, count: number | undefined): number | undefined {
  if (count === undefined || (Number.isSafeInteger(count) && count >= 0)) return count;
  throw new Permanent(`\`${name}\` is a whole number of bytes, not ${String(count)}`);
}

function isOptions(value: unknown): value is WriteOptions {
  return (value as object | null)?.constructor === Object && !isIterable(value);
}

/** One folder or bucket. A key is a path in it, such as `reports/june.csv`. */
export class Files {
  readonly #name: string;

  constructor(name: string) {
    this.#name = text(name);
  }

  /** The whole file, or `undefined` if there is none. For a large one, use `read`. */
  get(key: string): Bytes | undefined {
    return this.#open(key, {})?.bytes();
  }

  /** Stores a file, in place of any that has this key. With a `Blob`, it must be awaited. */
  put(key: string, content: FileContent, options?: WriteOptions): void;
  put(key: string, content: FileContent | Blob, options?: WriteOptions): Promise<void> | undefined;
  put(key: string, content: FileContent | Blob, options: WriteOptions = {}): unknown {
    checkOptions(options, 'put(key, content, { contentType: "text/csv" })');
    if (isBlob(content)) return this.#writeFrom(key, content, options);
    if (!isContent(content)) {
      const advice = isIterable(content) ? "; for an iterable or a stream, use `write`" : "";
      throw new Permanent(`\`put\` takes text, bytes or a Blob, not ${kindOf(content)}${advice}`);
    }
    const writer = this.#create(key, options);
    writer.write(content);
    return writer.close();
  }

  /** What is known of a file, or `undefined` if there is none. */
  stat(key: string): FileInfo | undefined {
    const json = callHost(() => host.files.stat(this.#name, keyOf(key)));
    if (json === null) return undefined;
    const { content_type: contentType, ...entry } = JSON.parse(json);
    return { ...entry, contentType };
  }

  /** Every file whose key starts with `prefix`, at any depth, in the order of their keys. */
  list(prefix = ""): FileEntry[] {
    return [...this.scan(prefix)];
  }

  /** Like `list`, but it fetches a page at a time, as the loop gets there. */
  scan(prefix = ""): Sequence<FileEntry> {
    let after: string | null = null;
    let isLast = false;
    return new Sequence({
      next: () => {
        if (isLast) return undefined;
        const page = JSON.parse(callHost(() => host.files.page(this.#name, text(prefix), after)));
        after = page.next ?? null;
        isLast = after === null;
        return page.files;
      },
      close() {},
    });
  }

  /** It succeeds if there is no such file. */
  delete(key: string): void {
    callHost(() => host.files.delete(this.#name, keyOf(key)));
  }

  /** A link from which anyone can download the file. It lasts 1 hour, or from 1 s to 7 days. */
  url(key: string, options: { expiresMs?: number } = {}): string {
    checkOptions(options, "url(key, { expiresMs: 86_400_000 })");
    const { expiresMs, ...others } = options;
    noOthers(others);
    const how = JSON.stringify({ expires_ms: optional(expiresMs, millis) });
    return callHost(() => host.files.link(this.#name, keyOf(key), how));
  }

  /** Starts to read a file of any size. If there is none, it throws `Permanent`. */
  read(key: string, options: ReadOptions = {}): FileReader {
    const reader = this.#open(key, options);
    if (!reader) throw new Permanent(`there is no file ${JSON.stringify(key)} in ${this.#name}`);
    return reader;
  }

  /**
   * Stores all that `source` gives, such as a generator, a `read`, a response's body or a stream of
   * Node's. If the source throws, so does this, and no file appears. `null`, the body of a response
   * that has none, makes an empty file.
   */
  write(key: string, source: FileSource | null, options?: WriteOptions): Promise<void>;
  /** Starts a file, which appears when the writer is closed. */
  write(key: string, options?: WriteOptions): FileWriter;
  write(key: string, ...rest: unknown[]): Promise<void> | FileWriter {
    const [first, options = {}] = rest;
    if (rest.length === 0) return this.#create(key, {});
    if (rest.length === 1 && isOptions(first)) return this.#create(key, first);
    return this.#writeFrom(key, first === null ? "" : first, options as WriteOptions);
  }

  #open(key: string, options: ReadOptions): FileReader | undefined {
    checkOptions(options, "read(key, { offset: 0, length: 1024 })");
    const { offset, length, ...others } = options;
    noOthers(others);
    const range = { offset: byteCount("offset", offset), length: byteCount("length", length) };
    const opened = callHost(() => host.files.open(this.#name, keyOf(key), JSON.stringify(range)));
    return opened ? new FileReader(opened[0], Number(opened[1])) : undefined;
  }

  #create(key: string, options: WriteOptions, whyLost = NOT_CLOSED): FileWriter {
    const { contentType, ...others } = options;
    noOthers(others);
    const how = JSON.stringify({ content_type: optional(contentType, text) });
    const handle = callHost(() => host.files.create(this.#name, keyOf(key), how));
    const file = `the file ${JSON.stringify(key)} in ${this.#name}`;
    return new FileWriter(handle, key, `${file} is not stored, since ${whyLost}`);
  }

  async #writeFrom(key: string, given: unknown, options: WriteOptions): Promise<void> {
    if (!isContent(given) && !isBlob(given) && !isIterable(given)) {
      const kinds = "text, bytes, a Blob, an iterable or a stream";
      throw new Permanent(`\`write\` takes ${kinds}, not ${kindOf(given)}`);
    }
    const source = given as FileSource;
    let writer: FileWriter;
    try {
      checkOptions(options, 'write(key, source, { contentType: "text/csv" })');
      const contentType = options.contentType ?? ((isBlob(source) && source.type) || undefined);
      writer = this.#create(key, { ...options, contentType }, NOT_AWAITED);
    } catch (error) {
      await giveUp(source);
      throw error;
    }
    await writeAll(writer, source);
  }
}
