// bullmq PORT fill COUNT [URL]       adds COUNT jobs at once
// bullmq PORT keep COUNT             adds jobs that are kept when they have completed
// bullmq PORT kind COUNT KIND [URL]  adds jobs of one of the `KINDS`
// bullmq PORT load FILE [DELAY_MS]   adds a job for each line, which is kept when it has ended
// bullmq PORT find TIMES ID...       prints how long it takes to get each job, and a page of each state
// bullmq PORT send COUNT URL GAP_MS  adds them one at a time, and prints when
// bullmq PORT flood COUNT SENDERS BYTES  adds them one by one from many senders, and prints the time
// bullmq PORT count 0                prints how many jobs are in each state
// bullmq PORT work SLOTS [RATE]      runs jobs until SIGTERM, then prints what it ran
//
// As with the drill plugin, a job GETs its `ping`, if it has one, and fails or returns its
// payload if `do` says so.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  FlowProducer,
  type Job,
  type JobsOptions,
  Queue,
  UnrecoverableError,
  Worker,
} from "bullmq";
import { Redis } from "ioredis";
import { nanos, ping } from "./common.js";

type Payload = { ping?: string; fetch?: string; do?: string };

const [port, command, amount, ...rest] = process.argv.slice(2);
const [url, gap] = rest;
const connection = new Redis(Number(port), "127.0.0.1", { maxRetriesPerRequest: null });
const opts = { removeOnComplete: command !== "keep" };

const payload = (n: number): Payload => (url ? { ping: `${url}/${n}` } : {});

async function fill(count: number): Promise<void> {
  const queue = new Queue<Payload>("bench", { connection });
  for (let from = 0; from < count; from += 1000) {
    const job = (_: unknown, n: number) => ({ name: "drill", data: payload(from + n), opts });
    await queue.addBulk(Array.from({ length: Math.min(1000, count - from) }, job));
  }
}

/** Each is kept when it has ended, as Jobwick's history keeps it. */
const KINDS: Record<string, { data: Payload; opts?: JobsOptions }> = {
  plain: { data: {} },
  failing: { data: { do: "permanent" } },
  flaky: { data: { do: "flaky" }, opts: { attempts: 2, backoff: 1 } },
  fetching: { data: { fetch: rest[1] } },
  member: { data: {} },
};

async function kind(count: number): Promise<void> {
  const job = { name: "drill", queueName: "bench", ...KINDS[rest[0]] };
  const jobs = Array.from({ length: count }, () => job);
  if (rest[0] === "member") {
    // The parent waits on a queue of its own, which no worker serves.
    await new FlowProducer({ connection }).add({ name: "all", queueName: "ends", children: jobs });
    return;
  }
  const queue = new Queue<Payload>("bench", { connection });
  for (let from = 0; from < count; from += 1000) await queue.addBulk(jobs.slice(from, from + 1000));
}

async function count(): Promise<void> {
  console.log(JSON.stringify(await new Queue("bench", { connection }).getJobCounts()));
}

async function load(): Promise<void> {
  const queue = new Queue<Payload>("bench", { connection });
  const lines = readFileSync(amount, "utf8").trimEnd().split("\n");
  const opts = { delay: Number(rest[0] ?? 0), attempts: 10, backoff: 86_400_000 };
  const job = (line: string) => ({ name: "drill", data: JSON.parse(line), opts });
  for (let from = 0; from < lines.length; from += 1000) {
    await queue.addBulk(lines.slice(from, from + 1000).map(job));
  }
}

async function find(times: number): Promise<void> {
  const queue = new Queue<Payload>("bench", { connection });
  await queue.waitUntilReady();
  const time = async (what: string, get: () => Promise<unknown[]>): Promise<void> => {
    for (let n = 0; n < times; n++) {
      const began = performance.now();
      const found = (await get()).filter(Boolean).length;
      console.log(JSON.stringify({ what, found, ms: performance.now() - began }));
    }
  };
  for (const id of rest) {
    await time(id, async () => {
      const job = await queue.getJob(id);
      return [await job?.getState()];
    });
  }
  for (const state of ["completed", "failed", "delayed", "waiting"] as const) {
    await time(state, () => queue.getJobs(state, 0, 49));
  }
}

async function send(count: number): Promise<void> {
  const queue = new Queue<Payload>("bench", { connection });
  await queue.waitUntilReady();
  for (let n = 0; n < count; n++) {
    const sent_ns = nanos();
    await queue.add("drill", payload(n), opts);
    console.log(JSON.stringify({ n, sent_ns }));
    await sleep(Number(gap));
  }
}

async function flood(count: number): Promise<void> {
  const queue = new Queue("bench", { connection });
  await queue.waitUntilReady();
  const [senders, bytes] = rest.map(Number);
  const data = { text: "x".repeat(bytes) };
  const began = performance.now();
  const sender = async () => {
    for (let n = 0; n < count / senders; n++) await queue.add("drill", data);
  };
  await Promise.all(Array.from({ length: senders }, sender));
  console.log(JSON.stringify({ seconds: (performance.now() - began) / 1000 }));
}

async function work(concurrency: number): Promise<void> {
  const tally = { ran: 0, first_ns: 0, last_ns: 0 };
  const run = async (job: Job<Payload>): Promise<Payload | undefined> => {
    tally.first_ns ||= nanos();
    if (job.data.ping) await ping(job.data.ping);
    if (job.data.fetch) await (await fetch(job.data.fetch)).text();
    if (job.data.do === "flaky" && job.attemptsMade === 0) throw new Error("the first one fails");
    tally.ran++;
    tally.last_ns = nanos();
    if (job.data.do === "permanent") throw new UnrecoverableError("this is a drill");
    if (job.data.do === "fail") throw new Error("this is a drill");
    return job.data.do ? job.data : undefined;
  };
  const stopped = new Promise((resolve) => process.once("SIGTERM", resolve));
  const limiter = rest[0] ? { max: Number(rest[0]), duration: 1000 } : undefined;
  const worker = new Worker<Payload>("bench", run, { connection, concurrency, limiter });
  await worker.waitUntilReady();
  console.error("ready");
  await stopped;
  await worker.close();
  console.log(JSON.stringify(tally));
}

const commands: Record<string, (amount: number) => Promise<void>> = {
  fill,
  keep: fill,
  kind,
  count,
  load,
  find,
  send,
  flood,
  work,
};
await commands[command](Number(amount));
process.exit();
