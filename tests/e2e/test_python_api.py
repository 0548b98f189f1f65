"""The Python package, in a plain process and in one that the launcher watches already."""

import json
import re
import textwrap

import pytest
from browser import chromium, opened
from harness import CHECKOUT, TESTS, Whoholds, execute, read_report
from tiers import slow_except

SOURCE = TESTS / "programs/python_api.py"
SCENARIOS = re.findall(r"^def scenario_(\w+)", SOURCE.read_text(), re.M)
# Torch comes last, since it makes each walk of the heap slower.
SCENARIOS.sort(key=lambda name: "torch" in name)


@pytest.fixture(scope="module", params=slow_except(["plain", "launched"], "plain"))
def failures(request, python, prefix, with_package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("python_api")
    selected = {item.callspec.params["name"] for item in request.session.items if item.function is test_scenario}
    program = [python, SOURCE, *(name for name in SCENARIOS if name in selected)]
    if request.param == "plain":
        done = execute(program, cwd=folder, env=with_package, deadline=600)
    else:
        launcher = Whoholds(prefix / "bin/whoholds", folder)
        done = launcher.run(*program, options=["-q"], env={**with_package, "LAUNCHED": 1}, deadline=600)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.torch] * ("torch" in n)) for n in SCENARIOS])
def test_scenario(failures, name):
    assert failures[name] is None, failures[name]


@pytest.fixture
def run_python(python, with_package, tmp_path):
    def run(code):
        return execute([python, "-c", textwrap.dedent(code)], cwd=tmp_path, env={**with_package, "TMPDIR": tmp_path})

    return run


def test_import_loads_nothing(run_python):
    done = run_python("""
        import sys, whoholds
        print("libwhoholds" in open("/proc/self/maps").read(), {"torch", "numpy", "pytest"} & set(sys.modules))
    """)
    assert done.stdout == "False set()\n", done.stderr


def test_live_findings_include_those_between_processes(run_python):
    done = run_python("""
        import os, whoholds
        with whoholds.watch() as run:
            rows = [os.urandom(100).hex() for _ in range(100_000)]
            if os.fork() == 0:
                os._exit(sum(map(len, rows)) == 0)
            os.wait()
            live = run.findings
        print([finding.kind for finding in live], [finding.kind for finding in run.findings])
    """)
    assert done.stdout == "['fork_copy'] ['fork_copy']\n", done.stderr


def test_calls_during_exit(run_python):
    done = run_python("""
        import atexit, whoholds
        def use(whoholds=whoholds, data=bytearray(1 << 20)):
            try:
                with whoholds.watch(), whoholds.scope("late"):
                    whoholds.where(data), whoholds.who(data), whoholds.snapshot()
            except Exception:
                pass
            print("survived")
        class Last:
            def __del__(self, use=use):
                use()
        last = Last()
        atexit.register(use)
        whoholds.watch().start()
    """)
    assert (done.returncode, done.stdout) == (0, "survived\n" * 2), done.stderr


def test_a_watch_that_is_never_stopped_leaves_no_folder(run_python, tmp_path):
    assert run_python("import whoholds; whoholds.watch().start(); data = bytearray(1 << 24)").returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_without_the_library(python, tmp_path):
    code = "import whoholds; whoholds.where(b'x')"
    done = execute([python, "-B", "-c", code], cwd=CHECKOUT / "python", env={"PATH": tmp_path})
    assert "Error: lib/libwhoholds.so is neither above" in done.stderr


@pytest.mark.parametrize("words", [["--", "PYTHON", "SCRIPT"], ["--", "SCRIPT"]])
def test_as_a_module(python, with_package, words, tmp_path):
    script = tmp_path / "twice.py"
    script.write_text("import os, sys, time\na = os.urandom(1 << 24)\nb = bytearray(a)\ntime.sleep(0.2)\nsys.exit(3)\n")
    words = [{"PYTHON": python, "SCRIPT": script}.get(word, word) for word in words]
    done = execute([python, "-m", "whoholds", "run", "-o", tmp_path / "out", *words], env=with_package)
    assert done.returncode == 3, done.stderr
    assert [finding["sites"][0]["line"] for finding in read_report(tmp_path / "out")["findings"]] == [3]


def test_every_name_is_in_the_manual(run_python):
    names = run_python("import whoholds; print(*whoholds.__all__)").stdout.split()
    manual = (CHECKOUT / "docs/python-api.md").read_text()
    assert names and [name for name in names if f"`{name}" not in manual] == []


def test_inline_in_a_notebook(run_python, tmp_path):
    done = run_python("""
        import os, whoholds
        with whoholds.watch() as run:
            original = os.urandom(1 << 24)
            copy = bytearray(original)
        print("<!doctype html><h1>The notebook</h1>", run._repr_html_())
    """)
    assert done.returncode == 0, done.stderr
    notebook = tmp_path / "notebook.html"
    notebook.write_text(done.stdout, encoding="utf-8")
    with chromium() as browser, opened(browser, notebook) as page:
        frame = page.frame_locator("iframe")
        frame.locator("nav a").last.click()
        assert frame.locator(".finding h3").all_text_contents() == ["16.0 MiB Second copy"]
        assert page.frames[1].url.startswith("about:srcdoc#")
        assert page.locator("h1").all_text_contents() == ["The notebook"]
