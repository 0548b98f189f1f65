// What the page uses of the libraries that ship no types.

declare module "*.css";

declare module "d3-flame-graph" {
  import type { Selection } from "d3-selection";

  export interface Cell<T> {
    data: T;
    parent: Cell<T> | null;
    depth: number;
    /** Its sides, from 0 to 1. */
    x0: number;
    x1: number;
  }

  export interface FlameGraph<T> {
    (selection: Selection<HTMLDivElement, T, null, undefined>): void;
    width(pixels: number): this;
    cellHeight(pixels: number): this;
    minFrameSize(pixels: number): this;
    transitionDuration(milliseconds: number): this;
    inverted(rootOnTop: boolean): this;
    resetHeightOnZoom(reset: boolean): this;
    sort(compare: (a: Cell<T>, b: Cell<T>) => number): this;
    getName(name: (cell: Cell<T>) => string): this;
    setColorMapper(color: (cell: Cell<T> & { highlight?: boolean }) => string): this;
    setLabelHandler(label: (cell: Cell<T>) => string): this;
    setDetailsHandler(show: (label: string | null) => void): this;
    setSearchMatch(matches: (cell: Cell<T>) => boolean): this;
    setSearchHandler(show: (matches: Cell<T>[], sum: number) => void): this;
    search(): void;
    zoomTo(cell: Cell<T>): void;
    resetZoom(): void;
  }

  export default function flamegraph<T>(): FlameGraph<T>;
}
