"""A background thread waits for more work with its previous job still bound to a local."""

import os
import queue
import threading
import time

import torch

DEVICE = os.environ.get("CASE_DEVICE", "cpu")


def summarise(inbox):
    while True:
        snapshot = inbox.get()
        print(float(snapshot.mean()))
        inbox.task_done()


def main():
    torch.manual_seed(25)
    inbox = queue.Queue()
    threading.Thread(target=summarise, args=(inbox,), name="summariser", daemon=True).start()
    inbox.put(torch.randn(4096, 4096, device=DEVICE))  # culprit
    inbox.join()
    time.sleep(0.3)  # the rest of the job


if __name__ == "__main__":
    main()
