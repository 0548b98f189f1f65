"""`whoholds top` and `run --live`, in tmux."""

import contextlib
import os
import re
import sys
from pathlib import Path

import pytest
from harness import TESTS, marked_lines, started
from screens import on_screen

SERVER = TESTS / "programs/workplaces/leaking_server.py"
GROWING_ROW = re.compile(r"where it is now\n. *[\d.]+ MiB +\+[\d.]+ [MG]iB  global sessions -> list")
COLOUR = re.compile(r"\x1b\[3[1-7]m")


@contextlib.contextmanager
def serving(*launcher, cwd):
    with started([*launcher, sys.executable, SERVER], cwd=cwd) as server:
        assert server.stdout.readline() == "ready\n"
        yield server
        assert server.communicate("still here\n")[0] == "still here\n"
        assert server.returncode == 0


def is_watched(pid):
    return ".whoholds" in Path(f"/proc/{pid}/maps").read_text()


def test_the_growing_container_reaches_the_first_row_and_the_server_goes_on(whoholds):
    with serving(cwd=whoholds.cwd) as server:
        command = ["env", f"TMPDIR={whoholds.cwd}", whoholds.command, "top", server.pid]
        with on_screen(whoholds.cwd, *command) as screen:
            lines = screen.wait_for(GROWING_ROW.search).splitlines()
            assert (len(lines), lines[-1]) == (24, "Up/Down choose  Enter open  s snapshot  q quit")
            assert "█" in lines[7]
            screen.wait_for(COLOUR.search, "-e")
            screen.wait_for("retained, suspected")
            screen.press("Enter")
            details = screen.wait_for("innermost first")
            assert "held by   global sessions -> list" in details
            assert f"made at   {SERVER.name}:{min(marked_lines(SERVER))}" in details
            screen.press("Enter", "s")
            screen.wait_for("A snapshot was taken.")
            screen.press(*["Down"] * 30, "Enter")
            screen.wait_for("it grew with the work done")
            screen.press("Escape")
            screen.tmux("resize-window", "-x", 12, "-y", 4)
            screen.wait_for("Too small")
            screen.tmux("resize-window", "-x", 200, "-y", 50)
            screen.wait_for(lambda text: "q quit" in text.splitlines()[49] and len(text.splitlines()[10]) == 200)
            screen.press("q")
            assert screen.wait_for("status").strip() == "status 0, restored"
        assert not is_watched(server.pid)
        assert list(whoholds.cwd.glob("whoholds-top-*")) == []


def test_a_watched_run_stays_watched_and_its_end_is_shown(whoholds):
    with contextlib.ExitStack() as stack:
        with serving(whoholds.command, "run", "-o", whoholds.out, "--", cwd=whoholds.cwd) as launcher:
            once = whoholds("top", "--once", str(launcher.pid))
            assert (once.returncode, once.stderr) == (0, "")
            assert "global table -> bytearray" in once.stdout
            assert "\x1b" not in once.stdout
            screen = stack.enter_context(
                on_screen(whoholds.cwd, "env", "NO_COLOR=1", whoholds.command, "top", whoholds.out)
            )
            assert not COLOUR.search(screen.wait_for(lambda text: "global sessions" in text, "-e"))
        screen.wait_for("where it was at the peak")
        screen.press("C-c")
        screen.wait_for("status 0, restored")


def test_a_process_that_ends_under_it(whoholds):
    with contextlib.ExitStack() as stack:
        with serving(cwd=whoholds.cwd) as server:
            screen = stack.enter_context(on_screen(whoholds.cwd, whoholds.command, "top", server.pid))
            screen.wait_for("where it is now")
        screen.wait_for("ended after")
        screen.press("C-\\")
        assert "status 0, restored" in screen.wait_for("status")


FORKS = """import os, sys
table = bytearray(b"x") * (200 << 20)
if os.fork() and os.fork():
    print("ready", flush=True)
sys.stdin.read()
"""


def test_pages_that_forks_share_count_once(whoholds):
    with started([whoholds.command, "run", "-o", whoholds.out, sys.executable, "-c", FORKS]) as launcher:
        launcher.stdout.readline()
        text = whoholds("top", whoholds.out).stdout
        launcher.communicate("")
    assert 200 < int(re.search(r"RAM +(\d+) MiB now", text)[1]) < 260
    assert "3 processes" in text
    assert "shared with its parent" not in text


@pytest.mark.parametrize("name", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_be_drawn_on_gets_one_screen(whoholds, copier, name):
    whoholds.watch(copier)
    with on_screen(whoholds.cwd, "env", f"TERM={name}", whoholds.command, "top", whoholds.out, width=120) as screen:
        text = screen.wait_for("status 0, restored", "-S", "-")
    assert f"'{name}' cannot be drawn on" in text
    assert "second copy" in text


def test_bad_operands(whoholds):
    (whoholds.cwd / "empty").mkdir()
    highest = Path("/proc/sys/kernel/pid_max").read_text().strip()
    for words, cause in [
        ([], "one process or folder"),
        (["empty"], "holds no recording"),
        (["gone"], "gone"),
        ([highest], highest),
    ]:
        done = whoholds("top", *words)
        assert (done.returncode, done.stdout) == (125, "")
        assert cause in done.stderr


TALKER = """import os, sys, time
held = bytearray(b"x") * (40 << 20)
print("said", "first")
print("said", "second", repr(sys.stdin.read()), file=sys.stderr)
while not os.path.exists("stop"):
    time.sleep(0.05)
print("said", "last", file=open("/dev/stderr", "w"), flush=True)
sys.exit(3)
"""


@pytest.mark.parametrize("closes_early", [False, True])
def test_live_keeps_the_programs_output_for_afterwards(whoholds, closes_early):
    (whoholds.cwd / "talker.py").write_text(TALKER)
    command = [whoholds.command, "run", "--live", "--", sys.executable, "-u", "talker.py"]
    with on_screen(whoholds.cwd, *command, height=40) as screen:
        assert "said" not in screen.wait_for("global held")
        if closes_early:
            screen.press("q")
            screen.wait_for("said second")
        (whoholds.cwd / "stop").touch()
        assert screen.wait_for("status 3, restored").startswith("said first\nsaid second ''\nsaid last\nwhoholds: peak")


def test_live_without_a_terminal_is_a_plain_run(whoholds):
    done = whoholds.run("echo", "hello", options=["--live"])
    assert (done.returncode, done.stdout) == (0, "hello\n")
    assert "going on without --live" in done.stderr
    assert "whoholds-output.log" not in os.listdir(whoholds.out)
