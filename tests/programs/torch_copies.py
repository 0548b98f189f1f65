"""Ways to hold tensors twice, and their clean twins.

A line that ends in "# N MiB twice" must be blamed for that much. Nothing else may be found.
"""

# The unused locals are what holds the memory.
# ruff: noqa: F841

import copy
import io
import threading

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load, load_file, save_file
from scenarios import MIB, main, sleep, work
from torch import nn

# The first optimizer imports for seconds, which every child would do again.
torch.optim.Adam([torch.zeros(1, requires_grad=True)])


def floats(mib):
    return torch.randn(mib * 256, 1024)


def network(layers=8):
    """4 MiB a layer."""
    return nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(layers)))


def train(model, inputs, steps=3):
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()


def cat():
    parts = [floats(8) for _ in range(4)]
    whole = torch.cat(parts)  # 32 MiB twice
    sleep()


def cat_of_columns():
    parts = [floats(8) for _ in range(4)]
    whole = torch.cat(parts, dim=1)  # 32 MiB twice
    sleep()


def stack():
    parts = [floats(1) for _ in range(32)]
    whole = torch.stack(parts)  # 32 MiB twice
    sleep()


def flattened_parameters():
    model = network()
    flat = nn.utils.parameters_to_vector(model.parameters()).detach()  # 32 MiB twice
    sleep()


def index():
    table = floats(32)
    shuffled = table[torch.randperm(len(table))]  # 32 MiB twice
    sleep()


def index_select():
    table = floats(48)
    chosen = table.index_select(0, torch.randperm(len(table))[:8192])  # 32 MiB twice
    sleep()


def repeated():
    table = floats(8)
    tiled = table.repeat(4, 1)  # 32 MiB twice
    sleep()


def chunks_made_contiguous():
    fused = floats(48).view(4096, 3072)
    parts = [part.contiguous() for part in fused.chunk(3, dim=1)]  # 48 MiB twice
    sleep()


def channels_last():
    images = floats(32).view(32, 16, 128, 128)
    packed = images.contiguous(memory_format=torch.channels_last)  # 32 MiB twice
    sleep()


def transposed_and_cast():
    table = floats(64)
    packed = table.t().to(torch.bfloat16, memory_format=torch.contiguous_format)  # 32 MiB twice
    sleep()


def cast_through_staging():
    table = floats(64)
    narrow = torch.empty(table.shape, dtype=torch.float16)
    for at in range(0, len(table), 512):
        narrow[at : at + 512] = table[at : at + 512].half()  # 32 MiB twice
    sleep()


def from_numpy():
    table = np.random.default_rng(1).random((8192, 1024), dtype=np.float32)
    tensor = torch.tensor(table)  # 32 MiB twice
    sleep()


def to_numpy():
    tensor = floats(32)
    table = tensor.numpy().copy()  # 32 MiB twice
    work()


def deep_copy():
    model = network()
    frozen = copy.deepcopy(model)  # 32 MiB twice
    sleep()


def moved_to_shared_memory_at_the_peak():
    table = floats(64)
    table.share_memory_()  # 64 MiB twice
    sleep()


def shared_beside_the_original():
    tables = [floats(4) for _ in range(8)]
    shared = [table.clone().share_memory_() for table in tables]  # 32 MiB twice
    sleep()


def saved_to_a_buffer():
    model = network()
    buffer = io.BytesIO()
    torch.save(model.state_dict(), buffer)  # 32 MiB twice
    sleep()


def loaded_from_a_buffer():
    torch.save(network().state_dict(), "model.pt")
    with open("model.pt", "rb") as file:
        buffer = io.BytesIO(file.read())
    state = torch.load(buffer)  # 32 MiB twice
    sleep()


def loaded_twice():
    torch.save(network().state_dict(), "model.pt")
    first = torch.load("model.pt")
    second = torch.load("model.pt")  # 32 MiB twice
    sleep()


def loaded_into_a_model_at_the_peak():
    torch.save(network(12).state_dict(), "model.pt")
    model = network(12)
    model.load_state_dict(torch.load("model.pt"))  # 48 MiB twice
    sleep()


def mapped_and_loaded_into_a_model():
    torch.save(network().state_dict(), "model.pt")
    model = network()
    state = torch.load("model.pt", mmap=True)
    model.load_state_dict(state)  # 32 MiB twice
    sleep()


