"""Opens the runs that are kept for each version of the recording's format."""

import json
import tarfile
from pathlib import Path

KEPT = Path(__file__).resolve().parent


def unpack(archive, folder):
    """The folder of each run in the archive."""
    with tarfile.open(archive) as tar:
        for member in tar:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(tar.extractfile(member).read())
    return sorted(folder.iterdir())


def expected_of(archive):
    return archive.with_name(archive.name.replace(".tar.xz", ".json"))


def facts(report):
    """What a report says of the run, without its wording."""

    def pick(row, *names):
        return {name: row[name] for name in names}

    def held(row, *names):
        sites = [
            " ".join([site["role"], f"{site['file']}:{site['line']}", *site.get("scopes", []), *site.get("labels", [])])
            for site in row["sites"]
        ]
        return {**pick(row, *names, "bytes", "memory", "holders"), "sites": sites}

    return {
        **pick(report, "command", "exit", "peak", "scopes"),
        "processes": [pick(row, "pid", "parent", "host", "rank", "blocks_seen") for row in report["processes"]],
        "findings": [held(row, "kind", "level", "files", "tensors") for row in report["findings"]],
        "minor_findings": [held(row, "kind", "files", "tensors") for row in report["minor_findings"]],
        "holders": [held(row) for row in report["holders"][:2]],
        "files": [pick(row, "path", "format", "size", "mapped", "copied") for row in report["files"]],
        "devices": [pick(row, "name", "peak") for row in report["devices"]],
        "segments": [pick(row, "count", "bytes") for row in report["segments"]],
        "cuda_graphs": [pick(row, "captures", "replays") for row in report["cuda_graphs"]],
        "out_of_memory": report["out_of_memory"] and report["out_of_memory"]["requested"],
    }


def facts_in(folder):
    return facts(json.loads((folder / "report.json").read_text(encoding="utf-8")))
