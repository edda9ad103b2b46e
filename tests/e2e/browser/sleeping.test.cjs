// Finding a job that sleeps, reading its steps, and ending its wait.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { MARKUP } = require("./service.cjs");
const { suite } = require("./suite.cjs");

const DAY = 86_400_000;

suite("an operator with a sleeping job", (shop, arrive) => {
  it("finds it from the overview, sees what it waits for, and stops the wait", async () => {
    const ann = await arrive();
    const id = await shop.sendSleeper(
      [
        { once: ["reserve", [{ ask: `${shop.supplier.url}/reserved` }]] },
        { wait: { event: "paid", key: "1042", timeout: 5 * DAY } },
      ],
      [{ ask: `${shop.supplier.url}/reminded` }],
    );
    await ann.open("/");
    await ann.navigate(() => ann.page.getByRole("link", { name: /^1\s*Sleeping$/ }).click());
    assert.equal(ann.address, "/jobs?state=sleeping");
    await ann.follow(id);
    await ann.seesState("sleeping");
    assert.match(await ann.text(), /waits for the event paid with the key "1042"/);
    assert.deepEqual(await ann.steps(), [
      ["Step reserve", "done"],
      ["Wait for paid with the key 1042", "waiting"],
    ]);

    await ann.press("Stop waiting");
    await ann.seesState("succeeded");
    assert.deepEqual((await ann.steps())[1], ["Wait for paid with the key 1042", "timed-out"]);
    assert.deepEqual([shop.supplier.count("/reserved"), shop.supplier.count("/reminded")], [1, 1]);
  });

  it("cancels one that waits for a child, and so the child too", async () => {
    const ann = await arrive();
    const payloads = [[{ sleep: ["pack", DAY] }]];
    const id = await shop.sendSleeper([{ call: { name: "ship", job: "fulfil-order", payloads } }]);
    const [child] = (await shop.job(id)).steps[0].children.ids;
    await shop.reaches(child, "sleeping");
    await ann.open(`/job?id=${id}`);
    assert.equal(await ann.button("Stop waiting").count(), 0);
    await ann.press("Cancel");
    await ann.seesState("cancelled");
    assert.deepEqual(await ann.steps(), [["Call ship", "cancelled"]]);
    await ann.navigate(() => ann.page.locator("#steps").getByRole("link").click());
    assert.equal(ann.address, `/job?id=${child}`);
    await ann.seesState("cancelled");
  });

  it("sees markup in a step's name, an event's key and its payload as text", async () => {
    const ann = await arrive();
    const id = await shop.sendSleeper(
      [{ once: [MARKUP, []] }, { wait: { event: "noted", key: MARKUP } }],
      [{ sleep: [MARKUP, DAY] }],
    );
    const injected = ann.page.locator("#injected");
    await ann.open("/jobs?state=sleeping");
    await ann.sees("<b id=injected>");
    assert.equal(await injected.count(), 0);

    await ann.follow(id);
    await shop.api("/events", { event: "noted", key: MARKUP, payload: MARKUP });
    await ann.page.locator("#steps").getByText(`Sleep ${MARKUP}`).waitFor();
    assert.deepEqual(await ann.steps(), [
      [`Step ${MARKUP}`, "done"],
      [`Wait for noted with the key ${MARKUP}`, "done"],
      [`Sleep ${MARKUP}`, "waiting"],
    ]);
    assert.equal(await ann.page.locator("#steps pre").first().innerText(), JSON.stringify(MARKUP));
    assert.equal(await injected.count(), 0);
    await ann.press("Cancel");
    await ann.seesState("cancelled");
  });
});
