// How the recording was made, and how to use the page.

import type { Data } from "../data/types";
import { element } from "../ui/dom";
import { plural, whole } from "../ui/format";
import type { View } from "../ui/tabs";
import { factList, type Tip } from "../ui/tip";

const KEYS: Record<string, [keys: string, meaning: string][]> = {
  "Keys: anywhere": [
    ["1 2 3 4", "Open a tab"],
    ["/", "Search functions"],
    ["Esc", "Clear the selection"],
  ],
  "Keys: timeline": [
    ["+ - 0", "Zoom in, out, or to everything"],
    ["← →", "Pan"],
    ["↑ ↓ Enter", "Choose a lane, and select it"],
    ["V Z", "Select the time in view; zoom to the selected time"],
    ["N P", "Next and previous step of the critical path"],
  ],
  "Keys: flame graph": [
    ["← ↑ → ↓", "Move between frames"],
    ["Enter Backspace 0", "Zoom in, out, or to everything"],
    ["T", "Show the function in the table"],
  ],
};

function recordingFacts({ header, events }: Data): Tip["facts"] {
  const sampling = header.events.flatMap(({ name, frequency, period }, event): Tip["facts"] => {
    const { samples, hasStacks } = events[event];
    const rate = frequency ? `${whole(frequency)} a second` : `one in ${whole(period ?? 1)}`;
    const stacks = hasStacks ? "with stacks" : "without stacks";
    return samples > 0 ? [[name, `${plural(samples, "sample")}, ${rate}, ${stacks}`]] : [];
  });
  const facts: Tip["facts"] = [
    ["Command", header.command_line?.join(" ") ?? null],
    ["Recorder", header.recorder_version],
    ["Host", header.hostname],
    ["Kernel", header.os_release],
    ["Architecture", header.arch],
    ["Processor", header.cpu],
    ...sampling,
  ];
  return facts.filter(([, value]) => value);
}

export function aboutView(data: Data): View {
  const part = (title: string, list: HTMLElement): HTMLElement =>
    element("section", {}, element("h3", {}, title), list);
  const keyList = (keys: [string, string][]): HTMLElement => {
    const pairs = keys.flatMap(([names, meaning]) => [
      element("dt", {}, ...names.split(" ").map((name) => element("kbd", {}, name))),
      element("dd", {}, meaning),
    ]);
    return element("dl", {}, ...pairs);
  };
  const keys = Object.entries(KEYS).map(([title, keys]) => part(title, keyList(keys)));
  const recording = part("Recording", factList(recordingFacts(data)));
  const node = element("div", "about", recording, element("div", {}, ...keys));
  return { title: "About", node, update: () => undefined };
}
