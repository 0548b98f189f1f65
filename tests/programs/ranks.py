"""One rank of a job. Rank 1 keeps a second copy of its table; with "all", every rank does.

With "gloo", the ranks also train one model together.
"""

import os
import sys
import time

import numpy as np

RANK = next(int(os.environ[name]) for name in ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID") if name in os.environ)


def train():
    import torch
    import torch.distributed

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2048, 1536), gradient_as_bucket_view=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad(set_to_none=False)
        model(torch.randn(4, 2048)).square().mean().backward()
        optimizer.step()
        time.sleep(0.1)
    torch.distributed.destroy_process_group()


def main():
    table = np.random.default_rng(RANK).random(12 << 20)
    if RANK == 1 or "all" in sys.argv:
        spare = table.copy()  # culprit
    if "gloo" in sys.argv:
        train()
    time.sleep(0.3)
    sys.exit(3 if "fail" in sys.argv and RANK == 1 else 0)
    return spare


main()
