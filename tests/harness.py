"""Runs commands with a deadline, and reads reports that are checked against the schema."""

import contextlib
import json
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import jsonschema

TESTS = Path(__file__).resolve().parent
CHECKOUT = TESTS.parent
MIB = 1 << 20
# Only ends a hang; no test measures time. An emulator sets the variable.
SLOWDOWN = int(os.environ.get("TESTS_SLOWDOWN", 1))
DEADLINE_S = 180 * SLOWDOWN


def closed(schema):
    """The schema lets later versions add fields, but this version must document all of its own."""
    return {**schema, "additionalProperties": False} if "properties" in schema else schema


SCHEMA = jsonschema.Draft202012Validator(
    json.loads((CHECKOUT / "docs/report.schema.json").read_text(), object_hook=closed)
)


def assert_adds_up(report):
    peak, account = report["peak"], [row for row in report["account"] if row["memory"] != "device"]
    for device in report["devices"]:
        rows = [
            row for row in report["account"] if (row.get("device"), row.get("host")) == (device["name"], device["host"])
        ]
        assert sum(row["bytes"] for row in rows) == device["peak"] + (device["nvml"] or {}).get("remainder", 0)
    assert sum(row["bytes"] for row in account) == peak["total"]
    assert sum(row["bytes"] for row in account if row["what"] == "unknown") == peak["unattributed"]
    assert max((sample["total"] for sample in report["timeline"]), default=0) == peak["total"]
    assert all(sum(sample["account"].values()) == sample["total"] for sample in report["timeline"])


def read_report(folder):
    report = json.loads(Path(folder, "report.json").read_text(encoding="utf-8"))
    SCHEMA.validate(report)
    assert_adds_up(report)
    return report


def detected(report):
    """What the detectors found, at the level of its evidence, however little a fix would save.

    For programs that show one mechanism, or many in a row. Any of those may well leave a variable unused.
    """
    return [
        {**finding, "level": "confirmed" if finding["proven"] else "suspected"}
        for finding in report["findings"] + report["minor_findings"]
        if finding["kind"] != "unused"
    ]


def blocks_seen(report):
    return sum(process["blocks_seen"] for process in report["processes"])


def gaps(report):
    return "\n".join(f"{row['what']}: {row['why']}" for row in report["coverage"] if not row["observed"])


def marked_lines(source, marker="# culprit"):
    return {number for number, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(marker)}


def compile_program(source, folder, *flags, compiler=None):
    program = folder / source.stem
    compiler = compiler or ("cc" if source.suffix == ".c" else "c++")
    subprocess.run([compiler, "-O1", "-g", "-pthread", source, "-ldl", *flags, "-o", program], check=True)
    return program


@contextlib.contextmanager
def started(argv, *, env=None, **popen):
    """A process in a session of its own, so that a failed test can end all of it. `env` is added to ours."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        argv,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        start_new_session=True,
        encoding="utf-8",
        errors="surrogateescape",
        **{**streams, **popen},
    ) as process:
        try:
            yield process
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def execute(argv, *, input="", deadline=DEADLINE_S, **popen):
    with started(argv, **popen) as process:
        stdout, stderr = process.communicate(input, timeout=deadline)
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)


@dataclass
class Whoholds:
    """The command under test, working in one test's temporary folder."""

    command: Path
    cwd: Path

    @property
    def library(self):
        return self.command.parent.parent / "lib/libwhoholds.so"

    @property
    def out(self):
        return self.cwd / "out"

    def __call__(self, *words, **popen):
        return execute([self.command, *words], cwd=self.cwd, **popen)

    def run(self, *program, options=(), **popen):
        """`whoholds run` into `self.out`."""
        return self("run", "-o", self.out, *options, "--", *program, **popen)

    def watch(self, *program, options=(), **popen):
        """The report on a program that must succeed."""
        done = self.run(*program, options=("--force", *options), **popen)
        assert done.returncode == 0, done.stderr
        return read_report(self.out)
