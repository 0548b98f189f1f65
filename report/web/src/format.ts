// Figures and names as the page words them. Sizes read as in the terminal summary.

import type { Place, Process, Report } from "./data";

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

export function bytes(size: number): string {
  let value = size;
  let power = 0;
  for (; value >= 1024 && power + 1 < UNITS.length; power++) value /= 1024;
  return `${value.toFixed(power === 0 || value >= 99.95 ? 0 : 1)} ${UNITS[power] ?? ""}`;
}

export function signedBytes(change: number): string {
  return change === 0 ? "no change" : (change < 0 ? "−" : "+") + bytes(Math.abs(change));
}

export function seconds(time: number): string {
  if (time >= 7200) return `${(time / 3600).toFixed(1)} h`;
  if (time >= 120) return `${(time / 60).toFixed(1)} min`;
  return `${time.toFixed(time >= 10 ? 1 : 2)} s`;
}

export function whole(value: number): string {
  return value.toLocaleString("en-US");
}

export function count(value: number, noun: string, plural = `${noun}s`): string {
  return `${whole(value)} ${value === 1 ? noun : plural}`;
}

export function sum(values: number[]): number {
  return values.reduce((all, value) => all + value, 0);
}

/** "a, b and 4 more", where `omitted` counts those that `names` already lacks. */
export function listSome(names: string[], most: number, omitted = 0): string {
  const more = Math.max(0, names.length - most) + omitted;
  return names.slice(0, most).join(", ") + (more > 0 ? ` and ${whole(more)} more` : "");
}

export function percent(part: number, all: number): string {
  const share = all > 0 ? (100 * part) / all : 0;
  return `${share.toFixed(share < 10 ? 1 : 0)}%`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function place(site: Pick<Place, "file" | "line" | "function">): string {
  const cell = /^<(cell \d+)>$/.exec(site.file)?.[1];
  if (cell && site.line > 0) return `${cell}, line ${site.line}`;
  if (site.line > 0) return `${baseName(site.file)}:${site.line}`;
  return [site.function, baseName(site.file)].filter(Boolean).join(" in ") || "an unknown place";
}

export function processName(process: Process): string {
  return process.label ? `${process.label} (${process.pid})` : `process ${process.pid}`;
}

/** A process that calls exec has several entries. */
export function processCount(report: Report): number {
  return new Set(report.processes.map((process) => `${process.host} ${process.pid}`)).size;
}

/** Starts with a capital, unless the first word may be a name from the program. */
export function capitalised(text: string): string {
  return /^[a-z]+([ ,]|$)/.test(text) ? text.charAt(0).toUpperCase() + text.slice(1) : text;
}

export function shorten(text: string, most: number): string {
  const characters = Array.from(text);
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}
