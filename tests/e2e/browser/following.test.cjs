// Pages that are left open follow what happens, from a project's first job on.

const assert = require("node:assert/strict");
const { once } = require("node:events");
const { it } = require("node:test");
const { suite } = require("./suite.cjs");

suite(
  "an open page",
  (shop, arrive) => {
    it("follows a job from waiting, through its progress, to its result", async () => {
      const [ann, bob] = [await arrive(), await arrive()];
      const id = await shop.sendImport("/held/first");
      await bob.open("/");
      await bob.sees("No worker is running, with 1 job due");
      assert.doesNotMatch(await bob.text(), /All is well/);
      if (shop.backend === "aws") {
        await ann.open(`/job?id=${id}`, 404);
        await ann.sees("a job that no worker has received yet");
      } else {
        await ann.open(`/job?id=${id}`);
        await ann.seesState("waiting");
        await ann.sees(/no worker/i);
      }

      await shop.run("pause", "import-stock");
      await shop.startWorker();
      await ann.seesState("waiting");
      await ann.sees(/paused/);
      await bob.open("/types");
      await bob.press("Resume", bob.row("Job types", "import-stock"));
      assert.equal(bob.address, "/types");

      await ann.seesState("running");
      await ann.page.locator('progress[value="3"][max="10"]').waitFor();
      await bob.open("/workers");
      await bob.link(id).waitFor();

      shop.supplier.release("/held/first", "all 10 shelves counted");
      await ann.seesState("succeeded");
      await ann.sees("all 10 shelves counted");
      assert.deepEqual(await ann.timeline(), ["Accepted", "Attempt 1 succeeded"]);
    });

    it("shows a failure on the overview", async () => {
      const ann = await arrive();
      await shop.startWorker();
      await shop.send("push-order", shop.order("/orders/1"));
      await ann.open("/");
      await ann.sees("All is well.");
      await shop.failOrder("1");
      await ann.sees("1 job has failed");
      assert.doesNotMatch(await ann.text(), /All is well/);
    });

    it("says when the dashboard has stopped answering", async () => {
      const ann = await arrive();
      const server = await shop.serve("dashboard");
      await ann.open("/");
      assert.doesNotMatch(await ann.text(), /does not answer/);
      server.kill();
      await once(server, "exit");
      await ann.sees("The dashboard does not answer.");
    });
  },
  (shop) => shop.serve("dashboard"),
);
