// The segments of torch's cache on a GPU, drawn to one scale, and the lines whose tensors pin them.

import type { Fragmentation, Report } from "./data";
import { type Child, figure, h, set } from "./dom";
import { bytes, count, place } from "./format";
import { pathView, siteView } from "./site";

/** As many as page.css has colours for. Other lines' tensors are drawn alike. */
const MOST_COLOURED = 3;

const fillOf = (pin: number | null) => (pin !== null && pin < MOST_COLOURED ? `pin-${pin}` : "pin-other");

function segmentView({ pins }: Fragmentation, segment: Fragmentation["segments"][number], widest: number): Child {
  const tensors = segment.tensors.map((tensor) => {
    const site = tensor.pin === null ? undefined : pins[tensor.pin]?.site;
    const piece = set(h("div", fillOf(tensor.pin)), {
      title: `${bytes(tensor.bytes)}${site ? ` from ${place(site)}` : " of tensors"}`,
    });
    piece.style.left = `${(100 * tensor.offset) / segment.bytes}%`;
    piece.style.width = `${(100 * tensor.bytes) / segment.bytes}%`;
    return piece;
  });
  const bar = h("div", "segment", tensors);
  bar.style.width = `${(100 * segment.bytes) / widest}%`;
  return h("li", "", h("span", "hint", `${bytes(segment.free)} free of ${bytes(segment.bytes)}`), h("div", "", bar));
}

function pinView(report: Report, pin: Fragmentation["pins"][number], index: number): Child {
  return h(
    "li",
    "",
    h(
      "div",
      "",
      h("i", `swatch ${fillOf(index)}`),
      `${bytes(pin.bytes)} of tensors keep `,
      h("b", "", bytes(pin.keeps)),
      ` free in ${count(pin.segments, "segment")}`,
    ),
    siteView(report, { ...pin.site, role: "" }),
    pin.holders.slice(0, 1).map(pathView),
  );
}

export function fragmentationView(report: Report, fragmentation: Fragmentation | null): Child {
  if (!fragmentation || fragmentation.free === 0) return null;
  const { segments, segment_count, pins, text } = fragmentation;
  const widest = Math.max(...segments.map((segment) => segment.bytes));
  const which =
    segments.length < segment_count
      ? `The ${segments.length} of ${count(segment_count, "segment")} with the most free bytes`
      : "Each bar is a segment";
  return h(
    "div",
    "fragmentation",
    figure(
      "Torch's cache",
      `${which}. The empty parts are free.`,
      h("p", "", text),
      h(
        "ul",
        "pins",
        pins.map((pin, index) => pinView(report, pin, index)),
      ),
      h(
        "ul",
        "segments",
        segments.map((segment) => segmentView(fragmentation, segment, widest)),
      ),
    ),
  );
}
