// A scratch project with its processes. Tests set it up and check it through the CLI and the API.

const { execFile, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { promisify } = require("node:util");
const { Service } = require("./service.cjs");
const { waitFor } = require("./wait.cjs");

const REPO = path.resolve(__dirname, "../../..");
const JOBWICK = path.resolve(process.env.JOBWICK ?? path.join(REPO, "target/debug/jobwick"));

/**
 * The servers that tests/e2e/dashboard has started. Shops share them, each under its own name.
 * @type {Record<string, string | undefined>}
 */
const SERVERS = { postgres: process.env.POSTGRES_URL, redis: process.env.REDIS_URL };

/** @param {string} name */
const plugin = (name) =>
  `plugin = ${JSON.stringify(path.join(REPO, "target/plugins", `${name}.wasm`))}`;

class Shop {
  folder = "";
  supplier = new Service();
  payments = new Service();
  /** @type {import("node:child_process").ChildProcess[]} */
  children = [];
  log = "";
  /** The dashboard's address, once it is served. */
  url = "";

  /** @param {string} backend `embedded`, `postgres`, `redis` or `aws` */
  constructor(backend) {
    this.backend = backend;
  }

  async configure() {
    this.folder = fs.mkdtempSync(path.join(os.tmpdir(), "jobwick-dashboard-"));
    await Promise.all([this.supplier.start(), this.payments.start()]);
    const supplier = `http = ["${this.supplier.url}"]`;
    const server = SERVERS[this.backend] ? `, url = "${SERVERS[this.backend]}"` : "";
    this.write(
      "jobwick.toml",
      `environment = "shop"
      backend = { kind = "${this.backend}", name = "shop-${randomUUID().slice(0, 8)}"${server} }
      queues = { default = {}, reports = {} }
      mail = { transport = "folder", from = "shop@example.com" }
      schedules = [{ name = "leap-report", job = "build-report", cron = "0 3 29 2 *", timezone = "America/New_York", payload = 1000 }]

      [jobs]
      push-order = { ${plugin("probe")}, handler = "fetch", ${supplier} }
      sync-price = { ${plugin("probe")}, handler = "price", ${supplier}, attempts = 2, backoff = "1s" }
      send-receipt = { ${plugin("probe")}, handler = "mail", mail = true }
      build-report = { ${plugin("probe")}, handler = "sieve", queue = "reports", memory = "4MiB", attempts = 1 }
      import-stock = { ${plugin("standard")}, handler = "act", ${supplier}, timeout = "5m", backoff = "1h" }
      fulfil-order = { ${plugin("probe")}, handler = "flow", ${supplier}, once = true }
      charge-card = { ${plugin("drill")}, http = ["${this.payments.url}"] }
      export-ledger = { ${plugin("drill")}, queue = "reports" }\n`,
    );
    if (this.backend !== "embedded") await this.run("provision");
  }

  /**
   * @param {string} name
   * @param {string | Buffer} text
   */
  write(name, text) {
    fs.writeFileSync(path.join(this.folder, name), text);
  }

  /**
   * @param {string} from
   * @param {string} to
   */
  editConfig(from, to) {
    const config = fs.readFileSync(path.join(this.folder, "jobwick.toml"), "utf8");
    if (!config.includes(from)) throw new Error(`the config has no ${from}`);
    this.write("jobwick.toml", config.replace(from, to));
  }

  /**
   * Runs a command to its end, and returns the objects that it printed.
   * @param {string[]} args
   */
  async run(...args) {
    const { stdout } = await promisify(execFile)(JOBWICK, ["--json", ...args], {
      cwd: this.folder,
    });
    return stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : []));
  }

  /**
   * Writes a version of the `edition` guest whose jobs give `name`, and returns its file.
   * @param {string} name
   */
  writeEdition(name) {
    const wasm = fs.readFileSync(path.join(REPO, "target/plugins/edition.wasm"), "latin1");
    const changed = wasm.replaceAll("edition=file....", `edition=${name.padEnd(8, ".")}`);
    this.write(`${name}.wasm`, Buffer.from(changed, "latin1"));
    return `${name}.wasm`;
  }

  /** @param {string[]} args */
  start(...args) {
    const child = spawn(JOBWICK, args, { cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (text) => {
      this.log += text;
    });
    this.children.push(child);
    return child;
  }

  /** @param {"dev" | "dashboard"} command */
  async serve(command) {
    const from = this.log.length;
    const child = this.start(command, "--listen", "127.0.0.1:0");
    this.url = await waitFor("the dashboard", () => {
      if (child.exitCode !== null) throw new Error(`jobwick ${command} ended:\n${this.log}`);
      return /the dashboard is at (http:\S+)\s/.exec(this.log.slice(from))?.[1];
    });
    return child;
  }

  async startWorker() {
    const child = this.start("work", "--concurrency", "10");
    await waitFor("the worker", async () => {
      if (child.exitCode !== null) throw new Error(`jobwick work ended:\n${this.log}`);
      return (await this.api("/workers")).items.length > 0;
    });
    return child;
  }

  /** A dashboard and a worker: on the embedded backend as `jobwick dev`, which has the mailbox. */
  async startEverything() {
    if (this.backend === "embedded") {
      await this.serve("dev");
    } else {
      await this.serve("dashboard");
      await this.startWorker();
    }
  }

  /**
   * A GET, or with `body` a POST.
   * @param {string} address
   * @param {unknown} [body]
   */
  async api(address, body) {
    const headers = { "content-type": "application/json" };
    const post = { method: "POST", headers, body: JSON.stringify(body) };
    const response = await fetch(`${this.url}/api${address}`, body === undefined ? {} : post);
    const text = await response.text();
    if (!response.ok) throw new Error(`${address} gave ${response.status}: ${text}`);
    return JSON.parse(text);
  }

  /**
   * @param {string} job
   * @param {unknown} payload
   * @param {{ delay?: string, at?: string }} [options]
   * @returns {Promise<string>} The job's id.
   */
  async send(job, payload, options) {
    return (await this.api("/jobs", { job, payload, ...options })).id;
  }

  /**
   * @param {string} job
   * @param {unknown[]} payloads
   * @param {string[]} options
   */
  async sendMany(job, payloads, ...options) {
    const file = `${randomUUID()}.jsonl`;
    this.write(file, payloads.map((payload) => `${JSON.stringify(payload)}\n`).join(""));
    await this.run("send", job, "--from", file, ...options);
  }

  /** @param {string} id */
  job(id) {
    return this.api(`/jobs/${id}`);
  }

  /**
   * Waits until the job is in `state`, and returns it.
   * @param {string} id
   * @param {string} state
   */
  reaches(id, state) {
    return waitFor(`${id} to be ${state}`, async () => {
      // On SQS, a job is unknown until a worker has received it.
      const job = await (await fetch(`${this.url}/api/jobs/${id}`)).json();
      return job.state === state ? job : null;
    });
  }

  /**
   * Waits until the job can be mended, which on SQS is a little after it has failed.
   * @param {string} id
   */
  async failed(id) {
    await waitFor(
      `the failure ${id}`,
      async () => (await fetch(`${this.url}/api/failed/${id}`)).ok,
    );
    return id;
  }

  /** Waits until no job is due or running, so that a job's unwanted copy has run too. */
  async settled() {
    await waitFor("the queues to empty", async () => {
      const { states } = await this.api("/status");
      return states.waiting + states.running === 0;
    });
  }

  /**
   * The payload of a `push-order` that calls the supplier at `address`.
   * @param {string} address
   */
  order(address) {
    return { url: this.supplier.url + address };
  }

  /**
   * @param {string} folder
   * @param {number} count
   */
  orders(folder, count) {
    return Array.from({ length: count }, (_, n) => this.order(`/${folder}/${1000 + n}`));
  }

  /**
   * Makes a failed `push-order`, and returns its id.
   * @param {string} name Its path under /missing/.
   */
  async failOrder(name) {
    return this.failed(await this.send("push-order", this.order(`/missing/${name}`)));
  }

  /**
   * Makes failed `push-order` jobs under /missing/`folder`/, and returns their ids.
   * @param {string} folder
   * @param {number} count
   */
  failOrders(folder, count) {
    return Promise.all(Array.from({ length: count }, (_, n) => this.failOrder(`${folder}/${n}`)));
  }

  /**
   * Sends an `import-stock` that reports 3 of 10 done, and then waits at `address`.
   * @param {string} address A path under /held/.
   */
  sendImport(address) {
    const steps = [
      ["progress", 3, 10],
      ["get", this.supplier.url + address],
    ];
    return this.send("import-stock", [{ steps }]);
  }

  /**
   * Sends a `fulfil-order`, and returns its id once it sleeps at the last of its steps.
   * @param {unknown[]} steps Actions of the probe's `flow`, each of which is a step.
   * @param {unknown[]} [rest] What it does after that.
   */
  async sendSleeper(steps, rest = []) {
    const id = await this.send("fulfil-order", [...steps, ...rest]);
    await waitFor(
      `the last step of ${id}`,
      async () => (await this.reaches(id, "sleeping")).steps.length === steps.length,
    );
    return id;
  }

  async close() {
    const running = this.children.filter((child) => child.exitCode === null && !child.signalCode);
    await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
    this.supplier.close();
    this.payments.close();
    fs.rmSync(this.folder, { recursive: true, force: true });
  }
}

module.exports = { Shop };
