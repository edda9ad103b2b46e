// How values are shown: times in the browser's zone, and what users wrote as text.

const assert = require("node:assert/strict");
const { describe, it } = require("node:test");
const { MARKUP } = require("./service.cjs");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

/** @type {import("./suite.cjs").Tests} */
function times(shop, arrive) {
  it("is in the browser's zone, after a refresh too", async () => {
    const year = new Date().getUTCFullYear() + 1;
    const id = await shop.send("export-ledger", {}, { at: `${year}-01-02T20:00:00Z` });
    for (const [timezoneId, local] of [
      ["Asia/Kolkata", new RegExp(`3 Jan ${year}\\D+01:30:00`)],
      ["America/Los_Angeles", new RegExp(`2 Jan ${year}\\D+12:00:00`)],
    ]) {
      const ann = await arrive({ timezoneId });
      await ann.open("/scheduled");
      assert.match(await ann.row("Delayed jobs", id).innerText(), local);
      await ann.follow(id);
      assert.match(await ann.text(), local);
      const content = await ann.page.$("#content");
      await content?.waitForElementState("hidden");
      assert.match(await ann.text(), local);
    }
  });

  it("is in its schedule's zone as well", async () => {
    const ann = await arrive({ timezoneId: "Asia/Tokyo" });
    await ann.open("/scheduled");
    const row = await ann.row("Schedules", "leap-report").innerText();
    assert.match(row, /29 Feb \d+\D+17:00:00/);
    assert.match(row, /-02-29 03:00 in America\/New_York/);
  });

  if (shop.backend === "embedded") {
    it("is in the browser's zone in the mailbox", async () => {
      const ann = await arrive({ timezoneId: "Asia/Kolkata" });
      const id = await shop.send("send-receipt", { to: "ada@example.com", subject: "Thanks" });
      await shop.reaches(id, "succeeded");
      await ann.open("/mail");
      assert.match(await ann.text(), /GMT\+5:30/);
    });
  }
}

/** @type {import("./suite.cjs").Tests} */
function markup(shop, arrive) {
  it("stays text in payloads, results, errors, logs, mail, searches and alerts", async () => {
    const ann = await arrive();
    const receipt = { to: "ada@example.com", subject: MARKUP };
    const failing = { ...shop.order("/markup"), body: MARKUP };
    const failed = await shop.failed(await shop.send("push-order", failing));
    const succeeded = await shop.send("export-ledger", { note: MARKUP });
    await shop.send("send-receipt", receipt);
    await shop.send("export-ledger", { note: MARKUP }, { delay: "5d" });
    const action = await shop.api("/bulk/cancel", { job: "charge-card", text: MARKUP });
    await shop.reaches(succeeded, "succeeded");

    const query = encodeURIComponent(MARKUP);
    for (const address of [
      ...(shop.backend === "embedded" ? ["/mail", "/alerts"] : []),
      "/jobs",
      `/search?q=${query}`,
      `/jobs?job=${query}&batch=${query}`,
      `/job?id=${succeeded}`,
      `/job?id=${failed}`,
      `/job?id=${query}`,
      "/scheduled",
      "/actions",
      `/action?id=${action.id}`,
      "/failed",
      `/failed?q=${query}`,
      `/failure?id=${failed}`,
    ]) {
      await waitFor(`the markup at ${address}`, async () => {
        await ann.page.goto(shop.url + address);
        assert.equal(await ann.page.locator("#injected, body script").count(), 0, address);
        return (await ann.text()).includes("<b id=injected>");
      });
    }
    assert.deepEqual(JSON.parse(await ann.payload.inputValue()), failing);

    await ann.payload.fill(MARKUP);
    await ann.press("Save and retry");
    assert.equal(await ann.payload.inputValue(), MARKUP);
  });

  it("could not run a script if it got through", async () => {
    const ann = await arrive();
    await ann.open("/");
    await ann.page.evaluate(() => {
      const script = document.createElement("script");
      script.text = "document.title = 'ran'";
      document.body.append(script);
    });
    assert.match(await waitFor("a violation", () => ann.complaints.pop()), /^script-src/);
    assert.notEqual(await ann.page.title(), "ran");
  });
}

suite(
  "what is shown",
  (shop, arrive) => {
    describe("a time", () => times(shop, arrive));
    describe("markup", () => markup(shop, arrive));
  },
  (shop) => shop.startEverything(),
);
