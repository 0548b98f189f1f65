// A chart of bytes over time, with marks for moments.

import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { color } from "./canvas";
import type { Point } from "./data";
import { bytes, seconds } from "./format";

export interface Series {
  label: string;
  /** One of page.css's colours. */
  color: string;
  points: Point[];
  /** Areas pile up on each other. Hatching starts from zero. */
  style: "area" | "hatched";
  /** What the legend says until the pointer picks a time. Without it, that is the highest value. */
  atPeak?: number;
}

export interface Mark {
  seconds: number;
  /** A labelled mark is a line. The others are small triangles on the axis. */
  label?: string;
}

export interface Chart {
  series: Series[];
  marks: Mark[];
  range: [number, number];
  height: number;
  /** With a legend that follows the pointer, and zoom by dragging. */
  interactive: boolean;
}

/** The margins of the plot, for whatever must line up with it. */
export const LEFT = 68;
export const RIGHT = 20;

const FONT = "system-ui, sans-serif";
const BYTE_STEPS = Array.from({ length: 54 }, (_, power) => 2 ** power);

/** The values at the sorted `times`, on straight lines between the points, and null outside them. */
export function resample(points: Point[], times: number[]): (number | null)[] {
  let next = 0;
  return times.map((time) => {
    while ((points[next]?.[0] ?? Infinity) <= time) next++;
    const [before, after] = [points[next - 1], points[next]];
    if (!before || !after) return before?.[0] === time ? before[1] : null;
    return before[1] + ((after[1] - before[1]) * (time - before[0])) / (after[0] - before[0]);
  });
}

export function timesOf(all: Point[][]): number[] {
  return [...new Set(all.flat().map(([time]) => time))].sort((a, b) => a - b);
}

function hatching(context: CanvasRenderingContext2D, stroke: string): CanvasPattern | string {
  const tile = document.createElement("canvas");
  const size = (tile.width = tile.height = Math.round(7 * devicePixelRatio));
  const pen = tile.getContext("2d");
  if (!pen) return stroke;
  // What lies under it still shows.
  pen.globalAlpha = 0.3;
  pen.fillStyle = color("bad-soft");
  pen.fillRect(0, 0, size, size);
  pen.globalAlpha = 1;
  pen.strokeStyle = stroke;
  pen.lineWidth = 1.3 * devicePixelRatio;
  for (const shift of [-size, 0, size]) {
    pen.moveTo(shift, size);
    pen.lineTo(shift + size, 0);
  }
  pen.stroke();
  return context.createPattern(tile, "repeat") ?? stroke;
}

function drawMarks(plot: uPlot, marks: Mark[]): void {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  const bottom = bbox.top + bbox.height;
  ctx.save();
  ctx.fillStyle = ctx.strokeStyle = color("text");
  ctx.font = `600 ${12 * unit}px ${FONT}`;
  ctx.textBaseline = "top";
  ctx.lineWidth = unit;
  let row = 0;
  for (const mark of marks) {
    const x = plot.valToPos(mark.seconds, "x", true);
    if (x < bbox.left - 1 || x > bbox.left + bbox.width + 1) continue;
    ctx.beginPath();
    if (mark.label === undefined) {
      ctx.moveTo(x, bottom);
      ctx.lineTo(x - 4 * unit, bottom + 8 * unit);
      ctx.lineTo(x + 4 * unit, bottom + 8 * unit);
      ctx.fill();
      continue;
    }
    ctx.setLineDash([4 * unit, 3 * unit]);
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bottom);
    ctx.stroke();
    const onLeft = x > bbox.left + bbox.width / 2;
    ctx.textAlign = onLeft ? "right" : "left";
    ctx.fillText(mark.label, x + (onLeft ? -6 : 6) * unit, bbox.top + 15 * unit * row++);
  }
  ctx.restore();
}

function timeTicks(times: number[], step: number): string[] {
  const digits = String(Number(step.toPrecision(3))).split(".")[1]?.length ?? 0;
  return times.map((time) => `${time.toFixed(digits)} s`);
}

/** Returns what destroys it. */
export function drawChart(element: HTMLElement, width: number, chart: Chart): () => void {
  const ends: Point[] = chart.range.map((time) => [time, 0]);
  const times = timesOf([ends, ...chart.series.map((series) => series.points)]);
  let pile = times.map(() => 0);
  const columns = chart.series.map((series) => {
    const own = resample(series.points, times);
    if (series.style !== "area") return { series, own, drawn: own };
    pile = pile.map((below, i) => below + (own[i] ?? 0));
    return { series, own, drawn: pile.map((top) => top || null) };
  });
  // The top of the pile is painted first, and the lower areas over it.
  const isArea = (column: (typeof columns)[number]) => column.series.style === "area";
  const ordered = [...columns.filter(isArea).reverse(), ...columns.filter((column) => !isArea(column))];

  const seriesOptions = ordered.map(({ series, own }): uPlot.Series => {
    const stroke = color(series.color);
    const most = own.reduce<number>((a, b) => Math.max(a, b ?? 0), 0);
    const resting = series.atPeak === undefined ? `up to ${bytes(most)}` : bytes(series.atPeak);
    return {
      label: series.label,
      class: series.style,
      stroke: series.style === "area" ? color("card") : stroke,
      width: series.style === "area" ? 0.75 : 1.5,
      fill: series.style === "area" ? stroke : (plot) => hatching(plot.ctx, stroke),
      points: { show: false },
      value: (_plot, _value, _series, index) => (index === null ? resting : bytes(own[index] ?? 0)),
    };
  });
  const restingTime = chart.series.some((series) => series.atPeak !== undefined) ? "the peak" : "whole run";
  const axis: uPlot.Axis = {
    stroke: color("dim"),
    font: `12px ${FONT}`,
    grid: { stroke: color("line"), width: 1 },
    ticks: { show: false },
  };
  const plot = new uPlot(
    {
      width,
      height: chart.height,
      padding: [8, RIGHT, 0, 0],
      legend: {
        show: chart.interactive,
        markers: { width: 0, fill: (_, i) => color(ordered[i - 1]?.series.color ?? "") },
      },
      cursor: { show: chart.interactive, y: false, points: { show: false } },
      scales: { x: { time: false }, y: { range: (_plot, _least, most) => [0, Math.max(most * 1.16, 1024)] } },
      axes: [
        {
          ...axis,
          size: 32,
          gap: 11,
          space: 70,
          values: (_plot, ticks, _axis, _space, step) => timeTicks(ticks, step),
        },
        {
          ...axis,
          size: LEFT,
          space: 26,
          incrs: BYTE_STEPS,
          values: (_, ticks) => ticks.map((tick) => bytes(tick).replace(".0 ", " ")),
        },
      ],
      series: [
        { label: "Time", value: (_plot, time, _series, index) => (index === null ? restingTime : seconds(time)) },
        ...seriesOptions,
      ],
      hooks: { draw: [(drawn) => drawMarks(drawn, chart.marks)] },
    },
    [times, ...ordered.map((column) => column.drawn)],
    element,
  );
  return () => plot.destroy();
}
