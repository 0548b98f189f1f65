"""The stored runs that pin what analysis concludes, and what of a report is pinned."""

from pathlib import Path

RUNS = Path(__file__).resolve().parent / "runs"
FIELDS = ["kind", "level", "memory", "bytes", "saves", "count", "seconds", "at_peak", "detail", "evidence", "advice"]
IF_ANY = ["holders", "cut", "freed_by_cut", "files", "tensors", "pids", "ranks", "device"]


def pinned(report):
    """Each finding with its wording. Stacks are left out: their native frames depend on the machine's libraries."""
    return [
        {
            **{name: finding[name] for name in FIELDS},
            **{name: finding[name] for name in IF_ANY if finding[name]},
            "sites": [f"{site['role']} {site['file']}:{site['line']}" for site in finding["sites"]],
        }
        for finding in report["findings"] + report["minor_findings"]
    ]
