import assert from "node:assert/strict";
import { choose, drawn, folded, HOSTILE, numbersIn, pageTest, picture, sum } from "./support.js";

const ROW = 19;

/** The frame that the keyboard is on. */
async function frameOf(page) {
  const status = page.getByRole("status", { name: "Frame" });
  const name = await status.locator("strong").textContent();
  return { name: name.replace(" (inlined)", ""), weight: (await numbersIn(status))[1] };
}

/** Goes down the heaviest calls with the arrow keys, and checks each frame against `stacks`. */
async function assertHeaviestPath(page, stacks) {
  await page.locator(".flame").focus();
  await page.keyboard.press("0");
  for (let depth = 0; stacks.length > 0; depth++) {
    await page.keyboard.press("ArrowDown");
    const { name, weight } = await frameOf(page);
    if (depth > 0) stacks = stacks.filter(({ stack }) => stack[depth - 1] === name);
    assert.equal(weight, sum(stacks.map((it) => it.weight)), name);
    stacks = stacks.filter(({ stack }) => stack.length > depth);
  }
}

/** Each row's boxes, as they were last drawn. */
async function drawnRows(page) {
  const boxes = await page.evaluate(async () => {
    const canvas = document.querySelector(".flame canvas");
    const context = canvas.getContext("2d");
    const boxes = [];
    for (const method of ["fillRect", "roundRect"]) {
      context[method] = (x, y, width, height, ...rest) => {
        if (height === 18) boxes.push({ x, y, width });
        CanvasRenderingContext2D.prototype[method].call(context, x, y, width, height, ...rest);
      };
    }
    canvas.closest(".flame").dispatchEvent(new Event("scroll"));
    await new Promise((done) => requestAnimationFrame(done));
    return boxes;
  });
  const rows = [];
  for (const box of boxes) (rows[box.y / ROW] ??= []).push(box);
  return rows;
}

pageTest("frames weigh what the folded stacks do, in every form of the graph", async (open) => {
  const page = await open();
  const inverted = (stacks) => stacks.map((it) => ({ ...it, stack: [...it.stack].reverse() }));
  await choose(page, "Region", { label: HOSTILE });
  const region = `--region '${HOSTILE}'`;
  await assertHeaviestPath(page, folded(region));
  await page.getByRole("button", { name: "Inverted" }).click();
  await assertHeaviestPath(page, inverted(folded(region)));
  await page.getByRole("button", { name: "Inlined" }).click();
  await assertHeaviestPath(page, inverted(folded(`${region} --no-inline`)));
});

pageTest("a click zooms to a frame, which then fills the width", async (open) => {
  const page = await open();
  const before = await drawnRows(page);
  const depth = before.findIndex((row) => row[0].width < 0.9 * before[0][0].width);
  const box = await page.locator(".flame").boundingBox();
  await page.mouse.click(box.x + 20, box.y + depth * ROW + 8);
  const { name, weight } = await frameOf(page);
  assert.equal(name, HOSTILE);
  assert.equal(
    weight,
    sum(
      folded()
        .filter(({ stack }) => stack[depth - 1] === name)
        .map((it) => it.weight),
    ),
  );
  await drawn(page);
  assert.deepEqual((await drawnRows(page))[depth], [{ ...before[0][0], y: depth * ROW }]);
  await page.getByRole("button", { name: "Reset zoom" }).click();
  await drawn(page);
  assert.deepEqual(await drawnRows(page), before);
});

// KDAB/hotspot#747: filtering and then changing the metric drew the graph over itself.
pageTest("a filter and an event give one layout in either order", async (open) => {
  const filter = (page) => choose(page, "Thread", { index: 2 });
  const event = (page) => choose(page, "Event", { index: 1 });
  const pictures = [];
  for (const steps of [
    [filter, event],
    [event, filter],
  ]) {
    const page = await open();
    for (const step of steps) {
      const before = await picture(page, "flame");
      await step(page);
      assert.ok((await picture(page, "flame")) !== before);
    }
    pictures.push(await picture(page, "flame"));
    const rows = await drawnRows(page);
    assert.ok(rows.length > 4);
    rows.slice(1).forEach((row, above) =>
      row.forEach(({ x, width }, at) => {
        const holds = (parent) => parent.x <= x + 0.01 && x + width <= parent.x + parent.width + 1;
        assert.ok(rows[above].some(holds), "a frame lies within its parent");
        assert.ok(at === 0 || row[at - 1].x + row[at - 1].width <= x, "frames do not overlap");
      }),
    );
  }
  assert.ok(pictures[0] === pictures[1]);
});
