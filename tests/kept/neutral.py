"""Records runs in /tmp/kept on a host called "kept", so that they hold nothing of the machine."""

import contextlib
import io
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

from cuda_rig import INCLUDE, make_rig
from harness import CHECKOUT

HOME = Path("/tmp/kept")
PYTHON = [HOME / "bin/python3", "-B", "-S"]
# Any other installation would leave its paths in the recordings.
SYSTEM_PYTHON = f"/usr/bin/python{sysconfig.get_python_version()}"
# The packages of the interpreter that runs this script are mounted here.
PACKAGES = HOME / "lib/python3/site-packages"
OWN_PACKAGE = HOME / "lib/python3/dist-packages"
FAKES_FOR_TORCH = ["libcudart-fake.so", "libcupti-fake.so"]
WITH_DRIVER = [f"-I{INCLUDE}", "-Llib", "-l:libcuda.so.1"]


@contextlib.contextmanager
def furnished(build, sources):
    """HOME, with the command and library of a build or an installation, the fake driver, and the sources."""
    HOME.mkdir()
    try:
        for folder in (HOME / "bin", HOME / "gpu", PACKAGES):
            folder.mkdir(parents=True)
        shutil.copy(build / "bin/whoholds", HOME / "bin")
        shutil.copy(build / "lib/libwhoholds.so", HOME / "lib")
        shutil.copytree(CHECKOUT / "python", OWN_PACKAGE)
        shutil.copy(SYSTEM_PYTHON, HOME / "bin/python3")
        for name in ("libcuda.so.1", "libnvidia-ml.so.1", *FAKES_FOR_TORCH):
            shutil.copy(make_rig().folder / name, HOME / "lib")
        for source in sources:
            shutil.copy(source, HOME)
        yield
    finally:
        shutil.rmtree(HOME)


def compile_here(name, *flags):
    compiler = "cc" if name.endswith(".c") else "c++"
    subprocess.run([compiler, "-O1", "-g", "-pthread", name, *flags, "-o", Path(name).stem], check=True, cwd=HOME)


def record(name, words, with_driver=False, with_runtime=False, status=0):
    """`words` are the options and the program, as `whoholds run` takes them."""
    environment = {"PATH": "/usr/bin:/bin", "PYTHONHOME": "/usr", "PYTHONPATH": f"{OWN_PACKAGE}:{PACKAGES}"}
    if with_runtime:
        environment.update(LD_PRELOAD=":".join(str(HOME / "lib" / each) for each in FAKES_FOR_TORCH))
    if with_driver or with_runtime:
        environment.update(LD_LIBRARY_PATH=HOME / "lib", FAKE_STATE=HOME / "gpu")
    neutral = f'hostname kept && mount -t tmpfs none /dev/shm && mount --bind "$0" {PACKAGES} && "$@"'
    apart = ["unshare", "--map-root-user", "--uts", "--mount", "sh", "-c", neutral, sysconfig.get_path("purelib")]
    done = subprocess.run([*apart, "bin/whoholds", "run", "-o", f"runs/{name}", *words], cwd=HOME, env=environment)
    if done.returncode != status:
        sys.exit(f"{name} ended with exit status {done.returncode}")


def pack():
    """An archive of all the runs in HOME, without their reports."""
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
