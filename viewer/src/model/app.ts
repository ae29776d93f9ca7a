// What the views share.

import { type Data, NONE, type SampledEvent } from "../data/types";
import { CallShape, Profile } from "./profile";
import { SelectionStore } from "./selection";

export class App {
  readonly selection: SelectionStore;
  /** Of the selected samples. */
  readonly profile: () => Profile;
  /** A region knows its CPU even where samples do not, and picking one would then lose them all. */
  readonly pickableCores: number[];

  constructor(readonly data: Data) {
    const shape = new CallShape(data);
    this.selection = new SelectionStore(data);
    this.profile = this.selection.derive((selection) => new Profile(data, shape, selection));
    const hasCores = [data.samples, data.stays].some(({ core }) => core.some((it) => it !== NONE));
    this.pickableCores = hasCores ? data.cores : [];
  }

  get event(): SampledEvent {
    return this.data.events[this.selection.current.event];
  }

  threadLabel(thread: number): string {
    const { name, tid } = this.data.threads[thread];
    return `${name} (${tid})`;
  }
}
