import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** The Chromium on PATH. Playwright's own flags keep it off the network. */
export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" });
  return chromium.launch({ executablePath: executablePath.trim(), args: ["--disable-gpu"] });
}
