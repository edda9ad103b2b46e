// Durable steps in the test harness. It runs in a plugin's folder, beside workflows.ts and a copy
// of workflow-cases.json.

import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:https";
import { setImmediate, setTimeout as wait } from "node:timers/promises";
import { Harness, replay } from "jobwick/testing";
import { expect, test } from "vitest";
import { CallFailed, type Context, type Handler, parseJson, Retry } from "./jobwick.ts";
import handlers, { double } from "./workflows.ts";

const SITE = "https://site.test";
const HOUR = 3_600_000;

interface Case {
  name: string;
  job: string;
  payload: unknown;
  events?: { event: string; key?: string; payload: unknown }[];
  result?: unknown;
  failure?: string;
  reports?: string[];
  notes?: string[];
}

const { cases } = parseJson<{ cases: Case[] }>(readFileSync("workflow-cases.json", "utf8"));

function handlerOf(job: string): Handler {
  const name = job.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  return handlers[name as keyof typeof handlers];
}

test.for(cases)("$name", async (expected) => {
  const harness = new Harness().var("site", SITE).http("POST", `${SITE}/report`, 200);
  harness.child("double", double).childHangs("hang");
  for (const { event, payload, ...key } of expected.events ?? [])
    harness.event(event, payload, key);

  const runs = [];
  do runs.push(await harness.run(handlerOf(expected.job), expected.payload));
  while (runs.at(-1)?.message === "again");

  const last = runs[runs.length - 1];
  expect(last.outcome, last.message).toBe(expected.failure ? "permanent" : "ok");
  expect(last.result).toEqual(expected.result);
  if (expected.failure) expect(last.message).toMatch(new RegExp(expected.failure));
  const reports = runs.flatMap((run) => run.requests).map(({ text }) => JSON.parse(text).what);
  expect(reports).toEqual(expected.reports ?? []);
  const notes = runs.flatMap((run) => run.enqueued).map(({ payload }) => Object(payload).note);
  expect(notes.sort()).toEqual(expected.notes ?? []);
});

test("a run lists its steps, calls and events, and its waits move the clock", async () => {
  const harness = new Harness().now(new Date(0)).child("ship", "sent");
  const run = await harness.run((cx: Context) => {
    cx.once("a", () => cx.emit("started", { n: 1 }, { key: 7 }));
    cx.sleep("a", HOUR);
    cx.waitFor("paid", { timeoutMs: HOUR });
    cx.callAll("parcels", "ship", ["tea", "jam"]);
    cx.emit("ended");
    return Date.now();
  });
  expect(run.result).toBe(2 * HOUR);
  expect(run.steps).toEqual(["a", "a", "paid", "parcels"]);
  expect(run.calls).toEqual([
    { name: "parcels", job: "ship", payload: "tea" },
    { name: "parcels", job: "ship", payload: "jam" },
  ]);
  expect(run.events).toEqual([
    { event: "started", key: "7", payload: { n: 1 } },
    { event: "ended", payload: {} },
  ]);
});

test("an event that comes after the timeout loses, and is there for the next wait", async () => {
  const harness = new Harness().now(new Date(0)).event("paid", "late", { afterMs: 3 * HOUR });
  const run = await harness.run((cx: Context) => [
    cx.waitFor("paid", { timeoutMs: 2 * HOUR }) ?? "reminded",
    cx.waitFor("paid", { timeoutMs: 2 * HOUR }),
    Date.now(),
  ]);
  expect(run.result).toEqual(["reminded", "late", 3 * HOUR]);
});

test("a job sleeps until the test sends its event, and does not run in between", async () => {
  const awaitPayment = (cx: Context) => {
    console.log("top");
    cx.enqueue("invoice");
    cx.batch("parts").seal();
    return cx.waitFor("paid", { key: 7, timeoutMs: Infinity });
  };
  const harness = new Harness();
  expect(await harness.run(awaitPayment)).toMatchObject({
    outcome: "sleeping",
    message: 'the job waits for the event "paid" with the key "7"',
    enqueued: [{ job: "invoice" }],
    sealed: ["parts-test"],
  });
  expect(await harness.run(awaitPayment)).toMatchObject({ outcome: "sleeping", logs: [] });
  expect(await harness.event("paid", 5, { key: "7" }).run(awaitPayment)).toMatchObject({
    result: 5,
    logs: [{ message: "top" }],
    enqueued: [],
    sealed: [],
  });
});

test("an event of an attempt that fails is sent only if a finished step holds it", async () => {
  const announce = (cx: Context) => {
    cx.once("kept", () => cx.emit("kept"));
    cx.emit(`attempt-${cx.attempt}`);
    if (cx.attempt === 1) throw new Retry("again");
  };
  const harness = new Harness();
  expect((await harness.run(announce)).events).toEqual([]);
  const { events } = await harness.run(announce);
  expect(events.map(({ event }) => event)).toEqual(["kept", "attempt-2"]);
});

test("children get their answers in turn, and a failure tells of them all", async () => {
  const harness = new Harness().child("ship", 1).childFails("ship", "lost").childHangs("ship");
  harness.child("ship", () => Promise.reject(new RangeError("too heavy")));
  const { outcome, error } = await harness.run((cx: Context) =>
    cx.callAll("all", "ship", [1, 2, 3, 4, 5], { timeoutMs: HOUR }),
  );
  expect(outcome).toBe("permanent");
  expect(error).toBeInstanceOf(CallFailed);
  expect(error).toMatchObject({
    message: 'the call "all" failed: the job ship child-2: lost (and 3 more)',
    job: "ship",
    id: "child-2",
    kind: "permanent",
    outcomes: [
      { id: "child-1", result: 1 },
      { error: { kind: "permanent", message: "lost" } },
      { error: { kind: "timeout" } },
      { error: { kind: "error", message: "RangeError: too heavy" } },
      { error: { kind: "error" } },
    ],
  });
});

