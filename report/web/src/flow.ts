// A second copy: the way its bytes took, and the lifetimes of both sides on one time axis.

import { canvas } from "./canvas";
import { LEFT, RIGHT, drawChart } from "./chart";
import type { Finding, Flow, Report, Stage } from "./data";
import { type Child, button, figure, h, set } from "./dom";
import { place, seconds } from "./format";
import { roleView, showStack, sideStyle } from "./site";

const TITLES: Record<Stage["memory"], string> = {
  disk: "File",
  file: "Mapping",
  private: "Host memory",
  shared: "Shared memory",
  pinned: "Pinned memory",
  device: "GPU memory",
};

// After an upload it is the host's side that should go.
export function redundantRole(finding: Finding): Stage["role"] {
  const isUpload = finding.flow?.stages.at(-1)?.memory === "device" && finding.memory !== "device";
  return isUpload ? "original" : "copy";
}

function stageView(report: Report, stage: Stage, redundant: Stage["role"]): Child {
  const { site } = stage;
  const style = sideStyle(stage.role, redundant);
  const content = [
    h("span", "title", TITLES[stage.memory], roleView(stage.role, redundant)),
    h("code", "", site ? place(site) : stage.name),
  ];
  const classes = `stage ${style}`;
  return [
    stage.arrival && h("div", `hop ${style}`, h("span", "", stage.arrival)),
    site
      ? set(
          button(classes, content, () => showStack(report, site)),
          { title: "Show the stack" },
        )
      : set(h("div", classes, content), { title: stage.path }),
  ];
}

function lifetimesView(flow: Flow, redundant: Stage["role"]): Child {
  const sides = flow.stages.flatMap((stage) => (stage.role && stage.lifetime ? { ...stage.lifetime, ...stage } : []));
  const moments = [...sides.flatMap((side) => [side.born, side.ended]), ...flow.held_twice.map(([time]) => time)];
  if (moments.length === 0) return null;
  const margin = Math.max((Math.max(...moments) - Math.min(...moments)) / 25, 0.001);
  const [begin, end] = [Math.max(0, Math.min(...moments) - margin), Math.max(...moments) + margin];
  const share = (time: number) => `${(100 * time) / (end - begin)}%`;

  const bars = sides.map((side) => {
    const bar = h("div", `life ${sideStyle(side.role, redundant)}`);
    bar.style.marginLeft = share(side.born - begin);
    bar.style.width = share(side.ended - side.born);
    const ending = side.freed ? `to ${seconds(side.ended)}` : "and never freed";
    const row = h(
      "div",
      "lifetime",
      h("span", "", h("b", "", side.role), ` from ${seconds(side.born)} ${ending}`),
      h("div", "track", bar),
    );
    row.style.margin = `0 ${RIGHT}px 6px ${LEFT}px`;
    return row;
  });
  const chart = canvas("chart", (element, width) =>
    drawChart(element, width, {
      series: [{ label: "Held twice", color: "bad", points: flow.held_twice, style: "hatched" }],
      marks: [],
      range: [begin, end],
      height: 112,
      interactive: false,
    }),
  );
  return figure("When both were alive", [h("i", "swatch hatched"), "bytes held twice"], bars, chart.element);
}

export function flowView(report: Report, flow: Flow, redundant: Stage["role"]): Child {
  const stages = flow.stages.map((stage) => stageView(report, stage, redundant));
  return [figure("Where the bytes went", "", h("div", "flow", stages)), lifetimesView(flow, redundant)];
}
