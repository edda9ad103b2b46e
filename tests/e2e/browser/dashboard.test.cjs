// The dashboard as an operator uses it. Start it with tests/e2e/dashboard.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { after, afterEach, before, describe, it } = require("node:test");
const axe = require("axe-core");
const { chromium } = require("playwright-core");
const { MARKUP, PATIENCE, Shop, waitFor } = require("./shop.cjs");

assert.ok(process.env.JOBWICK_TEST_AWS, "run this through tests/e2e/dashboard");

const SECTIONS = ["/", "/jobs", "/failed", "/batches", "/scheduled", "/alerts", "/mail"];
const DESK = { width: 1200, height: 800 };
const PHONE = { width: 360, height: 740 };

/** @type {import("playwright-core").Browser} */
let browser;
/** @type {import("playwright-core").Page} */
let page;
/**
 * Script errors, and whatever the content security policy has refused.
 * @type {string[]}
 */
const complaints = [];

/** @param {string} name */
const button = (name) => page.getByRole("button", { name, exact: true });
/** @param {string} name */
const link = (name) => page.getByRole("link", { name, exact: true });
/** @param {string} table */
const rows = (table) => page.getByRole("region", { name: table, exact: true }).locator("tbody tr");
/** @param {string} text */
const shown = (text) => page.getByText(text).first().waitFor();
const payloadField = () => page.getByRole("textbox", { name: "Payload" });

/**
 * Presses Tab until `target` has the focus, which must be visible.
 * @param {import("playwright-core").Locator} target
 */
async function tabTo(target) {
  await target.waitFor();
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    if (await target.evaluate((element) => element === document.activeElement)) {
      assert.notEqual(
        await target.evaluate((element) => getComputedStyle(element).outlineStyle),
        "none",
      );
      return;
    }
  }
  assert.fail(`Tab does not reach ${target}`);
}

/** @param {string} name */
async function download(name) {
  const [file] = await Promise.all([page.waitForEvent("download"), link(name).click()]);
  return { name: file.suggestedFilename(), text: fs.readFileSync(await file.path(), "utf8") };
}

/**
 * Runs axe on the page in light and dark, and checks that nothing is off a phone's screen.
 * @param {string} name
 */
async function audit(name) {
  await page.evaluate(axe.source);
  const found = [];
  for (const [look, colorScheme, viewport] of /** @type {const} */ ([
    ["phone", "dark", PHONE],
    ["dark", "dark", DESK],
    ["light", "light", DESK],
  ])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(viewport);
    if (process.env.SCREENSHOTS) {
      const file = `${name} ${look}`.replace(/\W+/g, "-");
      await page.screenshot({
        path: path.join(process.env.SCREENSHOTS, `${file}.png`),
        fullPage: true,
      });
    }
    // Only colours differ between light and dark.
    const options = {
      resultTypes: ["violations"],
      preload: false,
      ...(look === "dark" && { runOnly: ["color-contrast", "link-in-text-block"] }),
    };
    /** @type {import("axe-core").Result[]} */
    const violations = await page.evaluate(
      `axe.run(${JSON.stringify(options)}).then((all) => all.violations)`,
    );
    for (const { id, impact, nodes } of violations) {
      if (impact === "serious" || impact === "critical")
        found.push(`${name}, ${look}: ${id} at ${nodes[0]?.html}`);
    }
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      found.push(`${name}, ${look}: wider than the window`);
    }
  }
  return found;
}

/**
 * @param {InstanceType<typeof Shop>} shop
 * @param {string} state
 * @param {string[]} addresses
 */
async function auditAll(shop, state, addresses) {
  const found = [];
  for (const address of addresses) {
    const response = await page.goto(shop.url + address);
    assert.equal(response?.status(), address === "/nowhere" ? 404 : 200, address);
    found.push(...(await audit(`${state} ${address.replace(/\?id=.*/, "")}`)));
  }
  assert.deepEqual(found, []);
}

/**
 * @param {InstanceType<typeof Shop>} shop
 * @param {string} text
 */
async function openFailure(shop, text) {
  await page.goto(shop.url);
  await link("Failures").click();
  await page.getByRole("searchbox").fill(text);
  await button("Search").click();
  await page.waitForURL(/q=/);
  assert.equal(await rows("Failed jobs").count(), 1);
  await rows("Failed jobs").getByRole("link").click();
  await payloadField().waitFor();
}

/**
 * The batch's record of a member is the proof that it has succeeded.
 * @param {InstanceType<typeof Shop>} shop
 * @param {string} batch
 * @param {number} count
 */
