// A file that is being written. It appears whole when it is closed, or not at all.

import * as host from "../host.ts";
import { isBinary, viewOf } from "../web/bytes.ts";
import { callHost, Permanent } from "./errors.ts";
import { isThenable } from "./values.ts";

/** Small writes are gathered up to this many bytes or characters, to save calls to the host. */
const GATHERED = 256 * 1024;
/** The host's copy of a piece counts towards the job's memory, so a large write is cut. */
const LARGEST_PIECE = 1024 * 1024;
/** The sandbox's async generators have this method. See sandbox/generators.ts. */
const FOR_EACH = Symbol.for("jobwick.forEach");

/** The writers that are neither closed nor aborted, each with its warning in case it stays so. */
const unfinished = new Map<FileWriter, string>();

/** For a job that has succeeded, since nothing else would show that a file is missing. */
export function warnOfUnfinishedWrites(): void {
  for (const warning of unfinished.values()) host.job.log("warn", warning);
}

/** For the harness, where code that is left over could use its handle in a later attempt. */
export function abortUnfinishedWrites(): void {
  for (const writer of unfinished.keys()) writer.abort();
}

/** Text is written as UTF-8. */
export type FileContent = string | ArrayBufferView | ArrayBufferLike;

export type FileSource =
  | FileContent
  | Blob
  | Iterable<FileContent | PromiseLike<FileContent>>
  | AsyncIterable<FileContent>;

export function isContent(value: unknown): value is FileContent {
  return typeof value === "string" || isBinary(value);
}

/** By its tag, since any mention of the class would put it, and web streams, in every bundle. */
export function isBlob(value: unknown): value is Blob {
  const tag = (value as { [Symbol.toStringTag]?: string } | null)?.[Symbol.toStringTag];
  return tag === "Blob" || tag === "File";
}

export function isIterable(value: unknown): value is Iterable<unknown> | AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(value) || Symbol.iterator in Object(value);
}

/** Names a value that cannot be written, for an error's message. */
export function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  if (isThenable(value)) return "a promise; await it";
  return `a value of the type ${typeof value === "object" ? value.constructor?.name : typeof value}`;
}

/** Where to cut `text`, at `end` or just before it, so that no surrogate pair is split. */
function wholeCharacters(text: string, end: number): number {
  const last = text.charCodeAt(end - 1);
  return last >= 0xd800 && last <= 0xdbff ? end - 1 : end;
}

/**
 * Nothing is stored until `close`. It has the methods of a web stream's sink, so
 * `new WritableStream(writer)` makes a stream of it.
 */
export class FileWriter {
  /** Unset once it is closed or aborted. */
  #handle: number | undefined;
  readonly #key: string;
  #stored = false;
  // What has been gathered is either text or bytes, never both.
  #text = "";
  #buffer: Uint8Array | undefined;
  #buffered = 0;

  /** Use `Files.write`. `warning` is logged if the job succeeds while this is still open. */
  constructor(handle: number, key: string, warning: string) {
    this.#handle = handle;
    this.#key = key;
    unfinished.set(this, warning);
  }

  /** Adds to the file. The caller may reuse the bytes at once. An error aborts the write. */
  write(content: FileContent): void {
    if (this.#handle === undefined) throw this.#ended();
    if (typeof content !== "string") {
      this.#writeBytes(content);
      return;
    }
    if (this.#buffered > 0) this.#sendBuffer();
    this.#text += content;
    if (this.#text.length >= GATHERED) this.#sendText(false);
  }

  /** Makes the file appear, in place of any that had its key. A second call does nothing. */
  close(): void {
    if (this.#stored) return;
    if (this.#handle === undefined) throw this.#ended();
    this.#sendText(true);
    this.#sendBuffer();
    this.#call((handle) => host.files.finish(handle));
    this.#stored = true;
    this.#release();
  }

  /** Gives the write up, and leaves any older file as it was. After `close` it does nothing. */
  abort(): void {
    const handle = this.#handle;
    this.#release();
    if (handle !== undefined) host.files.close(handle);
  }

  [Symbol.dispose](): void {
    this.abort();
  }

  #release(): void {
    unfinished.delete(this);
    this.#handle = undefined;
    this.#text = "";
    this.#buffer = undefined;
  }

  #ended(): Permanent {
    const how = this.#stored ? "closed" : "aborted";
    return new Permanent(`the write of ${JSON.stringify(this.#key)} has been ${how}`);
  }

  /** A file that lacks a piece must never appear, even if the handler catches the error. */
  #call(call: (handle: number) => void): void {
    try {
      callHost(() => call(this.#handle as number));
    } catch (error) {
      this.abort();
      throw error;
    }
  }

  #writeBytes(content: unknown): void {
    if (!isBinary(content)) {
      this.abort();
      throw new Permanent(`a piece of a file is text or bytes, not ${kindOf(content)}`);
    }
    const bytes = viewOf(content);
    if (this.#text !== "") this.#sendText(true);
    if (this.#buffered + bytes.length > GATHERED) this.#sendBuffer();
    if (bytes.length >= GATHERED) {
      this.#sendBytes(bytes);
      return;
    }
    this.#buffer ??= new Uint8Array(GATHERED);
    this.#buffer.set(bytes, this.#buffered);
    this.#buffered += bytes.length;
  }

  #sendBuffer(): void {
    if (this.#buffer) this.#sendBytes(this.#buffer.subarray(0, this.#buffered));
    this.#buffered = 0;
  }

  #sendBytes(bytes: Uint8Array): void {
    for (let start = 0; start < bytes.length; start += LARGEST_PIECE) {
      const piece = bytes.subarray(start, start + LARGEST_PIECE);
      this.#call((handle) => host.files.write(handle, piece));
    }
  }

  /** Unless it is to send `all`, it keeps back half a surrogate pair for the next write to finish. */
  #sendText(all: boolean): void {
    const text = this.#text;
    const length = all ? text.length : wholeCharacters(text, text.length);
    this.#text = text.slice(length);
    // A character may take three bytes.
    const most = Math.floor(LARGEST_PIECE / 3);
    for (let start = 0; start < length; ) {
      const end = length - start > most ? wholeCharacters(text, start + most) : length;
      const piece = text.slice(start, end);
      this.#call((handle) => host.files.writeText(handle, piece));
      start = end;
    }
  }
}

/** Writes all of `source`, and closes the writer. If either fails, both are given up. */
export async function writeAll(writer: FileWriter, source: FileSource): Promise<void> {
  try {
    if (isContent(source)) {
      writer.write(source);
    } else if (isBlob(source)) {
      writer.write(await source.arrayBuffer());
    } else if (FOR_EACH in source) {
      await (source[FOR_EACH] as (take: unknown) => Promise<void>)(writer.write.bind(writer));
    } else if (Symbol.asyncIterator in source) {
      for await (const piece of source) writer.write(piece);
    } else {
      for (const piece of source) {
        const isReady = typeof piece === "string" || !isThenable(piece);
        writer.write((isReady ? piece : await piece) as FileContent);
      }
    }
    writer.close();
  } finally {
    writer.abort();
  }
}

/** Frees what a source holds, such as a file or a response, when nothing will read it. */
export async function giveUp(source: FileSource): Promise<void> {
  try {
    await (source as Partial<AsyncIterable<unknown>>)[Symbol.asyncIterator]?.().return?.();
  } catch {
    // The error that stopped the write is the one to report.
  }
}
