// Checks how a page looks, in light, in dark and on a phone. With SCREENSHOTS, it saves each.

const path = require("node:path");
const axe = require("axe-core");
const { DESK, PHONE } = require("./operator.cjs");

const LOOKS = /** @type {const} */ ([
  ["phone", "dark", PHONE],
  ["dark", "dark", DESK],
  ["light", "light", DESK],
]);

/**
 * Returns axe's serious findings, and says if the page is wider than the window.
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
async function audit(page, name) {
  await page.evaluate(axe.source);
  const found = [];
  for (const [look, colorScheme, viewport] of LOOKS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(viewport);
    if (process.env.SCREENSHOTS) {
      const file = `${name} ${look}`.replace(/\W+/g, "-");
      await page.screenshot({
        path: path.join(process.env.SCREENSHOTS, `${file}.png`),
        fullPage: true,
      });
    }
    // The phone has the dark colours too, so a dark desk is only for its picture.
    if (look === "dark") continue;
    /** @type {import("axe-core").Result[]} */
    const violations = await page.evaluate(
      `axe.run({ resultTypes: ["violations"], preload: false }).then((all) => all.violations)`,
    );
    for (const { id, impact, nodes } of violations) {
      if (impact === "serious" || impact === "critical")
        found.push(`${name}, ${look}: ${id} at ${nodes[0]?.html}`);
    }
    if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) {
      found.push(`${name}, ${look}: wider than the window`);
    }
  }
  return found;
}

module.exports = { audit };