async function succeeded(shop, batch, count) {
  const [address, tally] = [`${shop.url}/batch?name=${batch}`, `= ${count} succeeded`];
  await waitFor(`${tally} in ${batch}`, async () =>
    (await (await fetch(address)).text()).includes(tally),
  );
  await page.goto(address);
  await shown(tally);
}

/**
 * What must work on both backends. It starts from 7 failed and 40 good orders in `march-orders`,
 * 3 failed prices, and one delayed job.
 * @param {InstanceType<typeof Shop>} shop
 */
function repairs(shop) {
  it("finds a failure, edits it, retries it and sees it succeed", async () => {
    await openFailure(shop, "missing/1003");
    await shown("no such order");
    await payloadField().fill("{not JSON");
    await button("Save and retry").click();
    await page.getByRole("alert").waitFor();
    assert.equal(await payloadField().inputValue(), "{not JSON");

    await payloadField().fill(
      JSON.stringify({ url: `${shop.supplier.url}/orders/mended` }, null, 2),
    );
    await button("Save and retry").click();
    await shown("The job is back on its queue.");
    await succeeded(shop, "march-orders", 41);
    assert.equal(shop.supplier.visits.filter((url) => url === "/orders/mended").length, 1);
    await page.goto(`${shop.url}/failed?q=missing/1003`);
    await shown("Nothing matches");
  });

  it("downloads a recording that replays", async () => {
    await openFailure(shop, "sale/1001");
    await page.locator("summary", { hasText: "/sale/1001" }).click();
    await shown("19.99");
    const { name, text } = await download("Download the recording");
    assert.match(name, /\.json$/);
    assert.match(text, /sale\/1001/);
    shop.write(name, text);
    const visits = shop.supplier.visits.length;
    const replay = await shop
      .run("failed", "replay", "--from", name)
      .catch((error) => error.stdout);
    assert.match(JSON.stringify(replay), /invalid digit/);
    assert.equal(shop.supplier.visits.length, visits);
  });

  it("forgets a failure, once that is confirmed", async () => {
    await openFailure(shop, "sale/1002");
    const address = page.url();
    page.once("dialog", (dialog) => dialog.dismiss());
    await button("Forget").click();
    assert.equal((await page.reload())?.status(), 200);
    page.once("dialog", (dialog) => dialog.accept());
    await button("Forget").click();
    await shown("The job is removed.");
    assert.equal((await page.goto(address))?.status(), 404);
  });

  it("retries one cause, and leaves the others", async () => {
    shop.supplier.restocked = true;
    await page.goto(`${shop.url}/failed`);
    const left = await rows("Failed jobs").filter({ hasText: "no such order" }).count();
    await rows("Causes").filter({ hasText: "no such order" }).getByRole("button").click();
    await shown(`Retried ${left} jobs.`);
    assert.equal(await rows("Causes").filter({ hasText: "invalid digit" }).count(), 1);
    await succeeded(shop, "march-orders", 47);
  });

  it("downloads a batch as CSV", async () => {
    await page.goto(`${shop.url}/batches`);
    await link("march-orders").click();
    const { name, text } = await download("Download the results as CSV");
    const [heading, ...lines] = text.trim().split(/\r?\n/);
    assert.equal(name, "march-orders.csv");
    assert.match(heading ?? "", /^id,state,/);
    assert.deepEqual(
      lines.map((line) => line.split(",")[1]),
      Array(47).fill("succeeded"),
    );
  });

  it("cancels a delayed job", async () => {
    await page.goto(`${shop.url}/scheduled`);
    const job = rows("Delayed jobs").filter({ hasText: "How was it?" });
    page.once("dialog", (dialog) => dialog.accept());
    await job.getByRole("button").click();
    await shown("The job is cancelled.");
    assert.equal(await job.count(), 0);
    assert.doesNotMatch(JSON.stringify(await shop.run("scheduled", "list")), /How was it/);
  });
}

