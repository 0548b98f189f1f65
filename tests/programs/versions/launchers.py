"""Trains in two ranks that the named library starts itself. Rank 1 keeps a second copy of its table."""

import sys
import time

import numpy as np


def keep_table(rank):
    table = np.random.default_rng(rank).random(12 << 20)
    return table, table.copy() if rank == 1 else None  # culprit


def with_lightning(strategy):
    import lightning

    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy=strategy)
    fabric.launch(in_fabric)


def in_fabric(fabric):
    kept = keep_table(fabric.global_rank)
    time.sleep(1)
    fabric.barrier()
    return len(kept)


def with_ray(folder):
    import ray
    from ray.train.torch import TorchTrainer

    def work():
        kept = keep_table(ray.train.get_context().get_world_rank())
        time.sleep(1)
        return len(kept)

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1")
    scaling = ray.train.ScalingConfig(num_workers=2)
    TorchTrainer(work, scaling_config=scaling, run_config=ray.train.RunConfig(storage_path=folder)).fit()
    ray.shutdown()


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
