// Files and streamed rows in the test harness. It runs in a plugin's folder, beside files.ts.

import { writeFileSync } from "node:fs";
import { Harness, replay } from "jobwick/testing";
import { expect, test } from "vitest";
import handlers, { checks } from "./files.ts";
import { type Context, Decimal } from "./jobwick.ts";

const SITE = "https://site.test";
const ORDERS = [
  { id: 1, name: "tea" },
  { id: 2, name: "jam" },
];

test.each(Object.keys(checks))("%s", async (name) => {
  const harness = new Harness()
    .var("site", SITE)
    .http("GET", `${SITE}/bytes?hex=616263`, 200, "abc");
  const { error } = await harness.run(handlers.check, { name });
  if (error) throw error;
});

test("a scripted answer is streamed into a file, which the test reads back", async () => {
  const harness = new Harness().sql("shop", "generate_series", ORDERS);
  const run = await harness.run(handlers.export, { rows: 2 });
  expect(run.result).toBe("https://files.test/out/orders.csv");
  expect(run.statements).toMatchObject([{ database: "shop", parameters: [2] }]);
  expect(harness.storedFile("out", "orders.csv")).toMatchObject({
    text: "id,name\n1,tea\n2,jam\n",
    contentType: "text/csv",
  });
});

test("a database that is down leaves no file, and one with no answer fails the test", async () => {
  const harness = new Harness().sqlDown("shop", "generate_series");
  expect((await harness.run(handlers.export, { rows: 2 })).outcome).toBe("retry");
  expect(harness.storedKeys("out")).toEqual([]);
  await expect(new Harness().run(handlers.export, { rows: 2 })).rejects.toThrow("Harness.sql");
});

test("a database that is down in a pipe ends the run, and the next one works", async () => {
  const harness = new Harness().sqlDown("shop", "SELECT").sql("shop", "SELECT", ORDERS);
  const run = await harness.run(handlers.gzip, { rows: 2 });
  expect(run).toMatchObject({ outcome: "retry", message: "cannot reach the database", logs: [] });
  expect(harness.storedKeys("out")).toEqual([]);
  expect(await harness.run(handlers.gzip, { rows: 2 })).toMatchObject({ outcome: "ok", logs: [] });
});

test("each unfinished write is warned of, and stays out of the next run", async () => {
  const harness = new Harness();
  expect((await harness.run(handlers.unfinished)).logs).toEqual([
    { level: "warn", message: expect.stringMatching(/"half" in out is not stored.*`close\(\)`/) },
    { level: "warn", message: expect.stringMatching(/"late" in out is not stored.*`await`/) },
  ]);
  const next = await harness.run(async (cx: Context) => {
    const writers = ["a", "b"].map((key) => cx.files("out").write(key));
    await new Promise((done) => setTimeout(done, 50));
    for (const writer of writers) writer.close();
  });
  expect(next).toMatchObject({ outcome: "ok", logs: [] });
  expect(harness.storedFile("out", "b")?.text).toBe("");
});

test("a whole address means its key", async () => {
  const harness = new Harness().file("out", "s3://other/in/a", "hi");
  const run = await harness.run((cx: Context) => {
    const files = cx.files("out");
    const key = files.stat("s3://shop/in/a")?.key;
    files.put("s3://shop/b", files.read("s3://shop/in/a").text());
    files.delete("s3://shop/in/a");
    return [key, files.url("s3://shop/b")];
  });
  expect(run.result).toEqual(["in/a", "https://files.test/out/b"]);
  expect(harness.storedKeys("out")).toEqual(["b"]);
  expect(harness.storedFile("out", "s3://shop/b")).toMatchObject({ key: "b", text: "hi" });
  for (const key of ["s3://shop", "s3://shop/", "s3://shop/../a", "s3://a/s3://b/c"]) {
    const { message } = await harness.run((cx: Context) => cx.files("out").get(key));
    expect(message).toContain("is not a valid key");
  }
});

test("a replay matches a whole address as it was written", async () => {
  const key = "s3://shop/a";
  const path = recorded(["files.stat", { name: "out", key }, { ok: null }]);
  expect((await replay((cx: Context) => cx.files("out").stat(key), path)).outcome).toBe("ok");
});

