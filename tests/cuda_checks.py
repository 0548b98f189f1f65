"""What the reports on programs/cuda_* must say. The tests on the fakes and gpu/run.py share it.

A faulty line ends in a model-labelled mark: "# KIND N MiB", then perhaps "suspected", "if verified",
"unless verified", "held by TEXT" or "of FILE". A function whose name starts with "clean" has none.
"""

import ast
import json
import re
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
MIB = 1 << 20
MARK = re.compile(r"# (\w+) (\d+) MiB ?(.*)$")
LEDGER_GROUPS = [
    "plain",
    "pitched",
    "managed",
    "pooled",
    "virtual",
    "pinned",
    "registered",
    "array",
    "imported",
    "graph",
    "failure",
]


def scenarios(source):
    """For each scenario, its marks by line."""
    text = source.read_text()
    lines, found = text.splitlines(), {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef):
            marks = {n: m.groups() for n in range(node.lineno, node.end_lineno + 1) if (m := MARK.search(lines[n - 1]))}
            if marks or node.name.startswith("clean"):
                found[node.name] = marks
    return found


def line_of(source, text):
    (number,) = (n for n, line in enumerate(source.read_text().splitlines(), 1) if text in line)
    return number


def check_scenario(report, output, source, name, verified):
    pids = dict(line.split() for line in output.splitlines())
    assert name in pids, f"{name} did not finish"
    # Each scenario has its own child and is over quickly, so a fix may save nothing at the peak of them all.
    findings = [f for f in report["findings"] + report["minor_findings"] if int(pids[name]) in f["pids"]]
    findings = [f | {"level": "confirmed" if f["proven"] else "suspected"} for f in findings if f["kind"] != "unused"]
    expected = {}
    for line, (kind, mib, remark) in scenarios(source)[name].items():
        if remark != ("unless verified" if verified else "if verified"):
            is_certain = remark != "suspected" and (verified or kind != "second_copy")
            expected[line, kind, "confirmed" if is_certain else "suspected"] = (int(mib), remark)
    found = {(f["sites"][0]["line"], f["kind"], f["level"]): f for f in findings}
    assert sorted(found) == sorted(expected), f"found {sorted(found)}, marked {sorted(expected)}"
    for key, (mib, remark) in expected.items():
        finding = found[key]
        assert abs(finding["bytes"] / MIB - mib) <= 0.04 * mib, f"{key}: {finding['bytes'] / MIB} MiB, marked {mib}"
        assert finding["device"] == ("cuda:0" if finding["memory"] == "device" else ""), key
        if remark.startswith("held by "):
            assert remark[8:] in " ".join(finding["holders"]), f"{key}: held by {finding['holders']}"
        if remark.startswith("of "):
            assert [Path(path).name for path in finding["files"]] == [remark[3:]], key


def check_ledger(report, output):
    places = {device["name"]: device for device in report["devices"]} | {"host": report["pinned"]}
    told = {
        name: {key: row[key] for key in ("peak", "by_kind", "final_by_kind")} for name, row in places.items() if row
    }
    model = json.loads(output)["model"]
    assert model, "the walk allocated nothing"
    assert told == model, f"the report says {told}, the model {model}"


def check_back_ends_agree(report):
    (row,) = (row for row in report["coverage"] if row["what"] == "cuda back ends")
    assert row["observed"], row["why"]


def check_totals(report, output, expandable=False):
    told, (device,) = json.loads(output), report["devices"]
    found = {"reserved": device["in_tensors"] + device["cached"], "allocated": device["in_tensors"]}
    # Torch counts nothing in an expandable segment as split.
    found["split"] = told["split"] if expandable else device["split_up"]
    assert found == told, f"the report says {found}, torch {told}"


def check_out_of_memory(report, output):
    source, told, failure = PROGRAMS / "cuda_totals.py", json.loads(output), report["out_of_memory"]
    assert (failure["requested"], failure["count"]) == (told["requested"], 1), failure
    assert failure["site"]["line"] == line_of(source, "# the request")
    largest = failure["holders"][0]
    assert (largest["bytes"], largest["sites"][0]["line"]) == (told["in_use"], line_of(source, "# the hoard"))
    assert "fill() local hoard" in largest["holders"][0], largest["holders"]
