// Elements from plain values. A string always becomes text, never markup.

export type Child = Node | string | null | false;
type Attributes = Record<string, string | number | boolean>;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  classOrAttributes: string | Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  const attributes =
    typeof classOrAttributes === "string" ? { class: classOrAttributes } : classOrAttributes;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  fill(node, ...children);
  return node;
}

export function fill(node: Element, ...children: Child[]): void {
  node.replaceChildren(...children.filter((child) => child !== null && child !== false));
}

export function button(
  label: Child,
  act: () => void,
  attributes: string | Attributes = {},
): HTMLButtonElement {
  const node = element("button", attributes, label);
  node.addEventListener("click", act);
  return node;
}

export type Choice = readonly [value: number, label: string];

export class Menu {
  readonly node: HTMLElement;
  private readonly select: HTMLSelectElement;

  constructor(label: string, choices: readonly Choice[], choose: (value: number) => void) {
    this.select = element("select", { "aria-label": label });
    for (const [value, text] of choices) this.select.add(element("option", { value }, text));
    this.select.addEventListener("change", () => choose(Number(this.select.value)));
    this.node = element("label", "menu", element("span", {}, label), this.select);
  }

  show(value: number, isActive = false): this {
    this.select.value = String(value);
    this.node.classList.toggle("active", isActive);
    return this;
  }
}

export function toggle(label: string, isOn: boolean, change: (isOn: boolean) => void): HTMLElement {
  const flip = (): void => {
    isOn = !isOn;
    node.setAttribute("aria-pressed", String(isOn));
    change(isOn);
  };
  const node = button(label, flip, { "aria-pressed": isOn });
  return node;
}

/** Buttons of which one is pressed. */
export function segments(
  name: string,
  labels: string[],
  first: number,
  choose: (index: number) => void,
): HTMLElement {
  const press = (index: number): void => {
    buttons.forEach((node, at) => node.setAttribute("aria-pressed", String(at === index)));
    choose(index);
  };
  const buttons = labels.map((label, at) =>
    button(label, () => press(at), { "aria-pressed": at === first }),
  );
  return element("div", { class: "segments", role: "group", "aria-label": name }, ...buttons);
}

export function swatch(colour: string, kind = ""): HTMLElement {
  const node = element("i", `swatch ${kind}`);
  node.style.background = colour;
  return node;
}

/** A number as it is shown, with its exact value for those who hover or script. */
export function exact(value: number, text: string): HTMLElement {
  return element("data", { value, title: value }, text);
}

export type Keys = Record<string, (() => void) | undefined>;

/** Keys are named as in `KeyboardEvent.key`, with letters in lower case. */
export function onKeys(node: HTMLElement, keys: Keys): void {
  node.addEventListener("keydown", (event) => {
    const act = keys[event.key.length === 1 ? event.key.toLowerCase() : event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    act();
  });
}
