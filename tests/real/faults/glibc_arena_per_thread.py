"""Eight long-lived threads take turns at a job that needs 40 MiB for a moment. glibc gives each thread its
own arena, and the small result at the top of each stops the freed memory below it from going back, so the
process pays for eight jobs while it runs one. --fixed limits glibc to one arena."""

import ctypes
import os
import sys
import threading
import zlib

M_ARENA_MAX = -8
WORKERS = 8
one_at_a_time = threading.Lock()
end_of_round = threading.Barrier(WORKERS)
previews = {}


def render_preview():
    tiles = [os.urandom(1024) * 64 for _ in range(640)]
    tiles.sort(key=zlib.crc32)
    return b"".join(tile[:160] for tile in tiles)


def serve(worker):
    for _ in range(16):
        with one_at_a_time:
            previews[worker] = render_preview()
        end_of_round.wait()


def main():
    if "--fixed" in sys.argv:
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    threads = [threading.Thread(target=serve, args=(worker,)) for worker in range(WORKERS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    print(sum(map(len, previews.values())))


main()
