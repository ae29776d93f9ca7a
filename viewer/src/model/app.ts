// What the views share.

import type { Data, SampledEvent } from "../data/types";
import { CallShape, Profile } from "./profile";
import { SelectionStore } from "./selection";

export class App {
  readonly selection: SelectionStore;
  /** Of the selected samples. */
  readonly profile: () => Profile;

  constructor(readonly data: Data) {
    const shape = new CallShape(data);
    this.selection = new SelectionStore(data);
    this.profile = this.selection.derive((selection) => new Profile(data, shape, selection));
  }

  get event(): SampledEvent {
    return this.data.events[this.selection.current.event];
  }

  threadLabel(thread: number): string {
    const { name, tid } = this.data.threads[thread];
    return `${name} (${tid})`;
  }
}
