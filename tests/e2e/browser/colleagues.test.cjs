// Two operators work on the same failure. Neither loses work, and no job runs twice.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

suite("two operators", (shop, arrive) => {
  /** @param {string} address */
  async function bothOpen(address) {
    const [ann, bob] = [await arrive(), await arrive()];
    await Promise.all([ann.open(address), bob.open(address)]);
    return { ann, bob };
  }

  it("get a conflict for a stale edit, which keeps its text and can be sent again", async () => {
    const id = await shop.failOrder("contested");
    const { ann, bob } = await bothOpen(`/failure?id=${id}`);
    await ann.payload.fill(JSON.stringify(shop.order("/missing/by-ann")));
    await ann.press("Save and retry");
    await waitFor("Ann's run", () => shop.supplier.count("/missing/by-ann"));
    await shop.failed(id);

    const typed = `${JSON.stringify(shop.order("/orders/by-bob"), null, 4)}\n`;
    await bob.payload.fill(typed);
    assert.equal(await bob.press("Save and retry"), 409);
    assert.match(await bob.page.getByRole("alert").innerText(), /Someone else.*missing\/by-ann/s);
    assert.equal(await bob.payload.inputValue(), typed);
    assert.deepEqual((await shop.job(id)).payload, shop.order("/missing/by-ann"));

    await bob.press("Save and retry");
    await shop.reaches(id, "succeeded");
    assert.equal(shop.supplier.count("/orders/by-bob"), 1);
  });

  it("keep the text of an edit to a job that has been mended meanwhile", async () => {
    const id = await shop.failOrder("mended");
    const { ann, bob } = await bothOpen(`/failure?id=${id}`);
    await ann.payload.fill(JSON.stringify(shop.order("/orders/first")));
    await ann.press("Save and retry");
    await shop.reaches(id, "succeeded");

    const typed = JSON.stringify(shop.order("/orders/second"));
    await bob.payload.fill(typed);
    assert.equal(await bob.press("Save and retry"), 409);
    assert.equal(await bob.payload.inputValue(), typed);
    await bob.follow("See the job");
    await bob.seesState("succeeded");
    assert.equal(shop.supplier.count("/orders/second"), 0);
  });

  it("retry one failure at once, and it runs once", async () => {
    const id = await shop.failOrder("shared");
    shop.supplier.restock("/missing/shared");
    const { ann, bob } = await bothOpen(`/failure?id=${id}`);
    await Promise.all([ann.press("Save and retry"), bob.press("Save and retry")]);
    assert.deepEqual([await ann.notice.innerText(), await bob.notice.innerText()].sort(), [
      "The job has been retried already.",
      "The job is back on its queue.",
    ]);
    await shop.reaches(id, "succeeded");
    await shop.settled();
    assert.equal(shop.supplier.count("/missing/shared"), 2);
  });

  it("retry one cause at once, and each job runs once although it fails again", async () => {
    await shop.failOrders("cause", 8);
    const { ann, bob } = await bothOpen("/failed?q=missing/cause");
    await Promise.all([ann.press("Retry these"), bob.press("Retry these")]);
    await waitFor("the retries", () => shop.supplier.count("/missing/cause") >= 16);
    await waitFor("both actions' ends", async () =>
      (await shop.api("/actions")).items.every(({ ended }) => ended),
    );
    await shop.settled();
    assert.equal(shop.supplier.count("/missing/cause"), 16);
    const [first, second] = (await shop.api("/actions")).items;
    assert.equal(first.done + second.done, 8);
  });

  it("each see only their own notice, and only once", async () => {
    const { ann, bob } = await bothOpen("/types");
    // Ann's next page is held back, so that Bob's is the first to be served after her action.
    await ann.page.route("**/switch?*", async (route) => {
      const response = await route.fetch({ maxRedirects: 0 });
      await bob.page.reload();
      await route.fulfill({ response });
    });
    await ann.press("Pause", ann.row("Job types", "charge-card"));
    assert.match(await bob.row("Job types", "charge-card").innerText(), /paused/);
    assert.equal(await bob.notice.count(), 0);

    await bob.press("Pause", bob.row("Job types", "build-report"));
    assert.match(await ann.notice.innerText(), /charge-card is paused/);
    assert.match(await bob.notice.innerText(), /build-report is paused/);
    await ann.page.reload();
    assert.equal(await ann.notice.count(), 0);
  });
});
