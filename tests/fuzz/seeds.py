"""The inputs that each fuzzer starts from."""

import json
import lzma
import struct
import subprocess
from pathlib import Path

from kept.runs import KEPT, unpack
from recordings import COMMIT, DEVICE, PROCESS, STACK, extended, header_size, record, records_of
from replay.pins import RUNS

# Inputs that once failed, as TARGET-WHAT.xz.
FOUND = Path(__file__).resolve().parent / "found"

TEXTS = {
    "suppressions": [
        '\ufeff# known\r\nsecond_copy:loader[2].py:47\r\n\r\n Second Copy : "Model::*"  # why\n*:*.safetensors\n',
        "cycle:./src/*a*a?[!b-d]\rleak:\u00a0x\u200b\nstale-graph:'*'",
    ],
    "options": [
        "1.5 GiB",
        "18446744073709551615",
        "1.5s + 2.25% + 500ms",
        "output=2:/a;min-size=4:4096;verify=3:off;snapshot-budget=5:1s+1%;cuda=4:both;native-holders=1:1;",
        "WHOHOLDS_MIN_SIZE=64kB\nWHOHOLDS_VERIFY=Full\nWHOHOLDS_QUIET=yes\nWHOHOLDS_SNAPSHOT_BUDGET=off",
    ],
    "secrets": [
        "curl\0-H\0Authorization: Bearer abc\0--token\0open sesame\0https://me:word@host/x",
        "API_KEY=a1b2c3d4e5f6a7b8c9d0",
        "load(url, token='abc', headers={'Cookie': \"a1b2c3d4e5f6a7b8c9d0\"}) --password x",
    ],
    "small_files": [
        "a) S 1 (b\n",
        "0::/a/b\nMemTotal: 100 kB\nMemAvailable: 50 kB\nactive_file 3\ninactive_file 4\noom_kill 1\n",
        "4096\n7:memory:/a/\ntotal_active_file 3\n",
        '{"program": 1, "devices": {"GPU-0": {"whole_device": true, "capacity": 9, "base": 1, "peak": 5, "final": 2, '
        '"mean_utilisation": 0.5, "peak_utilisation": 1}}}',
    ],
}


def checkpoints():
    def text(word):
        return struct.pack("<Q", len(word)) + word

    tensor = {"dtype": "F32", "shape": [2, 8], "data_offsets": [0, 64]}
    yield text(json.dumps({"__metadata__": {"a": "b"}, "w": tensor, "v": tensor}).encode()) + bytes(64)
    pairs = text(b"general.alignment") + struct.pack("<II", 4, 64)
    pairs += text(b"words") + struct.pack("<IIQ", 9, 8, 2) + text(b"a") + text(b"bc")
    tensors = b"".join(text(b"w") + struct.pack("<IQQIQ", 2, 8, 2, 0, offset) for offset in (0, 64))
    yield b"GGUF" + struct.pack("<IQQ", 3, 2, 2) + pairs + tensors + bytes(192)
    yield b"PK\3\4" + bytes(22) + struct.pack("<HH", 10, 0) + b"a/data.pkl"


def shortened(content, is_kept=lambda kind: True):
    """A recording with few frames in each stack, since those would take most of the time."""
    body = b""
    for kind, fixed, tail in records_of(content):
        if not is_kept(kind):
            continue
        if kind == STACK:
            number, native, python = struct.unpack_from("<IHH", fixed)
            fixed = struct.pack("<IHH", number, min(native, 2), min(python, 2))
            tail = tail[: 8 * min(native, 2)] + tail[8 * native :][:16]
        body += record(kind, fixed, tail)
    return (
        content[:12]
        + struct.pack("<IQ", header_size(content), header_size(content) + len(body))
        + content[24 : header_size(content)]
        + body
    )


def bundle(folder):
    """As recording_bundle.h has it."""
    return b"".join(shortened(path.read_bytes()) for path in sorted(folder.glob("*.whoholds*")))


def only_of_devices(folder):
    """With the records of torch's import, it would be longer than the fuzzer's longest input."""
    return shortened(min(folder.glob("*.whoholds")).read_bytes(), lambda kind: kind == PROCESS or kind // DEVICE == 1)


def with_commit_charge(folder):
    """The records that only Windows writes."""
    size = 16 << 20
    process = struct.pack("<14Q", 1, size, size, *[size] * 6, 1, 1, size, 1, 1).ljust(6256, b"\1")
    sites = (record(COMMIT + 1, struct.pack("<13Q", stack, *[size] * 9, 1, 0, 0)) for stack in range(1, 40))
    file = struct.pack("<3Q", 1, size, size)
    more = record(COMMIT, process) + b"".join(sites) + record(COMMIT + 2, file)
    return extended(shortened(min(folder.glob("*.whoholds")).read_bytes()), more)


def short_report(command, folder):
    """Without the long lists that a comparison does not read."""

    def shorten(fields):
        return {name: value[:2] if name in ("stack", "timeline") else value for name, value in fields.items()}

    subprocess.run([command, "report", "--quiet", folder], check=True)
    report = json.loads((folder / "report.json").read_bytes(), object_hook=shorten)
    return json.dumps({**report, "holders": [], "teardown_holders": []}, separators=(",", ":")).encode()


def seeds_of(target, command, scratch):
    runs = [run for archive in sorted(KEPT.glob("*.tar.xz")) for run in unpack(archive, scratch / archive.name)]
    yield from (text.encode() for text in TEXTS.get(target, []))
    yield from (lzma.decompress(path.read_bytes()) for path in sorted(FOUND.glob(f"{target}-*.xz")))
    if target == "checkpoint":
        yield from checkpoints()
    elif target == "recording":
        yield from map(bundle, runs)
        yield from map(only_of_devices, unpack(RUNS / "out_of_memory.tar.xz", scratch / "gpu"))
        yield with_commit_charge(runs[0])
    elif target == "small_files":
        yield (runs[0] / "whoholds-run.json").read_bytes()
    elif target == "saved_report":
        reports = [short_report(command, run) for run in runs]
        yield from reports
        yield reports[0] + b"\0" + reports[1]
