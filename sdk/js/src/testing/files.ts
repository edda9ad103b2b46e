// The host's `files` for one attempt, answered from a recording or else from the world's shelves.

import type { Host } from "../host.ts";
import type { Attempt } from "./attempt.ts";
import { Handles } from "./handles.ts";
import { bareKey, keyProblem, type Shelf } from "./shelf.ts";
import { type Answer, type Body, bytesOf, fail } from "./world.ts";

// These are the runner's.
const PIECE_BYTES = 1024 * 1024;
const PAGE_FILES = 1000;
const MOST_OPEN = 64;
const SHORTEST_LINK_MS = 1000;
const LONGEST_LINK_MS = 7 * 86_400_000;

interface Request {
  name: string;
  key?: string;
  [field: string]: unknown;
}

interface Reading {
  name: string;
  key: string;
  /** Empty in a replay. */
  bytes: Uint8Array;
  size: number;
  position: number;
}

interface Writing {
  name: string;
  key: string;
  contentType: string | undefined;
  pieces: Uint8Array[];
}

function refuse(message: string): never {
  return fail({ kind: "permanent", message });
}

export function filesOf(attempt: Attempt): Host["files"] {
  const { world } = attempt;
  // The SDK never mixes the two kinds of handle up.
  const handles = new Handles<Reading | Writing>(MOST_OPEN, "files");

  function live(request: Request, work: (shelf: Shelf) => unknown): Answer {
    const problem = request.key === undefined ? undefined : keyProblem(request.key);
    if (problem) refuse(problem);
    const shelf = world.shelf(request.name);
    if (shelf.isDown) fail({ kind: "error", message: `cannot reach the files ${request.name}` });
    return { ok: work(shelf) ?? null };
  }

  function answer<T>(call: string, request: Request, work: (shelf: Shelf) => unknown): T {
    return attempt.answer(`files.${call}`, request, () => live(request, work));
  }

  function write(handle: number, piece: Uint8Array): void {
    handles.use(handle, (open) => {
      const { name, key, pieces } = open as Writing;
      // A recording has only the writes that failed.
      const failure = world.recording?.failure("files.write", { name, key });
      if (failure) fail(failure);
      if (!world.recording) live({ name, key }, () => pieces.push(piece));
    });
  }

  return {
    stat: (name, key) =>
      answer("stat", { name, key }, (shelf) => {
        const file = shelf.get(key);
        if (!file) return null;
        const { size, modified, contentType } = file;
        return JSON.stringify({ key: file.key, size, modified, content_type: contentType });
      }),

    page: (name, prefix, after) =>
      answer("list", { name, prefix, after }, (shelf) => {
        const all = shelf.list(prefix, after ?? "");
        const files = all
          .slice(0, PAGE_FILES)
          .map(({ key, size, modified }) => ({ key, size, modified }));
        return JSON.stringify({ files, next: all.length > PAGE_FILES ? files.at(-1)?.key : null });
      }),

    delete: (name, key) => answer("delete", { name, key }, (shelf) => shelf.delete(key)),

    link: (name, key, options) =>
      answer("url", { name, key }, () => {
        const { expires_ms: ms = SHORTEST_LINK_MS } = JSON.parse(options);
        if (ms < SHORTEST_LINK_MS || ms > LONGEST_LINK_MS) {
          refuse("a link lasts from 1 second to 7 days");
        }
        const parts = [name, ...bareKey(key).split("/")];
        return `https://files.test/${parts.map(encodeURIComponent).join("/")}`;
      }),

    open(name, key, options) {
      handles.checkRoom();
      const { offset = 0, length = null } = JSON.parse(options);
      let bytes: Uint8Array = new Uint8Array();
      const size = answer<number | null>("open", { name, key, offset, length }, (shelf) => {
        const file = shelf.get(key);
        if (!file) return null;
        bytes = file.bytes.subarray(offset, length === null ? undefined : offset + length);
        return bytes.length;
      });
      if (size === null) return null;
      return [handles.add({ name, key, bytes, size, position: 0 }), BigInt(size)];
    },

    read: (handle) =>
      handles.use(handle, (open) => {
        const reading = open as Reading;
        const { name, key, bytes, size, position } = reading;
        if (position >= size) {
          handles.close(handle);
          return null;
        }
        reading.position += PIECE_BYTES;
        const piece = () => bytes.subarray(position, reading.position);
        return bytesOf(answer<Body>("read", { name, key, position }, piece));
      }),

    create(name, key, options) {
      handles.checkRoom();
      answer("create", { name, key }, () => null);
      return handles.add({ name, key, contentType: JSON.parse(options).content_type, pieces: [] });
    },

    write: (handle, piece) => write(handle, piece.slice()),
    writeText: (handle, piece) => write(handle, new TextEncoder().encode(piece)),

    finish: (handle) =>
      handles.use(handle, (open) => {
        const { name, key, contentType, pieces } = open as Writing;
        answer("finish", { name, key }, (shelf) =>
          shelf.store(key, new Uint8Array(Buffer.concat(pieces)), contentType, world.now),
        );
        handles.close(handle);
      }),

    close: (handle) => handles.close(handle),
  };
}
