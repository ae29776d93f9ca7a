// The details of one thing: beside the pointer, or on a line for those who use the keyboard.

import { type Child, element, fill } from "./dom";

export interface Tip {
  title: string;
  facts: [name: string, value: Child][];
}

const MARGIN = 14;
const floating = element("div", { class: "tip", role: "tooltip", hidden: "" });

export function factList(facts: Tip["facts"]): HTMLElement {
  const pairs = facts.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element("dl", {}, ...pairs.flat());
}

export function showTip(tip: Tip | null, { clientX, clientY }: MouseEvent): void {
  floating.hidden = !tip;
  if (!tip) return;
  if (!floating.isConnected) document.body.append(floating);
  fill(floating, element("strong", {}, tip.title), factList(tip.facts));
  const place = (at: number, size: number, room: number): string =>
    `${at + MARGIN + size < room ? at + MARGIN : Math.max(0, at - MARGIN - size)}px`;
  floating.style.left = place(clientX, floating.offsetWidth, innerWidth - MARGIN);
  floating.style.top = place(clientY, floating.offsetHeight, innerHeight);
}

export function hideTip(): void {
  floating.hidden = true;
}

export class StatusLine {
  readonly node: HTMLElement;

  constructor(
    label: string,
    private readonly hint: string,
  ) {
    this.node = element("div", { class: "status", role: "status", "aria-label": label }, hint);
  }

  show(tip: Tip | null): void {
    if (tip) fill(this.node, element("strong", {}, tip.title), factList(tip.facts));
    else fill(this.node, this.hint);
  }
}
