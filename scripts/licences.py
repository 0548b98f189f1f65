"""Gathers the licences of all that a wheel's binaries are made from, into one folder for each library."""

import argparse
import fnmatch
import json
import shutil
import sys
from pathlib import Path


def of_conda_package(environment: Path, pattern: str) -> tuple[str, list[Path]]:
    """conda does not install a package's licences, but keeps them where it unpacked the package."""
    for path in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(path.read_text(encoding="utf-8"))
        if fnmatch.fnmatch(package["name"], pattern):
            folder = Path(package["extracted_package_dir"], "info/licenses")
            return package["name"], [file for file in folder.rglob("*") if file.is_file()]
    return pattern, []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tree", action="append", default=[], metavar="NAME=SOURCE_TREE")
    parser.add_argument("--packages", action="append", default=[], nargs="+", metavar=("ENVIRONMENT", "NAME"))
    options = parser.parse_args()

    found = {name: list(Path(tree).glob("LICENSE*")) for name, tree in (each.split("=", 1) for each in options.tree)}
    for environment, *patterns in options.packages:
        found.update(of_conda_package(Path(environment), pattern) for pattern in patterns)
    if missing := [name for name, files in found.items() if not files]:
        sys.exit(f"There is no licence for {', '.join(missing)}. If conda's cache was cleaned, delete {environment}.")
    shutil.rmtree(options.folder, ignore_errors=True)
    for name, files in found.items():
        (options.folder / name).mkdir(parents=True)
        for file in files:
            shutil.copy(file, options.folder / name)


if __name__ == "__main__":
    main()
