"""Two workers read one tensor in shared memory; it shows up in the resident size of all three processes."""

import time

import torch
import torch.multiprocessing as multiprocessing


def work(table, barrier):
    print(float(table.sum()))
    barrier.wait(60)
    barrier.wait(60)


def main():
    torch.manual_seed(47)
    torch.set_num_threads(1)
    table = torch.empty(4096, 4096).share_memory_().normal_()
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(3)
    workers = [context.Process(target=work, args=(table, barrier)) for _ in range(2)]
    for worker in workers:
        worker.start()
    barrier.wait(60)
    time.sleep(0.3)  # the rest of the job
    barrier.wait(60)
    for worker in workers:
        worker.join()


if __name__ == "__main__":
    main()
