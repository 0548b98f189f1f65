"""Installs whoholds as a user would, into an empty environment outside the checkout."""

import re
import shutil
import sys
import zipfile

import pytest
from harness import CHECKOUT, Whoholds, execute

pytestmark = pytest.mark.install
BUILD_DEADLINE_S = 1800


def succeed(*argv, **popen):
    # Under the names that CMake picks by itself, the compilers hit the main build's ccache entries.
    done = execute(argv, env={"CC": "cc", "CXX": "c++"}, deadline=BUILD_DEADLINE_S, **popen)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    names = succeed("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot"]):
        succeed(*git, *words)
    return folder


def install(requirement, folder):
    succeed(sys.executable, "-m", "venv", "--without-pip", folder / "my env")
    succeed(sys.executable, "-m", "pip", "--python", folder / "my env/bin/python", "install", requirement)
    return Whoholds(folder / "my env/bin/whoholds", folder)


def assert_works(installed, copier):
    (finding,) = installed.watch(copier, env={"TMPDIR": installed.cwd})["findings"]
    assert finding["kind"] == "second_copy"
    # A script in its place would change the program's environment and signals.
    assert installed.command.read_bytes().startswith(b"\x7fELF")
    for binary in (installed.command, installed.library):
        needed = re.findall(r"NEEDED +(\S+)", succeed("objdump", "-p", binary))
        assert [name for name in needed if not re.match(r"(libc|libm|ld-linux[\w-]*)\.so", name)] == []


def test_wheel(repository, copier, tmp_path):
    succeed(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("whoholds-*-py3-none-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        payload = [name.partition("/")[2] for name in archive.namelist() if ".dist-info/" not in name]
    assert sorted(payload) == ["data/lib/libwhoholds.so", "scripts/whoholds"]
    assert_works(install(wheel, tmp_path), copier)


def test_git_url(repository, copier, tmp_path):
    assert_works(install(f"git+{repository.as_uri()}", tmp_path), copier)
