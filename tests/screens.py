"""A terminal that a test can type into and read, in a tmux server of its own."""

import contextlib
import shlex
import time
from dataclasses import dataclass
from pathlib import Path

from harness import DEADLINE_S, execute


@dataclass
class Screen:
    socket: Path

    def tmux(self, *words):
        done = execute(
            ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, words)], env={"LC_ALL": "C.UTF-8"}
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def wait_for(self, is_right, *options):
        """The screen's text, once it has that text or passes that test."""
        end = time.monotonic() + DEADLINE_S / 3
        while True:
            text = self.tmux("capture-pane", "-p", *options)
            if is_right in text if isinstance(is_right, str) else is_right(text):
                return text
            assert time.monotonic() < end, text
            time.sleep(0.1)


@contextlib.contextmanager
def on_screen(folder, *command, width=80, height=24):
    """After the command, the screen shows its status, and whether the terminal's modes are as before."""
    script = (
        f"modes=$(stty -g); trap : INT QUIT; {shlex.join(map(str, command))}; status=$?; "
        '[ "$modes" = "$(stty -g)" ] && echo "status $status, restored"; exec cat'
    )
    screen = Screen(folder / "tmux")
    screen.tmux("new-session", "-d", "-x", width, "-y", height, "-c", folder, "sh", "-c", script)
    try:
        yield screen
    finally:
        screen.tmux("kill-server")
