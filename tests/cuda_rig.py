"""Builds the fakes in cuda/ on the headers of NVIDIA's wheels.

As a script it prints the variables that put a program on them: env $(python tests/cuda_rig.py) PROGRAM
"""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sysconfig
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

FAKES = Path(__file__).resolve().parent / "cuda"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "whoholds")
TOOLKIT = Path(sysconfig.get_path("purelib", vars={"base": CACHE / "cuda-toolkit"}), "nvidia/cu13")
INCLUDE = TOOLKIT / "include"
LIBRARIES = {
    "libcuda.so.1": sorted(path.name for path in FAKES.glob("driver_*.cpp")),
    "libcupti-fake.so": ["cupti.cpp"],
    "libcudart-fake.so": ["runtime.cpp"],
    "libnvidia-ml.so.1": ["nvml.cpp"],
}


@functools.cache
def callback_ids():
    text = (INCLUDE / "cupti_driver_cbid.h").read_text()
    return {name: int(number) for name, number in re.findall(r"TRACE_CBID_(cu\w+)\s*=\s*(\d+)", text)}


@functools.cache
def versions():
    """For each symbol of the driver: its base name, the version from which that means it, and if it is per-thread."""
    thresholds = defaultdict(set)
    for base, since in re.findall(r"\*PFN_(\w+?)_v(\d+)\)", (INCLUDE / "cudaTypedefs.h").read_text()):
        thresholds[base].add(int(since))
    table = {}
    for base, steps in thresholds.items():
        for number, since in enumerate(sorted(steps), 1):
            symbol = base if number == 1 else f"{base}_v{number}"
            table[symbol] = (base, since, False)
            table.update(
                {symbol + twin: (base, since, True) for twin in ("_ptsz", "_ptds") if symbol + twin in callback_ids()}
            )
    return table


@dataclass
class Rig:
    folder: Path

    @property
    def environment(self):
        """For a program that calls the driver."""
        return {"LD_LIBRARY_PATH": self.folder, "WHOHOLDS_CUPTI": self.folder / "libcupti-fake.so"}

    @property
    def torch_environment(self):
        preload = f"{self.folder}/libcudart-fake.so:{self.folder}/libcupti-fake.so"
        return {**self.environment, "LD_PRELOAD": preload}

    @property
    def link_flags(self):
        return [f"-I{INCLUDE}", f"-L{self.folder}", "-l:libcuda.so.1", f"-Wl,-rpath,{self.folder}"]


def build(folder):
    rows = (f'{{"{base}", {since}, {int(own)}, "{symbol}"}},\n' for symbol, (base, since, own) in versions().items())
    (folder / "versions.inc").write_text("".join(rows))

    def link(name):
        flags = ["-std=c++20", "-shared", "-fPIC", "-w", f"-I{INCLUDE}", f"-I{folder}"]
        sources = [FAKES / source for source in LIBRARIES[name]]
        subprocess.run(["c++", *flags, *sources, f"-Wl,-Bsymbolic,-soname,{name}", "-o", folder / name], check=True)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(link, LIBRARIES))


def make_rig():
    """Kept between runs, by the hash of what it is made of."""
    headers = [INCLUDE / name for name in ("cuda.h", "cupti_callbacks.h", "nvml.h", "crt/host_defines.h")]
    assert all(header.exists() for header in headers), "scripts/test installs the headers that the fakes need"
    digest = hashlib.sha256(
        b"".join(path.read_bytes() for path in [Path(__file__), *headers, *sorted(FAKES.glob("*.*"))])
    )
    cache = CACHE / "fakes"
    folder = cache / digest.hexdigest()[:16]
    if not folder.exists():
        draft = cache / f"draft-{os.getpid()}"
        draft.mkdir(parents=True)
        try:
            build(draft)
            # Another worker may have built the same folder meanwhile.
            with contextlib.suppress(OSError):
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return Rig(folder)


@pytest.fixture(scope="session")
def rig():
    return make_rig()


if __name__ == "__main__":
    print(*(f"{name}={value}" for name, value in make_rig().torch_environment.items()))