test("a child may be a handler in a harness of its own", async () => {
  const child = async (n: number) => (await new Harness().run(handlers.double, n)).result;
  const run = await new Harness().child("double", child).run(handlers.fanOut, [1, 2]);
  expect(run.result).toEqual([2, 4]);
});

test("a child that hangs leaves its parent asleep, and is started once", async () => {
  const parent = (cx: Context) => cx.call("slow", "ship");
  const harness = new Harness().childHangs("ship").child("ship", "second child");
  const asleep = { outcome: "sleeping", message: 'the job waits for the call "slow"' };
  expect(await harness.run(parent)).toMatchObject({ ...asleep, calls: [{ job: "ship" }] });
  expect(await harness.run(parent)).toMatchObject({ ...asleep, calls: [] });
});

test("a call with no answer fails the test, even if the handler catches it", async () => {
  const careless = (cx: Context) => {
    try {
      cx.call("send", "ship");
    } catch {}
  };
  await expect(new Harness().run(careless)).rejects.toThrow(
    "a call of the job ship; add one with Harness.child",
  );
});

test("a catch that outlasts its attempt reaches neither the next one nor the network", async () => {
  const tried: string[] = [];
  const stubborn = async (cx: Context) => {
    try {
      cx.sleep("nap", HOUR);
    } catch {
      // By now, the handler is running again.
      await wait(5);
      const acts = [
        () => cx.enqueue("stray"),
        () => cx.once("stray", () => tried.push("step")),
        () => cx.sleep("stray", HOUR),
        () => console.log("stray"),
        () => fetch(`${SITE}/stray`).finally(() => tried.push("fetch")),
        () => get(`${SITE}/stray`).on("error", () => tried.push("node:https")),
        () => setTimeout(() => tried.push("timer"), 1),
      ];
      void Promise.allSettled(acts.map(async (act) => act()));
      tried.push("all");
      throw new Error("swallowed");
    }
    await wait(50);
    return Date.now();
  };
  const run = await new Harness().now(new Date(0)).run(stubborn);
  expect(tried).toEqual(["all"]);
  expect(run).toMatchObject({ result: HOUR, steps: ["nap"], enqueued: [], logs: [], requests: [] });
});

test("waits in tasks that overlap happen one after the other", async () => {
  const run = await new Harness().now(new Date(0)).run(async (cx: Context) => {
    // The second task's promise is rejected while nothing awaits it, which must not trouble vitest.
    const tasks = ["a", "b"].map(async (name) => cx.sleep(name, HOUR));
    for (const task of tasks) await task;
    return Date.now();
  });
  expect(run).toMatchObject({ result: 2 * HOUR, steps: ["a", "b"] });
});

test("a wait in a callback suspends the job", async () => {
  const run = await new Harness().event("paid", 5, { afterMs: HOUR }).run(async (cx: Context) => {
    await setImmediate();
    return new Promise((done) => setTimeout(() => done(cx.waitFor("paid")), 1));
  });
  expect(run.result).toBe(5);
});

test("an endless loop of waits fails for good", async () => {
  const run = await new Harness().run((cx: Context) => {
    // Only one wait in a hundred suspends, since 10,000 runs from the top would take seconds.
    for (let round = 0; ; round++) cx.sleep("tick", round % 100 === 0 ? 1 : 0);
  });
  expect(run).toMatchObject({ outcome: "permanent", message: expect.stringContaining("10000") });
  expect(run.steps).toHaveLength(10_000);
});

/** Writes a recording of these calls, and returns its path. */
function recorded(...calls: [call: string, request: object, answer: object][]): string {
  const recording = {
    v: 1,
    attempt: 1,
    settings: { attempts: 1, vars: { site: SITE } },
    seed: "00".repeat(32),
    times: [],
    calls: calls.map(([call, request, answer]) => ({ call, request, answer })),
  };
  const job = { id: "1", job: "test", payload: {} };
  writeFileSync("waits.json", JSON.stringify({ job, recording }));
  return "waits.json";
}

test("a replay gives each wait its recorded answer", async () => {
  const file = recorded(
    ["steps.sleep", { name: "nap" }, { ok: "null" }],
    ["steps.sleep", { name: "nap" }, { ok: "null" }],
    ["steps.wait", { name: "sign", key: "7" }, { ok: "[1152921504606846977]" }],
    ["steps.wait", { name: "silence", key: "" }, { ok: "[]" }],
    ["steps.call", { name: "twice", job: "double" }, { ok: '[{"id":"a","result":42}]' }],
  );
  expect((await replay(handlers.regret, file)).message).toBe(
    "saw 1152921504606846977,undefined,42",
  );
});

test.each([
  ["permanent", "permanent"],
  ["unknown-job", "permanent"],
  ["error", "retry"],
])("a recorded refusal of the kind %s ends the attempt as %s", async (kind, outcome) => {
  const file = recorded(["steps.sleep", { name: "nap" }, { error: { kind, message: "no" } }]);
  const run = await replay(handlers.guarded, file);
  expect(run).toMatchObject({ outcome, message: "no", requests: [] });
});

test("a replay fails the test at a wait that was not recorded", async () => {
  await expect(replay(handlers.guarded, recorded())).rejects.toThrow(
    'went past the recording, and would call steps.sleep {"name":"nap"}',
  );
});
