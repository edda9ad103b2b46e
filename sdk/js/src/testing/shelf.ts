// The harness's files, which last from run to run, and the runner's rules for their keys.

import { extname } from "node:path/posix";
import type { FileEntry } from "../api/files.ts";

const LONGEST_KEY = 1024;
const CONTENT_TYPES: Record<string, string> = {
  ".css": "text/css",
  ".csv": "text/csv",
  ".gif": "image/gif",
  ".gz": "application/gzip",
  ".htm": "text/html",
  ".html": "text/html",
  ".jpeg": "image/jpeg",
  ".jpg": "image/jpeg",
  ".js": "text/javascript",
  ".json": "application/json",
  ".md": "text/markdown",
  ".mp3": "audio/mpeg",
  ".mp4": "video/mp4",
  ".pdf": "application/pdf",
  ".png": "image/png",
  ".svg": "image/svg+xml",
  ".txt": "text/plain",
  ".webp": "image/webp",
  ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
  ".xml": "text/xml",
  ".zip": "application/zip",
};

export interface StoredFile extends FileEntry {
  contentType: string;
  bytes: Uint8Array;
  /** The bytes as UTF-8. */
  text: string;
}

/** As a folder does on the runner, a shelf stands for a whole bucket: `s3://BUCKET/KEY` means KEY. */
export function bareKey(key: string): string {
  return key.replace(/^s3:\/\/[^/]*\//, "");
}

function whyInvalid(key: string): string | undefined {
  const parts = key.split("/");
  if (key === "" || Buffer.byteLength(key) > LONGEST_KEY) return "it must have 1 to 1,024 bytes";
  if (/\p{Cc}/u.test(key)) return "it has a control character";
  if (parts.includes("")) return "it starts or ends with a slash, or has two in a row";
  if (parts.includes(".") || parts.includes("..")) return "no part of it may be `.` or `..`";
  if (parts[0] === ".jobwick-partial") return "that folder is for writes that have not finished";
  return undefined;
}

/** Why the runner would refuse a key, if it would. */
export function keyProblem(key: string): string | undefined {
  const why = whyInvalid(bareKey(key));
  return why && `${JSON.stringify(bareKey(key))} is not a valid key: ${why}`;
}

function byBytes(one: string, other: string): number {
  return Buffer.compare(Buffer.from(one), Buffer.from(other));
}

/** The files of one name in the config. */
export class Shelf {
  readonly #files = new Map<string, StoredFile>();
  isDown = false;

  get(key: string): StoredFile | undefined {
    return this.#files.get(bareKey(key));
  }

  delete(key: string): void {
    this.#files.delete(bareKey(key));
  }

  /** It keeps `bytes`, so nothing else may change them. */
  store(key: string, bytes: Uint8Array, contentType: string | undefined, now: number): void {
    this.#files.set(bareKey(key), {
      key: bareKey(key),
      size: bytes.length,
      modified: new Date(now).toISOString(),
      contentType:
        contentType ?? CONTENT_TYPES[extname(key).toLowerCase()] ?? "application/octet-stream",
      bytes,
      get text() {
        return new TextDecoder().decode(bytes);
      },
    });
  }

  /** In the order of their keys' bytes. */
  list(prefix: string, after = ""): StoredFile[] {
    return [...this.#files.values()]
      .filter(({ key }) => key.startsWith(prefix) && byBytes(key, after) > 0)
      .sort((one, other) => byBytes(one.key, other.key));
  }
}
