// The timeline: an overview, the lanes of the cores or threads, and the counter tracks.

import { NONE } from "../data/types";
import type { App } from "../model/app";
import type { Selection, TimeRange } from "../model/selection";
import { clamp } from "../model/sorted";
import { button, element, fill, Menu, onKeys, segments } from "../ui/dom";
import { duration, plural } from "../ui/format";
import type { Pen } from "../ui/pen";
import { StatusLine } from "../ui/tip";
import { type Arrangement, Arrangements } from "./arrangement";
import { type Hit, type Lane, laneHeight } from "./lane";
import { legend } from "./legend";
import { Links } from "./links";
import { followPointer, type Gestures } from "./pointer";
import { activityLane, lossLane } from "./samples";
import { axisLane, type Scene, Sheet } from "./sheet";
import { criticalPathLane, SpanStyle } from "./spans";
import { trackLane } from "./tracks";
import { Viewport } from "./viewport";

const TITLES_WIDTH = 176;
/** Leaves room for a scroll bar. */
const RIGHT_MARGIN = 16;
const HINT = "Drag to select time. Ctrl and the wheel zoom, Shift pans. Click a lane to select it.";
const LINK_CHOICES = ["All", "Critical path", "None"];

export class TimelineView implements Scene, Gestures {
  readonly node: HTMLElement;
  readonly view: Viewport;
  private readonly style: SpanStyle;
  private readonly arrangements: Arrangements;
  private readonly links: Links;
  private readonly overview = new Sheet("overview", "Overview", this);
  private readonly lanes = new Sheet("lanes", "Timeline", this);
  private readonly tracks = new Sheet("tracks", "Counter tracks", this);
  private readonly status = new StatusLine("Timeline status", HINT);
  private readonly legend = element("footer", "legend");
  private readonly leftOut = element("span", "remark");
  private readonly inView = element("span", "in-view");
  private isByCore: boolean;
  private linkChoice = "All";
  private dragged: TimeRange | null = null;

  constructor(private readonly app: App) {
    const { data } = app;
    this.view = new Viewport(data.duration);
    this.style = new SpanStyle(app);
    this.arrangements = new Arrangements(app, this.style);
    this.links = new Links(data, this.style);
    this.isByCore = this.arrangements.placesSpansOnCores;

    const axis = axisLane();
    this.overview.show([
      axis,
      activityLane(app),
      ...(data.losses.time.length > 0 ? [lossLane(app)] : []),
      ...(data.criticalPath.span.length > 0 ? [criticalPathLane(app, this.style)] : []),
    ]);
    this.overview.surface.node.tabIndex = -1;
    this.tracks.show(data.tracks.map(trackLane));
    this.tracks.surface.node.hidden = data.tracks.length === 0;
    this.lanes.overlay = (pen) => this.drawLinks(pen);
    this.arrange();

    const sheets = element("div", {}, ...this.sheets.map((sheet) => sheet.surface.node));
    const header = element(
      "header",
      {},
      element("h2", {}, "Timeline"),
      this.status.node,
      this.tools(),
    );
    const attributes = { class: "card timeline", "aria-label": "Time" };
    this.node = element("section", attributes, header, sheets, this.legend);
    new ResizeObserver(() => {
      this.view.left = Math.min(TITLES_WIDTH, Math.round(sheets.clientWidth / 4));
      this.view.right = Math.max(sheets.clientWidth - RIGHT_MARGIN, this.view.left + 1);
      this.moved();
    }).observe(sheets);
    followPointer(this.overview, this, laneHeight(axis));
    followPointer(this.lanes, this);
    followPointer(this.tracks, this);
    this.followKeys(sheets);
    app.selection.onChange(() => {
      const { current } = this.style;
      if (data.spans.name[current] !== this.selection().region) this.point(null);
      this.moved();
    });
  }

  selection(): Selection {
    return this.app.selection.current;
  }

  marked(): TimeRange | null {
    return this.dragged ?? this.selection().time;
  }

  moved(): void {
    fill(this.inView, duration(Math.round(this.view.length)));
    for (const sheet of this.sheets) sheet.surface.redraw();
  }

  drag(time: TimeRange, isDone: boolean): void {
    this.dragged = isDone ? null : time;
    if (isDone) this.app.selection.set({ time });
    this.moved();
  }

  pickLane({ picks }: Lane): void {
    if (picks) this.app.selection.toggle(...picks);
  }

  /** A span selects its region, and anything else lets go of that, or else of the time. */
  click(hit: Hit | null): void {
    const { selection, data } = this.app;
    if (hit?.span !== undefined) {
      this.point(hit);
      selection.set({ region: data.spans.name[hit.span] });
    } else {
      selection.set(this.selection().region === NONE ? { time: null } : { region: NONE });
    }
  }

