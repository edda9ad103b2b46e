// bullmq PORT fill COUNT [URL]       adds COUNT jobs at once
// bullmq PORT send COUNT URL GAP_MS  adds them one at a time, and prints when
// bullmq PORT work SLOTS             runs jobs until SIGTERM, then prints what it ran
//
// As with the drill plugin, a job GETs its `ping`, if it has one, and does nothing else.
import { Agent, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type Job, Queue, Worker } from "bullmq";
import { Redis } from "ioredis";

type Payload = { ping?: string };

const [port, command, amount, url, gap] = process.argv.slice(2);
const connection = new Redis(Number(port), "127.0.0.1", { maxRetriesPerRequest: null });
const opts = { removeOnComplete: true };
const agent = new Agent({ keepAlive: true });

const payload = (n: number): Payload => (url ? { ping: `${url}/${n}` } : {});
const nanos = (): number => (performance.timeOrigin + performance.now()) * 1e6;

async function fill(count: number): Promise<void> {
  const queue = new Queue<Payload>("bench", { connection });
  for (let from = 0; from < count; from += 1000) {
    const job = (_: unknown, n: number) => ({ name: "drill", data: payload(from + n), opts });
    await queue.addBulk(Array.from({ length: Math.min(1000, count - from) }, job));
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

function ping(target: string): Promise<void> {
  return new Promise((resolve, reject) => {
    get(target, { agent }, (response) => response.resume().on("end", resolve)).on("error", reject);
  });
}

async function work(concurrency: number): Promise<void> {
  const tally = { ran: 0, first_ns: 0, last_ns: 0 };
  const run = async (job: Job<Payload>): Promise<void> => {
    tally.first_ns ||= nanos();
    if (job.data.ping) await ping(job.data.ping);
    tally.ran++;
    tally.last_ns = nanos();
  };
  const stopped = new Promise((resolve) => process.once("SIGTERM", resolve));
  const worker = new Worker<Payload>("bench", run, { connection, concurrency });
  await worker.waitUntilReady();
  console.error("ready");
  await stopped;
  await worker.close();
  console.log(JSON.stringify(tally));
}

const commands: Record<string, (amount: number) => Promise<void>> = { fill, send, work };
await commands[command](Number(amount));
process.exit();
