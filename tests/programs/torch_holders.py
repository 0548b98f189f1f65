"""Tensors and arrays that stray references hold, through edges that the collector cannot see.

A line that ends in "# N MiB KIND: TEXT" must be blamed for that much, with TEXT in a holder path.
Nothing else may be found.
"""

# The unused locals are what holds the memory.
# ruff: noqa: F841

import gc

import numpy as np
import torch
from scenarios import main, sleep, work
from torch import nn

torch.set_num_threads(1)


class Box:
    pass


def network():
    return nn.Sequential(nn.Linear(16, 1024), nn.ReLU(), nn.Linear(1024, 1))


def cycle_holding_only_a_loss():
    model, box = network(), Box()
    box.loss = model(torch.randn(4096, 1).expand(-1, 16)).mean()  # 16 MiB cycle: .loss -> .grad_fn
    box.me = box
    del box
    gc.collect()


def cycle_holding_a_gradient():
    box = Box()
    box.weight = torch.zeros(1, 1).expand(2048, 2048).requires_grad_()
    box.weight.grad = torch.randn(2048, 2048)  # 16 MiB cycle: .weight -> .grad
    box.me = box
    del box
    gc.collect()


def cycle_through_an_object_array():
    box = Box()
    box.items = np.empty(2, object)
    box.items[0] = box
    box.values = np.random.default_rng(0).random(2 << 20)  # 16 MiB cycle: .items
    del box
    gc.collect()


def cycle_through_a_module_hook():
    class Probe(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Parameter(torch.randn(2048, 2048))  # 16 MiB cycle: ._forward_hooks
            self.register_forward_hook(self.record)

        def record(self, *_):
            pass

    Probe()
    gc.collect()


def running_total_of_losses():
    model, total = network(), 0
    for _ in range(8):
        total = total + model(torch.randn(1024, 1).expand(-1, 16)).mean()  # 32 MiB retained: local total
    sleep()


def losses_kept_in_a_busy_program():
    model, losses = network(), []
    for _ in range(8):
        losses.append(model(torch.randn(1024, 1).expand(-1, 16)).mean())  # 32 MiB retained: local losses
    work()


def evaluation_losses_beside_training():
    model, history = network(), []
    for _ in range(4):
        model(torch.randn(1024, 16)).mean().backward()
        history.append(model(torch.randn(1024, 1).expand(-1, 16)).mean())  # 16 MiB retained: local history
    model(torch.randn(1024, 16)).mean().backward()
    sleep()


def saved_by_a_custom_function():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, value):
            ctx.save_for_backward(torch.randn(2048, 2048))  # 16 MiB retained: ScaleBackward.saved_tensors[0]
            return value * 2

    result = Scale.apply(torch.ones(1, requires_grad=True))
    sleep()


def saved_in_a_list_of_indices():
    weights = torch.randn(8, requires_grad=True)
    total = weights[torch.randint(8, (2 << 20,))].sum()  # 16 MiB retained: IndexBackward0.indices[0]
    sleep()


def tensor_hook_collects_gradients():
    def watch(tensor):
        seen = []
        tensor.register_hook(lambda gradient: seen.append(gradient * 2))  # 16 MiB retained: closure seen

    weights = torch.randn(1024, 1024, requires_grad=True)
    watch(weights)
    for _ in range(4):
        (weights * torch.randn(1024, 1024)).sum().backward()
    sleep()


def last_row_of_each_tensor():
    rows = [torch.randn(1024, 1024)[-1] for _ in range(4)]  # 16 MiB oversized_view: local rows
    sleep()


def column_of_an_array():
    labels = np.random.default_rng(0).random((2048, 1024))[:, 0]  # 16 MiB oversized_view: local labels
    sleep()


def array_over_a_tensor_slice():
    first = torch.randn(2048, 2048)[0].numpy()  # 16 MiB oversized_view: local first
    sleep()


def clean_small_view_beside_its_base():
    tensor, array = torch.randn(2048, 2048), np.random.default_rng(0).random((2048, 1024))
    views = tensor[0], array[0], torch.from_numpy(array[1])
    sleep()


def clean_graph_kept_for_a_second_backward():
    loss = network()(torch.randn(4096, 16)).mean()
    sleep()
    loss.backward(retain_graph=True)
    sleep()


def clean_leaf_that_only_the_graph_holds():
    loss = torch.randn(2048, 2048, requires_grad=True).sum()
    sleep()
    loss.backward()


def clean_hook_that_keeps_the_latest():
    model, latest = network(), {}
    model[1].register_forward_hook(lambda module, inputs, output: latest.update(output=output))
    with torch.no_grad():
        model(torch.randn(4096, 16))
    sleep()


def clean_unusual_tensors():
    class Loud(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            raise AssertionError("somebody looked")

    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(4096, 4096)
    meta = torch.empty(4096, 4096, device="meta")
    sparse = torch.sparse_coo_tensor(torch.arange(2 << 20)[None], torch.randn(2 << 20))
    loud = torch.Tensor._make_subclass(Loud, torch.randn(2048, 2048))
    deep = torch.randn(2, 2, 2, 2, 2, 2, 65536)
    sleep()


if __name__ == "__main__":
    main(globals())
