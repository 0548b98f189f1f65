// What was checked and what was not, so that silence means something.

import type { Coverage, Report } from "./data";
import { type Child, h } from "./dom";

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
  const rows = (observed: boolean) => report.coverage.filter((row) => row.observed === observed);
  return h("div", "card columns", listView("Checked", true, rows(true)), listView("Not checked", false, rows(false)));
}
