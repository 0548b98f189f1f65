// What was checked and what was not, so that silence means something.

import type { Coverage, Report } from "./data";
import { type Child, h } from "./dom";
import { bytes, percent } from "./format";

function listView(title: string, observed: boolean, rows: Coverage[]): HTMLElement {
  const items = rows.map(({ what, why }) => h("li", "", h("b", "", what), " ", h("span", "hint", why)));
  return h(
    "div",
    "",
    h("h4", "", title),
    items.length > 0 ? h("ul", observed ? "checked" : "unchecked", items) : h("p", "hint", "Nothing."),
  );
}

export function coverageView(report: Report): Child {
  const { unattributed, total } = report.peak;
  const rows = (observed: boolean) => report.coverage.filter((row) => row.observed === observed);
  const rest = {
    what: `${bytes(unattributed)} unattributed`,
    observed: false,
    why: `${percent(unattributed, total)} of the peak is in no followed block, such as code, small objects and stacks`,
  };
  return h(
    "div",
    "card columns",
    listView("Checked", true, rows(true)),
    listView("Not checked", false, unattributed > 0 ? [...rows(false), rest] : rows(false)),
  );
}
