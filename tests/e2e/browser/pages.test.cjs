// Every page, empty and full: it is served, it is accessible, and it fits a phone.

const assert = require("node:assert/strict");
const { before, describe, it } = require("node:test");
const { audit } = require("./audit.cjs");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

/** @typedef {import("./shop.cjs").Shop} Shop */

const SECTIONS = {
  overview: "/",
  jobs: "/jobs",
  failures: "/failed",
  batches: "/batches",
  scheduled: "/scheduled",
  types: "/types",
  workers: "/workers",
  releases: "/releases",
  alerts: "/alerts",
  actions: "/actions",
};

/**
 * Leaves a release in each state, and a canary with too few failures to be rolled back.
 * @param {Shop} shop
 */
async function pushReleases(shop) {
  /** @param {string} name @param {string[]} options */
  const push = (name, ...options) =>
    shop.run("release", "push", "rank-stock", shop.writeEdition(name), ...options);
  await push("first");
  await push("second");
  await push("third");
  await shop.run("release", "rollback", "rank-stock");
  await push("broken", "--canary", "100%");
  for (const n of [1, 2, 3]) await shop.send("rank-stock", { serial_number: n });
  await waitFor("the canary's figures", async () => {
    const { trial } = (await shop.api("/releases")).items[0];
    return trial.canary.failed === 3 && trial.last_error;
  });
}

/**
 * Gives every page something to show, and returns the addresses of the pages that this adds.
 * @param {Shop} shop
 */
async function fill(shop) {
  const orders = [...shop.orders("orders", 12), ...shop.orders("missing", 4)];
  const prices = [...shop.orders("sale", 2), ...shop.orders("prices", 6)].map(({ url }) => url);
  const charges = [1, 2, 3, 4, 5].map((n) => ({ ping: `${shop.payments.url}/charges/${n}` }));
  const receipt = { to: "ada@example.com", subject: "Your receipt for order 1042" };
  shop.payments.down = true;
  await shop.run("pause", "export-ledger");
  await shop.sendMany("push-order", orders, "--batch", "march-orders");
  await shop.sendMany("sync-price", prices);
  await shop.sendMany("charge-card", charges);
  await shop.sendMany("export-ledger", [{ month: 1 }, { month: 2 }], "--batch", "ledgers");
  await shop.sendMany("build-report", [10_000, 2_200_000, 9_000_000]);
  await shop.send("send-receipt", receipt);

  const survey = { ...receipt, subject: "How was it?" };
  const scheduled = await shop.send("send-receipt", survey, { delay: "5d" });
  const waiting = await shop.send("export-ledger", { month: 3 });
  const running = await shop.sendImport("/held/stock");
  const retrying = await shop.send("import-stock", [{ steps: [["retry", "the feed is late"]] }]);
  const failed = await shop.failed(await shop.send("sync-price", `${shop.supplier.url}/sale/7`));
  const sleeping = await shop.sendSleeper([
    { once: ["reserve stock", []] },
    { sleep: ["cool off", 1] },
    { call: { name: "push", job: "push-order", payloads: shop.orders("called", 2) } },
    { wait: { event: "approved", timeout: 1 } },
    { wait: { event: "paid", key: `order-${"1042".repeat(20)}`, timeout: 5 * 86_400_000 } },
  ]);
  const retried = await shop.failOrder("late");
  shop.supplier.restock("/missing/late");
  const action = await shop.api("/bulk/retry", { text: "missing/late" });

  await shop.reaches(waiting, "waiting");
  await shop.reaches(retrying, "retrying");
  await shop.reaches(retried, "succeeded");
  await waitFor("progress", async () => (await shop.reaches(running, "running")).progress);
  await waitFor("the failures, the breaker and the figures", async () => {
    const status = await shop.api("/status");
    const isParked = status.breakers[0]?.parked["charge-card"] === charges.length;
    return status.failed === 8 && isParked && status.succeeded_last_hour >= 25;
  });
  return {
    "job scheduled": `/job?id=${scheduled}`,
    "job waiting": `/job?id=${waiting}`,
    "job running": `/job?id=${running}`,
    "job retrying": `/job?id=${retrying}`,
    "job sleeping": `/job?id=${sleeping}`,
    "jobs sleeping": "/jobs?state=sleeping",
    "job failed": `/job?id=${failed}`,
    "job retried": `/job?id=${retried}`,
    search: "/jobs?text=ada",
    failure: `/failure?id=${failed}`,
    batch: "/batch?name=march-orders",
    bulk: "/bulk?do=cancel&job=export-ledger",
    action: `/action?id=${action.id}`,
  };
}

suite(
  "every page",
  (shop, arrive) => {
    const isLocal = shop.backend === "embedded";

    /**
     * All backends have the same markup, so one is audited and the others only have to answer.
     * @param {string} state
     * @param {Record<string, string>} pages
     * @param {number} [status]
     */
    async function visit(state, pages, status) {
      const operator = await arrive();
      const found = [];
      for (const [name, address] of Object.entries(pages)) {
        await operator.open(address, status);
        if (isLocal) found.push(...(await audit(operator.page, `${state} ${name}`)));
      }
      assert.deepEqual(found, []);
    }

    it("is usable with no data and no worker", () =>
      visit("empty", { ...SECTIONS, search: "/jobs?text=ada", bulk: "/bulk?do=cancel" }));

    it("is a whole page when nothing is found", () =>
      visit("unknown", { page: "/nowhere", job: "/job?id=none", batch: "/batch?name=none" }, 404));

    it("has no mailbox outside `jobwick dev`", async () => {
      const ann = await arrive();
      await ann.open("/mail", 404);
    });

    describe("with a worker", () => {
      const mailbox = isLocal ? { mailbox: "/mail" } : undefined;
      before(() => shop.startEverything());

      if (mailbox) it("is usable with no mail", () => visit("empty", mailbox));

      describe("once there is trouble", () => {
        /** @type {Record<string, string>} */
        let details;
        before(async () => {
          await pushReleases(shop);
          details = await fill(shop);
        });

        it("is usable with data", () =>
          visit("full", { ...SECTIONS, ...mailbox, ...details, week: "/?range=week" }));

        it("shows each release, and a canary beside the current code", async () => {
          const ann = await arrive();
          await ann.open("/releases");
          const text = await ann.text();
          assert.match(text, /canary\s+at 100%.*rolled-back.*current.*earlier/s);
          assert.match(text, /Canary \w{12}\s+3\s+3\s+100\.0%.*Current code.*broken has failed/s);
        });

        it("spells a dependency's name as it is", async () => {
          const ann = await arrive();
          await ann.open("/jobs?state=waiting&job=charge-card");
          assert.match(await ann.text(), new RegExp(`${shop.payments.url} is down`));
        });
      });
    });
  },
  (shop) => {
    shop.editConfig("[jobs]", `[jobs]\nrank-stock = { plugin = "${shop.writeEdition("file")}" }`);
    return shop.serve("dashboard");
  },
);
