"""Remembers what it is told, beside a table that does not grow, until its input ends. It echoes each line."""

import sys
import threading
import time

table = bytearray(b"x") * (24 << 20)
sessions = []


def serve():
    while len(sessions) < 3_000_000:
        sessions.extend({"user": str(number)} for number in range(1000))  # culprit
        time.sleep(0.02)


threading.Thread(target=serve, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    print(line, end="", flush=True)
