"""Holds the report's `files` rows and peaks against what the kernel showed the loading process."""

import json
from pathlib import Path

import pytest
from harness import MIB, Whoholds, read_report
from marked import PROGRAMS

pytestmark = [pytest.mark.torch, pytest.mark.slow]

SIZES = {"whole": 80 * MIB, "tenth": 8 * MIB}
# For each way to load: the format, the access, the peak ratio, and whether it can load a part.
WAYS = {
    "safetensors_torch": ("safetensors", "viewed", 1, True),
    "safetensors_clone": ("safetensors", "viewed and copied", 2, True),
    "safetensors_numpy": ("safetensors", "viewed and copied", 2, True),
    "torch": ("torch", "copied", 1, False),
    "torch_mmap": ("torch", "viewed", 1, True),
    "pickle": ("pickle", "copied", 1, False),
    "npy": ("npy", "copied", 1, False),
    "npy_mmap": ("npy", "viewed", 1, True),
    "npz": ("npz", "copied", 1, True),
    "hdf5": ("hdf5", "copied", 1, True),
    "gguf": ("gguf", "viewed", 1, True),
    "gguf_copy": ("gguf", "viewed and copied", 2, True),
    "onnx": ("onnx", "copied", 2, False),
    "ztensor": ("ztensor", "viewed", 1, True),
    "ztensor_copy": ("ztensor", "viewed and copied", 2, True),
}
# What the libraries allocate for themselves, and the error of the kernel's counters.
SLACK = 4 * MIB


class Loads:
    def __init__(self, whoholds, python):
        # Freed blocks then leave at once, so that the kernel's figures are those of live ones.
        done = whoholds.run(python, PROGRAMS / "formats.py", env={"MALLOC_MMAP_THRESHOLD_": 65536})
        assert done.returncode == 0, done.stderr
        self.measured = json.loads(done.stdout.splitlines()[-1])
        assert self.measured["saving"] is None
        self.report = read_report(whoholds.out)

    def kernel(self, way, share):
        figures = self.measured[f"{way}-{share}"]
        assert "error" not in figures, figures["error"]
        return figures

    def row(self, way, share):
        (row,) = (row for row in self.report["files"] if Path(row["path"]).name.startswith(f"{way}-{share}."))
        return row

    def findings(self, way):
        pid = self.kernel(way, "whole")["pid"]
        return [f for f in self.report["findings"] if f["kind"] == "second_copy" and pid in f["pids"]]


@pytest.fixture(scope="module")
def loads(command, python, tmp_path_factory):
    return Loads(Whoholds(command, tmp_path_factory.mktemp("formats")), python)


@pytest.mark.parametrize("share", SIZES)
@pytest.mark.parametrize("way", WAYS)
def test_row_and_peak_agree_with_the_kernel(loads, way, share):
    file_format, access, ratio, loads_parts = WAYS[way]
    row, kernel = loads.row(way, share), loads.kernel(way, share)
    assert (row["format"], row["access"], row["notes"]) == (file_format, access, [])
    assert row["mapped"] == pytest.approx(kernel["mapped"], abs=MIB)
    (process,) = (p for p in loads.report["processes"] if p["pid"] == kernel["pid"])
    # The kernel counts the shim's own memory too.
    own = min(max(kernel["private"] + kernel["passing"] - row["copied"], 0), process["shim_bytes"])
    assert row["copied"] == pytest.approx(kernel["private"] + kernel["passing"] - own, abs=SLACK, rel=0.03)
    # The kernel maps more of a file than was touched.
    used = max(kernel["mapped"], SIZES[share if loads_parts else "whole"])
    assert row["used"] == pytest.approx(used, abs=MIB)
    assert row["peak_ratio"] == pytest.approx((row["mapped"] + row["copied"]) / used, rel=0.1)
    if share == "whole":
        assert row["peak_ratio"] == pytest.approx(ratio, rel=0.02)
    # The peak has the shim's lasting memory, but not what a snapshot worked in.
    total = process["peak"]["total"]
    nearest = min(max(total, kernel["high_water"] - own), kernel["high_water"])
    assert total == pytest.approx(nearest, abs=SLACK, rel=0.01)


@pytest.mark.parametrize("share", SIZES)
@pytest.mark.parametrize("way", ["npz_compressed", "hdf5_gzip"])
def test_says_that_decompressed_copies_were_not_counted(loads, way, share):
    row = loads.row(way, share)
    assert row["copied"] < loads.kernel(way, share)["private"] / 2
    assert any("decompression" in note for note in row["notes"])


def test_says_that_small_copies_were_not_counted(loads):
    row = loads.row("safetensors_small", "whole")
    assert row["copied"] == 0
    assert any("--min-size" in note and "256 of its 256" in note for note in row["notes"])


@pytest.mark.parametrize("way", ["safetensors_clone", "safetensors_numpy", "gguf_copy"])
def test_finding_names_the_tensors(loads, way):
    (finding,) = loads.findings(way)
    assert finding["bytes"] == pytest.approx(SIZES["whole"], rel=0.02)
    assert finding["tensors"]
    assert set(finding["tensors"]) <= {f"layer{number:02} f32[1024, 1024]" for number in range(20)}


@pytest.mark.parametrize("way", [way for way, (_, _, ratio, _) in WAYS.items() if ratio == 1])
def test_one_copy_is_no_finding(loads, way):
    assert loads.findings(way) == []
