"""The findings of report.json, as objects."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


@dataclass(frozen=True)
class Site:
    """The user's own line for one role: "allocated", "copy" or "original"."""

    role: str
    file: str
    line: int
    function: str
    source: str
    scopes: tuple[str, ...]

    def __str__(self) -> str:
        if not self.line:
            return self.function or self.file
        place = f"{self.file[1:-1]}, line " if self.file.startswith("<cell ") else f"{self.file}:"
        return f"{place}{self.line}  {self.source}".rstrip()


@dataclass(frozen=True)
class Finding:
    """One entry of `findings` in report.json. `raw` has every field of it."""

    kind: str
    level: str
    bytes: int
    memory: str
    detail: str
    sites: tuple[Site, ...]
    holders: tuple[str, ...]
    files: tuple[str, ...]
    evidence: str = field(repr=False)
    advice: str = field(repr=False)
    raw: Mapping[str, Any] = field(repr=False, compare=False)

    @property
    def saves(self) -> int:
        """By how many bytes a fix would lower the peak."""
        return int(self.raw["saves"])

    def __str__(self) -> str:
        rows = [
            *((site.role, str(site)) for site in self.sites),
            *(("held by", path) for path in self.holders),
            *(("file", path) for path in self.files),
            ("cut", self.raw["cut"]),
            (self.level, self.evidence),
            ("fix", self.advice),
        ]
        headline = f"{self.kind.replace('_', ' ')}  {format_bytes(self.bytes)}  {self.detail}"
        return "\n".join([headline, *(f"   {name:9} {text}" for name, text in rows if text)])


def findings_of(report: Mapping[str, Any]) -> list[Finding]:
    return [
        Finding(
            kind=raw["kind"],
            level=raw["level"],
            bytes=raw["bytes"],
            memory=raw["memory"],
            detail=raw["detail"],
            sites=tuple(
                Site(site["role"], site["file"], site["line"], site["function"], site["source"], tuple(site["scopes"]))
                for site in raw["sites"]
            ),
            holders=tuple(raw["holders"]),
            files=tuple(raw["files"]),
            evidence=raw["evidence"],
            advice=raw["advice"],
            raw=raw,
        )
        for raw in report["findings"]
    ]


def describe(findings: Iterable[Finding]) -> str:
    return "\n".join(f"{number}. {finding}" for number, finding in enumerate(findings, 1))
