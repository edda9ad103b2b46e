// One person at the dashboard: a page in a browser profile of its own, with its own cookies.

const assert = require("node:assert/strict");
const fs = require("node:fs");
const { PATIENCE } = require("./wait.cjs");

const DESK = { width: 1200, height: 800 };
const PHONE = { width: 360, height: 740 };

class Operator {
  /**
   * Script errors, and whatever the content security policy has refused.
   * @type {string[]}
   */
  complaints = [];
  /**
   * What the page has asked to have confirmed.
   * @type {string[]}
   */
  questions = [];
  /** The answer to those questions. */
  agrees = true;

  /**
   * @param {import("playwright-core").Page} page
   * @param {{ url: string }} shop
   */
  constructor(page, shop) {
    this.page = page;
    this.shop = shop;
  }

  /**
   * @param {import("playwright-core").Browser} browser
   * @param {{ url: string }} shop
   * @param {import("playwright-core").BrowserContextOptions} [options]
   */
  static async arrive(browser, shop, options) {
    const page = await browser.newPage({ viewport: DESK, locale: "en-GB", ...options });
    const operator = new Operator(page, shop);
    page.setDefaultTimeout(PATIENCE);
    page.on("dialog", (dialog) => {
      operator.questions.push(dialog.message());
      return operator.agrees ? dialog.accept() : dialog.dismiss();
    });
    const complain = (/** @type {string} */ text) => operator.complaints.push(text);
    page.on("pageerror", (error) => complain(error.message));
    await page.exposeFunction("complain", complain);
    await page.addInitScript(
      `addEventListener("securitypolicyviolation", (event) => complain(event.violatedDirective + " at " + location))`,
    );
    return operator;
  }

  /**
   * @param {string} address
   * @param {number} [status]
   */
  async open(address, status = 200) {
    const response = await this.page.goto(this.shop.url + address);
    assert.equal(response?.status(), status, address);
  }

  /** The path and query of the page that is open. */
  get address() {
    return this.page.url().slice(this.shop.url.length);
  }

  /** @param {string} name */
  button(name) {
    return this.page.getByRole("button", { name, exact: true });
  }

  /** @param {string} name */
  link(name) {
    return this.page.getByRole("link", { name, exact: true });
  }

  /** @param {string} table */
  rows(table) {
    return this.page.getByRole("region", { name: table, exact: true }).locator("tbody tr");
  }

  /**
   * @param {string} table
   * @param {string} text
   */
  row(table, text) {
    return this.rows(table).filter({ hasText: text });
  }

  get payload() {
    return this.page.locator("textarea#payload");
  }

  /** What the last action said. */
  get notice() {
    return this.page.locator("#notice");
  }

  /** The headings in a job's timeline. */
  timeline() {
    return this.page.locator(".timeline:not(#steps) strong").allInnerTexts();
  }

  /** The heading and the state of each of a job's steps. */
  async steps() {
    const names = await this.page.locator("#steps strong").allInnerTexts();
    const states = await this.page.locator("#steps .tag").allInnerTexts();
    return names.map((name, index) => [name, states[index]]);
  }

  text() {
    return this.page.locator("main").innerText();
  }

  /**
   * Waits for text, with no reload.
   * @param {string | RegExp} text
   */
  sees(text) {
    return this.page.locator("main").getByText(text).first().waitFor();
  }

  /**
   * Waits, with no reload, until a job's page shows it in `state`.
   * @param {string} state
   */
  seesState(state) {
    return this.page.locator("#state").getByText(state, { exact: true }).waitFor();
  }

  /**
   * Does what leads to another page, waits for that, and returns its status.
   * @param {() => Promise<unknown>} act
   */
  async navigate(act) {
    const [response] = await Promise.all([this.page.waitForNavigation(), act()]);
    return response?.status();
  }

  /**
   * Clicks a button, waits for the page that it leads to, and returns its status.
   * @param {string} name
   * @param {import("playwright-core").Locator} [within]
   */
  press(name, within = this.page.locator("main")) {
    return this.navigate(() => within.getByRole("button", { name, exact: true }).click());
  }

  /** @param {string} name */
  follow(name) {
    return this.navigate(() => this.link(name).click());
  }

  /**
   * Uses the search box that every page has.
   * @param {string} text
   */
  async find(text) {
    const box = this.page.getByRole("searchbox", { name: "Find a job" });
    await box.fill(text);
    await this.navigate(() => box.press("Enter"));
  }

  /** @param {string} name */
  async download(name) {
    const [file] = await Promise.all([this.page.waitForEvent("download"), this.link(name).click()]);
    return { name: file.suggestedFilename(), text: fs.readFileSync(await file.path(), "utf8") };
  }
}

module.exports = { DESK, Operator, PHONE };
