// Hostile names, other recorders' files, and damage.

import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import {
  assertFunctionsAgree,
  choose,
  corescope,
  HOSTILE,
  json,
  openTab,
  pageTest,
  rowsOf,
  selectedSamples,
} from "./support.js";

const corpus = process.env.CORESCOPE_TEST_CORPUS;

pageTest("a region, a symbol and a thread with markup in their names stay text", async (open) => {
  const page = await open();
  await choose(page, "Region", { label: HOSTILE });
  await page.getByRole("searchbox").fill(HOSTILE);
  for (const table of ["Functions", "Regions"]) {
    await openTab(page, table);
    assert.ok((await rowsOf(page, table)).some(({ name }) => name === HOSTILE));
    assert.equal(await page.locator("img").count(), 0);
  }
  assert.match(await page.getByLabel("Thread", { exact: true }).textContent(), /<img src=x> \(/);
  assert.ok(!readFileSync("perf.html", "utf8").includes("<img"));
});

pageTest(
  "the page's policy forbids markup from strings, and all that is not its own",
  async (open, faults) => {
    const page = await open();
    const policy = await page.locator("meta[http-equiv]").getAttribute("content");
    assert.match(
      policy,
      /^default-src 'none'; script-src 'sha256-[^ ]+'; style-src 'sha256-[^ ]+';/,
    );
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = "<b>")),
      /TrustedHTML/,
    );
    faults.length = 0;
  },
);

pageTest("a recording without times has no timeline, and the rest", async (open) => {
  corescope("export --format html -i timeless.data -o timeless.html");
  const page = await open("timeless.html");
  assert.equal(await page.locator(".timeline").count(), 0);
  assert.equal(await assertFunctionsAgree(page, "-i timeless.data"), 1);
});

pageTest("the calls of a hardware trace are spans, measured in instructions", async (open) => {
  corescope("export --format html -i traced/perf.data --symfs traced/symfs --itrace=i1g -o t.html");
  const page = await open("t.html");
  assert.match(await page.textContent(".timeline"), /13 instr\./);
  await openTab(page, "Calls");
  const row = (await rowsOf(page, "Calls")).find(({ name }) => name === "leaf");
  // Two calls of two instructions each.
  assert.deepEqual(row.numbers.slice(0, 3), [2, 4, 4]);
  await choose(page, "Call", { label: "leaf" });
  assert.equal(await selectedSamples(page), 12);
});

pageTest("a selection of nothing opens", async (open) => {
  corescope("export --format html --tid 0 -o empty.html");
  assert.equal(await assertFunctionsAgree(await open("empty.html"), "--tid 0"), 0);
});

pageTest("a page that is cut short says so", async (open, faults) => {
  writeFileSync("cut.html", readFileSync("perf.html").subarray(0, -2000));
  assert.match(await (await open("cut.html")).textContent(".splash"), /export it again/);
  faults.length = 0;
});

pageTest("public recordings open with report's samples", { skip: !corpus }, async (open) => {
  const files = readdirSync(corpus).filter((name) => name.endsWith(".data"));
  const some = files.sort().filter((_, at) => at % 5 === 0);
  assert.ok(some.length > 5);
  for (const name of some) {
    const input = `-f -i '${corpus}/${name}' --symfs .`;
    corescope(`export --format html ${input} -o public.html`);
    const page = await open("public.html");
    const [first] = json(`report --no-group --no-branch-stack --sort comm ${input}`).events;
    assert.equal(await selectedSamples(page), first?.samples ?? 0, name);
    await openTab(page, "Functions");
    await openTab(page, "About");
    await page.close();
  }
});
