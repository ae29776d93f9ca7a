// The selected samples, added up over the tree of calls.

import { type Data, NONE } from "../data/types";
import { forEachSample, type Selection } from "./selection";

export interface Weight {
  samples: number;
  /** How many events those stand for. */
  period: number;
}

export const noWeight = (): Weight => ({ samples: 0, period: 0 });

/** A weight for each of some things. */
export class Weights {
  readonly samples: Float64Array;
  readonly period: Float64Array;

  constructor(length: number) {
    this.samples = new Float64Array(length);
    this.period = new Float64Array(length);
  }

  add(to: number, source: Weights, from: number): void {
    this.samples[to] += source.samples[from];
    this.period[to] += source.period[from];
  }

  at(index: number): Weight {
    return { samples: this.samples[index], period: this.period[index] };
  }

  /** The indices that have any samples. */
  used(): number[] {
    const used: number[] = [];
    this.samples.forEach((samples, index) => samples > 0 && used.push(index));
    return used;
  }
}

export interface OwnAndTotal {
  own: Weights;
  total: Weights;
}

/** What holds of the calls whatever is selected. */
export class CallShape {
  /** For each call, the first that is not under it. */
  readonly end: Int32Array;
  /** As in `report`, a sample is the own of the function that was compiled. */
  readonly owner: Int32Array;

  constructor({ calls, functions }: Data) {
    const { caller } = calls;
    this.end = caller.map((_, call) => call + 1);
    for (let call = caller.length - 1; call >= 0; call--) {
      const above = caller[call];
      if (above !== NONE) this.end[above] = Math.max(this.end[above], this.end[call]);
    }
    this.owner = calls.function.slice();
    this.owner.forEach((own, call) => {
      if (functions[own].isInlined) this.owner[call] = this.owner[caller[call]];
    });
  }
}

export class Profile {
  readonly all = noWeight();
  /** For each call, the samples whose stacks end in it. */
  readonly own: Weights;
  /** With those under it. */
  readonly total: Weights;

  constructor(
    readonly data: Data,
    readonly shape: CallShape,
    selection: Selection,
  ) {
    const { samples, calls } = data;
    const own = (this.own = new Weights(calls.caller.length));
    forEachSample(data, selection, (sample) => {
      own.samples[samples.call[sample]] += 1;
      own.period[samples.call[sample]] += samples.period[sample];
    });
    this.total = new Weights(calls.caller.length);
    for (let call = calls.caller.length - 1; call >= 0; call--) {
      this.total.add(call, own, call);
      if (calls.caller[call] !== NONE) this.total.add(calls.caller[call], this.total, call);
      this.all.samples += own.samples[call];
      this.all.period += own.period[call];
    }
  }

  /**
   * `total` has, for each key, the samples with a call of that key in their stack: once, however
   * often it recurs. `own` has those whose innermost call has that `ownKey`.
   */
  sumBy(
    keys: number,
    key: (call: number) => number,
    ownKey: (call: number) => number = () => NONE,
  ): OwnAndTotal {
    const [own, total] = [new Weights(keys), new Weights(keys)];
    const countedUntil = new Int32Array(keys);
    const { end } = this.shape;
    for (let call = 0; call < end.length; call++) {
      if (this.total.samples[call] === 0) continue;
      const here = key(call);
      if (here !== NONE && call >= countedUntil[here]) {
        total.add(here, this.total, call);
        countedUntil[here] = end[call];
      }
      const owner = ownKey(call);
      if (owner === NONE) continue;
      own.add(owner, this.own, call);
      if (call >= countedUntil[owner]) total.add(owner, this.own, call);
    }
    return { own, total };
  }

  byFunction(): OwnAndTotal {
    const { functions, calls } = this.data;
    return this.sumBy(
      functions.length,
      (call) => calls.function[call],
      (call) => this.shape.owner[call],
    );
  }

  callers(callee: number): Weights {
    const { caller, function: functionOf } = this.data.calls;
    return this.sumBy(this.data.functions.length, (call) =>
      functionOf[call] === callee && caller[call] !== NONE ? functionOf[caller[call]] : NONE,
    ).total;
  }

  callees(of: number): Weights {
    const { caller, function: functionOf } = this.data.calls;
    return this.sumBy(this.data.functions.length, (call) =>
      caller[call] !== NONE && functionOf[caller[call]] === of ? functionOf[call] : NONE,
    ).total;
  }

  byLine(of: number): OwnAndTotal {
    const { line, function: functionOf } = this.data.calls;
    return this.sumBy(
      this.data.lines.file.length,
      (call) => (functionOf[call] === of ? line[call] : NONE),
      (call) => (this.shape.owner[call] === of ? line[call] : NONE),
    );
  }

  /** The samples with any of these functions in their stack. */
  matching(isWanted: readonly boolean[]): Weight {
    const functionOf = this.data.calls.function;
    return this.sumBy(1, (call) => (isWanted[functionOf[call]] ? 0 : NONE)).total.at(0);
  }
}
