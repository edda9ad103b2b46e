// graphile URL migrate  makes the schema
// graphile URL work     runs jobs until SIGTERM, then prints what it ran
//
// The settings are those of https://worker.graphile.org/docs/performance.
import { Logger, run, runMigrations } from "graphile-worker";
import { nanos, ping } from "./common.js";

const [connectionString, command] = process.argv.slice(2);
const logger = new Logger(() => (level, message) => {
  if (level === "error" || level === "warning") console.error(message);
});

async function work(): Promise<void> {
  const tally = { ran: 0, first_ns: 0, last_ns: 0 };
  const drill = async (payload: unknown): Promise<void> => {
    tally.first_ns ||= nanos();
    const target = (payload as { ping?: string }).ping;
    if (target) await ping(target);
    tally.ran++;
    tally.last_ns = nanos();
  };
  const worker = {
    connectionString,
    concurrentJobs: 24,
    maxPoolSize: 25,
    localQueue: { size: 500 },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  };
  const stopped = new Promise((resolve) => process.once("SIGTERM", resolve));
  const options = { taskList: { drill }, crontab: "", noHandleSignals: true, logger };
  const runner = await run({ ...options, preset: { worker } });
  console.error("ready");
  await stopped;
  await runner.stop();
  console.log(JSON.stringify(tally));
}

await (command === "migrate" ? runMigrations({ connectionString, logger }) : work());
process.exit();
