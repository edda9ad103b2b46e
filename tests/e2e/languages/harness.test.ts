// The test harness. It runs in a plugin's folder, beside act.ts and a copy of harness-cases.json.

import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { text } from "node:stream/consumers";
import { Harness, replay } from "jobwick/testing";
import { expect, test } from "vitest";
import handlers, { type Step } from "./act.ts";
import { type Context, handler, Permanent, Snooze } from "./jobwick.ts";

const SITE = "https://site.test";

interface Case {
  name: string;
  http?: [method: string, path: string, status: number, Record<string, string>, body: string][];
  attempts: {
    steps: Step[];
    outcome: string;
    result?: unknown;
    message?: string;
    enqueued?: unknown[];
    mails?: string[];
  }[];
}

const cases: Case[] = JSON.parse(readFileSync("harness-cases.json", "utf8")).cases;

test.each(cases)("$name", async ({ http = [], attempts }) => {
  const harness = new Harness().var("site", SITE).var("colour", "teal");
  harness.secret("token", "hunter2-hunter3");
  for (const [method, path, status, headers, body] of http) {
    harness.http(method, SITE + path, status, body, headers);
  }
  for (const expected of attempts) {
    const run = await harness.run(handlers.act, attempts);
    expect(run.outcome).toBe(expected.outcome);
    expect(run.result).toEqual(expected.result);
    if (expected.message) expect(run.message).toContain(expected.message);
    expect(run.enqueued.map(({ payload }) => payload)).toEqual(expected.enqueued ?? []);
    expect(run.mails.flatMap(({ to }) => to)).toEqual(expected.mails ?? []);
  }
});

test("a request with no answer fails the test, even if the handler catches it", async () => {
  const careless = () => fetch(`${SITE}/a`).catch(() => "fine");
  await expect(new Harness().run(careless)).rejects.toThrow(`scripted for GET ${SITE}/a`);
});

test("a package that uses node:https gets the scripted answers", async () => {
  const viaNode = () => new Promise((done) => get(`${SITE}/a`, (reply) => done(text(reply))));
  const run = await new Harness().http("GET", `${SITE}/a`, 200, { id: 7 }).run(viaNode);
  expect(run.result).toBe('{"id":7}');
});

test("a request that is not awaited is seen, and one that is down fails as in Node", async () => {
  const harness = new Harness().http("POST", `${SITE}/a`, 204).httpDown("GET", `${SITE}/b`);
  const run = await harness.run(async () => {
    await fetch(`${SITE}/b`).finally(() => {
      void fetch(`${SITE}/a`, { method: "POST", body: "é", headers: { "X-Note": "hi" } });
    });
  });
  expect(run.message).toBe("TypeError: fetch failed");
  expect(run.requests[1]).toMatchObject({ text: "é", headers: { "x-note": "hi" } });
});

test("the clock, chance, vars and the log are the job's while it runs", async () => {
  const look = async () => {
    console.warn("%d left", 2);
    await new Promise((done) => setTimeout(done, 5));
    return [new Date(), process.env.COLOUR, Math.random(), crypto.randomUUID()];
  };
  const attempt = () => new Harness().var("COLOUR", "teal").now(new Date(0)).run(look);
  const run = await attempt();
  expect(run.result).toEqual((await attempt()).result);
  expect((run.result as unknown[]).slice(0, 2)).toEqual(["1970-01-01T00:00:00.005Z", "teal"]);
  expect(run.logs).toEqual([{ level: "warn", message: "2 left" }]);
  expect(process.env.COLOUR).toBeUndefined();
  expect(Date.now()).toBeGreaterThan(1000);
});

function stray(): never {
  throw new Permanent("stray");
}

const pause = (ms: number) => new Promise((done) => setTimeout(done, ms));

test.each<[string, () => unknown]>([
  ["a timer", () => setTimeout(stray)],
  ["a tick", () => process.nextTick(stray)],
  ["a microtask", () => queueMicrotask(stray)],
  ["a promise", () => Promise.resolve().then(stray)],
])("an error that nothing catches in %s ends the run", async (_, start) => {
  for (const rest of [() => pause(20), () => new Promise(() => {})]) {
    const run = await new Harness().run(async (cx: Context) => {
      cx.enqueue("next");
      start();
      await rest();
    });
    expect(run).toMatchObject({ outcome: "permanent", message: "stray", enqueued: [] });
  }
});

test("a rejection may be handled late, and the handler's own error comes before it", async () => {
  const late = await new Harness().run(async () => {
    const rejected = Promise.resolve().then(stray);
    await pause(5);
    return rejected.catch(() => "handled");
  });
  expect(late.result).toBe("handled");

  const own = await new Harness().run(async () => {
    Promise.resolve().then(stray);
    await pause(5);
    throw new Error("own");
  });
  expect(own.message).toBe("Error: own");
});