describe("the dashboard", () => {
  const [local, remote] = [new Shop(), new Shop()];
  /** @type {Promise<void>} */
  let remoteFilled;

  before(async () => {
    // LocalStack is slow to start its services, so it does that during the other tests.
    remoteFilled = (async () => {
      await remote.configure("aws");
      remote.start("work", "--concurrency", "10");
      await remote.serve("dashboard");
      await remote.fill();
    })();
    remoteFilled.catch(() => {});

    browser = await chromium.launch({
      executablePath: process.env.CHROMIUM,
      args: ["--disable-gpu", "--disable-quic"],
    });
    page = await browser.newPage({ viewport: DESK });
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", (error) => complaints.push(error.message));
    await page.exposeFunction("complain", (/** @type {string} */ text) => complaints.push(text));
    await page.addInitScript(
      `addEventListener("securitypolicyviolation", (event) => complain(event.violatedDirective + " at " + location))`,
    );
    await local.configure("embedded");
    await local.serve("dev");
  });
  afterEach(() => assert.deepEqual(complaints.splice(0), []));
  after(async () => {
    await remoteFilled.catch(() => {});
    await Promise.all([browser?.close(), local.close(), remote.close()]);
  });

  describe("with no data", () => {
    it("is accessible", () => auditAll(local, "empty", [...SECTIONS, "/nowhere"]));

    it("refuses an inline script", async () => {
      await page.goto(local.url);
      await page.evaluate(() => {
        document.body.append(
          Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }),
        );
      });
      assert.match(await waitFor("a violation", () => complaints.pop()), /^script-src/);
      assert.notEqual(await page.title(), "ran");
    });
  });

  describe("on the embedded backend", () => {
    it("shows trouble without a reload", async () => {
      await page.goto(local.url);
      await shown("All is well.");
      await local.fill();
      await shown("11 jobs have failed");
      await button("Release the jobs").waitFor();
      await shown("export-ledger is paused");
    });

    it("is accessible with data", async () => {
      await openFailure(local, "sale/1000");
      const failure = page.url().slice(local.url.length);
      await auditAll(local, "full", [...SECTIONS, failure, "/batch?name=march-orders"]);
    });

    it("repairs a failure by keyboard alone", async () => {
      const { keyboard } = page;
      await local.send(
        "push-order",
        [{ url: `${local.supplier.url}/missing/typed` }],
        "--batch",
        "typed",
      );
      await local.failures(12);
      await page.goto(local.url);
      await tabTo(link("Failures"));
      await keyboard.press("Enter");
      await tabTo(page.getByRole("searchbox"));
      await keyboard.type("missing/typed\n");
      await page.waitForURL(/q=/);
      await tabTo(rows("Failed jobs").getByRole("link"));
      await keyboard.press("Enter");
      await tabTo(payloadField());
      await keyboard.press("Control+A");
      await keyboard.type(JSON.stringify({ url: `${local.supplier.url}/orders/typed` }));
      await tabTo(button("Save and retry"));
      await keyboard.press("Enter");
      await shown("The job is back on its queue.");
      await succeeded(local, "typed", 1);
    });

    repairs(local);

    it("resumes a job type", async () => {
      await page.goto(`${local.url}/jobs`);
      await rows("Job types").filter({ hasText: "export-ledger" }).getByRole("button").click();
      await shown("export-ledger is resumed");
      await succeeded(local, "ledgers", 2);
    });

    it("shows markup as text", async () => {
      const receipt = JSON.stringify({ to: "ada@example.com", subject: MARKUP });
      const failing = { url: `${local.supplier.url}/markup`, body: MARKUP };
      const [[{ id }]] = await Promise.all([
        local.run("send", "push-order", JSON.stringify(failing)),
        local.run("send", "send-receipt", receipt),
        local.run("send", "send-receipt", receipt, "--delay", "5d"),
        // An alert about a type that has not failed before is not held back.
        local.run("send", "export-ledger", JSON.stringify({ do: "permanent", message: MARKUP })),
      ]);
      const search = `/failed?q=${encodeURIComponent(MARKUP)}`;
      for (const address of [
        "/mail",
        "/scheduled",
        "/alerts",
        "/failed",
        search,
        `/failure?id=${id}`,
      ]) {
        await waitFor(`the markup at ${address}`, async () => {
          await page.goto(local.url + address);
          assert.equal(await page.locator("#injected, body script").count(), 0, address);
          return (await page.locator("main").innerText()).includes("<b id=injected>");
        });
      }
      assert.deepEqual(JSON.parse(await payloadField().inputValue()), failing);
    });

    it("says when it has stopped answering", async () => {
      const server = await local.serve("dashboard");
      await page.goto(local.url);
      server.kill();
      await once(server, "exit");
      await shown("The dashboard does not answer.");
    });
  });

  describe("on LocalStack", () => {
    before(() => remoteFilled);
    repairs(remote);

    it("serves every page", async () => {
      for (const address of [...SECTIONS, "/?range=day", "/jobs?range=week"]) {
        assert.equal(
          (await page.goto(remote.url + address))?.status(),
          address === "/mail" ? 404 : 200,
          address,
        );
      }
    });
  });
});
