// fauxqs: the SQS emulator on a free loopback port, with a meter. It prints its address.
//
//   GET /_meter/start/MS   adds MS to each call from now on, and counts from the next receive
//   GET /_meter/read       the counts, as they stood at the latest delete
import { setTimeout as sleep } from "node:timers/promises";
import { buildApp } from "fauxqs";

const app = buildApp({ logger: false });
const blank = () => ({ calls: 0, deleted: 0, first_ns: 0, last_ns: 0 });
let meter = blank();
let calls = 0;
let delay = 0;

const nanos = (): number => (performance.timeOrigin + performance.now()) * 1e6;

app.addHook("preHandler", async (request) => {
  const action = request.headers["x-amz-target"];
  if (!action) return;
  if (action === "AmazonSQS.ReceiveMessage") meter.first_ns ||= nanos();
  if (meter.first_ns) calls++;
  if (delay) await sleep(delay);
  if (action.includes("AmazonSQS.DeleteMessage")) {
    meter.deleted += (request.body as { Entries?: unknown[] }).Entries?.length ?? 1;
    meter.calls = calls;
    meter.last_ns = nanos();
  }
});

app.get<{ Params: { delay: string } }>("/_meter/start/:delay", async (request) => {
  [meter, calls, delay] = [blank(), 0, Number(request.params.delay)];
  return meter;
});
app.get("/_meter/read", async () => meter);

console.log(await app.listen({ host: "127.0.0.1", port: 0 }));
