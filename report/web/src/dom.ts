// Builds elements. A string only ever becomes a text node, so no name can turn into markup.

export type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number>;

function nodesOf(child: Child): (Node | string)[] {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return child ? [child] : [];
}

export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren();
  for (const node of nodesOf(children)) element.append(node);
}

export function set<E extends Element>(element: E, attributes: Attributes): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  classes = "",
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  fill(element, children);
  return element;
}

export function svg<K extends keyof SVGElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[K] {
  const element = set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  fill(element, children);
  return element;
}

export function button(classes: string, content: Child, onClick: () => void): HTMLButtonElement {
  const element = set(h("button", classes, content), { type: "button" });
  element.addEventListener("click", onClick);
  return element;
}

/** Buttons of which one is pressed, at first the first. Nothing if there is no choice. */
export function choice(label: string, names: string[], onChoose: (index: number) => void): Child {
  const buttons = names.map((name, index) =>
    button("", name, () => {
      press(index);
      onChoose(index);
    }),
  );
  function press(index: number) {
    buttons.forEach((each, i) => set(each, { "aria-pressed": String(i === index) }));
  }
  press(0);
  return names.length > 1 && set(h("div", "choice", buttons), { role: "group", "aria-label": label });
}

export function figure(caption: string, hint: Child, ...content: Child[]): HTMLElement {
  return h("figure", "", h("figcaption", "", h("h4", "", caption), h("span", "hint", hint)), content);
}
