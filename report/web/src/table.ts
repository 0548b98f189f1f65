// A table that sorts by any column and can be searched.

import { type Child, button, fill, h, set } from "./dom";
import { bytes, count, whole } from "./format";
import { type Matcher, searchBox } from "./search";

export interface Column<Row> {
  title: string;
  /** What the column means, as its tooltip. */
  hint?: string;
  /** What it sorts by. Text is searched too, shown or not. A column of only "" and 0 is left out. */
  value: (row: Row) => string | number;
  cell?: (row: Row) => Child;
  wide?: boolean;
}

const ROWS_AT_FIRST = 50;

export function sizeColumn<Row>(title: string, value: (row: Row) => number, hint?: string): Column<Row> {
  return { title, hint, value, cell: (row) => (value(row) > 0 ? bytes(value(row)) : "–") };
}

function cellOf<Row>(column: Column<Row>, row: Row): Child {
  const value = column.value(row);
  return column.cell?.(row) ?? (typeof value === "string" ? value : whole(value));
}

function textOf<Row>(column: Column<Row>, row: Row): string {
  const value = column.value(row);
  return `${h("td", "", cellOf(column, row)).textContent}\0${typeof value === "string" ? value : ""}`;
}

export function tableView<Row>(name: string, all: Column<Row>[], rows: Row[], atFirst = ROWS_AT_FIRST): HTMLElement {
  const columns = all.filter((column) => rows.some((row) => column.value(row)));
  const isNumeric = (column: Column<Row>) => rows.some((row) => typeof column.value(row) === "number");
  const classes = columns.map((column) => (isNumeric(column) ? "numeric" : column.wide ? "wide" : ""));
  const body = h("tbody");
  const footer = h("p", "hint");
  let order = rows;
  let matches: Matcher | undefined;
  let texts: Map<Row, string> | undefined;
  let most = atFirst;

  function show() {
    const found = order.filter((row) => matches?.(texts?.get(row) ?? "") ?? true);
    const rowView = (row: Row) =>
      h(
        "tr",
        "",
        columns.map((column, i) => set(h("td", classes[i], cellOf(column, row)), { "data-title": column.title })),
      );
    fill(body, found.slice(0, most).map(rowView));
    const showAll = button("link", `and ${count(found.length - most, "more row")}`, () => {
      most = Infinity;
      show();
    });
    fill(footer, found.length > most && showAll, found.length === 0 && "No row matches.");
  }

  const heads = columns.map((column, i) => {
    const head = set(h("th", classes[i]), { scope: "col" });
    const sort = button("plain", column.title, () => {
      const was = head.getAttribute("aria-sort");
      const descending = was ? was === "ascending" : isNumeric(column);
      for (const other of heads) other.removeAttribute("aria-sort");
      set(head, { "aria-sort": descending ? "descending" : "ascending" });
      order = [...rows].sort((first, second) => {
        const [a, b] = [column.value(first), column.value(second)];
        const rising = typeof a === "number" ? a - Number(b) : a.localeCompare(String(b), "en", { numeric: true });
        return descending ? -rising : rising;
      });
      show();
    });
    head.append(column.hint ? set(sort, { title: column.hint }) : sort);
    return head;
  });
  const search = searchBox(`Search ${name}`, (matcher) => {
    matches = matcher;
    texts ??= new Map(rows.map((row) => [row, columns.map((column) => textOf(column, row)).join("\0")]));
    show();
  });
  show();
  return h(
    "div",
    "card",
    rows.length > 1 && h("div", "controls", search),
    h("div", "scroll", set(h("table", "", h("thead", "", h("tr", "", heads)), body), { "aria-label": name })),
    footer,
  );
}
