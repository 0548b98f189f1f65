"""Gathers the licences of all that a wheel's binaries are made from, into one folder for each library."""

import argparse
import fnmatch
import json
import shutil
import sys
from pathlib import Path


def of_conda_package(environment: Path, name: str) -> list[Path]:
    """conda does not install a package's licences, but keeps them where it unpacked the package."""
    for path in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(path.read_text(encoding="utf-8"))
        if fnmatch.fnmatch(package["name"], name):
            folder = Path(package["extracted_package_dir"], "info/licenses")
            return [file for file in folder.rglob("*") if file.is_file()]
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--files", action="append", default=[], nargs="+", metavar=("NAME", "FILE"))
    parser.add_argument("--packages", required=True, nargs="+", metavar=("ENVIRONMENT", "NAME"))
    parser.add_argument("--compilers", type=Path, required=True, metavar="ENVIRONMENT")
    options = parser.parse_args()

    found = {name: [Path(file) for file in files] for name, *files in options.files}
    environment, *names = options.packages
    found |= {name: of_conda_package(Path(environment), name) for name in names}
    # elfutils' licence and that of GCC's libraries both add to the GPL, whose text comes with binutils.
    found["gpl-3"] = [file for file in of_conda_package(options.compilers, "binutils_*") if file.name == "COPYING3"]
    found["libgcc-and-libstdc++"] = [options.compilers / "share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION"]
    if missing := [name for name, files in found.items() if not files]:
        sys.exit(f"There is no licence for {', '.join(missing)}. If conda's cache was cleaned, delete {environment}.")
    shutil.rmtree(options.folder, ignore_errors=True)
    for name, files in found.items():
        (options.folder / name).mkdir(parents=True)
        for file in files:
            shutil.copy(file, options.folder / name)


if __name__ == "__main__":
    main()