test("an error in a timer that is left over does not fail the next run", async () => {
  expect((await new Harness().run(() => void setTimeout(stray, 50))).outcome).toBe("ok");
  expect((await new Harness().run(() => pause(100))).outcome).toBe("ok");
});

test("payloads and rows keep every digit", async () => {
  const lookUp = handler({ type: "integer", format: "int64" }, (cx, id) =>
    cx.sql("shop").transaction((tx) => tx.queryOne("SELECT * FROM orders WHERE id = $1", [id])),
  );
  const id = 2n ** 63n - 1n;
  const run = await new Harness().sql("shop", "FROM orders", [{ id }]).run(lookUp, `${id}`);
  expect(run.result).toEqual({ id });
  expect(run.statements.map(({ parameters }) => parameters)).toEqual([[], [id], []]);
});

test("a statement cannot slip into another task's transaction", async () => {
  const overlap = (cx: Context) =>
    Promise.all([
      cx.sql("shop").transaction(() => new Promise((done) => setImmediate(done))),
      Promise.resolve().then(() => cx.sql("shop").execute("DELETE FROM orders")),
    ]);
  const run = await new Harness().run(overlap);
  expect(run.message).toContain("a transaction is open on shop");
  expect(run.statements.map(({ statement }) => statement)).not.toContain("DELETE FROM orders");
});

test("text follows its charset, and the cache expires", async () => {
  const latin = { "content-type": "text/plain; charset=ISO-8859-1" };
  const harness = new Harness().http("GET", SITE, 200, Uint8Array.of(0xf6, 0x80), latin);
  const run = await harness.run((cx: Context) => {
    cx.cache("notes").set("page", cx.http.get(SITE).text(), 1000);
    throw new Snooze(5);
  });
  expect(run).toMatchObject({ outcome: "snooze", waitMs: 5 });
  expect(harness.cached("notes", "page")).toBe("ö€");
  expect(harness.advance(1000).cached("notes", "page")).toBeUndefined();
});

test("progress takes numbers and bigints, and may be awaited", async () => {
  const run = await new Harness().run(async (cx: Context) => {
    cx.progress(0.5, 10);
    await cx.progress(3n, 10n);
  });
  expect(run.progress).toEqual([
    { done: 0.5, total: 10 },
    { done: 3, total: 10 },
  ]);
});

test.each([
  ["3", 10, "TypeError: progress: `done` must be a number, not string"],
  [3, undefined, "TypeError: progress: `total` must be a number, not undefined"],
  [-1n, 10, "RangeError: progress: `done` must be finite and at least 0, not -1"],
  [Number.NaN, 10, "RangeError: progress: `done` must be finite and at least 0, not NaN"],
  [3, Infinity, "RangeError: progress: `total` must be finite and at least 0, not Infinity"],
])("progress refuses %s of %s", async (done, total, message) => {
  const run = await new Harness().run((cx: Context) => cx.progress(done as never, total as never));
  expect(run).toMatchObject({ message, progress: [] });
});

/** Writes a recording with a GET of the site for each of `bodies`, and returns its path. */
function recordedGets(...bodies: ("kept" | "discarded")[]): string {
  const calls = bodies.map((body) => ({
    call: "http",
    request: { method: "GET", url: `${SITE}/a`, discard_body: body === "discarded" },
    answer: { ok: { status: 200, url: SITE, headers: [], body: body === "kept" ? "hello" : "" } },
  }));
  const settings = { attempts: 1, vars: {} };
  const recording = { v: 1, attempt: 1, settings, seed: "00".repeat(32), times: [], calls };
  const job = { id: "1", job: "test", payload: {} };
  writeFileSync("gets.json", JSON.stringify({ job, recording }));
  return "gets.json";
}

test("a replay allows a new timeout, and a body that is now discarded", async () => {
  const ping = (cx: Context) =>
    cx.http.get(`${SITE}/a`, { timeoutMs: 5000, discardBody: true }).text();
  expect((await replay(ping, recordedGets("kept"))).result).toBe("");
  expect((await replay(ping, recordedGets("discarded"))).result).toBe("");
});

test("a replay gives a body only from a call that kept it", async () => {
  const viaContext = (cx: Context) => cx.http.get(`${SITE}/a`).text();
  const viaFetch = async () => (await fetch(`${SITE}/a`)).text();
  for (const read of [viaContext, viaFetch]) {
    expect((await replay(read, recordedGets("discarded", "kept"))).result).toBe("hello");
    await expect(replay(read, recordedGets("discarded"))).rejects.toThrow(
      `the body of GET ${SITE}/a, which the recorded call discarded`,
    );
  }
});
