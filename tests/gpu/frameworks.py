"""Programs for run.py that need real kernels. Each but `train` and `decode` prints the least that the GPU held."""

import faulthandler
import os
import sys
import time

MIB = 1 << 20


def profile():
    import torch

    x = torch.randn(2048, 2048, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = x * 2
    for _ in range(2):
        with torch.profiler.profile() as profiler:
            (x @ x).sum().item()
        assert any(event.device_type == torch.autograd.DeviceType.CUDA for event in profiler.events())
        # Under TEARDOWN_CUPTI=1, the profiler finalises CUPTI at a later call of the runtime. If that
        # call came in the next profile, that one would lose its events.
        for _ in range(5):
            time.sleep(0.1)
            torch.cuda.synchronize()
    graph.replay()
    assert torch.equal(doubled, x * 2)
    return torch.empty(256 * MIB, dtype=torch.uint8, device="cuda").nbytes


def cupy_first():
    import cupy

    array = cupy.ones(64 * MIB, dtype="u1")
    import torch

    assert int(array.sum()) == int(torch.ones(64 * MIB, dtype=torch.uint8, device="cuda").sum())
    with open("/proc/self/maps") as maps:
        copies = {line.split()[-1] for line in maps if "libcupti" in line}
    assert len(copies) <= 1, copies
    return cupy.get_default_memory_pool().total_bytes() + 64 * MIB


def jax_pool():
    import jax

    with jax.profiler.trace("trace"):
        jax.numpy.ones(16 * MIB).sum().block_until_ready()
    return jax.devices()[0].memory_stats()["pool_bytes"]


def add_one(tensor):
    tensor += 1
    tensor.sum().item()


def processes():
    import torch

    total = torch.zeros(4 * MIB, device="cuda")
    for method in ("fork", "spawn"):
        data = torch.ones(64, 64 << 10)
        for batch in torch.utils.data.DataLoader(
            data, 4, num_workers=2, pin_memory=True, multiprocessing_context=method
        ):
            total[0] += batch.cuda(non_blocking=True)[0, 0]
    child = torch.multiprocessing.get_context("spawn").Process(target=add_one, args=(total,))
    torch.cuda.synchronize()
    child.start()
    child.join()
    assert (child.exitcode, total[0].item()) == (0, 33)
    print(total.nbytes, flush=True)
    os._exit(0)


def steps(model, loss_of, count=12):
    """Ordinary mixed-precision training, which must give no finding."""
    import torch

    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    for _ in range(count):
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        assert loss.isfinite()
    return torch.cuda.max_memory_reserved()


def convolutions():
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet18().cuda().to(memory_format=torch.channels_last)
    return steps(model, lambda: model(torch.randn(64, 3, 224, 224).cuda()).square().mean())


def language_model():
    import torch
    import transformers

    config = transformers.GPT2Config(n_layer=4)
    transformers.GPT2LMHeadModel(config).save_pretrained("model")
    model = transformers.GPT2LMHeadModel.from_pretrained("model").cuda().train()
    os.remove("model/model.safetensors")
    tokens = torch.randint(50000, (8, 512), device="cuda")
    most = steps(model, lambda: model(tokens, labels=tokens).loss)
    model.eval().generate(tokens, max_new_tokens=40, pad_token_id=0)
    return most


def compiled():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(2048, 4096), torch.nn.GELU(), torch.nn.Linear(4096, 2048)).cuda()
    fast = torch.compile(model, mode="reduce-overhead")
    return steps(model, lambda: fast(torch.randn(1024, 2048, device="cuda")).square().mean())


def data_parallel():
    import torch

    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    layers = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(6))).cuda()
    model = torch.nn.parallel.DistributedDataParallel(layers)
    most = steps(model, lambda: model(torch.randn(512, 2048, device="cuda")).square().mean(), 200)
    torch.distributed.destroy_process_group()
    return most


def gibibyte():
    import torch

    block = torch.ones(1024 * MIB, dtype=torch.uint8, device="cuda")
    time.sleep(1)
    return block.nbytes


def train():
    """Seconds for a step, at its fastest over several rounds."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
    model, rounds = torch.nn.TransformerEncoder(layer, 6).cuda(), []
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(16, 256, 1024, device="cuda")
    for _ in range(4):
        began = time.perf_counter()
        for _ in range(20):
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        rounds.append((time.perf_counter() - began) / 20)
    return min(rounds)


def decode():
    """The same for tiny kernels, where the GPU waits for the host."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(256, 4, 512, batch_first=True, activation=torch.tanh, device="cuda")
    token, rounds = torch.randn(1, 1, 256, device="cuda"), []
    with torch.no_grad():
        for _ in range(100):
            began = time.perf_counter()
            for _ in range(48):
                layer(token)
            torch.cuda.synchronize()
            rounds.append((time.perf_counter() - began) / 4)
    return min(rounds)


if __name__ == "__main__":
    faulthandler.enable()
    print(globals()[sys.argv[1]]())
