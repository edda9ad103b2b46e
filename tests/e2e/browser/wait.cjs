// Tests wait for a condition, never for a time.

const { setTimeout: sleep } = require("node:timers/promises");

/** PATIENCE_MS makes a test that is known to fail do so sooner. */
const PATIENCE = Number(process.env.PATIENCE_MS ?? 60_000);

/**
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} condition
 * @returns {Promise<NonNullable<T>>}
 */
async function waitFor(what, condition) {
  const deadline = Date.now() + PATIENCE;
  while (Date.now() < deadline) {
    const found = await condition();
    if (found) return found;
    await sleep(50);
  }
  throw new Error(`waited ${PATIENCE} ms for ${what}`);
}

module.exports = { PATIENCE, waitFor };
