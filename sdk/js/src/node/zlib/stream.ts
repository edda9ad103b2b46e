// zlib's streams, with the undocumented members through which packages drive one synchronously.

import type { TransformCallback } from "node:stream";
import type { ZlibOptions } from "node:zlib";
import { Z_DEFAULT_CHUNK, Z_FINISH, Z_NO_FLUSH } from "unenv/node/internal/zlib/constants";
import { concat, NO_BYTES } from "../../crypto/bytes.ts";
import { Transform } from "../stream.ts";
import { Buffer } from "../support/buffer-class.ts";
import { Codec, cannotFlush, STEP } from "./codec.ts";

/** Stands where Node has its binding to the C library. */
class Handle {
  readonly codec: Codec;
  /** After a `writeSync`: the room left for output, and the input that was not taken. */
  readonly state = new Uint32Array(2);
  #waiting = NO_BYTES;
  #finished = false;

  constructor(codec: Codec) {
    this.codec = codec;
  }

  run(input: Uint8Array, flush: number): Uint8Array {
    if (this.codec.compresses && flush !== Z_NO_FLUSH && flush !== Z_FINISH) throw cannotFlush();
    if (this.#finished) return NO_BYTES;
    const output = this.codec.feed(input);
    this.#finished = flush === Z_FINISH;
    return this.#finished ? concat(output, this.codec.finish()) : output;
  }

  writeSync(
    flush: number,
    input: Uint8Array,
    inputAt: number,
    inputLength: number,
    output: Uint8Array,
    outputAt: number,
    room: number,
  ): void {
    const fresh = this.run(input.subarray(inputAt, inputAt + inputLength), flush);
    const ready = fresh.length > 0 ? concat(this.#waiting, fresh) : this.#waiting;
    output.set(ready.subarray(0, room), outputAt);
    this.#waiting = ready.subarray(room);
    this.state[0] = Math.max(room - ready.length, 0);
  }

  close(): void {
    this.codec.abandon();
  }
}

/** Only its prototype is used. `streamClass` sets the fields. */
class ZlibStream extends Transform {
  declare bytesWritten: number;
  declare _handle: Handle;
  /** Goes on with a piece, once the reader has room again. */
  declare _resume: (() => void) | undefined;

  override _transform(piece: Uint8Array, encoding: BufferEncoding, done: TransformCallback): void {
    for (let at = 0; at < piece.length && !this.destroyed; at += STEP) {
      const step = piece.subarray(at, at + STEP);
      const rest = piece.subarray(at + STEP);
      this.bytesWritten += step.length;
      let output: Uint8Array;
      try {
        output = this._handle.codec.feed(step);
      } catch (error) {
        done(error as Error);
        return;
      }
      if (output.length > 0 && !this.push(Buffer.from(output)) && rest.length > 0) {
        this._resume = () => this._transform(rest, encoding, done);
        return;
      }
    }
    done();
  }

  override _read(size: number): void {
    const resume = this._resume;
    this._resume = undefined;
    resume?.();
    // The rest of a piece may give no output, and then no other `_read` comes to take the next one.
    super._read(size);
  }

  override _flush(done: TransformCallback): void {
    let output: Uint8Array;
    try {
      output = this._handle.codec.finish();
    } catch (error) {
      done(error as Error);
      return;
    }
    done(null, Buffer.from(output));
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this._handle.codec.abandon();
    done(error);
  }

  /** Runs one piece with no stream around it. Node does not document this, but packages call it. */
  _processChunk(piece: Uint8Array, flush: number): Buffer {
    return Buffer.from(this._handle.run(piece, flush));
  }

  /** A decompressor holds nothing back, so this only waits for what has been written. */
  flush(...values: unknown[]): void {
    if (this._handle.codec.compresses) throw cannotFlush();
    const callback = values.find((value) => typeof value === "function") as () => void;
    if (!this.writableEnded) this.write(NO_BYTES, callback);
    else if (callback) queueMicrotask(callback);
  }

  close(callback?: () => void): void {
    if (callback && this.closed) queueMicrotask(callback);
    else if (callback) this.once("close", callback);
    this.destroy();
  }
}

/** Gives a function and not a class, as packages call it with no `new`, or to inherit from it. */
export function streamClass(name: string, kind: string): (options?: ZlibOptions) => ZlibStream {
  function Stream(this: unknown, options?: ZlibOptions): ZlibStream {
    const self = this instanceof ZlibStream ? this : Object.create(Stream.prototype);
    // To zlib, `flush` is a number and not the method of a stream.
    Reflect.apply(Transform, self, [{ ...options, flush: undefined, encoding: undefined }]);
    const handle = new Handle(new Codec(kind, options));
    const chunkSize = options?.chunkSize ?? Z_DEFAULT_CHUNK;
    return Object.assign(self, {
      bytesWritten: 0,
      _handle: handle,
      _writeState: handle.state,
      _chunkSize: chunkSize,
      _outBuffer: Buffer.allocUnsafe(chunkSize),
      _outOffset: 0,
    });
  }
  Object.setPrototypeOf(Stream.prototype, ZlibStream.prototype);
  return Object.defineProperty(Stream, "name", { value: name });
}
