"""scripts/check_layout.py, on small made-up repositories."""

import sys

import pytest
from harness import CHECKOUT, execute


def problems_in(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert execute(["git", "init", folder]).returncode == 0
    done = execute([sys.executable, CHECKOUT / "scripts/check_layout.py", folder])
    assert (done.returncode, done.stderr) == (int(bool(done.stdout)), "")
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("source", "spelling", "header", "allowed"),
    [
        ("preload/a.cc", '"platform/b.h"', "platform/b.h", True),
        ("cli/verbs/a.cc", '"recording/b.h"', "recording/b.h", True),
        ("allocators/a.cc", '"whoholds/b.h"', "include/whoholds/b.h", True),
        ("tests/a.cc", '"cli/b.h"', "cli/b.h", True),
        ("tracker/a.h", '"hooks/b.h"', "hooks/b.h", False),
        ("preload/a.cc", '"analysis/b.h"', "analysis/b.h", False),
        ("cli/a.cc", "<tracker/b.h>", "tracker/b.h", False),
        ("analysis/a.cc", '"../report/b.h"', "report/b.h", False),
        ("hooks/a.cc", '"tests/b.h"', "tests/b.h", False),
    ],
)
def test_includes_run_downward(tmp_path, source, spelling, header, allowed):
    problems = problems_in(tmp_path, {source: f"#include <vector>\n#include {spelling}\n", header: ""})
    assert problems == ([] if allowed else [f"{source}:2: {source.split('/')[0]}/ may not include {header}"])


def test_a_folder_holds_forty_files_beside_its_subfolders(tmp_path):
    assert problems_in(tmp_path, {f"docs/{name}": "" for name in [*range(40), "more/0"]}) == []
    (problem,) = problems_in(tmp_path, {"docs/40": ""})
    assert problem.startswith("docs/ has 41 files")
