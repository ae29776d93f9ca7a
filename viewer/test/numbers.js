// Whatever is selected, the tables give the numbers of `report` and `regions`.

import assert from "node:assert/strict";
import {
  assertFunctionsAgree,
  choose,
  corescope,
  dragOver,
  flagsOf,
  folded,
  HOSTILE,
  json,
  nameOf,
  numbersIn,
  openTab,
  pageTest,
  pointIn,
  report,
  rowsOf,
  selectedSamples,
  sum,
} from "./support.js";

const tidOf = (name) => json("regions --per-thread").regions.find(({ comm }) => comm === name).tid;

pageTest("the functions are those of report, for each event", async (open) => {
  const page = await open();
  assert.ok((await assertFunctionsAgree(page, "")) > 5);
  await choose(page, "Event", { index: 1 });
  await assertFunctionsAgree(page, "", 1);
  const touch = (await rowsOf(page, "Functions"))[0];
  assert.deepEqual([touch.name, touch.numbers[1]], ["touch", 1000]);
});

pageTest("time, thread, CPU and region filter the functions together", async (open) => {
  const page = await open();
  const tid = tidOf("plain");
  const steps = [
    () => dragOver(page, 0.2, 0.8),
    () => choose(page, "Thread", { label: `plain (${tid})` }),
    () => choose(page, "Region", { label: HOSTILE }),
  ];
  let before = await selectedSamples(page);
  for (const step of steps) {
    await step();
    await assertFunctionsAgree(page, await flagsOf(page));
    const now = await selectedSamples(page);
    assert.ok(now < before && now > 0, `${now} of ${before}`);
    before = now;
  }
  assert.match(await flagsOf(page), new RegExp(`^--time \\S+ --tid ${tid} --region=`));
  await page.mouse.click(...(await pointIn(page, "lanes", -0.05, 10)));
  assert.match(await flagsOf(page), /--cpu \d/);
  await assertFunctionsAgree(page, await flagsOf(page));
  await page.getByRole("button", { name: "Clear" }).click();
  await assertFunctionsAgree(page, "");
});

pageTest("export's own flags select as report's do", async (open) => {
  for (const flags of [
    `--tid ${tidOf("plain")} --time 10%-60%`,
    "--region inner --no-inline",
    "-c plain -S recurse",
  ]) {
    corescope(`export --format html -o part.html ${flags}`);
    const page = await open("part.html");
    assert.ok((await assertFunctionsAgree(page, flags)) > 0);
    assert.doesNotMatch(await page.getByRole("status", { name: "Selected" }).textContent(), /%/);
    assert.match(await page.getByLabel("Notes").textContent(), /part of the recording/);
  }
  corescope("export --format html -o part.html -e page-faults/period=1/");
  await assertFunctionsAgree(await open("part.html"), "", 1);
});

pageTest("callers, callees and lines count a recursive function once", async (open) => {
  const page = await open();
  await openTab(page, "Functions");
  await page
    .getByLabel("Functions", { exact: true })
    .getByTitle("recurse", { exact: true })
    .first()
    .click();
  const stacks = folded();
  const calling = (caller, callee) =>
    sum(
      stacks
        .filter(({ stack }) => `;${stack.join(";")};`.includes(`;${caller};${callee};`))
        .map(({ weight }) => weight),
    );
  const callers = await rowsOf(page, "Callers");
  assert.deepEqual(callers.map(({ name }) => name).sort(), [HOSTILE, "recurse", "round_of_chain"]);
  for (const { name, numbers } of callers) assert.equal(numbers[1], calling(name, "recurse"));
  const callees = await rowsOf(page, "Callees");
  assert.equal(
    callees.find(({ name }) => name === "spin (inlined)").numbers[1],
    calling("recurse", "spin"),
  );

  const lines = (await rowsOf(page, "Source lines")).map(({ name, numbers }) => [name, ...numbers]);
  const expected = report("", 0, "symbol,srcline")
    .filter(({ symbol }) => symbol === "recurse")
    .map(({ srcline, self, children }) => [
      srcline.split("/").slice(-2).join("/"),
      self.samples,
      self.period,
      children.samples,
      children.period,
    ]);
  assert.ok(expected.length > 1);
  assert.deepEqual(lines.sort(), expected.sort());
});

