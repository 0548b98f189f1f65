"""Fixtures that run programs under the whoholds command."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import CHECKOUT, TESTS, Whoholds, compile_program, execute

pytest_plugins = ["needs", "tiers"]


def pytest_addoption(parser):
    parser.addoption("--whoholds", default="whoholds", help="the command to test")
    parser.addoption("--python", default=sys.executable, help="the interpreter to watch")


@pytest.fixture(scope="session", autouse=True)
def default_options():
    """The developer's own WHOHOLDS_* options would change the results."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("WHOHOLDS_") and name != "WHOHOLDS_DEPS_DIR":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def command(pytestconfig):
    found = shutil.which(pytestconfig.getoption("whoholds"))
    if not found:
        pytest.exit("no whoholds command: run scripts/test, or pass --whoholds=PATH", returncode=2)
    return Path(found).resolve()


@pytest.fixture(scope="session")
def python(pytestconfig):
    return pytestconfig.getoption("python")


@pytest.fixture
def whoholds(command, tmp_path):
    return Whoholds(command, tmp_path)


@pytest.fixture(scope="session")
def copier(tmp_path_factory):
    """A native program that holds 32 MiB twice, then exits with the status in its argument."""
    return compile_program(TESTS / "programs/native/copier.c", tmp_path_factory.mktemp("copier"))


@pytest.fixture(scope="session")
def prefix(command, tmp_path_factory):
    """The build after `cmake --install` and a move, with the Python package where pip would put it."""
    build, folder = command.parent.parent, tmp_path_factory.mktemp("installed")
    assert (build / "CMakeCache.txt").exists(), "this test needs --whoholds to be in a build folder"
    done = execute(["cmake", "--install", build, "--prefix", folder / "first", "--strip"])
    assert done.returncode == 0, done.stdout + done.stderr
    moved = (folder / "first").rename(folder / "prefix")
    shutil.copytree(CHECKOUT / "python", moved / "lib/python3/site-packages")
    return moved


@pytest.fixture(scope="session")
def with_package(prefix):
    """The environment in which `import whoholds` finds that package."""
    return {"PYTHONPATH": prefix / "lib/python3/site-packages", "PYTHONDONTWRITEBYTECODE": "1"}
