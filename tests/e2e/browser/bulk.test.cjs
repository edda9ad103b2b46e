// A bulk action takes what its page showed, says how many that is, and does not need the page.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

suite("a bulk action", (shop, arrive) => {
  it("forgets only the failures that were shown", async () => {
    const ann = await arrive();
    const [, other] = await Promise.all([shop.failOrders("old", 3), shop.failOrder("other")]);
    await ann.open("/failed?q=missing/old");
    const late = await shop.failOrder("old/late");
    await ann.press("Forget all that match");
    assert.deepEqual(ann.questions, ["Remove 3 failed jobs for good?"]);
    assert.equal(await ann.notice.innerText(), "Removed 3 jobs.");
    assert.equal(ann.address, "/failed?q=missing/old");
    const { items } = await shop.api("/failed");
    assert.deepEqual(items.map(({ id }) => id).sort(), [late, other].sort());
  });

  for (const [link, button, state] of [
    ["Cancel all that match", "Cancel 3 jobs", "cancelled"],
    ["Run all that match now", "Run 3 jobs", "succeeded"],
  ]) {
    it(`leaves only the jobs that were shown ${state}`, async () => {
      const ann = await arrive();
      const schedule = (/** @type {string} */ tag) =>
        shop.send("export-ledger", { tag }, { delay: "5d" });
      const shown = await Promise.all([state, state, state].map(schedule));
      const other = await schedule("other");
      await ann.open(`/jobs?state=scheduled&where=tag%3D${state}`);
      const late = await schedule(state);
      await ann.follow(link);
      await ann.press(button);
      await ann.sees(/(Cancelled|Brought forward) 3 jobs\./);
      await Promise.all(shown.map((id) => shop.reaches(id, state)));
      for (const id of [other, late]) assert.equal((await shop.job(id)).state, "scheduled");
    });
  }

  it("names its filter before it starts", async () => {
    const ann = await arrive();
    await shop.send("export-ledger", { region: "north" }, { delay: "5d" });
    await ann.open("/jobs?job=export-ledger&text=north");
    await ann.follow("Cancel all that match");
    assert.match(await ann.text(), /export-ledger/);
    assert.match(await ann.text(), /north/);
  });

  it("goes on when its page is closed, and a colleague can follow it", async () => {
    // Enough to take many times as long as closing a page does.
    const count = shop.backend === "aws" ? 400 : 30_000;
    const payloads = Array.from({ length: count }, (_, n) => ({ n }));
    await shop.sendMany("charge-card", payloads, "--delay", "5d");
    const [ann, bob] = [await arrive(), await arrive()];
    await ann.open("/jobs?state=scheduled&job=charge-card");
    await ann.follow("Cancel all that match");
    const jobs = `${count.toLocaleString("en")} jobs`;
    await ann.button(`Cancel ${jobs}`).click({ noWaitAfter: true });
    const { id } = await waitFor("the action", async () =>
      (await shop.api("/actions")).items.find(({ filter }) => filter.job === "charge-card"),
    );
    await ann.page.close();
    assert.equal((await shop.api(`/actions/${id}`)).ended, null, "it ended too soon to tell");

    await bob.open("/actions");
    await bob.navigate(() => bob.row("Bulk actions", "charge-card").getByRole("link").click());
    await bob.sees("Ended");
    await bob.sees(`Cancelled ${jobs}.`);
    assert.deepEqual((await shop.api("/jobs?state=scheduled&job=charge-card")).items, []);
  });
});
