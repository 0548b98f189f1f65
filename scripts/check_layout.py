"""Checks that includes run only downward, and that no folder holds too many files to take in at a glance."""

import posixpath
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# What each top folder may include, besides itself and whatever those may. docs/architecture.md explains it.
BELOW = {
    "include": [],
    "platform": [],
    "recording": ["platform"],
    "tracker": ["recording"],
    "hooks": ["tracker"],
    "preload": ["hooks", "include"],
    "allocators": ["include"],
    "analysis": ["recording"],
    "report": ["analysis"],
    "cli": ["report"],
}
MOST_FILES = 40
SOURCE_SUFFIXES = (".c", ".cc", ".h", ".hpp", ".cc.in")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def allowed_for(folder: str) -> set[str]:
    return {folder}.union(*map(allowed_for, BELOW[folder]))


def top_folder(name: str) -> str:
    return name.partition("/")[0]


def upward_includes(root: Path, names: list[str]) -> Iterator[str]:
    known = set(names)
    for name in names:
        if top_folder(name) not in BELOW or not name.endswith(SOURCE_SUFFIXES):
            continue
        for number, line in enumerate((root / name).read_text(encoding="utf-8").splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            places = (posixpath.normpath(f"{base}/{match[1]}") for base in (posixpath.dirname(name), ".", "include"))
            target = next((place for place in places if place in known), None)
            if target and top_folder(target) not in allowed_for(top_folder(name)):
                yield f"{name}:{number}: {top_folder(name)}/ may not include {target}"


def full_folders(names: list[str]) -> Iterator[str]:
    for folder, count in sorted(Counter(PurePosixPath(name).parent for name in names).items()):
        if count > MOST_FILES:
            yield f"{folder}/ has {count} files side by side, and may have {MOST_FILES}: give it subfolders"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent
    listing = ["git", "-C", str(root), "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = [name for name in subprocess.check_output(listing, text=True).split("\0") if (root / name).is_file()]
    problems = [*upward_includes(root, names), *full_folders(names)]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
