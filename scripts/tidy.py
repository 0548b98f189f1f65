"""Runs clang-tidy on each of the project's sources that it has not already passed.

A pass is remembered under a hash of the tool, its configuration, the compiler flags, the source
and the project's headers that it includes. No path is part of it, so all checkouts share the cache.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
TIDY = "clang-tidy-19"
INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)


def inputs_of(source: Path) -> list[Path]:
    """The source, the project's headers that it reaches, and the configuration that applies."""
    files = [source]
    for file in files:
        for name in INCLUDE.findall(file.read_text()):
            header = CHECKOUT / name
            if header.is_file() and header not in files:
                files.append(header)
    configurations = (CHECKOUT / folder / ".clang-tidy" for folder in source.relative_to(CHECKOUT).parents)
    return files + [file for file in configurations if file.is_file()]


def fingerprint(source: Path, setting: str) -> str:
    digest = hashlib.sha256(setting.encode())
    for file in inputs_of(source):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def check(source: Path, build: Path, stamp: Path) -> bool:
    # The flags are g++'s, and clang does not know them all.
    command = [TIDY, "--quiet", "-p", str(build), "--extra-arg=-Wno-unknown-warning-option", str(source)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("only", nargs="?", default="", metavar="REGEX", help="of paths")
    options = parser.parse_args()
    build: Path = options.build.resolve()
    options.cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout

    stamps: dict[Path, Path] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        ours = source.is_relative_to(CHECKOUT) and not source.is_relative_to(build)
        # The only C file is a wrapper round mimalloc's source.
        if ours and source.suffix == ".cc" and re.search(options.only, str(source)):
            flags = entry["command"].replace(str(build), "BUILD").replace(str(CHECKOUT), "CHECKOUT")
            stamps[source] = options.cache / fingerprint(source, version + flags)

    stale = [source for source, stamp in stamps.items() if not stamp.exists()]
    print(f"checking {len(stale)} of {len(stamps)} files; the others are unchanged", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda source: check(source, build, stamps[source]), stale))
    return 0 if stamps and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
