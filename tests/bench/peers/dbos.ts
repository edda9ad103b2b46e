// dbos URL migrate SLOTS POLL_MS  makes the schema and the queue
// dbos URL fill COUNT STEPS       enqueues workflows of that many steps
// dbos URL work POOL              runs workflows until SIGTERM, then prints what it ran
import { DBOS, DBOSClient } from "@dbos-inc/dbos-sdk";
import { nanos } from "./common.js";

const QUEUE = "bench";
const WORKFLOW = "stepper";

const [systemDatabaseUrl, command, first, second] = process.argv.slice(2);
const tally = { ran: 0, first_ns: 0, last_ns: 0 };

// The same work as the `stepper` handler of the probe plugin.
async function stepper(steps: number): Promise<number> {
  tally.first_ns ||= nanos();
  let sum = 0;
  for (let n = 0; n < steps; n++) {
    sum += await DBOS.runStep(async () => n, { name: `step ${n}` });
  }
  tally.ran++;
  tally.last_ns = nanos();
  return sum;
}

async function launch(systemDatabasePoolSize?: number): Promise<void> {
  DBOS.registerWorkflow(stepper, { name: WORKFLOW });
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl,
    systemDatabasePoolSize,
    // A process that starts takes over the running workflows of any other with its id.
    executorID: String(process.pid),
    logLevel: "error",
  });
  await DBOS.launch();
}

async function migrate(workerConcurrency: number, minPollingIntervalMs: number): Promise<void> {
  await launch();
  await DBOS.registerQueue(QUEUE, { workerConcurrency, minPollingIntervalMs });
  await DBOS.shutdown();
}

async function fill(count: number, steps: number): Promise<void> {
  const client = await DBOSClient.create({ systemDatabaseUrl });
  let left = count;
  const sender = async (): Promise<void> => {
    while (left-- > 0) await client.enqueue({ queueName: QUEUE, workflowName: WORKFLOW }, steps);
  };
  await Promise.all(Array.from({ length: 10 }, sender));
}

async function work(pool: number): Promise<void> {
  const stopped = new Promise((resolve) => process.once("SIGTERM", resolve));
  await launch(pool);
  console.error("ready");
  await stopped;
  await DBOS.shutdown();
  console.log(JSON.stringify(tally));
}

if (command === "migrate") await migrate(Number(first), Number(second));
else if (command === "fill") await fill(Number(first), Number(second));
else await work(Number(first));
process.exit();
