// Pan and zoom for a drawing, by pointer, buttons and keys. The page still scrolls over it.

import { select } from "d3-selection";
import { type D3ZoomEvent, zoom, zoomIdentity } from "d3-zoom";
import { button, set } from "./dom";

const STEP = 1.3;
const NUDGE = 40;

/** `home` is the view to start from. Returns the buttons. */
export function panAndZoom(
  frame: SVGSVGElement,
  content: SVGGElement,
  home: { x: number; y: number; scale: number },
): HTMLElement[] {
  const selection = select(frame);
  const behaviour = zoom<SVGSVGElement, unknown>()
    .scaleExtent([Math.min(0.2, home.scale), 4])
    .clickDistance(4)
    .wheelDelta((event: WheelEvent) => -Math.max(-0.3, Math.min(0.3, event.deltaY / 50)))
    .filter((event: MouseEvent | TouchEvent) => {
      if ("touches" in event) return event.touches.length > 1;
      return event.type === "wheel" ? event.ctrlKey || event.metaKey : event.button === 0;
    })
    .on("zoom", (event: D3ZoomEvent<SVGSVGElement, unknown>) => {
      set(content, { transform: event.transform.toString() });
    });
  behaviour(selection);

  const fit = () => behaviour.transform(selection, zoomIdentity.translate(home.x, home.y).scale(home.scale));
  const scale = (factor: number) => () => behaviour.scaleBy(selection, factor);
  const move = (x: number, y: number) => () => behaviour.translateBy(selection, x, y);
  const keys: Record<string, () => void> = {
    "+": scale(STEP),
    "=": scale(STEP),
    "-": scale(1 / STEP),
    "0": fit,
    ArrowLeft: move(NUDGE, 0),
    ArrowRight: move(-NUDGE, 0),
    ArrowUp: move(0, NUDGE),
    ArrowDown: move(0, -NUDGE),
  };
  frame.addEventListener("keydown", (event) => {
    const action = keys[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  fit();
  return [
    set(button("", "+", scale(STEP)), { "aria-label": "Zoom in" }),
    set(button("", "−", scale(1 / STEP)), { "aria-label": "Zoom out" }),
    button("", "Fit", fit),
  ];
}