pageTest("a search counts each sample once, and narrows the table", async (open) => {
  const page = await open();
  await choose(page, "Region", { label: "inner" });
  await page.getByRole("searchbox").fill(" ReCurse ");
  const { children } = report("--region inner").find((entry) => nameOf(entry) === "recurse");
  assert.deepEqual(await numbersIn(page.getByLabel("Matches")), [children.samples]);
  await openTab(page, "Functions");
  assert.deepEqual(
    (await rowsOf(page, "Functions")).map(({ name }) => name),
    ["recurse"],
  );
});

pageTest("a heading sorts its table, and again in reverse", async (open) => {
  const page = await open();
  await openTab(page, "Functions");
  const heading = page
    .locator("table[aria-label=Functions]")
    .getByRole("button", { name: "Total" });
  for (const sign of [-1, 1]) {
    await heading.click();
    const totals = (await rowsOf(page, "Functions")).map(({ numbers }) => numbers[3]);
    assert.deepEqual(
      totals,
      [...totals].sort((a, b) => sign * (a - b)),
    );
  }
});

pageTest("the regions and their critical path are those of the regions command", async (open) => {
  const page = await open();
  await openTab(page, "Regions");
  const assertRows = async (expected) => {
    const times = ["time", "self", "min", "p50", "p90", "p99", "max"];
    const row = (it) => [
      it.name,
      it.calls,
      ...times.map((time) => it[`${time}_ns`]),
      ...Object.values(it.counts),
      ...Object.values(it.ratios),
    ];
    const shown = (await rowsOf(page, "Regions")).map(({ name, numbers }) => [name, ...numbers]);
    assert.deepEqual(shown, expected.map(row));
  };
  const all = json("regions");
  await assertRows(all.regions);
  const path = await rowsOf(page, "Critical path");
  assert.equal(path.length, 40);
  assert.deepEqual(
    path.map(({ name, numbers }) => [name, numbers[1], numbers.at(-1)]),
    all.critical_path.map((step) => [step.name, step.cpu, step.end_ns - step.start_ns]),
  );
  const tile = page.locator(".tiles > div", { hasText: "Critical path" });
  assert.deepEqual(await numbersIn(tile), [all.critical_path_ns]);

  const tid = tidOf("plain");
  await choose(page, "Thread", { label: `plain (${tid})` });
  await assertRows(json("regions --per-thread").regions.filter((row) => row.tid === tid));
  await page.locator("table[aria-label=Regions]").getByText("load").click();
  assert.equal(await flagsOf(page), `--tid ${tid} --region=load`);
});

pageTest("a recursive region counts once, and without its outer call too", async (open) => {
  corescope("run -o nest.data ./page nest");
  const page = await open("nest.html");
  await openTab(page, "Regions");
  const callsAndTime = async () => (await rowsOf(page, "Regions"))[0].numbers.slice(0, 2);
  const [sort] = json("regions -i nest.data").regions;
  assert.deepEqual(await callsAndTime(), [2, sort.max_ns]);
  await dragOver(page, 0.2, 0.8);
  assert.deepEqual(await callsAndTime(), [1, sort.min_ns]);
});

pageTest("no CPU can be picked where only regions have one", async (open) => {
  corescope("record -e cpu-clock --regions -o cpuless.data ./page chain");
  corescope("export --format html -i cpuless.data -o cpuless.html");
  const page = await open("cpuless.html");
  assert.ok((await selectedSamples(page)) > 0);
  assert.equal(await page.getByRole("combobox", { name: "CPU" }).count(), 0);
  assert.equal(await page.getByText("Cores", { exact: true }).count(), 0);
});

pageTest("the summary has run's counts, and every warning of report", async (open) => {
  const ran = JSON.parse(corescope("run --json -o counted.data true"));
  const counted = await open("counted.html");
  for (const { event, "counter-value": value } of ran.counts) {
    if (value.startsWith("<")) {
      assert.match(
        await counted.getByLabel("Summary").textContent(),
        new RegExp(`${event}.*: not`),
      );
    } else {
      const tile = counted.locator(`.tiles > div:has(dt[title="${event}"])`);
      assert.deepEqual(await numbersIn(tile), [Number(value)]);
    }
  }
  corescope("export --format html -i plain.data -o plain.html");
  const { warnings } = json("report -i plain.data");
  assert.match(warnings.join(), /truncated/);
  const page = await open("plain.html");
  assert.deepEqual(await page.locator(".warnings li").allTextContents(), warnings);
});
