// The dashboard takes up a changed config, and never changes a job's type unasked.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");
const { waitFor } = require("./wait.cjs");

suite("a changed config", (shop, arrive) => {
  /**
   * Renames a job type, and waits until the dashboard shows that.
   * @param {import("./operator.cjs").Operator} operator
   * @param {string} from
   * @param {string} to
   */
  async function rename(operator, from, to) {
    shop.editConfig(`${from} = {`, `${to} = {`);
    await waitFor(`the job type ${to}`, async () => {
      await operator.open("/types");
      return operator.link(to).count();
    });
    assert.equal(await operator.link(from).count(), 0);
  }

  it("lets a new job type's failure be retried as what it is", async () => {
    const ann = await arrive();
    await rename(ann, "charge-card", "take-payment");
    const id = await shop.failed(await shop.send("take-payment", { do: "permanent" }));
    await ann.open(`/failure?id=${id}`);
    assert.equal(await ann.page.getByRole("combobox").count(), 0);
    await ann.payload.fill('{"do": "ok"}');
    await ann.press("Save and retry");
    assert.equal((await shop.reaches(id, "succeeded")).job, "take-payment");
  });

  it("makes the operator choose a type for a failure whose own has gone", async () => {
    const ann = await arrive();
    const id = await shop.failOrder("orphan");
    shop.supplier.restock("/missing/orphan");
    await rename(ann, "push-order", "place-order");
    await ann.open(`/failure?id=${id}`);
    await ann.press("Save and retry");
    assert.match(await ann.page.getByRole("alert").innerText(), /push-order/);
    assert.equal((await shop.job(id)).state, "failed");

    await ann.page.getByRole("combobox").selectOption("place-order");
    await ann.press("Save and retry");
    assert.equal((await shop.reaches(id, "succeeded")).job, "place-order");
  });

  it("is passed over while it is broken", async () => {
    const ann = await arrive();
    const from = shop.log.length;
    shop.editConfig("[jobs]", "[jbos]");
    // The worker and the dashboard each report it.
    await waitFor("both refusals", () => shop.log.slice(from).match(/WARN|ERROR/g)?.[1]);
    await ann.open("/types");
    await ann.link("sync-price").waitFor();
    shop.editConfig("[jbos]", "[jobs]");
    await rename(ann, "sync-price", "copy-price");
  });
});
