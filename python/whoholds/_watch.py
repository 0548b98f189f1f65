"""watch(), and the Run that it gives."""

import gc
import html
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

from whoholds import _library
from whoholds._findings import Finding, findings_of
from whoholds._library import ALL_THREADS, BRIEF_COPIES, Error, Options, ask, option_list
from whoholds._scopes import Scope, unique_name
from whoholds._session import Share, make_folder


class Announcer:
    """Tells a callback of each finding once: of a cycle just after its collection, of the rest at the end."""

    def __init__(self, callback: Callable[[Finding], object], findings: Callable[[], list[Finding]]) -> None:
        self._callback = callback
        self._findings = findings
        self._pid = os.getpid()
        self._told: set[tuple[str, str, int]] = set()
        self._failure: BaseException | None = None
        stats = _library.stats()
        self._before, self._asked_at, self._stacks = stats.collected_bytes, 0, stats.collected_stacks
        gc.callbacks.append(self._after_collection)

    def _after_collection(self, phase: str, _: object) -> None:
        if phase != "stop" or self._failure or os.getpid() != self._pid:
            return
        try:
            stats = _library.stats()
            collected = stats.collected_bytes - self._before
            # Asking runs a command, so a cycle that only repeats is looked at ever more rarely.
            if collected > 0 and (stats.collected_stacks != self._stacks or collected >= 2 * self._asked_at):
                self._asked_at, self._stacks = collected, stats.collected_stacks
                self._tell([finding for finding in self._findings() if finding.kind == "cycle"])
        except BaseException as error:  # The collector would only print it.
            self._failure = error

    def _tell(self, findings: list[Finding]) -> None:
        for finding in findings:
            sites = finding.sites if finding.kind == "cycle" else finding.sites[:1]
            lines = {(finding.kind, site.file, site.line) for site in sites}
            is_new = self._told.isdisjoint(lines)
            self._told |= lines
            if is_new:
                self._callback(finding)

    def stop_listening(self) -> None:
        if self._after_collection in gc.callbacks:
            gc.callbacks.remove(self._after_collection)

    def finish(self, findings: list[Finding]) -> None:
        if self._failure:
            raise self._failure
        self._tell(findings)


class Run:
    """One watch. Use it in a `with` statement, or call start() and stop()."""

    def __init__(self, options: Options, *, brief_copies: bool, on_finding: Callable[[Finding], object] | None) -> None:
        self._options = options
        self._flags = ALL_THREADS | (BRIEF_COPIES if brief_copies else 0)
        self._on_finding = on_finding
        self._share: Share | None = None
        self._scope: Scope | None = None
        self._announcer: Announcer | None = None
        self._question = {name: options[name] for name in ("min-finding", "suppressions")}
        self._stopped = False
        self._final: tuple[dict[str, Any], str, str] | None = None

    def start(self) -> "Run":
        if self._share:
            raise Error("this Run was started already; call watch() for another")
        self._share = Share(self._options)
        # Somebody else's watch has seen more than this block.
        if not self._share.started or self._flags & BRIEF_COPIES:
            name = unique_name(f"watch in process {os.getpid()}")
            self._scope = Scope(name, self._flags)
            self._question["scope"] = None if self._share.started else name
        if self._on_finding:
            self._announcer = Announcer(self._on_finding, self._findings_so_far)
        return self

    def stop(self) -> "Run":
        share = self._own_share()
        if self._stopped:
            raise Error("this Run was stopped already")
        self._stopped = True
        if self._announcer:
            self._announcer.stop_listening()
        if self._scope:
            self._scope.end()
        try:
            self._final = self._write(share.release)
        finally:
            share.release()
        if self._announcer:
            self._announcer.finish(self.findings)
        return self

    def __enter__(self) -> "Run":
        return self.start()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # A forked child may leave through its parent's `with` statement.
        if self._share and not self._share.is_inherited and not self._stopped:
            self.stop()

    def _own_share(self) -> Share:
        if not self._share:
            raise Error("this Run was not started; write: with whoholds.watch() as run:")
        if self._share.is_inherited:
            raise Error("this Run belongs to the process that this one was forked from")
        return self._share

    def _write(self, report: Callable[[Options], _library.Answer | None]) -> tuple[dict[str, Any], str, str]:
        """The report, its summary and its page."""
        output = self._options["output"]
        folder = str(output or make_folder())
        try:
            answer = report({**self._question, "output": folder})
            assert answer
            page = Path(folder, "report.html").read_text(encoding="utf-8")
        finally:
            if not output:
                shutil.rmtree(folder, ignore_errors=True)
        lines = [line for line in answer.text.splitlines() if output or not line.startswith(f"Report: {folder}")]
        return json.loads(answer.json), "\n".join(lines), page

    def _check_running(self) -> None:
        self._own_share()
        if self._stopped:
            raise Error("this Run has no report, since making it failed")

    def _results(self) -> tuple[dict[str, Any], str, str]:
        if self._final:
            return self._final
        self._check_running()
        return self._write(lambda options: ask("report", option_list(options)))

    def _findings_so_far(self) -> list[Finding]:
        self._check_running()
        return findings_of(json.loads(ask("report", option_list({**self._question, "findings-only": True})).json))

    @property
    def findings(self) -> list[Finding]:
        """Largest first. Before the end, each read looks again."""
        return findings_of(self._final[0]) if self._final else self._findings_so_far()

    @property
    def report(self) -> dict[str, Any]:
        """All of report.json."""
        return self._results()[0]

    @property
    def html(self) -> str:
        """All of report.html."""
        return self._results()[2]

    def __str__(self) -> str:
        """The summary, as the command prints it."""
        return self._results()[1]

    def __repr__(self) -> str:
        state = "stopped" if self._stopped else "watching" if self._share else "not started"
        return f"<whoholds.Run, {state}" + (f"; findings: {len(self.findings)}>" if self._final else ">")

    def _repr_html_(self) -> str | None:
        if not self._final:
            return None
        # Without a base of its own, a link within the page would load the notebook into the frame.
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        # The frame keeps the page's styles and scripts away from the notebook's.
        return (
            '<iframe title="whoholds report" sandbox="allow-scripts" style="width:100%;height:40em;border:0"'
            f' srcdoc="{html.escape(page)}"></iframe>'
        )


def watch(
    *,
    output: str | os.PathLike[str] | None = None,
    min_size: int | str | None = None,
    min_finding: int | str | None = None,
    verify: Literal["sampled", "full", "off"] | None = None,
    suppressions: str | os.PathLike[str] | None = None,
    brief_copies: bool = False,
    on_finding: Callable[[Finding], object] | None = None,
) -> Run:
    """Watches this process for the length of a `with` block.

    The options are those of `whoholds run`; without `output`, nothing stays on the disk. With
    `brief_copies`, a copy counts however briefly it lives. `on_finding` hears of each cycle just after
    it is collected, and of the other findings at the end.
    """
    if on_finding is not None and not callable(on_finding):
        raise TypeError(f"on_finding must be callable, not {type(on_finding).__name__}")
    options = {
        # The block may change the working directory.
        "output": output and os.path.abspath(output),
        "suppressions": suppressions and os.path.abspath(suppressions),
        "min-size": min_size,
        "min-finding": min_finding,
        "verify": verify,
    }
    return Run(options, brief_copies=brief_copies, on_finding=on_finding)
