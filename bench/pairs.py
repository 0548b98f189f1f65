"""Compares two commands on a machine whose speed drifts, by letting them take short turns.

One runs, with all its processes, while the other is stopped. So both meet the same machine. own_clock.c keeps the stops
out of whoholds's clock. Time spent asleep counts half, so the method is for programs that compute.
"""

import ctypes
import mmap
import os
import select
import signal
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

TIMEOUT_S = 120
# A stop is not instant, and a clock must not run backwards.
TIME_TO_STOP_NS = 200_000
# For 95%, by the degrees of freedom.
STUDENTS_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23, 2.20, 2.18, 2.16, 2.14, 2.13, 2.12)


class Times(NamedTuple):
    wall: float
    cpu: float

    def since(self, earlier: "Times") -> "Times":
        return Times(self.wall - earlier.wall, self.cpu - earlier.cpu)


class Ratio(NamedTuple):
    mean: float
    margin: float | None  # Half of the 95% interval.

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "Ratio":
        if len(ratios) == 1:
            return cls(ratios[0], None)
        factor = STUDENTS_T[min(len(ratios) - 2, len(STUDENTS_T) - 1)]
        return cls(statistics.mean(ratios), factor * statistics.stdev(ratios) / len(ratios) ** 0.5)

    def __str__(self) -> str:
        return f"{self.mean:.2f}" if self.margin is None else f"{self.mean:.3f} ± {self.margin:.3f}"


class Runner:
    """A command that prints "mark CLOCK CPU" between its sections, if it has any."""

    def __init__(self, command: list[str], environment: dict[str, str], clock: Path) -> None:
        """`clock` is a copy of own_clock.c's library, for this command alone."""
        with open(f"{clock}.stopped", "w+b") as file:
            file.truncate(ctypes.sizeof(ctypes.c_int64))
            self._stopped_time = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 0))
        self._stopped_at = 0
        self.marks = [Times(0, 0)]  # With its start and, at last, its end.
        self.has_failed = False
        self.has_ended = False
        self.seconds = 0.0  # Of its own turns.
        self._command = command
        self._environment = {**environment, "LD_PRELOAD": str(clock)}
        self._process: subprocess.Popen[bytes] | None = None
        self._unread = b""

    def take_turn(self, seconds: float) -> None:
        began = time.monotonic()
        if self._process is None:
            self._process = subprocess.Popen(
                self._command,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,
            )
        else:
            self._stopped_time.value += max(time.monotonic_ns() - self._stopped_at, 0)
            os.killpg(self._process.pid, signal.SIGCONT)
        assert self._process.stdout is not None
        output, end = self._process.stdout.fileno(), os.pidfd_open(self._process.pid)
        ready: list[int] = []
        sources = [output, end]
        while end not in ready and (left := began + seconds - time.monotonic()) > 0:
            ready = select.select(sources, [], [], left)[0]
            if output in ready and not self._read_marks(output, began):
                sources.remove(output)
        os.close(end)
        self.seconds += time.monotonic() - began
        self.has_ended = end in ready or self.seconds >= TIMEOUT_S
        os.killpg(self._process.pid, signal.SIGKILL if self.has_ended else signal.SIGSTOP)
        self._stopped_at = time.monotonic_ns() + TIME_TO_STOP_NS
        if self.has_ended:
            _, status, usage = os.wait4(self._process.pid, 0)
            self._process.stdout.close()
            self.has_failed = status != 0
            self.marks.append(Times(self.seconds, usage.ru_utime + usage.ru_stime))

    def abandon(self) -> None:
        if self._process is not None and not self.has_ended:
            os.killpg(self._process.pid, signal.SIGKILL)

    def _read_marks(self, output: int, turn_began: float) -> bool:
        """False at the end of the output."""
        text = os.read(output, 65536)
        *lines, self._unread = (self._unread + text).split(b"\n")
        for line in lines:
            if line.startswith(b"mark "):
                clock, cpu = map(float, line.split()[1:])
                self.marks.append(Times(self.seconds + max(clock - turn_began, 0), cpu))
        return bool(text)


def take_turns(runners: Sequence[Runner], seconds: float) -> None:
    """One that reaches a mark waits there for the others."""
    try:
        while running := [runner for runner in runners if not runner.has_ended]:
            section = min(len(runner.marks) for runner in running)
            for runner in [runner for runner in running if len(runner.marks) == section]:
                runner.take_turn(seconds)
    finally:
        for runner in runners:
            runner.abandon()
