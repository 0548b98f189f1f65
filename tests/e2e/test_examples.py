"""Builds and runs examples/ as a user would: outside the checkout, against the installed package."""

import shutil

import pytest
from cuda_rig import make_rig
from example_checks import EXAMPLES, assert_loader_example, assert_planted, assert_pytest_example, pkg_config, succeed
from harness import MIB, Whoholds, detected, execute, read_report


def report_of(program, *arguments, status, folder, env=None):
    done = execute([program, *arguments], cwd=folder, env=env)
    assert done.returncode == status, done.stdout + done.stderr
    return read_report(folder / f"{program.name}-memory")


@pytest.mark.slow
@pytest.mark.torch
def test_python_loader(python, with_package, tmp_path):
    assert_loader_example(python, tmp_path, with_package)


@pytest.mark.slow
@pytest.mark.torch
def test_pytest_suite(python, with_package, tmp_path):
    assert_pytest_example(
        [python, "-m", "pytest", "-p", "no:whoholds", "-p", "whoholds.pytest_plugin"], tmp_path, with_package
    )


def test_pool(prefix, tmp_path):
    source, program = EXAMPLES / "pool/pool.c", tmp_path / "pool"
    succeed(
        "cc", "-g", "-std=c99", "-Wall", "-Wpedantic", "-Werror", source, *pkg_config(prefix, "whoholds"), "-o", program
    )
    report = report_of(program, status=1, folder=tmp_path)
    findings = assert_planted(report, source)
    assert findings["second_copy"]["holders"] == ["the window"]
    assert findings["second_copy"]["tensors"] == ["background"]
    assert findings["retained"]["holders"] == ["the sprite layer"]
    assert findings["retained"]["sites"][0]["scopes"] == ["frame", "image pool"]
    assert {scope["name"]: scope["allocated"] for scope in report["scopes"]} == {
        "image pool": 48 * MIB,
        "frame": 16 * MIB,
    }
    # Into the same folder, where the first run's recording must not count.
    assert report_of(program, "--fixed", status=0, folder=tmp_path)["findings"] == []


@pytest.fixture(scope="module")
def serve(prefix, python, tmp_path_factory):
    project = shutil.copytree(EXAMPLES / "libtorch", tmp_path_factory.mktemp("libtorch") / "project")
    package = succeed(prefix / "bin/whoholds", "--cmake-dir").strip()
    succeed(
        "cmake",
        "-S",
        project,
        "-B",
        project / "build",
        "-G",
        "Ninja",
        f"-Dwhoholds_DIR={package}",
        f"-DPython3_EXECUTABLE={shutil.which(python)}",
    )
    succeed("cmake", "--build", project / "build")
    return project / "build/serve"


@pytest.mark.slow
@pytest.mark.torch
@pytest.mark.parametrize("flags", [[], ["--tagged"]], ids=["default allocator", "tagged allocator"])
def test_libtorch(serve, flags, tmp_path):
    report = report_of(serve, *flags, status=1, folder=tmp_path)
    findings = assert_planted(report, EXAMPLES / "libtorch/serve.cpp")
    assert {kind: finding["bytes"] / MIB for kind, finding in findings.items()} == pytest.approx(
        {"second_copy": 16, "cycle": 12, "retained": 8}, rel=0.01
    )
    assert "checkpoint" in findings["second_copy"]["tensors"]
    assert findings["second_copy"]["sites"][0]["scopes"] == ["load"]
    assert "recent_scores" in findings["retained"]["holders"][0]
    assert ("tensors" in {scope["name"] for scope in report["scopes"]}) == bool(flags)
    assert report_of(serve, *flags, "--fixed", status=0, folder=tmp_path)["findings"] == []


@pytest.mark.slow
@pytest.mark.torch
def test_libtorch_under_the_launcher(serve, prefix, tmp_path):
    launcher = Whoholds(prefix / "bin/whoholds", tmp_path)
    done = launcher.run(serve, options=["--native-holders"])
    assert done.returncode == 1, done.stdout + done.stderr
    assert "outlived 'request'" in done.stdout
    report = read_report(launcher.out)
    assert {"second_copy", "cycle", "retained"} == {finding["kind"] for finding in detected(report)}


def test_cuda_on_the_fake_driver(prefix, tmp_path):
    rig, source, program = make_rig(), EXAMPLES / "cuda/upload.cpp", tmp_path / "upload"
    succeed("c++", "-g", source, *pkg_config(prefix, "whoholds"), *rig.link_flags, "-o", program)
    report = report_of(program, status=1, folder=tmp_path, env=rig.environment)
    findings = assert_planted(report, source)
    assert (findings["second_copy"]["memory"], findings["second_copy"]["bytes"]) == ("pinned", 32 * MIB)
    assert (findings["retained"]["memory"], findings["retained"]["bytes"]) == ("device", 48 * MIB)
    assert (findings["retained"]["holders"], findings["retained"]["device"]) == (["workspaces"], "cuda:0")
    output = succeed(program, "--fixed", cwd=tmp_path, env=rig.environment)
    assert output.startswith("the weights: pinned memory\nthe workspace: device memory\n")
