// Drawings that depend on their width and on the theme.

import { h } from "./dom";

export interface Canvas {
  element: HTMLDivElement;
  repaint(): void;
}

/** Returns what to do before the next painting, if anything. */
type Painter = (element: HTMLDivElement, width: number) => (() => void) | undefined;

const updates: ((force: boolean) => void)[] = [];

/** It is first painted by the next paintAll() at which it is visible. */
export function canvas(classes: string, paint: Painter): Canvas {
  const element = h("div", classes);
  let paintedWidth = 0;
  let cleanUp: ReturnType<Painter>;
  const update = (force: boolean) => {
    if (force) paintedWidth = 0;
    const width = element.clientWidth;
    if (width === 0 || width === paintedWidth) return;
    paintedWidth = width;
    cleanUp?.();
    element.replaceChildren();
    cleanUp = paint(element, width);
  };
  updates.push(update);
  return { element, repaint: () => update(true) };
}

export function paintAll(force = false): void {
  for (const update of updates) update(force);
}

/** The value of one of page.css's colours, for what CSS cannot reach. */
export function color(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
