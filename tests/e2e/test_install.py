"""Installs whoholds as a user would, into an empty environment outside the checkout."""

import importlib.metadata
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from example_checks import assert_loader_example, assert_pytest_example
from harness import CHECKOUT, Whoholds, execute
from packaging.requirements import Requirement

pytestmark = [pytest.mark.install, pytest.mark.slow]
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


def lend(names, site_packages):
    """Links these distributions of ours, and what they need, in place of a download of gigabytes."""
    waiting, seen = [Requirement(name) for name in names], set()
    while waiting:
        wanted = waiting.pop()
        if str(wanted) in seen:
            continue
        seen.add(str(wanted))
        distribution = importlib.metadata.distribution(wanted.name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site_packages / top).exists():
                (site_packages / top).symlink_to(distribution.locate_file(top))
        for needed in map(Requirement, distribution.requires or []):
            if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(needed)


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    succeed(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, repository)
    (built,) = folder.glob("whoholds-*-py3-none-linux_*.whl")
    return built


def test_wheel(wheel, copier, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        payload = {re.sub(r"^whoholds-.*\.data/", "", name) for name in archive.namelist() if ".dist-info/" not in name}
    assert payload == {
        "scripts/whoholds",
        *(f"data/lib/lib{name}.so" for name in ("whoholds", "whoholds_allocators")),
        *(f"data/lib/pkgconfig/{name}.pc" for name in ("whoholds", "whoholds-allocators")),
        *(f"data/lib/cmake/whoholds/whoholds{name}.cmake" for name in ("Config", "ConfigVersion")),
        *(f"data/include/whoholds/{path.name}" for path in (CHECKOUT / "include/whoholds").iterdir()),
        *(f"whoholds/{path.name}" for path in (CHECKOUT / "python/whoholds").glob("*.py")),
        "whoholds/py.typed",
    }
    installed = install(wheel, tmp_path)
    assert_works(installed, copier)
    assert Path(installed("--cmake-dir").stdout.strip(), "whoholdsConfig.cmake").is_file()


@pytest.mark.torch
def test_examples_with_only_the_wheel_torch_and_pytest(wheel, tmp_path):
    environment = install(wheel, tmp_path).command.parent.parent
    (site_packages,) = environment.glob("lib/python*/site-packages")
    lend(["torch", "pytest"], site_packages)
    assert_loader_example(environment / "bin/python", tmp_path)
    assert_pytest_example([environment / "bin/python", "-m", "pytest"], tmp_path)


def test_git_url(repository, copier, tmp_path):
    assert_works(install(f"git+{repository.as_uri()}", tmp_path), copier)
