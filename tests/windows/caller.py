"""Starts whoholds.exe as another Windows program would: MODE COMMAND-LINE. Prints its output and whole exit code."""

import ctypes
import json
import signal
import subprocess
import sys

mode, line = sys.argv[1:]
if mode == "ctrl-c":
    # In a console of its own, so that the event reaches nobody else.
    again = [sys.executable, __file__, "ctrl-c-here", line]
    streams = {"stdin": subprocess.DEVNULL, "stdout": sys.stdout, "stderr": sys.stderr}
    sys.exit(subprocess.call(again, creationflags=subprocess.CREATE_NO_WINDOW, **streams))

ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
signal.signal(signal.SIGINT, lambda *_: None)
process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=sys.stderr, text=True)
if mode != "plain":
    pid = int(process.stdout.readline())
    program = ctypes.windll.kernel32.OpenProcess(0x100000, False, pid)
    if mode == "terminate":
        process.terminate()
    else:
        ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
    assert ctypes.windll.kernel32.WaitForSingleObject(program, 60_000) == 0, "the program still runs"
print(json.dumps([process.stdout.read(), process.wait()]))
