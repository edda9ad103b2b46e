// Gives a test file its browser, and a fresh shop on each backend. Start with tests/e2e/dashboard.

const assert = require("node:assert/strict");
const { after, afterEach, before, describe } = require("node:test");
const { chromium } = require("playwright-core");
const { Operator } = require("./operator.cjs");
const { Shop } = require("./shop.cjs");

assert.ok(process.env.BACKENDS, "run this through tests/e2e/dashboard");
const BACKENDS = process.env.BACKENDS.split(" ");

const DISABLED_FEATURES = [
  // The address bar's popups cost a second of CPU for each new operator.
  "WebUIOmniboxPopup",
  "WebUIOmniboxAimPopup",
  // This list replaces Playwright's own, so it repeats those that matter here.
  "AvoidUnnecessaryBeforeUnloadCheckSync",
  "HttpsUpgrades",
  "MediaRouter",
  "NetworkTimeServiceQuerying",
  "OptimizationHints",
  "PaintHolding",
];
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  `--disable-features=${DISABLED_FEATURES.join(",")}`,
  // The dashboard must need nothing from elsewhere.
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/**
 * @callback Arrive Brings a new operator, who leaves when the test ends.
 * @param {import("playwright-core").BrowserContextOptions} [options]
 * @returns {Promise<Operator>}
 */

/** @typedef {(shop: Shop, arrive: Arrive) => void} Tests */

/** @param {Shop} shop */
async function dashboardAndWorker(shop) {
  await shop.serve("dashboard");
  await shop.startWorker();
}

/**
 * Declares `tests` once for each backend. A test also fails if a page has had a script error.
 * @param {string} title
 * @param {Tests} tests
 * @param {(shop: Shop) => Promise<unknown>} [start] Starts the processes that the tests begin with.
 */
function suite(title, tests, start = dashboardAndWorker) {
  for (const backend of BACKENDS) {
    describe(`${title} (${backend})`, () => {
      const shop = new Shop(backend);
      /** @type {import("playwright-core").Browser} */
      let browser;
      /** @type {Operator[]} */
      const operators = [];

      before(async () => {
        browser = await chromium.launch({
          executablePath: process.env.CHROMIUM,
          args: FLAGS,
        });
        await shop.configure();
        await start(shop);
      });
      afterEach(async () => {
        const leaving = operators.splice(0);
        await Promise.all(leaving.map(({ page }) => page.close()));
        assert.deepEqual(
          leaving.flatMap(({ complaints }) => complaints),
          [],
        );
      });
      after(() => Promise.all([browser?.close(), shop.close()]));

      tests(shop, async (options) => {
        const operator = await Operator.arrive(browser, shop, options);
        operators.push(operator);
        return operator;
      });
    });
  }
}

module.exports = { suite };
