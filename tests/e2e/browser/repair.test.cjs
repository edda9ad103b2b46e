// One operator mends, retries and forgets failures.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

/**
 * Presses Tab until `target` has the focus, which must be visible.
 * @param {import("playwright-core").Locator} target
 */
async function tabTo(target) {
  await target.waitFor();
  for (let presses = 0; presses < 40; presses++) {
    await target.page().keyboard.press("Tab");
    if (await target.evaluate((element) => element === document.activeElement)) {
      const outline = await target.evaluate((element) => getComputedStyle(element).outlineStyle);
      assert.notEqual(outline, "none");
      return;
    }
  }
  assert.fail(`Tab does not reach ${target}`);
}

suite("an operator who repairs", (shop, arrive) => {
  /** @param {string} address */
  const failPrice = async (address) =>
    shop.failed(await shop.send("sync-price", shop.supplier.url + address));

  it("edits a failure, retries it and is led to all its runs", async () => {
    const ann = await arrive();
    const id = await shop.failOrder("typo");
    await ann.open(`/job?id=${id}`);
    await ann.follow("Mend or retry");
    await ann.sees("no such order");
    await ann.payload.fill("{not JSON");
    assert.equal(await ann.press("Save and retry"), 422);
    await ann.page.getByRole("alert").waitFor();
    assert.equal(await ann.payload.inputValue(), "{not JSON");

    await ann.payload.fill(JSON.stringify(shop.order("/orders/mended"), null, 2));
    assert.equal(await ann.press("Save and retry"), 200);
    assert.equal(await ann.notice.innerText(), "The job is back on its queue.");
    await ann.seesState("succeeded");
    assert.deepEqual(await ann.timeline(), [
      "Accepted",
      "Attempt 1 failed",
      "Failed",
      "Retried by hand",
      "Attempt 1 succeeded",
    ]);
    assert.match(await ann.text(), /Its payload was .*missing\/typo/);
    assert.equal(shop.supplier.count("/orders/mended"), 1);
    await ann.open(`/failure?id=${id}`);
    assert.equal(ann.address, `/job?id=${id}`);
  });

  it("sees a retry fail again, beside the first failure", async () => {
    const ann = await arrive();
    await ann.open(`/failure?id=${await shop.failOrder("hopeless")}`);
    assert.equal(await ann.press("Save and retry"), 200);
    await ann.seesState("failed");
    const run = ["Attempt 1 failed", "Failed"];
    assert.deepEqual(await ann.timeline(), ["Accepted", ...run, "Retried by hand", ...run]);
  });

  it("needs only the keyboard", async () => {
    const ann = await arrive();
    const { keyboard } = ann.page;
    const id = await shop.failOrder("typed");
    await ann.open("/");
    await tabTo(ann.link("Failures"));
    await ann.navigate(() => keyboard.press("Enter"));
    await tabTo(ann.page.getByRole("searchbox", { name: "In the error" }));
    await ann.navigate(() => keyboard.type("missing/typed\n"));
    await tabTo(ann.rows("Failed jobs").getByRole("link"));
    await ann.navigate(() => keyboard.press("Enter"));
    await tabTo(ann.payload);
    await keyboard.press("Control+A");
    await keyboard.insertText(JSON.stringify(shop.order("/orders/typed")));
    await tabTo(ann.button("Save and retry"));
    await keyboard.press("Enter");
    await shop.reaches(id, "succeeded");
  });

  it("downloads a recording that replays", async () => {
    const ann = await arrive();
    await ann.open(`/failure?id=${await failPrice("/sale/1")}`);
    await ann.page.locator("summary", { hasText: "/sale/1" }).click();
    await ann.sees("19.99");
    const { name, text } = await ann.download("Download the recording");
    assert.match(name, /\.json$/);
    shop.write(name, text);
    const visits = shop.supplier.visits.length;
    const replay = await shop
      .run("failed", "replay", "--from", name)
      .catch((error) => error.stdout);
    assert.match(JSON.stringify(replay), /invalid digit/);
    assert.equal(shop.supplier.visits.length, visits);
  });

  it("forgets a failure, once that is confirmed", async () => {
    const ann = await arrive();
    const id = await shop.failOrder("forgotten");
    await ann.open(`/failure?id=${id}`);
    ann.agrees = false;
    await ann.button("Forget").click();
    await shop.api(`/failed/${id}`);
    ann.agrees = true;
    await ann.press("Forget");
    assert.equal(await ann.notice.innerText(), "The job is removed.");
    await assert.rejects(shop.api(`/failed/${id}`), /404/);
  });

  it("retries one cause, leaves the others and keeps the search", async () => {
    const ann = await arrive();
    const [orders, price] = await Promise.all([
      shop.failOrders("june", 3),
      failPrice("/sale/june"),
    ]);
    shop.supplier.restock("/missing/june");
    await ann.open("/failed?q=june");
    await ann.press("Retry these", ann.row("Causes", "no such order"));
    assert.equal(await ann.notice.innerText(), "Retried 3 jobs.");
    assert.equal(ann.address, "/failed?q=june");
    assert.match(await ann.rows("Causes").innerText(), /invalid digit/);
    await Promise.all(orders.map((id) => shop.reaches(id, "succeeded")));
    assert.equal((await shop.job(price)).run, 0);
  });

  it("downloads a batch as CSV", async () => {
    const ann = await arrive();
    const orders = [...shop.orders("orders", 3), shop.order("/missing/member")];
    await shop.sendMany("push-order", orders, "--batch", "march");
    await waitFor("the batch's end", async () => (await shop.api("/batches/march")).completed);
    await ann.open("/batches");
    await ann.follow("march");
    await ann.sees("= 3 succeeded + 1 failed");
    const { name, text } = await ann.download("Download the results as CSV");
    const [heading, ...lines] = text.trim().split(/\r?\n/);
    assert.equal(name, "march.csv");
    assert.match(heading ?? "", /^id,state,/);
    const states = lines.map((line) => line.split(",")[1]).sort();
    assert.deepEqual(states, ["failed", "succeeded", "succeeded", "succeeded"]);
  });
});