test("an outage is retried, and files last from run to run", async () => {
  const harness = new Harness().file("out", "original", "hi").filesDown("out");
  expect(await harness.run(handlers.copy)).toMatchObject({ error: { kind: "error" } });
  expect((await harness.filesUp("out").run(handlers.copy)).outcome).toBe("ok");
  await harness.run(handlers.unfinished);
  expect(harness.storedKeys("out")).toEqual(["copy", "original"]);
  expect(harness.storedKeys("other")).toEqual([]);
});

test("a write that a suspension cuts off leaves nothing", async () => {
  const harness = new Harness();
  const run = await harness.run((cx: Context) => {
    const writer = cx.files("out").write("a");
    try {
      cx.waitFor("never");
    } finally {
      writer.close();
    }
  });
  expect([run.outcome, harness.storedKeys("out")]).toEqual(["sleeping", []]);
});

test("a blob's type is the file's, unless another is given", async () => {
  const harness = new Harness();
  const blob = new Blob(["x"], { type: "image/png" });
  await harness.run(async (cx: Context) => {
    await cx.files("out").put("a", blob);
    await cx.files("out").put("b", blob, { contentType: "image/gif" });
  });
  const types = ["a", "b"].map((key) => harness.storedFile("out", key)?.contentType);
  expect(types).toEqual(["image/png", "image/gif"]);
});

test("a listing goes on past a page, in the order of the keys' bytes", async () => {
  const numbered = Array.from({ length: 1001 }, (_, n) => String(n).padStart(4, "0"));
  const keys = [...numbered, "\uffee", "😀"];
  const harness = new Harness();
  for (const key of keys.toReversed()) harness.file("out", key, "");
  const run = await harness.run((cx: Context) => cx.files("out").list());
  expect(run.result).toMatchObject(keys.map((key) => ({ key })));
});

test("streamed rows keep every digit, under any column name", async () => {
  const decimals = ["1.00000000000000000001", "0.30000000000000005", "1e-400", "1e400", "3e-324"];
  const cells = [
    0,
    1.5,
    0.1 + 0.2,
    2n ** 53n,
    [2n ** 60n],
    null,
    ...decimals.map((it) => new Decimal(it)),
  ];
  const rows = cells.map((cell) => ({ ["__proto__"]: cell, 'a"\\\n': "\n" }));
  const run = await new Harness().sql("shop", "x", rows).run(handlers.compare, { statement: "x" });
  expect(run).toMatchObject({ result: cells.length });
});

/** Writes a recording of these calls, and returns its path. */
function recorded(...made: [call: string, request: object, answer: object][]): string {
  const calls = made.map(([call, request, answer]) => ({ call, request, answer }));
  const settings = { attempts: 1, vars: {} };
  const recording = { v: 1, attempt: 1, settings, seed: "00".repeat(32), times: [], calls };
  const job = { id: "1", job: "test", payload: {} };
  writeFileSync("files.json", JSON.stringify({ job, recording }));
  return "files.json";
}

test("a replay repeats a write's failure, and rejects at a read that it lacks", async () => {
  const [original, copy] = ["original", "copy"].map((key) => ({ name: "out", key }));
  const opened: Parameters<typeof recorded> = [
    ["files.open", { ...original, offset: 0, length: null }, { ok: 1 }],
    ["files.create", copy, { ok: null }],
  ];
  const failed = recorded(
    ...opened,
    ["files.read", { ...original, position: 0 }, { ok: { base64: "/w==" } }],
    ["files.write", copy, { error: { kind: "error", message: "the disk is full" } }],
  );
  expect((await replay(handlers.copy, failed)).message).toBe("the disk is full");
  await expect(replay(handlers.copy, recorded(...opened))).rejects.toThrow("would call files.read");
});

test("a replay reads piece by piece, even if masking has changed a piece's length", async () => {
  const file = { name: "out", key: "a" };
  const path = recorded(
    ["files.open", { ...file, offset: 0, length: null }, { ok: 2 ** 20 + 1 }],
    ["files.read", { ...file, position: 0 }, { ok: "shorter, " }],
    ["files.read", { ...file, position: 2 ** 20 }, { ok: "longer" }],
  );
  const run = await replay((cx: Context) => cx.files("out").read("a").text(), path);
  expect(run.result).toBe("shorter, longer");
});
