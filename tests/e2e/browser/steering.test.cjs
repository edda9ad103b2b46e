// Cancelling one job, and running one before its time.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

suite("an operator who steers", (shop, arrive) => {
  it("cancels a running job, and its call is dropped", async () => {
    const ann = await arrive();
    const id = await shop.sendImport("/held/unwanted");
    await shop.reaches(id, "running");
    await waitFor("the call", () => shop.supplier.held.has("/held/unwanted"));
    await ann.open("/jobs?state=running");
    await ann.follow(id);
    await ann.press("Cancel");
    await ann.seesState("cancelled");
    await waitFor("the call to be dropped", () => !shop.supplier.held.has("/held/unwanted"));
    assert.deepEqual(await ann.timeline(), ["Accepted", "Attempt 1 was stopped", "Cancelled"]);
    await shop.settled();
    assert.equal(shop.supplier.count("/held/unwanted"), 1);
  });

  it("runs a scheduled job now, and keeps the search", async () => {
    const ann = await arrive();
    const early = await shop.send("push-order", shop.order("/soon/1"), { delay: "5d" });
    const other = await shop.send("push-order", shop.order("/soon/2"), { delay: "4d" });
    await ann.open("/scheduled?text=soon");
    assert.deepEqual(await ann.rows("Delayed jobs").getByRole("link").allInnerTexts(), [
      other,
      early,
    ]);
    await ann.press("Run now", ann.row("Delayed jobs", early));
    assert.equal(ann.address, "/scheduled?text=soon");
    await shop.reaches(early, "succeeded");
    await shop.settled();
    assert.deepEqual([shop.supplier.count("/soon/1"), shop.supplier.count("/soon/2")], [1, 0]);
    await ann.page.reload();
    assert.deepEqual(await ann.rows("Delayed jobs").getByRole("link").allInnerTexts(), [other]);
  });

  it("cancels a scheduled job, once that is confirmed", async () => {
    const ann = await arrive();
    const id = await shop.send("push-order", shop.order("/never"), { delay: "5d" });
    await ann.open("/scheduled");
    ann.agrees = false;
    await ann.row("Delayed jobs", id).getByRole("button", { name: "Cancel" }).click();
    assert.equal((await shop.job(id)).state, "scheduled");
    ann.agrees = true;
    await ann.press("Cancel", ann.row("Delayed jobs", id));
    assert.equal(await ann.notice.innerText(), "The job is cancelled.");
    assert.equal(await ann.row("Delayed jobs", id).count(), 0);
    assert.equal((await shop.job(id)).state, "cancelled");
  });

  it("is told when it is too late to cancel", async () => {
    const ann = await arrive();
    const id = await shop.send("push-order", shop.order("/gone"), { delay: "5d" });
    await ann.open("/scheduled");
    await shop.api(`/jobs/${id}/run-now`, {});
    await shop.reaches(id, "succeeded");
    await ann.press("Cancel", ann.row("Delayed jobs", id));
    assert.equal(await ann.notice.innerText(), "Too late: the job has succeeded.");
  });

  it("fires a schedule, and is led to its job", async () => {
    const ann = await arrive();
    await ann.open("/scheduled");
    await ann.press("Run now", ann.row("Schedules", "leap-report"));
    await ann.seesState("succeeded");
    await ann.link("leap-report").waitFor();
  });
});
