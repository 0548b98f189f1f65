"""Makes the kept runs of a new version of the recording's format, and what they must report.

    cd tests && python -m kept.make BUILD v2.tar.xz

An archive that exists is left alone, and only its expected findings are written again.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import TESTS
from kept.neutral import PYTHON, compile_here, furnished, pack, record
from kept.runs import KEPT, expected_of, facts_in, unpack

SOURCES = [KEPT / "host.py", KEPT / "device.py", KEPT / "native.cpp", TESTS / "programs/cuda_api.py"]
RUNS = {
    "copies": ["--", *PYTHON, "host.py", "copies"],
    "holders": ["--", *PYTHON, "host.py", "holders"],
    "workers": ["--", "env", "RANK=0", "WORLD_SIZE=1", *PYTHON, "host.py", "workers"],
    "device": ["--verify-device", "--", *PYTHON, "device.py"],
    "native": ["--native-holders", "--", "./native"],
}


def main():
    build, archive = Path(sys.argv[1]).resolve(), KEPT / sys.argv[2]
    if not archive.exists():
        with furnished(build, SOURCES):
            compile_here("native.cpp")
            for name, words in RUNS.items():
                record(name, words, with_driver=name == "device")
            archive.write_bytes(pack())
    # Only now, since no later reader has the programs or their sources.
    with tempfile.TemporaryDirectory() as scratch:
        expected = {}
        for folder in unpack(archive, Path(scratch)):
            subprocess.run([build / "bin/whoholds", "report", "--quiet", folder], check=True)
            expected[folder.name] = facts_in(folder)
    expected_of(archive).write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
