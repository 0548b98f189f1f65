"""Runs clang-tidy, or the compiler's check of syntax, on all that a build compiles and that has not already passed.

A pass is remembered under a hash of the tool, its configuration and flags, the source, and the project's
files that it includes. No path is part of it, so all checkouts share the cache.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parent.parent
# Since 21 it skips the system's headers, which makes it three times as fast here.
TIDY = "clang-tidy-22"
TIDY_CONFIGURATION = CHECKOUT / ".clang-tidy"
INCLUDE = re.compile(r'^\s*#\s*include\s+["<]([^">]+)[">]', re.MULTILINE)


class Compilation(NamedTuple):
    source: Path
    build: Path
    compiler: str
    flags: list[str]


@functools.cache
def included_by(file: Path) -> list[Path]:
    paths = (root / name for name in INCLUDE.findall(file.read_text()) for root in (CHECKOUT, CHECKOUT / "include"))
    return [path for path in paths if path.is_file()]


def inputs_of(source: Path) -> list[Path]:
    """The source, and the project's files that it reaches."""
    files = [source]
    for file in files:
        files += [path for path in included_by(file) if path not in files]
    return files


def compilations(builds: list[Path]) -> Iterator[Compilation]:
    """Those that bring in a source of ours that no earlier one did. The only C files wrap mimalloc's source."""
    seen: set[Path] = set()
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            source = Path(entry["file"])
            is_unit = source.is_relative_to(build) and source.parent.name == "units"
            is_ours = source.is_relative_to(CHECKOUT) and not source.is_relative_to(build) and source.suffix == ".cc"
            sources = set(included_by(source) if is_unit else [source] if is_ours else [])
            if not sources <= seen:
                seen |= sources
                command = re.sub(r" -Winvalid-pch -include \S+", "", entry["command"])
                compiler, *flags = shlex.split(command)
                yield Compilation(source, build, compiler, flags[: flags.index("-o")])


@functools.cache
def cross_flags(compiler: str) -> list[str]:
    """What clang needs to read a build for another system, whose compiler's headers it does not find."""
    if not Path(compiler).name.startswith(("x86_64-w64-", "aarch64-")):
        return []

    def ask(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([compiler, *words], capture_output=True, text=True, check=True)

    folders = re.findall(r"^ (/\S+/c\+\+\S*)$", ask("-E", "-v", "-xc++", os.devnull).stderr, re.MULTILINE)
    flags = [f"--target={ask('-dumpmachine').stdout.strip()}", "-Qunused-arguments"]
    if sysroot := ask("-print-sysroot").stdout.strip():
        flags.append(f"--sysroot={sysroot}")
    return flags + [f"-isystem{folder}" for folder in folders]


def tidy_command(job: Compilation) -> list[str]:
    # The flags are g++'s, and clang does not know them all.
    flags = [flag for flag in job.flags if flag not in ("-fno-keep-inline-dllexport", "-fno-ipa-ra")]
    flags += ["-Wno-unknown-warning-option", *cross_flags(job.compiler)]
    return [TIDY, "--quiet", f"--config-file={TIDY_CONFIGURATION}", str(job.source), "--", *flags]


def syntax_command(job: Compilation) -> list[str]:
    return [job.compiler, *job.flags, "-fsyntax-only", str(job.source)]


@functools.cache
def version_of(tool: str) -> str:
    version = subprocess.run([tool, "--version"], capture_output=True, text=True, check=True).stdout
    # LLVM also names the machine's processor.
    return version.partition("\n")[0]


def fingerprint(job: Compilation, command: list[str]) -> str:
    words = "\0".join(command).replace(str(job.build), "BUILD").replace(str(CHECKOUT), "CHECKOUT")
    digest = hashlib.sha256((version_of(command[0]) + words).encode())
    for file in inputs_of(job.source) + [TIDY_CONFIGURATION] * (command[0] == TIDY):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main() -> int:
    commands = {"tidy": tidy_command, "syntax": syntax_command}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=commands)
    parser.add_argument(
        "--build",
        type=Path,
        required=True,
        action="append",
        help="a folder with compile_commands.json; a later one adds only the sources that earlier ones lack",
    )
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--only", default="", metavar="REGEX", help="of the paths of sources and units")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    command_of = commands[options.check]

    builds = [build.resolve() for build in options.build]
    jobs = [job for job in compilations(builds) if re.search(options.only, str(job.source))]

    def stamp_of(job: Compilation) -> Path:
        return Path(options.cache, fingerprint(job, command_of(job)))

    stale = [(job, stamp) for job in jobs if not (stamp := stamp_of(job)).exists()]
    print(f"checking {len(stale)} of {len(jobs)}; the others are unchanged", flush=True)

    def check(job: Compilation, stamp: Path) -> bool:
        done = subprocess.run(command_of(job), cwd=job.build, capture_output=True, text=True)
        if done.returncode:
            print(done.stdout or done.stderr, flush=True)
        else:
            stamp.touch()
        return done.returncode == 0

    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))) as pool:
        passed = list(pool.map(lambda pair: check(*pair), stale))
    return 0 if jobs and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
