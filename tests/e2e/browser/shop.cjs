// A scratch project, the loopback services that its jobs call, and some trouble to look at.

const { execFile, spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");

const REPO = path.resolve(__dirname, "../../..");
const JOBWICK = path.resolve(process.env.JOBWICK ?? path.join(REPO, "target/debug/jobwick"));
const PATIENCE = 60_000;
/** Leaves an element with the id `injected` wherever it is taken for markup. */
const MARKUP = `</textarea></pre>"'><b id=injected>bold</b><script>document.title=1</script>`;

/**
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} condition
 * @returns {Promise<NonNullable<T>>}
 */
async function waitFor(what, condition) {
  const deadline = Date.now() + PATIENCE;
  while (Date.now() < deadline) {
    const found = await condition();
    if (found) return found;
    await sleep(100);
  }
  throw new Error(`waited ${PATIENCE} ms for ${what}`);
}

/** Answers 404 under /missing/ until it is `restocked`, and 503 to everything while it is `down`. */
class Service {
  /** @type {string[]} */
  visits = [];
  down = false;
  restocked = false;
  url = "";
  server = http.createServer(({ url = "" }, response) => {
    this.visits.push(url);
    if (this.down) response.writeHead(503).end("back soon");
    else if (url === "/markup") response.writeHead(400).end(MARKUP);
    else if (url.startsWith("/missing/") && !this.restocked)
      response.writeHead(404).end("no such order");
    else response.end(JSON.stringify({ price: url.startsWith("/sale/") ? "19.99" : "20" }));
  });

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (this.server.address());
    this.url = `http://127.0.0.1:${port}`;
  }
}

class Shop {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), "jobwick-dashboard-"));
  supplier = new Service();
  payments = new Service();
  /** @type {import("node:child_process").ChildProcess[]} */
  children = [];
  log = "";
  /** The dashboard's address, once it is served. */
  url = "";

  /** @param {"embedded" | "aws"} backend */
  async configure(backend) {
    await Promise.all([this.supplier.start(), this.payments.start()]);
    const plugin = (/** @type {string} */ name) =>
      `plugin = ${JSON.stringify(path.join(REPO, "target/plugins", `${name}.wasm`))}`;
    const supplier = `http = ["${this.supplier.url}"]`;
    this.write(
      "jobwick.toml",
      `environment = "shop"
      backend = { kind = "${backend}", name = "shop-${randomUUID().slice(0, 8)}" }
      queues = { default = {}, reports = {} }
      mail = { transport = "folder", from = "shop@example.com" }
      schedules = [{ job = "build-report", cron = "0 3 29 2 *", timezone = "Europe/London", payload = 1000 }]

      [jobs]
      push-order = { ${plugin("probe")}, handler = "fetch", ${supplier} }
      sync-price = { ${plugin("probe")}, handler = "price", ${supplier}, attempts = 2, backoff = "1s" }
      send-receipt = { ${plugin("probe")}, handler = "mail", mail = true }
      build-report = { ${plugin("probe")}, handler = "sieve", queue = "reports", memory = "4MiB", attempts = 1 }
      charge-card = { ${plugin("drill")}, http = ["${this.payments.url}"] }
      export-ledger = { ${plugin("drill")}, queue = "reports" }`,
    );
    if (backend === "aws") await this.run("provision");
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  write(name, text) {
    fs.writeFileSync(path.join(this.folder, name), text);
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
   * @param {string} job
   * @param {unknown[]} payloads
   * @param {string[]} options
   */
  async send(job, payloads, ...options) {
    const file = `${randomUUID()}.jsonl`;
    this.write(file, payloads.map((payload) => `${JSON.stringify(payload)}\n`).join(""));
    await this.run("send", job, "--from", file, ...options);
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

  /**
   * @param {"dev" | "dashboard"} command
   * @param {string[]} options
   */
  async serve(command, ...options) {
    const from = this.log.length;
    const child = this.start(command, "--listen", "127.0.0.1:0", ...options);
    this.url = await waitFor("the dashboard", () => {
      if (child.exitCode !== null) throw new Error(`jobwick ${command} ended:\n${this.log}`);
      return /the dashboard is at (http:\S+)\s/.exec(this.log.slice(from))?.[1];
    });
    return child;
  }

  async status() {
    return JSON.parse(await (await fetch(`${this.url}/api/status`)).text());
  }

  /** @param {number} count */
  async failures(count) {
    await waitFor(`${count} failures`, async () => (await this.status()).failed === count);
  }

  /**
   * @param {string} folder
   * @param {number} count
   */
  orders(folder, count) {
    return Array.from({ length: count }, (_, n) => ({
      url: `${this.supplier.url}/${folder}/${1000 + n}`,
    }));
  }

  /** Gives every page something to show: 11 failures with three causes, an outage, a pause and more. */
  async fill() {
    const prices = [...this.orders("sale", 3), ...this.orders("prices", 20)];
    const receipt = { to: "ada@example.com", subject: "Your receipt for order 1042" };
    this.payments.down = true;
    await this.run("pause", "export-ledger");
    await Promise.all([
      this.send(
        "push-order",
        [...this.orders("orders", 40), ...this.orders("missing", 7)],
        "--batch",
        "march-orders",
      ),
      this.send(
        "sync-price",
        prices.map(({ url }) => url),
      ),
      this.send(
        "charge-card",
        [1, 2, 3, 4, 5].map((n) => ({ ping: `${this.payments.url}/charges/${n}` })),
      ),
      this.send("export-ledger", [{ month: 1 }, { month: 2 }], "--batch", "ledgers"),
      this.send("build-report", [10_000, 2_200_000, 9_000_000]),
      this.send("send-receipt", [receipt]),
      this.run(
        "send",
        "send-receipt",
        JSON.stringify({ ...receipt, subject: "How was it?" }),
        "--delay",
        "5d",
      ),
    ]);
    await this.failures(11);
    await waitFor("the breaker and the figures", async () => {
      const status = await this.status();
      return status.breakers.length === 1 && status.succeeded_last_hour >= 63;
    });
  }

  async close() {
    const running = this.children.filter((child) => child.exitCode === null && !child.signalCode);
    await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
    for (const { server } of [this.supplier, this.payments]) server.close().closeAllConnections();
    fs.rmSync(this.folder, { recursive: true });
  }
}

module.exports = { MARKUP, PATIENCE, Shop, waitFor };
