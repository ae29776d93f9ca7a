import assert from "node:assert/strict";
import {
  assertFunctionsAgree,
  choose,
  drawn,
  flagsOf,
  json,
  openTab,
  pageTest,
  picture,
  pointIn,
  rowsOf,
} from "./support.js";

const timeOf = async (page) =>
  (await flagsOf(page))
    .match(/--time (\S+),(\S+)/)
    .slice(1)
    .map((it) => Number(it.replace(".", "")));

async function timeInView(page) {
  await page.locator(".lanes").focus();
  await page.keyboard.press("v");
  return timeOf(page);
}

async function tipAt(page, ...place) {
  await page.mouse.move(...(await pointIn(page, ...place)));
  return page.getByRole("tooltip").innerText();
}

pageTest("the wheel zooms around the pointer, and Shift and a drag pan", async (open) => {
  const page = await open();
  const [from, to] = await timeInView(page);
  const near = (a, b) => assert.ok(Math.abs(a - b) < (to - from) / 500, `${a} is not ${b}`);
  await page.mouse.move(...(await pointIn(page, "lanes", 0.25, 10)));
  await page.keyboard.down("Control");
  await page.mouse.wheel(0, -100);
  await page.keyboard.up("Control");
  await drawn(page);
  const [start, end] = await timeInView(page);
  assert.ok(end - start < 0.8 * (to - from));
  near(start + (end - start) / 4, from + (to - from) / 4);
  await assertFunctionsAgree(page, await flagsOf(page));

  await page.keyboard.down("Shift");
  await page.mouse.down();
  await page.mouse.move(...(await pointIn(page, "lanes", 0.5, 10)));
  await page.mouse.up();
  await page.mouse.down();
  await page.mouse.move(...(await pointIn(page, "lanes", 0.4, 10)));
  await page.mouse.up();
  await page.keyboard.up("Shift");
  assert.ok((await timeInView(page))[0] > start);
});

pageTest("a span is drawn at its time, with its counts, and a click selects it", async (open) => {
  const page = await open();
  const step = json("regions").critical_path[2];
  await page.getByRole("button", { name: "Threads" }).click();
  await openTab(page, "Regions");
  await page.locator("table[aria-label='Critical path'] tbody tr").nth(2).click();
  const [from, to] = await timeInView(page);
  assert.ok(Math.abs(from + to - step.start_ns - step.end_ns) < 4, "it is in the middle");
  await page.keyboard.press("Escape");
  await drawn(page);
  // Under the axis and the chart of samples.
  const onPath = ["overview", 0.5, 80];
  assert.match(await tipAt(page, ...onPath), /^load\n[^]*page-faults\s+50\n[^]*step 3 of 40/);
  await page.mouse.click(...(await pointIn(page, ...onPath)));
  assert.equal(await flagsOf(page), "--region=load");
  // The counter track spreads those 50 faults over the span.
  const tracks = await page.locator(".tracks").boundingBox();
  const [, level] = (await tipAt(page, "tracks", 0.5, tracks.height - 54)).match(
    /^page-faults\/ms\s+Level\s+([\d.]+)/,
  );
  assert.ok(Math.abs((level * (step.end_ns - step.start_ns)) / 50e6 - 1) < 0.01, level);
});

pageTest("each way of drawing the lanes changes them, and so does dark mode", async (open) => {
  const page = await open();
  const pictures = new Set([await picture(page, "lanes")]);
  const changes = [
    () => page.getByRole("button", { name: "Threads" }).click(),
    () => choose(page, "Colour", { label: "page-faults/ms" }),
    () => choose(page, "Links", { label: "None" }),
    () => page.emulateMedia({ colorScheme: "dark" }),
  ];
  for (const change of changes) {
    await change();
    pictures.add(await picture(page, "lanes"));
  }
  assert.equal(pictures.size, changes.length + 1);
});

pageTest("the keyboard alone selects, zooms, searches and opens each view", async (open) => {
  const page = await open();
  const press = async (keys) => {
    for (const key of keys.split(" ")) await page.keyboard.press(key);
  };
  const tabTo = async (selector) => {
    const isThere = () => page.evaluate((it) => document.activeElement.matches(it), selector);
    for (let presses = 0; !(await isThere()); presses++) {
      assert.ok(presses < 40, `Tab never reaches ${selector}`);
      await press("Tab");
    }
  };
  await tabTo("[aria-label=Lanes] button:last-child");
  await press("Enter");
  await tabTo(".lanes");
  await press("+ ArrowRight v ArrowDown ArrowDown Enter");
  assert.match(await flagsOf(page), /^--time \S+ --tid \d+$/);
  await press("n n");
  assert.match(await page.getByLabel("Timeline status").textContent(), /step 2 of 40/);

  await tabTo(".flame");
  await press("ArrowDown ArrowDown ArrowDown Enter");
  const frame = await page.getByLabel("Frame", { exact: true }).locator("strong").textContent();
  await press("t");
  assert.equal(await page.locator("aside h3").textContent(), frame);
  await press("/");
  await page.keyboard.type("r1");
  await press("Backspace e c u r");
  assert.deepEqual(
    (await rowsOf(page, "Functions")).map(({ name }) => name),
    ["recurse"],
  );
  await press("Escape 3");
  await tabTo("table[aria-label=Regions] tr");
  await press("ArrowDown Enter");
  assert.match(await flagsOf(page), /--tid \d+ --region=/);
  await assertFunctionsAgree(page, await flagsOf(page));
  await press("Escape");
  assert.equal(await flagsOf(page), "");
});
