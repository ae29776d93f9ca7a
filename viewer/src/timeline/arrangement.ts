// The lanes by thread and by core, and where in them a span is.

import { NONE } from "../data/types";
import type { App } from "../model/app";
import { spanEnd } from "../model/regions";
import { countBelow, lazy, rowsByValue } from "../model/sorted";
import { percent } from "../ui/format";
import { IntervalBand, Intervals } from "./intervals";
import type { Band, Lane } from "./lane";
import { sampleBand } from "./samples";
import { SPAN_HEIGHT, type SpanStyle } from "./spans";
import { occupancyBand, stateBand, stayEnd } from "./stays";

/** Every switch cuts each open span in two, so a core's lane leaves out the deeply nested. */
const MOST_CORE_ROWS = 8;
const THIN = 7;

export interface Arrangement {
  lanes: Lane[];
  /** The lane and the band that show a span at this time. */
  place(span: number, time: number): [lane: number, band: number] | null;
}

function row(rows: Intervals[], index: number): Intervals {
  while (rows.length <= index) rows.push(new Intervals());
  return rows[index];
}

function busyShare(app: App, stays: number[]): string {
  const { duration } = app.data;
  const within = (stay: number): number =>
    Math.min(stayEnd(app, stay), duration) - Math.max(app.data.stays.start[stay], 0);
  const time = stays.reduce((sum, stay) => sum + within(stay), 0);
  return percent(time, duration);
}

export class Arrangements {
  readonly byThread = lazy(() => this.threadLanes());
  readonly byCore = lazy(() => this.coreLanes());
  /** For each thread. */
  private readonly rows: Intervals[][];
  private readonly stays: number[][];

  constructor(
    private readonly app: App,
    private readonly style: SpanStyle,
  ) {
    const { data } = app;
    const { start, thread } = data.spans;
    this.rows = data.threads.map(() => []);
    for (let span = 0; span < start.length; span++) {
      row(this.rows[thread[span]], data.spans.row[span]).add(
        start[span],
        spanEnd(data, span),
        span,
      );
    }
    this.stays = rowsByValue(data.stays.thread, data.threads.length);
  }

  /** Without context switches, nothing tells which core a span was on. */
  get placesSpansOnCores(): boolean {
    return this.app.data.stays.core.some((core) => core !== NONE);
  }

  private bands(first: Band | false, rows: Intervals[], samples: () => number[]): Band[] {
    const spans = rows.map((intervals) => new IntervalBand(SPAN_HEIGHT, intervals, this.style));
    const bands = first ? [first, ...spans] : spans;
    return [...bands, sampleBand(this.app, samples, bands.length > 0 ? THIN + 1 : 26)];
  }

  private threadLanes(): Arrangement {
    const { app } = this;
    const { threads, samples, spans } = app.data;
    const sampled = lazy(() => rowsByValue(samples.thread, threads.length));
    const lanes = threads.map(({ name, tid }, thread): Lane => {
      const [stays, rows] = [this.stays[thread], this.rows[thread]];
      const states = stays.length > 0 && stateBand(app, stays, rows.length ? THIN : SPAN_HEIGHT);
      const subtitle = states ? `${tid} · ${busyShare(app, stays)} running` : String(tid);
      return {
        title: name,
        subtitle: () => subtitle,
        bands: this.bands(states, rows, () => sampled()[thread]),
        picks: ["thread", thread],
      };
    });
    const place: Arrangement["place"] = (span) => {
      const thread = spans.thread[span];
      return [thread, spans.row[span] + (this.stays[thread].length > 0 ? 1 : 0)];
    };
    return { lanes, place };
  }

  private coreLanes(): Arrangement {
    const { app } = this;
    const { cores, samples, spans, stays } = app.data;
    const sampled = lazy(() => rowsByValue(samples.core, cores.length));
    const lanes = rowsByValue(stays.core, cores.length).map((here, core): Lane => {
      const rows = this.pieces(here);
      const occupancy =
        here.length > 0 && occupancyBand(app, here, rows.length ? THIN : SPAN_HEIGHT);
      const subtitle = occupancy ? `${busyShare(app, here)} in use` : "";
      return {
        title: `CPU ${cores[core]}`,
        subtitle: () => subtitle,
        bands: this.bands(occupancy, rows, () => sampled()[core]),
        picks: ["core", core],
      };
    });
    const ends = this.stays.map((own) => lazy(() => own.map((stay) => stayEnd(app, stay))));
    const place: Arrangement["place"] = (span, time) => {
      const thread = spans.thread[span];
      const core = stays.core[this.stays[thread][countBelow(ends[thread](), time)]] ?? NONE;
      const band = spans.row[span] + 1;
      return core !== NONE && band < lanes[core].bands.length - 1 ? [core, band] : null;
    };
    return { lanes, place };
  }

  /** The parts of spans that ran during these stays. */
  private pieces(stays: number[]): Intervals[] {
    const pieces: Intervals[] = [];
    for (const stay of stays) {
      const [from, to] = [this.app.data.stays.start[stay], stayEnd(this.app, stay)];
      const rows = this.rows[this.app.data.stays.thread[stay]];
      for (let depth = 0; depth < Math.min(rows.length, MOST_CORE_ROWS); depth++) {
        const { start, end, item } = rows[depth];
        for (let at = countBelow(end, from); at < start.length && start[at] < to; at++) {
          row(pieces, depth).add(Math.max(start[at], from), Math.min(end[at], to), item[at]);
        }
      }
    }
    return pieces;
  }
}
