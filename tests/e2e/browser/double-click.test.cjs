// A double click acts once. The page sends one request, and the server would bear a second.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

/**
 * Clicks a button, and again while its request is on the way. Then the server gets that request
 * twice at once, as it would from a browser with no scripts.
 * @param {import("./operator.cjs").Operator} operator
 * @param {string} name
 */
async function doubleClick(operator, name) {
  const { page } = operator;
  /** @type {import("playwright-core").Route[]} */
  const posts = [];
  await page.route("**", (route) =>
    route.request().method() === "POST" ? posts.push(route) : route.continue(),
  );
  await operator.button(name).hover();
  const click = async () => {
    await page.mouse.down();
    await page.mouse.up();
  };
  await click();
  const first = await waitFor("the request", () => posts[0]);
  await click();

  const request = first.request();
  const copy = { method: "POST", headers: request.headers(), body: request.postData() };
  await operator.navigate(async () => {
    const [response] = await Promise.all([
      fetch(request.url(), { ...copy, redirect: "manual" }),
      first.continue(),
    ]);
    assert.equal(response.status, 303);
  });
  assert.equal(await operator.notice.count(), 1);
  assert.equal(posts.length, 1);
}

suite("a double click", (shop, arrive) => {
  it("retries a failure once", async () => {
    const ann = await arrive();
    const id = await shop.failOrder("one");
    shop.supplier.restock("/missing/one");
    await ann.open(`/failure?id=${id}`);
    await doubleClick(ann, "Save and retry");
    assert.equal(ann.address, `/job?id=${id}`);
    await shop.reaches(id, "succeeded");
    await shop.settled();
    assert.equal(shop.supplier.count("/missing/one"), 2);
  });

  it("retries all that match once, although they fail again", async () => {
    const ann = await arrive();
    await shop.failOrders("all", 5);
    await ann.open("/failed?q=missing/all");
    await doubleClick(ann, "Retry all that match");
    assert.deepEqual(ann.questions, ["Run 5 failed jobs again?"]);
    await ann.sees("Retried 5 jobs.");
    await waitFor("the retries", () => shop.supplier.count("/missing/all") >= 10);
    await shop.settled();
    assert.equal(shop.supplier.count("/missing/all"), 10);
    assert.equal((await shop.api("/actions")).items.length, 1);
  });

  it("cancels a job once, with no error", async () => {
    const ann = await arrive();
    const id = await shop.send("push-order", shop.order("/later"), { delay: "5d" });
    await ann.open(`/job?id=${id}`);
    await doubleClick(ann, "Cancel");
    assert.deepEqual(ann.questions, ["Cancel this job?"]);
    assert.match(await ann.notice.innerText(), /cancelled/);
    assert.deepEqual(await ann.timeline(), ["Accepted", "Cancelled"]);
  });

  it("runs a scheduled job once", async () => {
    const ann = await arrive();
    const id = await shop.send("push-order", shop.order("/early"), { delay: "5d" });
    await ann.open(`/job?id=${id}`);
    await doubleClick(ann, "Run now");
    await shop.reaches(id, "succeeded");
    await shop.settled();
    assert.equal(shop.supplier.count("/early"), 1);
  });

  it("fires a schedule once", async () => {
    const ann = await arrive();
    await ann.open("/scheduled?job=build-report");
    await doubleClick(ann, "Run now");
    await shop.settled();
    const fired = async () => (await shop.api("/jobs?job=build-report")).items;
    await waitFor("its end", async () => (await fired()).some(({ ended }) => ended));
    assert.equal((await fired()).length, 1);
    await ann.seesState("succeeded");
  });
});
