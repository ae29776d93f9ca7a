// The tests run in a folder of recordings that crates/cli/tests/cli/page.rs makes, with the command
// in $CORESCOPE.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch } from "./browser.js";

export const HOSTILE = "</script><img src=x>";

/** `words` are split by a shell, as they would be if pasted from the page. */
export function corescope(words) {
  const options = { encoding: "utf8", maxBuffer: 1 << 28, stdio: ["ignore", "pipe", "pipe"] };
  return execFileSync("sh", ["-c", `"$CORESCOPE" ${words}`], options);
}

export const json = (words) => JSON.parse(corescope(`${words} --json`));

/** The entries of one event, by dso and symbol. */
export function report(flags = "", event = 0, keys = "dso,symbol") {
  return json(`report --sort ${keys} ${flags}`).events[event]?.entries ?? [];
}

export function nameOf({ symbol, inlined, offset }) {
  return symbol === null ? offset : inlined ? `${symbol} (inlined)` : symbol;
}

/** Each stack's functions, outermost first, and its weight. */
export function folded(flags = "") {
  const lines = corescope(`export --format folded ${flags}`).split("\n").filter(Boolean);
  return lines.map((line) => {
    const [, stack, weight] = line.match(/^(.*) (\d+)$/);
    return { stack: stack.split(";").slice(1), weight: Number(weight) };
  });
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);

let browser;
before(async () => (browser = await launch()));
after(() => browser.close());

/** A test that also fails if a page logs anything, or asks for anything but itself. */
export function pageTest(title, options, body) {
  test(title, body ? options : {}, async () => {
    const context = await browser.newContext({ viewport: { width: 1400, height: 1300 } });
    context.setDefaultTimeout(120_000);
    const faults = [];
    const open = async (file = "perf.html") => {
      const page = await context.newPage();
      const url = pathToFileURL(resolve(file)).href;
      page.on("console", (message) => faults.push(`${file}: ${message.text()}`));
      page.on("pageerror", (error) => faults.push(`${file}: ${error.stack}`));
      page.on("request", (request) => request.url() === url || faults.push(request.url()));
      await page.goto(url);
      await page.locator("main, .splash:has-text('cannot')").waitFor();
      await drawn(page);
      return page;
    };
    try {
      await (body ?? options)(open, faults);
      assert.deepEqual(faults, []);
    } finally {
      await context.close();
    }
  });
}

export const drawn = (page) =>
  page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );

export const openTab = (page, name) => page.getByRole("tab", { name }).click();

export const choose = (page, menu, choice) =>
  page.getByRole("combobox", { name: menu, exact: true }).selectOption(choice);

/** The flags that the page says its selection stands for. */
export const flagsOf = (page) => page.locator(".selection code").textContent();

/** The exact numbers inside an element. */
export const numbersIn = (locator) =>
  locator.evaluate((node) => [...node.querySelectorAll("data")].map((data) => Number(data.value)));

export const selectedSamples = async (page) =>
  (await numbersIn(page.getByRole("status", { name: "Selected" })))[0];

/** For each row: the text of its name, of its other text, and its exact numbers. */
export async function rowsOf(page, label) {
  const table = page.locator(`.table:has(> table[aria-label="${label}"])`);
  const more = table.getByRole("button", { name: "Show more" });
  while (await more.count()) await more.click();
  return table.locator("tbody tr").evaluateAll((rows) =>
    rows.map((row) => ({
      name: row.querySelector(".name").textContent,
      text: row.querySelector(".text")?.textContent,
      numbers: [...row.querySelectorAll("data")].map((data) => Number(data.value)),
    })),
  );
}

export async function picture(page, surface) {
  await drawn(page);
  return page.locator(`.${surface} canvas`).evaluate((canvas) => canvas.toDataURL());
}

/** The point at this share of the time in view, so far below the top of a surface. */
export async function pointIn(page, surface, share, y) {
  const box = await page.locator(`.${surface}`).boundingBox();
  return [box.x + 176 + share * (box.width - 192), box.y + y];
}

export async function dragOver(page, from, to) {
  await page.mouse.move(...(await pointIn(page, "lanes", from, 10)));
  await page.mouse.down();
  await page.mouse.move(...(await pointIn(page, "lanes", to, 10)), { steps: 3 });
  await page.mouse.up();
}

/** Compares the whole table of functions with `report`'s. */
export async function assertFunctionsAgree(page, flags, event = 0) {
  await openTab(page, "Functions");
  const shown = (await rowsOf(page, "Functions")).map((it) => [it.name, it.text, ...it.numbers]);
  const entries = report(flags, event);
  const expected = entries.map((entry) => {
    const { self, children = self } = entry;
    return [nameOf(entry), entry.dso, self.samples, self.period, children.samples, children.period];
  });
  assert.deepEqual(shown.map(String).sort(), expected.map(String).sort(), flags);
  assert.equal(await selectedSamples(page), sum(entries.map(({ self }) => self.samples)));
  return entries.length;
}
