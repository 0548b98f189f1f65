"""Holds the examples' findings against their lines that end in the kind of a finding."""

import re
import shlex
import shutil
from pathlib import Path

from harness import CHECKOUT, execute

EXAMPLES = CHECKOUT / "examples"


def succeed(*argv, **popen):
    done = execute(argv, deadline=900, **popen)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pkg_config(prefix, name):
    return shlex.split(
        succeed("pkg-config", "--cflags", "--libs", name, env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"})
    )


def planted(source):
    """The line of each kind."""
    marks = re.finditer(r"(?:#|//|/\*) (second_copy|cycle|retained|leak)(?: \*/)?$", text := source.read_text(), re.M)
    return {mark[1]: text.count("\n", 0, mark.start()) + 1 for mark in marks}


def assert_planted(report, source):
    found = [
        (f["kind"], f["level"], Path(f["sites"][0]["file"]).name, f["sites"][0]["line"]) for f in report["findings"]
    ]
    assert sorted(found) == sorted((kind, "confirmed", source.name, line) for kind, line in planted(source).items())
    return {finding["kind"]: finding for finding in report["findings"]}


def printed_lines(output, name):
    """The first line of that file under each finding's headline."""
    pattern = rf"^(?:\d+\. )?(second copy|cycle|retained)  .*\n +\w+ +\S*{re.escape(name)}:(\d+)"
    return sorted((kind.replace(" ", "_"), int(line)) for kind, line in re.findall(pattern, output, re.M))


def assert_loader_example(python, folder, env=None):
    source = EXAMPLES / "python_loader.py"
    faulty = execute([python, source], cwd=folder, env=env)
    assert faulty.returncode == 1, faulty.stdout + faulty.stderr
    assert printed_lines(faulty.stdout, source.name) == sorted(planted(source).items()), faulty.stdout + faulty.stderr
    assert re.search(r"^checkpoint: a view of \S+model.pt at offset \d+", faulty.stdout, re.M)
    assert re.search(r"^weight: +private memory, .* copied from \S+model.pt at offset", faulty.stdout, re.M)
    assert "held by:    serve() local weight -> Tensor f32[2048, 2048]" in faulty.stdout
    assert "left over:  global recent -> [0] -> Tensor f32[1024, 2048]" in faulty.stdout

    fixed = execute([python, source, "--fixed"], cwd=folder, env=env)
    assert fixed.returncode == 0, fixed.stdout + fixed.stderr
    assert re.search(r"^weight: +a view of", fixed.stdout, re.M)
    assert "left over" not in fixed.stdout


def assert_pytest_example(pytest_command, folder, env=None):
    suite = shutil.copytree(EXAMPLES / "pytest_suite", folder / "suite")
    done = execute([*pytest_command, "-rA"], cwd=suite, env=env)
    outcomes = dict(reversed(row) for row in re.findall(r"^(PASSED|FAILED|ERROR) \S+::(\S+)", done.stdout, re.M))
    assert outcomes == {
        f"test_{name}[{twin}]": outcome
        for name in ("model", "batch", "scorer")
        for twin, outcome in (("faulty", "FAILED"), ("fixed", "PASSED"))
    }, done.stdout + done.stderr
    assert set(printed_lines(done.stdout, "scoring.py")) == set(planted(suite / "scoring.py").items())
    assert "Batch -> .origin -> Batch" in done.stdout
    assert "fixture scorer -> .history -> [0] -> Tensor f32[1024, 2048]" in done.stdout
