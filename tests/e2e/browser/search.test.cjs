// Finding a job by its id, or by what is in its payload.

const assert = require("node:assert/strict");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");

/** As PHP and Python write JSON: `ü` is an escape. */
const ESCAPED_NAME = String.raw`"name":"M\u00fcller"`;

suite("a search", (shop, arrive) => {
  /**
   * Sends a payload byte for byte.
   * @param {string} text
   * @param {string[]} options
   * @returns {Promise<string>}
   */
  const sendText = async (text, ...options) =>
    (await shop.run("send", "export-ledger", text, ...options))[0].id;

  /** @param {import("./operator.cjs").Operator} operator */
  const listed = async (operator) =>
    (await operator.rows("Jobs").getByRole("link").allInnerTexts()).sort();

  it("leads from an id to its job", async () => {
    const ann = await arrive();
    const id = await shop.send("export-ledger", { month: "May" });
    await shop.reaches(id, "succeeded");
    await ann.open("/alerts");
    await ann.find(` ${id} `);
    assert.equal(ann.address, `/job?id=${id}`);
    await ann.sees('"month": "May"');
  });

  it("reads a payload's values, however they are escaped and in any state", async () => {
    const ann = await arrive();
    const succeeded = await sendText(`{${ESCAPED_NAME}}`);
    const failed = await sendText(`{${ESCAPED_NAME},"do":"permanent"}`);
    const scheduled = await sendText(`{${ESCAPED_NAME}}`, "--delay", "5d");
    const other = await sendText(`{"name":"Miller","do":"permanent"}`);
    await Promise.all([shop.reaches(succeeded, "succeeded"), shop.failed(failed)]);
    await shop.failed(other);

    await ann.open("/");
    for (const text of ["Müller", "müller", "name=Müller"]) {
      await ann.find(text);
      assert.deepEqual(await listed(ann), [succeeded, failed, scheduled].sort(), text);
    }
    await ann.navigate(() => ann.page.getByLabel("State").getByText("Failed").click());
    assert.deepEqual(await listed(ann), [failed]);

    for (const [address, field, table] of [
      ["/failed", "In the error, the payload or the id", "Failed jobs"],
      ["/scheduled", "Text", "Delayed jobs"],
    ]) {
      await ann.open(address);
      await ann.page.getByRole("searchbox", { name: field }).fill("Müller");
      await ann.press("Search");
      assert.equal(await ann.rows(table).count(), 1, address);
    }
  });

  it("shows an escaped letter as the letter", async () => {
    const ann = await arrive();
    const payload = String.raw`{"city":"K\u00f6ln","do":"permanent"}`;
    const id = await shop.failed(await sendText(payload));
    await sendText(payload, "--delay", "5d");
    for (const address of ["/jobs", "/failed", "/scheduled", `/job?id=${id}`]) {
      await ann.open(address);
      assert.match(await ann.text(), /Köln/, address);
    }
  });

  it("takes a field's whole value", async () => {
    const ann = await arrive();
    const ids = await Promise.all(
      [{ order: 1042 }, { order: 10420 }, { invoice: 1042 }].map((payload) =>
        shop.send("export-ledger", payload, { delay: "5d" }),
      ),
    );
    await ann.open("/");
    await ann.find("order=1042");
    assert.deepEqual(await listed(ann), [ids[0]]);
  });

  it("says when nothing matches", async () => {
    const ann = await arrive();
    await ann.open("/");
    await ann.find("nobody & nothing?");
    await ann.sees("Nothing matches");
    const field = ann.page.getByRole("searchbox", { name: "Text" });
    assert.equal(await field.inputValue(), "nobody & nothing?");
  });

  it("pages through every match once", async () => {
    const ann = await arrive();
    const payloads = Array.from({ length: 60 }, (_, n) => ({ paged: n }));
    await shop.sendMany("export-ledger", payloads, "--delay", "5d");
    await shop.send("export-ledger", { other: true }, { delay: "5d" });
    await ann.open("/jobs?text=paged");
    const first = await listed(ann);
    await ann.follow("Older");
    const all = [...first, ...(await listed(ann))];
    assert.deepEqual([all.length, new Set(all).size], [60, 60]);
  });
});
