// A file that is being read. Only one piece of it, of at most 1 MiB, is in memory at a time.

import * as host from "../host.ts";
import type { Bytes } from "../web/bytes.ts";
import { callHost } from "./errors.ts";
import { Sequence } from "./sequence.ts";

/**
 * A file's bytes, piece by piece. `ReadableStream.from` makes a web stream of it, and
 * `Readable.from` one of Node's. It serves as it is for the body of a request.
 */
export class FileReader extends Sequence<Bytes> {
  /** How many bytes it gives in all. */
  readonly size: number;

  /** Use `Files.read`. */
  constructor(handle: number, size: number) {
    super({
      next() {
        const piece = callHost(() => host.files.read(handle));
        // The engine does not count the host's buffer, so garbage that held it would pile up.
        return piece ? [piece.slice()] : undefined;
      },
      close: () => host.files.close(handle),
    });
    this.size = size;
  }

  /** All the bytes that have not been read. */
  bytes(): Bytes {
    let whole: Bytes | undefined;
    let length = 0;
    for (const piece of this) {
      if (!whole && piece.length >= this.size) {
        whole = piece;
      } else {
        // Joining the pieces at the end would take twice the memory.
        whole = withRoom(whole, Math.max(this.size, length + piece.length));
        whole.set(piece, length);
      }
      length += piece.length;
    }
    return whole?.length === length ? whole : (whole ?? new Uint8Array()).slice(0, length);
  }

  /** All the text that has not been read. It is decoded as by a `TextDecoder`. */
  text(encoding = "utf-8"): string {
    return new TextDecoder(encoding).decode(this.bytes());
  }

  /** The lines of the text, without their `\n` or `\r\n`. It is decoded as by a `TextDecoder`. */
  lines(encoding = "utf-8"): Sequence<string> {
    const decoder = new TextDecoder(encoding);
    const pieces = this[Symbol.iterator]();
    /** The start of a line that a later piece will finish. */
    let partial = "";
    return new Sequence({
      next() {
        const { done, value } = pieces.next();
        if (done) {
          const last = partial + decoder.decode();
          partial = "";
          return last === "" ? undefined : [last];
        }
        const text = decoder.decode(value, { stream: true });
        partial += text;
        if (!text.includes("\n")) return [];
        const lines = partial.replaceAll("\r\n", "\n").split("\n");
        partial = lines.pop() as string;
        return lines;
      },
      close: () => this.close(),
    });
  }
}

/** In a replay, a file with a masked secret in it may be longer than its recorded size. */
function withRoom(bytes: Bytes | undefined, length: number): Bytes {
  if (bytes && bytes.length >= length) return bytes;
  const larger = new Uint8Array(length);
  if (bytes) larger.set(bytes);
  return larger;
}
