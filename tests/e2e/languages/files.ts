// Handlers that use files and streamed rows. Each of `checks` asserts for itself, so the harness
// (files.test.ts) and the sandbox (javascript_files.py) are held to the same behaviour.

import { deepStrictEqual as equal, ok, rejects, throws } from "node:assert";
import { Readable } from "node:stream";
import { createGzip, gunzipSync } from "node:zlib";
import { type Context, type Files, Permanent } from "./jobwick.ts";

const MIB = 1024 * 1024;
/** More than an attempt may have open, so a loop of this length fails if it leaks handles. */
const MANY = 70;

/** Bytes in which a piece that is lost, repeated or moved shows. */
function pattern(length: number): Uint8Array {
  const bytes = new Uint8Array(length);
  for (let at = 0; at < length; at += 4099) bytes[at] = (at % 251) + 1;
  return bytes;
}

function sameBytes(actual: Uint8Array | undefined, expected: Uint8Array): void {
  equal(actual?.length, expected.length);
  for (let at = 0; at < expected.length; at += 4099) equal(actual?.[at], expected[at]);
}

async function* slowly<T>(...items: T[]): AsyncGenerator<T> {
  for (const item of items) yield await new Promise<T>((done) => setImmediate(done, item));
}

export const checks: Record<string, (files: Files, cx: Context) => unknown> = {
  async "put takes text, bytes, buffers and blobs"(files) {
    const bytes = new TextEncoder().encode("-é😀-");
    for (const content of [
      "é😀",
      bytes.subarray(1, 7),
      bytes.slice(1, 7).buffer,
      new DataView(bytes.buffer, 1, 6),
      Buffer.from("é😀"),
      new Blob(["é", "😀"]),
    ]) {
      files.delete("a");
      await files.put("a", content);
      equal(files.get("a"), bytes.slice(1, 7));
    }
    files.put("a", "");
    equal(files.get("a"), new Uint8Array());
  },

  "a missing file is undefined, except to read"(files) {
    equal([files.get("none"), files.stat("none")], [undefined, undefined]);
    files.delete("none");
    throws(() => files.read("none"), { name: "Permanent", message: /no file "none" in out/ });
  },

  "a listing is by plain prefix, at any depth and in order"(files) {
    for (const key of ["reports/b/c.csv", "reports/a.csv", "reports.txt", "z"])
      files.put(key, "12");
    const listed = files.list("rep");
    const keys = listed.map(({ key }) => key);
    equal(keys, ["reports.txt", "reports/a.csv", "reports/b/c.csv"]);
    equal([...files.scan("rep")], listed);
    equal(files.stat("reports/a.csv"), { ...listed[1], size: 2, contentType: "text/csv" });
    ok(Math.abs(Date.parse(listed[0].modified) - Date.now()) < 60_000);
  },

  async "what makes no sense fails for good"(files) {
    for (const key of ["", "../x", "/x", "x/", "a//b", "a/./b", "a\nb", ".jobwick-partial/x"]) {
      throws(() => files.put(key, ""), { name: "Permanent", message: /is not a valid key/ });
    }
    throws(() => files.get(undefined as never), /key is text, not undefined/);
    throws(() => files.put("a", { id: 7 } as never), /not a value of the type Object/);
    throws(() => files.put("a", ["x"] as never), /use `write`/);
    throws(() => files.read("a", { offset: -1 }), /`offset` is a whole number/);
    throws(() => files.write("a", { type: "x" } as never), /no option `type`/);
    throws(() => files.url("a", { expiresMs: 8 * 86_400_000 }), Permanent);
    await rejects(files.write("a", undefined as never), /not undefined/);
    await rejects(files.write("a", Promise.resolve("x") as never), /await it/);
    await rejects(files.write("a", ["x", 7] as never), /not a value of the type number/);
    equal(files.list(), []);
  },

  async "a bare value in place of options is refused"(files) {
    for (const bare of [86_400_000, "text/csv", true, null, [], new Date()] as never[]) {
      throws(() => files.url("a", bare), { name: "Permanent", message: /url\(key, { expiresMs/ });
      throws(() => files.read("a", bare), /write `read\(key, { offset/);
      throws(() => files.put("a", "", bare), /write `put\(key, content, { contentType/);
      await rejects(files.write("a", "", bare), /write `write\(key, source, { contentType/);
    }
    equal(files.list(), []);
  },

  async "a large file is read in pieces, whole or in part"(files) {
    const bytes = pattern(2 * MIB + 5);
    files.put("large", bytes);
    sameBytes(files.get("large"), bytes);
    const lengths = [];
    for await (const piece of files.read("large")) lengths.push(piece.length);
    equal(lengths, [MIB, MIB, 5]);
    const part = files.read("large", { offset: 4099, length: MIB + 1 });
    equal(part.size, MIB + 1);
    sameBytes(part.bytes(), bytes.subarray(4099, 4099 + MIB + 1));
    equal([...files.read("large", { offset: 3 * MIB })], []);
    await files.write("copy", files.read("large"));
    sameBytes(files.get("copy"), bytes);
  },

  async "lines stay whole across pieces"(files) {
    // The first piece ends inside the é, and the second between the \r and the \n.
    const lines = [`${"a".repeat(MIB - 1)}é`, "b".repeat(MIB - 3), "", "last"];
    files.put("lines", `${lines[0]}\n${lines[1]}\r\n\nlast`);
    const read = [];
    for await (const line of files.read("lines").lines()) read.push(line);
    ok(read.join("|") === lines.join("|"));
    files.put("lines", "\ufeffone\n");
    equal([...files.read("lines").lines()], ["one"]);
    files.put("lines", Uint8Array.of(0xf6, 10));
    equal([...files.read("lines").lines("latin1")], ["ö"]);
  },

  async "write takes every kind of source"(files, cx) {
    async function* nested() {
      yield "a";
      yield* slowly("b");
      yield* ["c"];
    }
    for (const source of [
      "abc",
      new Blob(["abc"]),
      ["a", Uint8Array.of(98), Promise.resolve("c")],
      new Set("abc").values(),
      slowly<string | Uint8Array>(Uint8Array.of(97), "b", Uint8Array.of(99)),
      nested(),
      Readable.from([Buffer.from("ab"), "c"]),
      ReadableStream.from(["a", "bc"]),
      (await fetch(`${cx.vars.site}/bytes?hex=616263`)).body,
    ]) {
      files.delete("a");
      await files.write("a", source, { contentType: "text/plain" });
      equal(files.read("a").text(), "abc");
    }
    await files.write("a", new Response(null).body);
    equal(files.stat("a")?.size, 0);
  },

  async "reads and writers fit the platform's streams"(files) {
    files.put("a", "hello");
    await ReadableStream.from(files.read("a"))
      .pipeThrough(new CompressionStream("gzip"))
      .pipeTo(new WritableStream(files.write("a.gz")));
    const packed = ReadableStream.from(files.read("a.gz"));
    await files.write("b", packed.pipeThrough(new DecompressionStream("gzip")));
    equal(await new Response(files.read("b")).text(), "hello");
    equal(Buffer.concat(await Readable.from(files.read("b")).toArray()).toString(), "hello");
  },

  async "gzip takes chunks that fill its output"(files) {
    const lines = Array.from({ length: 30_000 }, (_, n) => `${n},customer ${n % 5000},${n / 4}\n`);
    const text = lines.join("");
    const chunks = [];
    for (let at = 0; at < text.length; at += 65_540) chunks.push(text.slice(at, at + 65_540));
    await files.write("a.gz", Readable.from(chunks).pipe(createGzip()));
    ok(gunzipSync(files.read("a.gz").bytes()).toString() === text);
  },

  async "a source that throws leaves the old file"(files) {
    function* plain() {
      yield pattern(MIB);
      throw new RangeError("broken");
    }
    async function* lazy() {
      yield* plain();
    }
    files.put("a", "old");
    for (const source of [plain, lazy, () => Readable.from(plain())]) {
      await rejects(files.write("a", source()), RangeError);
      await rejects(files.write("b", source()), RangeError);
    }
    equal([files.read("a").text(), files.list().length], ["old", 1]);
  },

  async "a write that fails closes its source"(files) {
    let closed = false;
    async function* source() {
      try {
        yield null as never;
      } finally {
        closed = await Promise.resolve(true);
      }
    }
    await rejects(files.write("a", source()), /not null/);
    ok(closed);
    files.put("a", "x");
    for (let n = 0; n < MANY; n++) await rejects(files.write("..", files.read("a")), /valid key/);
  },

  "a writer's file appears when it is closed"(files) {
    const writer = files.write("a", { contentType: "text/plain" });
    const reused = Uint8Array.of(49);
    writer.write(reused);
    writer.write(reused.fill(50));
    writer.write("3");
    equal(files.stat("a"), undefined);
    writer.close();
    writer.close();
    writer.abort();
    throws(() => writer.write("4"), /has been closed/);

    const aborted = files.write("a");
    aborted.write(pattern(MIB));
    aborted.abort();
    throws(() => aborted.close(), /has been aborted/);
    equal(files.read("a").text(), "123");
  },

  "no cut splits a character"(files) {
    const text = `ab${"😀".repeat(MIB / 2)}`;
    const writer = files.write("a");
    writer.write(text.slice(0, MIB - 1));
    writer.write(text.slice(MIB - 1));
    writer.close();
    ok(files.read("a").text() === text);
  },

  async "leaving early frees the handle"(files) {
    files.put("a", "1\n2\n");
    for (let n = 0; n < MANY; n++) {
      for (const _ of files.read("a")) break;
      for await (const _ of files.read("a").lines()) break;
      await ReadableStream.from(files.read("a")).cancel();
      files.read("a").close();
      files.write("b").abort();
    }
    throws(() => Array.from({ length: MANY }, () => files.read("a")), Permanent);
  },

  async "a generator's awaits keep their order while it is written"(files) {
    const seen: string[] = [];
    async function* source() {
      for (const name of ["a", "b"]) {
        queueMicrotask(() => seen.push(`task ${name}`));
        await undefined;
        seen.push(name);
        yield name;
      }
    }
    await files.write("a", source());
    equal(seen, ["task a", "a", "task b", "b"]);
  },
};

const ORDERS = "SELECT n AS id, 'order ' || n AS name FROM generate_series(1, $1::int) AS n";

export default {
  /** Runs one of `checks`, or with no name lists them. */
  async check(cx: Context, { name }: { name?: string }) {
    return name ? checks[name](cx.files("out"), cx) : Object.keys(checks);
  },

  async export(cx: Context, { rows }: { rows: number }) {
    async function* csv() {
      yield "id,name\n";
      for await (const { id, name } of cx.sql("shop").stream(ORDERS, [rows])) {
        yield `${id},${name}\n`;
      }
    }
    await cx.files("out").write("orders.csv", csv());
    return cx.files("out").url("orders.csv");
  },

  /** With `hoard`, each piece becomes garbage that only the engine's collector can free. */
  async copy(cx: Context, { hoard }: { hoard?: boolean }) {
    const files = cx.files("out");
    if (!hoard) return files.write("copy", files.read("original"));
    const writer = files.write("copy");
    for await (const piece of files.read("original")) {
      const cycle: unknown[] = [piece];
      cycle.push(cycle);
      writer.write(piece);
    }
    writer.close();
  },

  unfinished(cx: Context) {
    const files = cx.files("out");
    files.write("half").write(pattern(MIB));
    files.write("late", slowly(..."a long time after the handler has returned"));
    files.write("given up").abort();
  },

  /** `pipe` passes no error on, so one from the database is uncaught. */
  async gzip(cx: Context, { rows }: { rows: number }) {
    function* csv() {
      for (const { id } of cx.sql("shop").stream(ORDERS, [rows])) yield `${id}\n`;
    }
    await cx.files("out").write("orders.csv.gz", Readable.from(csv()).pipe(createGzip()));
  },

  /** Gives how many rows there are, if `stream` and `query` agree on them. */
  compare(cx: Context, { statement }: { statement: string }) {
    const streamed = [...cx.sql("shop").stream(statement)];
    const queried = cx.sql("shop").query(statement);
    equal(streamed, queried);
    // A Decimal's digits are private, and so are not compared above.
    const texts = (rows: object[]) => rows.flatMap(Object.values).map(String);
    equal(texts(streamed), texts(queried));
    return streamed.length;
  },

  async interleave(cx: Context) {
    const db = cx.sql("shop");
    for (let n = 0; n < 20; n++) for await (const _ of db.stream(ORDERS, [3])) break;
    const doubles = [];
    for await (const { id } of db.stream(ORDERS, [3])) {
      doubles.push(db.queryOne("SELECT $1::int * 2 AS twice", [id]).twice);
    }
    return doubles;
  },

  /** Makes every kind of call, and then fails with all that it saw. */
  async regret(cx: Context) {
    const files = cx.files("out");
    await files.write("text", slowly("é\n", "two"));
    files.put("bytes", Uint8Array.of(255, 0));
    const seen = [
      [...files.read("text").lines()],
      [...(files.get("bytes") ?? [])],
      files.read("text", { offset: 3, length: 2 }).text(),
      files.get("none"),
      files.stat("text"),
      files.list(),
      files.url("text").length > 0,
      files.delete("text"),
      await files.write("..", "").catch((error) => error.kind),
      [...cx.sql("shop").stream(ORDERS, [2])],
    ];
    throw new Permanent(JSON.stringify(seen));
  },
};
