"""Real notebooks, in ipykernel: what the kernel keeps, the advice for it, and the magics."""

import functools
import re

import pytest
from harness import MIB, read_report
from notebooks import KEEPS_TWO, START, run_cells


@pytest.fixture
def notebook(whoholds, with_package):
    return functools.partial(run_cells, whoholds, with_package)


def test_each_finding_has_its_cell_and_a_statement_that_frees_it(whoholds, notebook):
    _, summary = notebook(*KEEPS_TWO, options=[])
    findings = sorted(read_report(whoholds.out)["findings"], key=lambda finding: finding["detail"])
    output, traceback = findings
    assert output["holders"] == ["global Out -> [2] -> .weights -> ndarray f64[8388608]"]
    assert re.match(r"global sys\.last_.* score\(\) local net -> \.weights", traceback["holders"][0])
    assert "allocated cell 1, line 5  self.weights = np.random" in summary
    assert not any(b"AbCdEfGh" in path.read_bytes() for path in whoholds.out.iterdir())
    cures = []
    for finding in findings:
        assert (finding["level"], finding["bytes"] // MIB) == ("confirmed", 64)
        cures += [
            "before = resident()",
            "\n".join(re.findall("`(.*?)`", finding["advice"])),
            "print(before - resident())",
        ]
    outputs, _ = notebook(*KEEPS_TWO, *cures, options=[])
    assert [int(text) / MIB for text in outputs[len(KEEPS_TWO) + 2 :: 3]] == [pytest.approx(64, abs=4)] * 2


def test_the_cure_works_in_the_cell_after_the_failure(whoholds, notebook):
    failure = "score(Model(), np.ones(3))"
    outputs, _ = notebook(START, failure, "%load_ext whoholds\n%whoholds")
    cure = " ".join(re.search("`(.*?)`", outputs[-1], re.S)[1].split())
    outputs, _ = notebook(START, failure, f"before = resident()\n{cure}\nprint(before - resident())")
    assert int(outputs[-1]) / MIB == pytest.approx(64, abs=4)


def test_what_a_variable_holds_too_is_no_finding(whoholds, notebook):
    notebook(
        START,
        "model = Model()\nmodel",
        "score(model, np.ones(3))",
        "other, _ = Model(), Model()",
        options=["--no-source"],
    )
    report = read_report(whoholds.out)
    assert report["findings"] == []
    assert "<cell 1>" in {site["file"] for row in report["account"] for site in row["sites"]}
    assert not any(b"np.random.default_rng" in path.read_bytes() for path in whoholds.out.iterdir())


@pytest.mark.parametrize("options", [None, []], ids=["unwatched", "watched"])
def test_the_magics(notebook, options):
    outputs, _ = notebook(
        *KEEPS_TWO,
        "%load_ext whoholds",
        "%load_ext whoholds\n%reload_ext whoholds",
        "%whoholds",
        "%%whoholds\na = np.random.default_rng().random(4 << 20)\nb = a.copy()\n6 * 7",
        "%%whoholds\n1 / 0",
        "%%whoholds\n6 * 7;",
        "%whoholds --all",
        "import whoholds\nprint(whoholds.who(Out[2])[0])",
        "%xdel _2",
        "%whoholds",
        options=options,
    )
    now, cell, failed, idle, misused, path, _, later = outputs[-8:]
    assert "resident now; 2 findings" in now
    assert "global Out -> [2] -> .weights" in now
    assert "kept by a failed cell's traceback" in now
    assert "nothing at the peak" not in now
    assert "copy      cell 10, line 3  b = a.copy()" in cell
    assert cell.endswith("42")
    assert failed.endswith("ZeroDivisionError: division by zero")
    assert "no findings" in idle
    assert not idle.endswith("42")
    assert "Neither takes arguments" in misused
    assert path == "global Out -> [2] -> Model\n"
    assert "cell's output" not in later
