"""The gates on the peak, the marker limit_memory, and what a pull request is shown."""

import re
import sys
import textwrap

import pytest
from harness import MIB, execute

HOLDER = """import sys, time
cache = {sys.argv[2]: bytearray(b"x") * (int(sys.argv[1]) << 20)}
time.sleep(0.2)
"""


@pytest.fixture
def hold(whoholds, python):
    (whoholds.cwd / "holder.py").write_text(HOLDER)

    def run(folder, mebibytes, *options, key="rows"):
        return whoholds("run", "-f", "-o", folder, *options, "--", python, "holder.py", str(mebibytes), key)

    return run


def test_fail_peak(whoholds, hold):
    assert hold("low", 20, "--fail-peak", "80MiB", "--snapshot-budget", "off").returncode == 0
    over = hold("high", 100, "--fail-peak", "80MiB")
    assert over.returncode == 23
    assert re.search(r"The peak is 1\d\d MiB, more than --fail-peak 80.0 MiB\.\n$", over.stderr)
    quiet = whoholds("report", "-q", "--fail-peak", "80MiB", "high")
    assert quiet.returncode == 23
    assert re.search(r"--fail-peak 80.0 MiB:\n +100 MiB .* held by global cache -> \['rows'\]", quiet.stderr)
    assert whoholds("report", "-q", "--fail-peak", "1GiB", "high").returncode == 0


def test_a_gate_on_the_peak_does_not_pass_blind(whoholds, hold):
    no_gpu = hold("run", 20, "--fail-gpu-peak", "1GiB")
    assert no_gpu.returncode == 125
    assert "--fail-gpu-peak 1.0 GiB cannot be checked: no memory on a GPU was seen" in no_gpu.stderr
    (whoholds.cwd / "run/whoholds-run.json").write_text("{")
    assert whoholds("report", "--fail-peak", "1GiB", "run").returncode == 125


def test_fail_rise(whoholds, hold):
    hold("before", 20)
    hold("after", 60)
    over = whoholds("diff", "--fail-rise", "30MiB", "--format", "markdown", "before", "after")
    assert over.returncode == 23
    assert re.search(
        r"rose by (39|40)\.\d MiB, more than --fail-rise 30.0 MiB:\n.*\n.*\+40.0 MiB .*global cache", over.stderr
    )
    assert "| 20.0 MiB | 60.0 MiB | +40.0 MiB | `large blocks: global cache" in over.stdout
    assert "The commands differ" in over.stdout
    assert whoholds("diff", "--fail-rise", "50MiB", "before", "after").returncode == 0
    assert whoholds("diff", "--fail-rise", "0", "after", "before").returncode == 0
    assert "commands differ" not in whoholds("diff", "after", "after").stdout
    assert hold("failed", "nonsense").returncode == 1
    blind = whoholds("diff", "--fail-rise", "50MiB", "before", "failed")
    assert (blind.returncode, "the run after failed" in blind.stderr) == (125, True)


def test_only_a_worker_or_a_rank_has_a_cost_of_one_more(whoholds):
    whoholds("run", "-o", "before", "--", "sh", "-c", "sleep 0.2; true")
    whoholds("run", "-o", "after", "--", "sh", "-c", "sleep 0.2 & sleep 0.2; wait")
    text = whoholds("diff", "before", "after").stdout
    assert re.search(r"sleep +1 -> 2", text)
    assert "One more" not in text


def test_markdown_keeps_the_programs_names_as_text(whoholds, hold):
    hold("run", 40, "--no-mask", key="```|<b>@me\n# h")
    done = whoholds("report", "--format", "markdown", "run")
    assert (done.returncode, done.stderr) == (0, "")
    table, fence, summary = re.fullmatch(
        r"(.*)<details>.*?\n(`+)text\n(.*)\2\n\n</details>\n", done.stdout, re.S
    ).groups()
    assert table.startswith("**whoholds: peak")
    assert "@me" in summary
    assert fence not in summary
    (row,) = (line for line in table.splitlines() if "@me" in line)
    _, size, _, holder, _ = re.split(r"(?<!\\)\|", row)
    assert (size, holder[:6], holder[-6:]) == (" 40.0 MiB ", " ```` ", " ```` ")
    assert "is not text or markdown" in whoholds("report", "--format", "pdf", "run").stderr


def test_markdown_says_that_a_gate_failed(whoholds, hold):
    hold("run", 40)
    done = whoholds("report", "--format", "markdown", "--fail-peak", "20MiB", "run")
    assert done.returncode == 23
    assert re.search(r"</details>\n\n\*\*--fail-peak 20.0 MiB fails, with \d\d\.\d MiB\.\*\*\n$", done.stdout)


