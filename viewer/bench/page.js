// Usage: node bench/page.js PAGE
// Times how long a page takes to open, to draw a frame while it pans, and to follow a selection.

import { statSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { launch } from "../test/browser.js";

const file = resolve(process.argv[2]);
const OPENINGS = 5;
const FRAMES = 120;

const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];
const print = (what, text) => console.log(`${what.padEnd(34)}${text}`);

/** The time, since navigation began, at which the next frame is on the screen. */
const painted = () =>
  new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));

/** The time from each frame to the next, which is never under the display's own 16.7 ms. */
async function pan(frames) {
  const canvas = document.querySelector(".lanes canvas");
  const times = [];
  for (let frame = 0; frame <= frames; frame++) {
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaX: frame < frames / 2 ? 7 : -7 }));
    await new Promise(requestAnimationFrame);
    times.push(performance.now());
  }
  return times.slice(1).map((time, at) => time - times[at]);
}

const browser = await launch();
const openings = [];
let page;
for (let round = 0; round < OPENINGS; round++) {
  await page?.close();
  page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  page.on("pageerror", (error) => {
    throw error;
  });
  await page.goto(pathToFileURL(file).href);
  await page.locator("main").waitFor();
  await page.evaluate(painted);
  openings.push(await page.evaluate(painted));
}
for (const tile of ["Samples", "Regions"]) {
  print(tile, await page.locator(`.tiles dt[title=${tile}] + dd`).textContent());
}
print("Page", `${(statSync(file).size / 1e6).toFixed(1)} MB`);
print(`Open, median of ${OPENINGS}`, `${(median(openings) / 1000).toFixed(2)} s`);

for (const lanes of ["Cores", "Threads"]) {
  await page.getByRole("button", { name: lanes }).click();
  for (const halvings of [1, 8, 14]) {
    await page.locator(".lanes").focus();
    for (const key of ["0", ..."+".repeat(halvings)]) await page.keyboard.press(key);
    const frames = (await page.evaluate(pan, FRAMES)).sort((a, b) => a - b);
    const [middle, slow] = [median(frames), frames[Math.floor(FRAMES * 0.95)]];
    print(
      `Frame, ${lanes}, zoom ${2 ** halvings}`,
      `${middle.toFixed(1)} ms, p95 ${slow.toFixed(1)} ms`,
    );
  }
}

const before = await page.evaluate(painted);
await page.getByRole("combobox", { name: "Region" }).selectOption({ index: 1 });
print("Select a region", `${((await page.evaluate(painted)) - before).toFixed(0)} ms`);
await browser.close();
