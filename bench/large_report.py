#!/usr/bin/env python3
"""Measures the report of a run that holds a million blocks at once, and checks its totals.

It takes 5 GiB of memory, a C compiler and Chromium. The exit status is 1 if a target is missed.
"""

import argparse
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

MIB = 1 << 20
BLOCKS = 1 << 20
PAGE = 4096
LARGEST_MIB, SLOWEST_WRITE_S, SLOWEST_OPEN_S = 10, 5, 2

# 16,384 stacks of unequal weight. Each block is one page, and one in eight is touched.
NATIVE = """
#include <sys/mman.h>
#include <unistd.h>
static volatile long made;
__attribute__((noinline)) static void Branch(int depth, long blocks) {
  if (depth > 0) {
    Branch(depth - 1, blocks * 2 / 5);
    Branch(depth - 1, blocks - blocks * 2 / 5);
  } else {
    for (long i = 0; i < blocks; ++i) {
      char* page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (made++ % 8 == 0) page[0] = 1;
    }
  }
}
int main(void) { Branch(14, 1 << 20); usleep(200000); }
"""
# 4,096 lines, whose blocks snapshots see, and a cycle so that there is a finding to draw.
PYTHON = "\n".join(
    [
        "import gc, time",
        "table = {}",
        *(f"table[{line}] = [bytes({PAGE}) for _ in range({BLOCKS // 4096})]" for line in range(4096)),
        "ring = [bytearray(b'1') * (16 << 20)]; ring.append(ring); del ring; gc.collect()",
        "time.sleep(0.2)",
    ]
)


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def open_page(path: Path) -> tuple[float, float, str]:
    """The seconds until all is drawn and a click has shown a stack, the page's CPU time, and the flames' caption."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        meter = page.context.new_cdp_session(page)
        meter.send("Performance.enable")
        start = time.perf_counter()
        page.goto(path.as_uri())
        root = page.locator("#flames .caption").text_content()
        row = page.locator("#peak .row", has=page.locator(".site")).first
        row.locator("summary").click()
        row.locator("button.link").first.click()
        page.locator("dialog .frame.user").first.wait_for()
        seconds = time.perf_counter() - start
        metrics = {each["name"]: each["value"] for each in meter.send("Performance.getMetrics")["metrics"]}
        return seconds, metrics["ProcessTime"], root or ""


def measure(whoholds: str, name: str, program: list[str], touched: int, folder: Path) -> bool:
    # The blocks are all alike, so a search for copies among them would take far longer than the rest.
    options = ["--min-size", "4KiB", "--verify", "off"]
    subprocess.run([whoholds, "run", "-qf", "-o", folder, *options, "--", *program], check=True)
    start, cpu = time.perf_counter(), children_cpu()
    subprocess.run([whoholds, "report", "-q", folder], check=True)
    written, cpu = time.perf_counter() - start, children_cpu() - cpu
    path = folder / "report.html"
    opened, page_cpu, root = open_page(path)

    match = re.search(r'type="application/json">(.*?)</script>', path.read_text(encoding="utf-8"))
    assert match
    data = json.loads(match[1])
    process, profile = data["processes"][0], data["profiles"][0]
    drawn = sum(sum(each["bytes"]) for each in profile["allocations"])
    folded = [each for each in profile["allocations"] if each["folded"]]
    folded_stacks, folded_bytes = sum(each["folded"] for each in folded), sum(sum(each["bytes"]) for each in folded)
    peak, size = process["peak"]["total"], path.stat().st_size / MIB
    figure, unit = root.partition(";")[0].split()[-2:]
    print(
        f"{name}: {process['blocks_seen']:,} blocks; page {size:.2f} MiB, written in {written:.2f} s "
        f"({cpu:.2f} s of CPU), usable in {opened:.2f} s ({page_cpu:.2f} s of the renderer's CPU)\n"
        f"  {folded_stacks:,} stacks with {folded_bytes / MIB:.0f} MiB were folded; all stacks hold "
        f"{drawn / MIB:.0f} MiB of the {touched / MIB:.0f} MiB touched\n"
        f"  the peak is {peak / MIB:.0f} MiB, and the flame graph says: {root}",
        flush=True,
    )
    unit_bytes = {"MiB": MIB, "GiB": 1024 * MIB}[unit]
    targets = {
        "blocks": process["blocks_seen"] >= BLOCKS,
        "size": size < LARGEST_MIB,
        "writing": written < SLOWEST_WRITE_S,
        "opening": opened < SLOWEST_OPEN_S,
        # The peak is attributed again only once it has risen by a thirty-second.
        "stacks": bool(folded) and 0.96 * touched <= drawn <= 1.04 * touched,
        "total": drawn + profile["unattributed"] == peak and abs(float(figure) * unit_bytes / peak - 1) < 0.02,
    }
    if missed := [target for target, met in targets.items() if not met]:
        print(f"  MISSED: {', '.join(missed)}")
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whoholds", default="whoholds")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--only", default="", metavar="REGEX", help="of native and python")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "native.c").write_text(NATIVE)
        (folder / "lines.py").write_text(PYTHON)
        subprocess.run(["cc", "-g", "-O0", "native.c", "-o", "native"], cwd=folder, check=True)
        runs = {
            "native": ([str(folder / "native")], BLOCKS * PAGE // 8),
            "python": ([options.python, str(folder / "lines.py")], BLOCKS * PAGE),
        }
        met = [
            measure(options.whoholds, kind, program, touched, folder / f"{kind}-out")
            for kind, (program, touched) in runs.items()
            if re.search(options.only, kind)
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