  showSpan(span: number): void {
    const hit = this.style.hit(span);
    this.point(hit);
    if (hit.extent) this.view.frame(hit.extent, 1);
    const place = this.arrangement.place(span, this.app.data.spans.start[span]);
    if (place) this.lanes.reveal(place[0]);
    this.node.scrollIntoView({ block: "nearest" });
    this.moved();
  }

  private get sheets(): Sheet[] {
    return [this.overview, this.lanes, this.tracks];
  }

  private get arrangement(): Arrangement {
    return this.isByCore ? this.arrangements.byCore() : this.arrangements.byThread();
  }

  private point(hit: Hit | null): void {
    this.style.current = hit?.span ?? NONE;
    this.status.show(hit?.tip ?? null);
  }

  private arrange(): void {
    const { data } = this.app;
    this.lanes.show(this.arrangement.lanes);
    const lacksSwitches = this.isByCore && !this.arrangements.placesSpansOnCores;
    const advice = "Record with --switch-events to see the threads and regions on each core.";
    const remark = lacksSwitches && element("span", "remark", advice);
    fill(this.legend, ...legend(data, this.style.scale, this.isByCore), remark || this.leftOut);
    this.moved();
  }

  private drawLinks(pen: Pen): void {
    const { arrangement } = this;
    const place = (span: number, time: number): number | null => {
      const found = arrangement.place(span, time);
      return found && this.lanes.middleOf(...found);
    };
    const wantsAll = this.linkChoice === "All";
    const left = this.linkChoice === "None" ? 0 : this.links.draw(pen, this.view, place, wantsAll);
    const text = left > 0 ? `Zoom in to see ${plural(left, "more link")}` : "";
    if (this.leftOut.textContent !== text) fill(this.leftOut, text);
  }

  private tools(): HTMLElement {
    const { ratios, links } = this.app.data;
    const cores = this.app.pickableCores;
    const lanes = segments("Lanes", ["Cores", "Threads"], this.isByCore ? 0 : 1, (choice) => {
      this.isByCore = choice === 0;
      this.arrange();
    });
    const colourings = ["Name", ...ratios.map(({ name }) => name)];
    const colour = new Menu("Colour", [...colourings.entries()], (choice) => {
      this.style.colourBy(ratios[choice - 1]);
      this.arrange();
    });
    const arrows = new Menu("Links", [...LINK_CHOICES.entries()], (choice) => {
      this.linkChoice = LINK_CHOICES[choice];
      this.moved();
    });
    const zoom = (sign: string, label: string, act: () => void): HTMLElement =>
      button(sign, this.moving(act), { "aria-label": label, title: label });
    const zooms = element(
      "div",
      "segments",
      zoom("−", "Zoom out", () => this.view.zoom(2)),
      zoom("+", "Zoom in", () => this.view.zoom(0.5)),
      zoom("Fit", "Zoom to the selected time, or to everything", () => this.fit()),
    );
    return element(
      "div",
      "tools",
      ratios.length > 0 && colour.node,
      links.span.length > 0 && arrows.node,
      cores.length > 0 && lanes,
      zooms,
      this.inView,
    );
  }

  private fit(): void {
    this.view.frame(this.selection().time ?? [0, this.view.duration], 0.03);
  }

  private moving(act: () => void): () => void {
    return () => {
      act();
      this.moved();
    };
  }

  private followKeys(sheets: HTMLElement): void {
    const { view, lanes } = this;
    const zoomIn = this.moving(() => view.zoom(0.5));
    onKeys(sheets, {
      "+": zoomIn,
      "=": zoomIn,
      "-": this.moving(() => view.zoom(2)),
      "0": this.moving(() => view.show(0, view.duration)),
      z: this.moving(() => this.fit()),
      v: () => this.drag([Math.floor(view.from), Math.ceil(view.to)], true),
      ArrowLeft: this.moving(() => view.pan(-view.length / 10)),
      ArrowRight: this.moving(() => view.pan(view.length / 10)),
      n: () => this.stepOnPath(1),
      p: () => this.stepOnPath(-1),
    });
    onKeys(lanes.surface.node, {
      ArrowUp: () => this.stepLane(-1),
      ArrowDown: () => this.stepLane(1),
      Enter: () => lanes.cursor !== NONE && this.pickLane(lanes.lanes[lanes.cursor]),
    });
  }

  private stepLane(by: number): void {
    const { lanes } = this;
    if (lanes.lanes.length === 0) return;
    lanes.cursor = clamp(lanes.cursor + by, 0, lanes.lanes.length - 1);
    lanes.reveal(lanes.cursor);
    const { title, subtitle } = lanes.lanes[lanes.cursor];
    this.status.show({ title, facts: [["", subtitle?.() ?? ""]] });
  }

  private stepOnPath(by: number): void {
    const path = this.app.data.criticalPath.span;
    const step = this.style.step[this.style.current] ?? 0;
    if (path.length > 0) this.showSpan(path[clamp(step - 1 + by, 0, path.length - 1)]);
  }
}
