import { type CodeFunction, NONE } from "../data/types";
import type { App } from "../model/app";
import { type Colour, css, fade, fromHex, mix, NEUTRAL } from "../ui/colours";
import { button, element, exact, segments, swatch, toggle } from "../ui/dom";
import { amount, percent, whole } from "../ui/format";
import type { View } from "../ui/tabs";
import { theme } from "../ui/theme";
import type { Tip } from "../ui/tip";
import type { Search } from "../views/search";
import { CallFrame, frameKeys } from "./frames";
import { FlameGraph } from "./graph";
import { shortened } from "./names";

const SHADES = {
  Program: [fromHex("#f7cd74"), fromHex("#f4a26b")],
  Libraries: [fromHex("#a9dcb4"), fromHex("#7ccbb4")],
  Kernel: [fromHex("#a9cdf7"), fromHex("#9fb0f2")],
};
const PALE = fromHex("#f3ede4");
const FOUND = fromHex("#e88ff0");

/** The shade follows the name, so that a function looks the same wherever it is. */
function colourOf({ name, dso, isKernel, isNamed, isInlined }: CodeFunction): Colour {
  if (!isNamed || name === "[truncated]" || name === "[skipped]") return NEUTRAL;
  const isLibrary = /\.so(\.|$)|^\[/.test(dso);
  const [light, deep] = isKernel ? SHADES.Kernel : isLibrary ? SHADES.Libraries : SHADES.Program;
  let hash = 0;
  for (let at = 0; at < name.length; at++) hash = (hash * 31 + name.charCodeAt(at)) % 65521;
  const shade = mix(light, deep, (hash % 16) / 15);
  return isInlined ? mix(shade, PALE, 0.45) : shade;
}

export class FlameView implements View {
  readonly title = "Flame graph";
  readonly node: HTMLElement;
  readonly tools: HTMLElement[];
  private keys: number[];
  private readonly graph: FlameGraph<CallFrame>;
  private isInverted = false;
  private current = NONE;

  constructor(
    private readonly app: App,
    search: Search,
    showFunction: (index: number) => void,
  ) {
    const { functions } = app.data;
    this.keys = frameKeys(app.data, true);

    const colour = ({ key }: CallFrame): Colour => {
      const own = mix(key === NONE ? NEUTRAL : colourOf(functions[key]), theme().panel, 0.14);
      return !search.found ? own : search.found[key] ? FOUND : fade(own, 0.25);
    };
    const inspect = (): void => {
      if (this.current !== NONE) showFunction(this.current);
    };
    const details = button("Show in table", inspect);
    const reset = button("Reset zoom", () => this.graph.reset());
    this.graph = new FlameGraph(
      this.root(),
      {
        label: (frame, letters) => shortened(this.label(frame), letters),
        colour,
        describe: (frame) => this.describe(frame),
      },
      (frame) => {
        this.current = frame && functions[frame.key]?.isNamed ? frame.key : NONE;
        details.hidden = this.current === NONE;
        reset.hidden = !frame;
      },
      { t: inspect },
    );
    const order = segments("Order", ["Top down", "Inverted"], 0, (choice) => {
      this.isInverted = choice === 1;
      this.graph.reset();
      this.update();
    });
    const inlined = toggle("Inlined", true, (isOn) => {
      this.keys = frameKeys(app.data, isOn);
      this.graph.reset();
      this.update();
    });
    inlined.hidden = !functions.some(({ isInlined }) => isInlined);
    const legend = Object.entries(SHADES).map(([name, [, deep]]) =>
      element("span", {}, swatch(css(deep)), name),
    );
    this.tools = [details, reset, inlined, order, search.node];
    const remark = !inlined.hidden && element("span", "remark", "Paler frames are inlined");
    this.node = element("div", {}, this.graph.node, element("footer", "legend", ...legend, remark));
  }

  update(): void {
    this.graph.show(this.root());
  }

  private root(): CallFrame {
    return CallFrame.root(this.app.profile(), this.keys, this.isInverted);
  }

  private label({ key, weight }: CallFrame): string {
    if (key === NONE) return weight.samples > 0 ? "all" : "No samples are selected";
    const { name, dso, isNamed } = this.app.data.functions[key];
    return isNamed ? name : dso.startsWith("[") ? dso : `[${dso}]`;
  }

  private describe(frame: CallFrame): Tip {
    const { event, data } = this.app;
    const { samples, period } = frame.weight;
    const facts: Tip["facts"] = [
      ["Share", percent(period, this.app.profile().all.period)],
      ["Samples", exact(samples, whole(samples))],
      [event.name, exact(period, amount(period, event))],
    ];
    if (frame.key !== NONE) facts.push(["Binary", data.functions[frame.key].dso]);
    return { title: this.label(frame), facts };
  }
}
