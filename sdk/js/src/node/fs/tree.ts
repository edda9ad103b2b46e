// Reads the plugin's own files, which the build has packed into it.

import { builtins } from "../../host.ts";
import { decodeUtf8 } from "../../sandbox/utf8.ts";
import { resolve } from "../path.ts";
import { Buffer } from "../support/buffer-class.ts";
import { invalidType, unavailable } from "../support/errors.ts";
import { fileURLToPath } from "../url.ts";

/** The host reads files but lists no folders, so the build leaves a list of the files here. */
const FILE_LIST = "/.files.json";
const WRITE_ACCESS = 2;

const FAULTS = {
  ENOENT: { errno: -2, text: "no such file or directory" },
  ENOTDIR: { errno: -20, text: "not a directory" },
  EISDIR: { errno: -21, text: "illegal operation on a directory" },
  EROFS: { errno: -30, text: "read-only file system" },
};

function systemError(code: keyof typeof FAULTS, syscall: string, path: unknown): Error {
  const { errno, text } = FAULTS[code];
  const error = new Error(`${code}: ${text}, ${syscall} '${path}'`);
  return Object.assign(error, { errno, code, syscall, path: String(path) });
}

function absolute(path: unknown): string {
  if (path instanceof URL) return fileURLToPath(path);
  if (typeof path === "string" || Buffer.isBuffer(path)) return resolve(path.toString());
  throw invalidType("path", "of type string or an instance of Buffer or URL", path);
}

let allFiles: string[] | undefined;

/** The paths of the files at any depth in a folder, from that folder. */
function filesUnder(folder: string): string[] {
  if (!allFiles) {
    const list = builtins.readFile(FILE_LIST);
    allFiles = list ? (JSON.parse(decodeUtf8(list)) as string[]) : [];
  }
  const prefix = folder.replace(/\/?$/, "/");
  return allFiles
    .filter((file) => file.startsWith(prefix))
    .map((file) => file.slice(prefix.length));
}

function isFolder(path: string): boolean {
  return path === "/" || filesUnder(path).length > 0;
}

/** The tree has only plain files and folders. */
class Entry {
  readonly #isFolder: boolean;

  constructor(folder: boolean) {
    this.#isFolder = folder;
  }

  isFile = () => !this.#isFolder;
  isDirectory = () => this.#isFolder;
}

for (const kind of ["BlockDevice", "CharacterDevice", "FIFO", "Socket", "SymbolicLink"]) {
  Reflect.set(Entry.prototype, `is${kind}`, () => false);
}

export class Dirent extends Entry {}
export class Stats extends Entry {}

function find(path: unknown): Stats | undefined {
  const file = builtins.readFile(absolute(path));
  if (!file && !isFolder(absolute(path))) return undefined;
  const times = ["atime", "mtime", "ctime", "birthtime"].flatMap((name) => [
    [name, new Date(0)],
    [`${name}Ms`, 0],
  ]);
  const facts = { size: file?.length ?? 0, mode: file ? 0o100444 : 0o40555 };
  return Object.assign(new Stats(!file), facts, Object.fromEntries(times));
}

export function existsSync(path: unknown): boolean {
  const isPath = typeof path === "string" || path instanceof URL || Buffer.isBuffer(path);
  return isPath && path !== "" && find(path) !== undefined;
}

export function statSync(path: unknown, options?: { throwIfNoEntry?: boolean }): Stats | undefined {
  const stats = find(path);
  if (!stats && options?.throwIfNoEntry !== false) throw systemError("ENOENT", "stat", path);
  return stats;
}

export function accessSync(path: unknown, mode = 0): void {
  if (!find(path)) throw systemError("ENOENT", "access", path);
  if (mode & WRITE_ACCESS) throw systemError("EROFS", "access", path);
}

export function realpathSync(path: unknown): string {
  if (!find(path)) throw systemError("ENOENT", "lstat", path);
  return absolute(path);
}

type Encoded = BufferEncoding | { encoding?: BufferEncoding | null } | null;

export function readFileSync(path: unknown, options?: Encoded): Buffer | string {
  if (typeof path === "number")
    throw unavailable("A file descriptor", "Read the file by its path.");
  const bytes = builtins.readFile(absolute(path));
  if (!bytes) throw systemError(isFolder(absolute(path)) ? "EISDIR" : "ENOENT", "open", path);
  const encoding = typeof options === "string" ? options : options?.encoding;
  return encoding ? Buffer.from(bytes).toString(encoding) : Buffer.from(bytes);
}

export function readdirSync(
  path: unknown,
  options?: { withFileTypes?: boolean; recursive?: boolean },
): (string | Dirent)[] {
  const folder = absolute(path);
  if (!isFolder(folder)) throw systemError(find(path) ? "ENOTDIR" : "ENOENT", "scandir", path);
  /** For each path, whether it is a folder. */
  const found = new Map<string, boolean>();
  for (const file of filesUnder(folder)) {
    const parts = file.split("/");
    for (let depth = 1; depth <= (options?.recursive ? parts.length : 1); depth++) {
      found.set(parts.slice(0, depth).join("/"), depth < parts.length);
    }
  }
  const names = [...found.keys()].sort();
  if (!options?.withFileTypes) return names;
  return names.map((relative) => {
    const parts = relative.split("/");
    const name = parts.pop();
    const parentPath = [path, ...parts].join("/");
    const entry = new Dirent(found.get(relative) === true);
    return Object.assign(entry, { name, parentPath, path: parentPath });
  });
}

/** By their names in `fs/promises`. */
export const READERS = {
  access: accessSync,
  lstat: statSync,
  readFile: readFileSync,
  readdir: readdirSync,
  realpath: realpathSync,
  stat: statSync,
};

export const UNAVAILABLE = `appendFile chmod chown copyFile cp lchown link lutimes mkdir mkdtemp
  open opendir readlink rename rm rmdir statfs symlink truncate unlink utimes writeFile`;

export const READ_ONLY =
  "It can only read its own files: keep data in a Buffer or a stream, and send it over HTTP " +
  "or store it with cx.files.";