def test_fail_peak_does_not_pass_on_forks_that_nobody_measured(whoholds, python):
    code = "import os\ndata = bytearray(b'x') * (40 << 20)\n"
    code += "if os.fork() == 0: data[::4096] = bytes(10240); bytearray(1 << 20)\nelse: os.wait()"
    preload = {"LD_PRELOAD": whoholds.library, "WHOHOLDS_OUTPUT": whoholds.out}
    assert execute([python, "-c", code], env=preload).returncode == 0
    done = whoholds("report", "-q", "--fail-peak", "75MiB", whoholds.out)
    assert (done.returncode, "nobody read the processes' PSS" in done.stderr) == (125, True)
    assert whoholds("report", "-q", "--fail-peak", "200MiB", whoholds.out).returncode == 0


def test_a_suppression_that_matches_nothing_is_named(whoholds, copier):
    (whoholds.cwd / "rules").write_text("second_copy:*\ncycle:old_loader.py  # gone\n")
    done = whoholds.run(copier, options=["--suppressions", "rules", "--fail-over", "0"])
    assert done.returncode == 0
    assert re.findall("the suppression '(.*)' matches no finding", done.stderr) == ["cycle:old_loader.py"]


MARKED = """
    import numpy as np, pandas as pd, pytest

    earlier = np.ones(16 << 20)

    def use(mebibytes):
        scratch = np.ones(mebibytes << 17)
        return scratch.sum()

    @pytest.mark.limit_memory("60 MB")
    def test_over():
        use(100)

    @pytest.mark.limit_memory(60 << 20)
    def test_within():
        for _ in range(5):
            use(40)

    @pytest.mark.limit_memory("much")
    def test_bad_size():
        pass

    @pytest.mark.no_second_copy
    def test_a_librarys_own_copy():
        random = np.random.default_rng().random
        assert len(pd.DataFrame({"a": random(2 << 20), "b": random(2 << 20)})) > 0

    @pytest.mark.no_second_copy
    def test_the_tests_own_copy():
        assert np.random.default_rng().random(2 << 20).copy().any()
"""


def test_the_markers(with_package, tmp_path):
    (tmp_path / "test_marked.py").write_text(textwrap.dedent(MARKED))
    done = execute(
        [sys.executable, "-m", "pytest", "-v", "-p", "whoholds.pytest_plugin"], cwd=tmp_path, env=with_package
    )
    assert dict(re.findall(r"::test_(\w+) (PASSED|FAILED)", done.stdout)) == {
        "over": "FAILED",
        "within": "PASSED",
        "bad_size": "FAILED",
        "a_librarys_own_copy": "PASSED",
        "the_tests_own_copy": "FAILED",
    }, done.stdout
    rise = re.search(r"memory rose by ([\d.]+) MiB, more than limit_memory\(57.2 MiB\)", done.stdout)[1]
    assert float(rise) * MIB == pytest.approx(100 * MIB, abs=6 * MIB)
    assert re.search(r"reached in test_marked.py:7:\n.*\n +100 MiB .*large blocks", done.stdout)
    assert "'much' is not a size" in done.stdout


def test_who_takes_any_object(with_package, tmp_path):
    code = """
        import gc, json, weakref, pandas as pd, torch, whoholds
        class Trainer: pass
        model = torch.nn.Linear(2, 2)
        trainer = Trainer()
        trainer.callbacks = [model.forward]
        gone = weakref.ref(model)
        del model
        frames = {"train": pd.DataFrame({"a": [1]})}
        few = (torch.ones(1), 2.5 * len(frames))
        for each in ("gone", "frames['train']", "few[0]", "few[1]", "json"):
            print(whoholds.who(eval(each))[0])
        gone().itself = [gone()]
        gc.disable()
        del trainer
        print(*whoholds.who(gone))
        gc.collect()
        print(whoholds.who(gone))
    """
    done = execute([sys.executable, "-c", textwrap.dedent(code)], cwd=tmp_path, env=with_package)
    assert done.stdout.splitlines() == [
        "global trainer -> .callbacks -> [0] -> .__self__ -> Linear",
        "global frames -> ['train'] -> DataFrame",
        "global few -> [0] -> Tensor",
        "global few -> [1] -> float",
        "sys.modules['json']",
        "a reference cycle, which gc.collect() frees",
        "[]",
    ], done.stderr
