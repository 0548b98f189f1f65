"""Makes the kept runs of a new version of the recording's format, and what they must report.

    cd tests && python -m kept.make BUILD v2.tar.xz

An archive that exists is left alone, and only its expected findings are written again. The runs are
made in /tmp/kept on a host called "kept", so that they hold nothing of the machine.
"""

import io
import json
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from cuda_rig import make_rig
from harness import CHECKOUT, TESTS
from kept.runs import KEPT, expected_of, facts_in, unpack

HOME = Path("/tmp/kept")
PYTHON = [HOME / "bin/python3", "-B", "-S"]
RUNS = {
    "copies": ["--", *PYTHON, "host.py", "copies"],
    "holders": ["--", *PYTHON, "host.py", "holders"],
    "workers": ["--", "env", "RANK=0", "WORLD_SIZE=1", *PYTHON, "host.py", "workers"],
    "device": ["--verify-device", "--", *PYTHON, "device.py"],
    "native": ["--native-holders", "--", "./native"],
}


def furnish(build):
    subprocess.run(["cmake", "--install", build, "--prefix", HOME, "--strip"], check=True, stdout=subprocess.DEVNULL)
    shutil.copytree(CHECKOUT / "python", HOME / "lib/python3/site-packages")
    shutil.copy("/usr/bin/python3", HOME / "bin")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        shutil.copy(make_rig().folder / name, HOME / "lib")
    for source in (KEPT / "host.py", KEPT / "device.py", KEPT / "native.cpp", TESTS / "programs/cuda_api.py"):
        shutil.copy(source, HOME)
    subprocess.run(["c++", "-O1", "-g", "native.cpp", "-o", "native"], check=True, cwd=HOME)


def record(name, words):
    environment = {"PATH": "/usr/bin:/bin", "PYTHONHOME": "/usr", "PYTHONPATH": HOME / "lib/python3/site-packages"}
    if name == "device":
        (HOME / "gpu").mkdir()
        environment.update(LD_LIBRARY_PATH=HOME / "lib", FAKE_STATE=HOME / "gpu")
    neutral = 'hostname kept && mount -t tmpfs none /dev/shm && "$@"'
    apart = ["unshare", "--map-root-user", "--uts", "--mount", "sh", "-c", neutral, "sh"]
    subprocess.run([*apart, "bin/whoholds", "run", "-o", f"runs/{name}", *words], check=True, cwd=HOME, env=environment)


def pack():
    private = "|".join(re.escape(str(word)) for word in (CHECKOUT, Path.home(), socket.gethostname() + "-"))
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as tar:
        for path in sorted((HOME / "runs").glob("*/*")):
            if path.name.startswith("report."):
                continue
            content = path.read_bytes()
            if found := re.search(private.encode(), content):
                sys.exit(f"{path} holds {found[0]}")
            member = tarfile.TarInfo(str(path.relative_to(HOME / "runs")))
            member.size, member.mode = len(content), 0o600
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def main():
    build, archive = Path(sys.argv[1]).resolve(), KEPT / sys.argv[2]
    if not archive.exists():
        HOME.mkdir()
        try:
            furnish(build)
            for name, words in RUNS.items():
                record(name, words)
            archive.write_bytes(pack())
        finally:
            shutil.rmtree(HOME)
    # Only now, since no later reader has the programs or their sources.
    with tempfile.TemporaryDirectory() as scratch:
        expected = {}
        for folder in unpack(archive, Path(scratch)):
            subprocess.run([build / "bin/whoholds", "report", "--quiet", folder], check=True)
            expected[folder.name] = facts_in(folder)
    expected_of(archive).write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
