// Handlers with durable steps. The harness (workflows.test.ts) and a real worker
// (javascript_steps.py) both run them through workflow-cases.json.

import { CallFailed, type Context, Permanent, Retry } from "./jobwick.ts";

/** Tells the test's site that this line ran. */
function report(cx: Context, what: string): void {
  cx.http.post(`${cx.requireVar("site")}/report`, { json: { job: cx.jobId, what } });
}

/** Enqueues the job `note`, which tells the site that it was sent. */
function note(cx: Context, text: string): string {
  return cx.enqueue("note", { job: cx.jobId, note: text });
}

export function double(n: number | bigint): number | bigint {
  if (n < 0) throw new Permanent(`${n} is negative`);
  return typeof n === "bigint" ? n * 2n : n * 2;
}

const MISUSES: Record<string, (cx: Context) => unknown> = {
  "wait in a step": (cx) => cx.once("outer", () => cx.sleep("nap", 10)),
  "call in an async step": (cx) =>
    cx.once("outer", async () => {
      await Promise.resolve();
      cx.call("twice", "double", 1);
    }),
  "wait beside a step": (cx) => Promise.all([cx.once("slow", async () => 1), cx.waitFor("paid")]),
  "emit beside a step": (cx) => Promise.all([cx.once("slow", async () => 1), cx.emit("paid")]),
  "wait in a transaction": (cx) => {
    try {
      cx.sql("shop").transaction(() => cx.sleep("nap", 10));
    } catch {
      report(cx, "caught");
    }
  },
  "bad duration": (cx) => cx.sleep("nap", Number.NaN),
  "endless sleep": (cx) => cx.sleep("nap", Infinity),
  "empty name": (cx) => cx.sleep("", 10),
  "bad event to wait for": (cx) => cx.waitFor("order paid"),
  "bad event to emit": (cx) => cx.emit("order paid"),
  "missing key": (cx) => cx.waitFor("paid", { key: undefined }),
  "fractional key": (cx) => cx.emit("paid", {}, { key: 1.5 }),
  "bare key": (cx) => cx.waitFor("paid", 7 as never),
  "misspelt option": (cx) => cx.waitFor("paid", { timeout: 10 } as never),
  "nameless call": (cx) => cx.call("double", { n: 1 } as never),
  "one payload": (cx) => cx.callAll("twice", "double", 1 as never),
};

export default {
  double: (_: Context, n: number | bigint) => double(n),
  hang: (cx: Context) => cx.waitFor("never"),
  note: (cx: Context, json: unknown) =>
    void cx.http.post(`${cx.requireVar("site")}/report`, { json }),

  async poll(cx: Context) {
    report(cx, "top");
    const started = cx.once("start", () => Date.now());
    for (const round of [1, 2, 3]) {
      cx.once(`check ${round}`, () => report(cx, `check ${round}`));
      await cx.sleep("pause", 49.5);
    }
    return { sleptEnough: Date.now() - started >= 150, attempt: cx.attempt };
  },
  overdue(cx: Context) {
    report(cx, "top");
    cx.sleep("late", -5);
    cx.waitFor("silence", { timeoutMs: 0 });
    return cx.callAll("nothing", "double", []);
  },
  async guarded(cx: Context) {
    try {
      await cx.sleep("nap", 10);
      return "woke";
    } catch {
      note(cx, "caught");
      return "swallowed";
    } finally {
      report(cx, "finally");
    }
  },
  approval(cx: Context, { key, timeoutMs }: { key: number; timeoutMs: number }) {
    const answer = cx.waitFor("approved", { key, timeoutMs });
    return answer === undefined ? "timed out" : { answer };
  },
  tally(cx: Context) {
    const votes: string[] = [];
    while (votes.at(-1) !== "last") votes.push(cx.waitFor<string>("vote"));
    return votes;
  },
  early(cx: Context) {
    report(cx, "top");
    cx.emit("second", 2, { key: cx.jobId });
    cx.emit("first", 1, { key: cx.jobId });
    const first = cx.waitFor("first", { key: cx.jobId });
    cx.sleep("settle", 500);
    return [first, cx.waitFor("second", { key: cx.jobId })];
  },
  echoEvent(cx: Context) {
    cx.emit("ping", { n: 1 }, { key: cx.jobId });
    const first = cx.waitFor("ping", { key: cx.jobId });
    return [first, cx.waitFor("ping", { key: cx.jobId, timeoutMs: 300 }) ?? "only one"];
  },
  order(cx: Context, n: number) {
    cx.once("charge", () => report(cx, "charge"));
    try {
      return cx.call("ship", "double", n);
    } catch (error) {
      if (!(error instanceof CallFailed)) throw error;
      cx.once("refund", () => report(cx, "refund"));
      return { refunded: [error.job, error.kind, error.id === error.outcomes[0].id] };
    }
  },
  fanOut: (cx: Context, numbers: unknown[]) => cx.callAll("all", "double", numbers),
  salvage(cx: Context, numbers: unknown[]) {
    try {
      return cx.callAll("all", "double", numbers);
    } catch (error) {
      if (!(error instanceof CallFailed)) throw error;
      return error.outcomes.map((outcome) => outcome.error?.kind ?? outcome.result);
    }
  },
  impatient(cx: Context) {
    try {
      return cx.call("slow", "hang", {}, { timeoutMs: 50 });
    } catch (error) {
      if (!(error instanceof CallFailed)) throw error;
      return error.kind;
    }
  },
  followUps(cx: Context) {
    const id = note(cx, "twin");
    note(cx, "twin");
    cx.once("kept", () => note(cx, "in a step"));
    const firstId = cx.once("id", () => id);
    cx.sleep("nap", 10);
    note(cx, `attempt ${cx.attempt}`);
    if (cx.attempt === 1) throw new Retry("again", { afterMs: 1 });
    cx.sleep("nap", 10);
    return { sameId: id === firstId, attempts: [cx.attempt, cx.maxAttempts] };
  },
  misuse: (cx: Context, how: string) => MISUSES[how](cx),
  /** It fails with what each kind of wait gave it, which a replay must repeat. */
  regret(cx: Context) {
    for (const _ of [1, 2]) cx.sleep("nap", 1);
    cx.emit("sign", 2n ** 60n + 1n, { key: 7 });
    const seen = [
      cx.waitFor("sign", { key: 7 }),
      cx.waitFor("silence", { timeoutMs: 1 }),
      cx.call("twice", "double", 21),
    ];
    throw new Permanent(`saw ${seen.map(String)}`);
  },
};
