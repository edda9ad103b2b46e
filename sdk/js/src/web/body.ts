// The body of a request or a response. It becomes a web stream only if something asks for one,
// since streams are slow in an interpreter.

import { decodeUtf8, encodeUtf8 } from "../sandbox/utf8.ts";
import { Blob, contentOf } from "./blob.ts";
import { type Bytes, concat, isBinary, viewOf } from "./bytes.ts";
import { FormData, readMultipart, writeMultipart } from "./form-data.ts";
import type { Headers } from "./headers.ts";
import { defineInterface } from "./interface.ts";
import { URLSearchParams } from "./search-params.ts";
import { type ByteSource, isDisturbed, ReadableStream, sourceOf, streamOf } from "./streams.ts";

const FORM_TYPE = "application/x-www-form-urlencoded";

type Content = Uint8Array | ByteSource | ReadableStream<Uint8Array>;

function unusable(): TypeError {
  return new TypeError("Body is unusable: Body has already been read");
}

/** Without a byte-order mark. */
function textOf(bytes: Uint8Array): string {
  const text = decodeUtf8(bytes);
  return text[0] === "\ufeff" ? text.slice(1) : text;
}

function readerOf(stream: ReadableStream<Uint8Array>): ByteSource {
  const reader = stream.getReader();
  return {
    async read() {
      for (;;) {
        const { done, value } = await reader.read();
        if (done) return null;
        if (!(value instanceof Uint8Array)) throw new TypeError("Received non-Uint8Array chunk");
        if (value.length > 0) return new Uint8Array(value);
      }
    },
    // A stream that has failed cannot be cancelled, and its error has been passed on already.
    close: (reason) => reader.cancel(reason).catch(() => {}),
  };
}

export class Body {
  #content: Content;
  #taken = false;

  constructor(content: Content) {
    this.#content = content;
  }

  get used(): boolean {
    return this.#taken || (this.#content instanceof ReadableStream && isDisturbed(this.#content));
  }

  get stream(): ReadableStream<Uint8Array> {
    const content = this.#content;
    if (content instanceof ReadableStream) return content;
    const stream = streamOf(content instanceof Uint8Array ? sourceOf(content) : content);
    if (this.#taken) stream.getReader();
    this.#content = stream;
    return stream;
  }

  /** Uses the body up. Bytes may be shared with a clone, so they must not be changed. */
  take(): Uint8Array | ByteSource {
    this.#checkUsable();
    this.#taken = true;
    return this.#content instanceof ReadableStream ? readerOf(this.#content) : this.#content;
  }

  clone(): Body {
    this.#checkUsable();
    if (this.#content instanceof Uint8Array) return new Body(this.#content);
    const [ours, theirs] = this.stream.tee();
    this.#content = ours;
    return new Body(theirs);
  }

  #checkUsable(): void {
    const locked = this.#content instanceof ReadableStream && this.#content.locked;
    if (locked || this.used) throw unusable();
  }
}

/** Whether a body is given piece by piece, as a web stream or a stream of Node's is. */
export function isStreamed(init: unknown): init is AsyncIterable<unknown> {
  return typeof init === "object" && init !== null && Symbol.asyncIterator in init;
}

async function* piecesOf(chunks: AsyncIterable<unknown>): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    yield typeof chunk === "string" ? encodeUtf8(chunk) : viewOf(chunk);
  }
}

function contentAndType(init: unknown): [Content, string?] {
  if (isBinary(init)) return [viewOf(init).slice()];
  if (init instanceof Blob) return [contentOf(init), init.type];
  if (init instanceof URLSearchParams) return [encodeUtf8(`${init}`), `${FORM_TYPE};charset=UTF-8`];
  if (init instanceof FormData) {
    const { bytes, type } = writeMultipart(init);
    return [bytes, type];
  }
  if (init instanceof ReadableStream) {
    if (init.locked || isDisturbed(init)) throw unusable();
    return [init];
  }
  if (isStreamed(init)) return [ReadableStream.from(piecesOf(init))];
  return [encodeUtf8(`${init}`), "text/plain;charset=UTF-8"];
}

/** Makes a body of what a constructor was given. Its type goes in `headers`, if they have none. */
export function extractBody(init: unknown, headers: Headers): Body {
  const [content, type] = contentAndType(init);
  if (type && !headers.has("content-type")) headers.set("content-type", type);
  return new Body(content);
}

export let bodyOf: (message: Message) => Body | null;

/** What a request and a response have in common. */
export class Message {
  readonly #headers: Headers;
  readonly #body: Body | null;

  static {
    bodyOf = (message) => message.#body;
  }

  constructor(headers: Headers, body: Body | null) {
    this.#headers = headers;
    this.#body = body;
  }

  get headers(): Headers {
    return this.#headers;
  }

  get body(): ReadableStream<Uint8Array> | null {
    return this.#body?.stream ?? null;
  }

  get bodyUsed(): boolean {
    return this.#body?.used ?? false;
  }

  bytes(): Promise<Bytes> {
    return this.#readAll();
  }

  arrayBuffer(): Promise<ArrayBuffer> {
    return this.#readAll().then((bytes) => bytes.buffer);
  }

  text(): Promise<string> {
    return this.#readAll().then(textOf);
  }

  json(): Promise<unknown> {
    return this.#readAll().then((bytes) => JSON.parse(textOf(bytes)));
  }

  async blob(): Promise<Blob> {
    const type = this.#headers.get("content-type")?.replace(/\s*;\s*/g, ";");
    return new Blob([await this.#readAll()], { type });
  }

  async formData(): Promise<FormData> {
    const bytes = await this.#readAll();
    const type = this.#headers.get("content-type") ?? "";
    if (/^multipart\/form-data\b/i.test(type)) return readMultipart(bytes, type);
    if (!type.toLowerCase().startsWith(FORM_TYPE)) {
      throw new TypeError(`Content-Type was not one of "multipart/form-data" or "${FORM_TYPE}".`);
    }
    const form = new FormData();
    const fields = new URLSearchParams(textOf(bytes));
    for (const [name, value] of fields) form.append(name, value);
    return form;
  }

  async #readAll(): Promise<Bytes> {
    const content = this.#body?.take() ?? new Uint8Array();
    if (content instanceof Uint8Array) return content.slice();
    const pieces: Uint8Array[] = [];
    for (let piece = await content.read(); piece; piece = await content.read()) pieces.push(piece);
    return pieces.length === 1 ? (pieces[0] as Bytes) : concat(pieces);
  }
}

defineInterface(Message, "Body");