def safetensors_from_bytes():
    save_file(network().state_dict(), "model.safetensors")
    with open("model.safetensors", "rb") as file:
        raw = file.read()
    state = load(raw)  # 32 MiB twice
    sleep()


def safetensors_cast():
    save_file(network(16).state_dict(), "model.safetensors")
    with safe_open("model.safetensors", "pt") as reader:
        state = {name: reader.get_tensor(name).bfloat16() for name in reader.keys()}  # 32 MiB twice
        sleep()


def safetensors_fused():
    save_file({name: floats(16) for name in "qkv"}, "model.safetensors")
    state = load_file("model.safetensors")
    fused = torch.cat([state[name] for name in "qkv"])  # 48 MiB twice
    sleep()


def several_blocks_only_at_peak():
    tables = [floats(mib) for mib in (8, 12, 24, 16)]
    len([table.clone() for table in tables])  # 60 MiB twice
    sleep()


def in_a_thread():
    table = floats(32)
    kept = []
    thread = threading.Thread(target=lambda: kept.append(table.clone()))  # 32 MiB twice
    thread.start()
    thread.join()
    sleep()


def clean_half():
    model = network(16)
    model.half()
    sleep()


def clean_model_shared():
    model = network(16)
    model.share_memory()
    sleep()


def clean_assigned():
    torch.save(network().state_dict(), "model.pt")
    with torch.device("meta"):
        model = network()
    state = torch.load("model.pt")
    model.load_state_dict(state, assign=True)
    sleep()


def clean_streaming_load():
    model = network(16)
    for number, layer in enumerate(model):
        torch.save(layer.state_dict(), f"{number}.pt")
    for number, layer in enumerate(model):
        layer.load_state_dict(torch.load(f"{number}.pt"))
    sleep()


def clean_clone_with_one_row_changed():
    table = floats(32)
    edited = table.clone()
    edited[3001] = 0
    sleep()


def clean_best_weights_of_an_earlier_step():
    model = network(4)
    best = copy.deepcopy(model.state_dict())
    train(model, torch.randn(8, 1024), steps=1)
    sleep()


def clean_filled_alike():
    ranges = [torch.arange(2 * MIB) for _ in range(2)]
    halves = [torch.linspace(0, 1, 8 * MIB, dtype=torch.float16) for _ in range(2)]
    eyes = [torch.eye(2048) for _ in range(2)]
    masks = [torch.full((2048, 2048), -torch.inf).triu_(1) for _ in range(2)]
    positions = [torch.arange(2048).repeat(1024, 1) for _ in range(2)]
    sleep()


def clean_embedding():
    table = nn.Embedding(4096, 512)
    vectors = table(torch.randint(0, 4096, (32, 512)))
    sleep()


def clean_expanded():
    table = floats(16)
    views = [table.expand(4, -1, -1), table.t(), table.detach(), table.numpy(), table.contiguous()]
    sleep()


def clean_convolution_training():
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3, padding=1)]
    train(nn.Sequential(*layers, nn.MaxPool2d(2)), torch.randn(24, 3, 64, 64))


def clean_transformer_training():
    layers = [nn.TransformerEncoderLayer(256, 4, 512, batch_first=True) for _ in range(2)]
    train(nn.Sequential(*layers), torch.randn(64, 128, 256), steps=2)


def clean_attention_by_hand():
    project = nn.Linear(256, 768)
    inputs = torch.randn(32, 128, 256)

    def attend(hidden):
        heads = [part.view(32, 128, 4, 64).transpose(1, 2).contiguous() for part in project(hidden).chunk(3, -1)]
        mixed = (heads[0] @ heads[1].transpose(2, 3)).softmax(-1) @ heads[2]
        sleep()
        return mixed.transpose(1, 2).reshape(hidden.shape)

    for _ in range(2):
        attend(attend(inputs)).sum().backward()


def clean_data_loader():
    data = torch.utils.data.TensorDataset(floats(64).view(256, -1))
    for workers in (0, 2):
        for (batch,) in torch.utils.data.DataLoader(data, batch_size=24, shuffle=True, num_workers=workers):
            batch.sum()
        sleep()


main(globals())
