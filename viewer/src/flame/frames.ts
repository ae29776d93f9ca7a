// A profile as the frames of a flame graph. A frame's children are found when they are first drawn.

import { type Data, NONE } from "../data/types";
import { noWeight, type Profile, type Weights } from "../model/profile";
import type { Frame } from "./graph";

/** How one kind of graph walks the calls. */
interface Walk {
  keyOf: (call: number) => number;
  weights: Weights;
  /** Visits the calls that come after `call`, each with the call whose weight it carries. */
  onwards: (call: number, source: number, visit: (call: number, source: number) => void) => void;
}

export class CallFrame implements Frame<CallFrame> {
  readonly weight = noWeight();
  /** Pairs of a call and the source of its weight. */
  private readonly strands: number[] = [];
  private known: CallFrame[] | null = null;

  private constructor(
    /** A function, or NONE at the root. */
    readonly key: number,
    readonly parent: CallFrame | null,
    private readonly walk: Walk,
  ) {}

  /** `keys` gives the function that stands for each function, or NONE to pass over it. */
  static root(profile: Profile, keys: number[], isInverted: boolean): CallFrame {
    const { calls } = profile.data;
    const { end } = profile.shape;
    const toCallees: Walk["onwards"] = (call, _, visit) => {
      const last = call === NONE ? end.length : end[call];
      for (let callee = call + 1; callee < last; callee = end[callee]) visit(callee, callee);
    };
    const toCallers: Walk["onwards"] = (call, source, visit) => {
      if (call === NONE) profile.own.used().forEach((leaf) => visit(leaf, leaf));
      else if (calls.caller[call] !== NONE) visit(calls.caller[call], source);
    };
    const root = new CallFrame(NONE, null, {
      keyOf: (call) => keys[calls.function[call]],
      weights: isInverted ? profile.own : profile.total,
      onwards: isInverted ? toCallers : toCallees,
    });
    root.strands.push(NONE, NONE);
    Object.assign(root.weight, profile.all);
    return root;
  }

  get width(): number {
    return this.weight.period;
  }

  children(): CallFrame[] {
    if (this.known) return this.known;
    const { keyOf, weights, onwards } = this.walk;
    const byKey = new Map<number, CallFrame>();
    const visit = (call: number, source: number): void => {
      if (weights.samples[source] === 0) return;
      const key = keyOf(call);
      if (key === NONE) return onwards(call, source, visit);
      let child = byKey.get(key);
      if (!child) byKey.set(key, (child = new CallFrame(key, this, this.walk)));
      child.strands.push(call, source);
      child.weight.samples += weights.samples[source];
      child.weight.period += weights.period[source];
    };
    for (let at = 0; at < this.strands.length; at += 2) {
      onwards(this.strands[at], this.strands[at + 1], visit);
    }
    this.strands.length = 0;
    return (this.known = [...byKey.values()].sort((a, b) => b.width - a.width || a.key - b.key));
  }
}

/** Each function stands for itself, but all the nameless addresses of a binary are one frame. */
export function frameKeys({ functions }: Data, withInlined: boolean): number[] {
  const nameless = new Map<string, number>();
  return functions.map(({ isNamed, isInlined, dso }, index) => {
    if (isInlined && !withInlined) return NONE;
    if (isNamed) return index;
    if (!nameless.has(dso)) nameless.set(dso, index);
    return nameless.get(dso)!;
  });
}
