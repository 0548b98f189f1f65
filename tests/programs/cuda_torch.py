"""Torch's device tensors and graphs, each fault with its clean twins. cuda_checks.py reads the marks."""

import gc

import scenarios
import torch
from scenarios import MIB, sleep


def tensor(mib):
    return torch.empty(mib * MIB // 4, device="cuda")


class Node:
    pass


def cycle_at_a_collection():
    gc.disable()
    node = Node()
    node.itself, node.batch = node, torch.empty(4 * MIB, device="cuda")  # cycle 16 MiB held by .batch
    del node
    gc.collect()


def cycle_of_small_tensors_at_teardown():
    gc.disable()
    node = Node()
    node.itself = node
    node.rows = [torch.empty(4096, device="cuda") for _ in range(768)]  # cycle 12 MiB held by .itself


def clean_cycle_that_only_points_at_weights():
    weights, node = tensor(16), Node()
    node.itself, node.weights = node, weights
    del node
    gc.collect()
    sleep()


def retained_by_a_traceback():
    def step():
        activations = torch.empty(4 * MIB, device="cuda")  # retained 16 MiB held by activations
        raise ValueError(len(activations))

    errors = []
    try:
        step()
    except ValueError as error:
        errors.append(error)
    sleep()
    errors.clear()


def retained_by_a_graph():
    weight, losses = torch.empty(MIB, device="cuda", requires_grad=True), []
    for _ in range(4):
        losses.append(weight.tanh().sum())  # retained 16 MiB held by losses
    sleep()


def clean_training_steps():
    model = torch.nn.Sequential(torch.nn.Linear(512, 2048), torch.nn.Tanh(), torch.nn.Linear(2048, 512)).cuda()
    optimizer, data, losses = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), torch.randn(8, 4096, 512), []
    for batch in data:
        loss = model(batch.pin_memory().cuda(non_blocking=True)).square().mean()
        sleep()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())


def small_view_of_a_large_tensor():
    first = torch.empty(64, 64 << 10, device="cuda")[:1]  # oversized_view 16 MiB held by first
    sleep()
    return first


def clean_views_that_cover_it():
    halves = tensor(16).chunk(2)
    sleep()
    return halves


def clone_beside_its_original():
    weights = torch.randn(4 * MIB).cuda()
    backup = weights.clone()  # second_copy 16 MiB held by backup
    sleep()
    return backup


def host_copy_kept_after_the_upload():
    state = {"weight": torch.randn(4 * MIB)}
    on_device = state["weight"].cuda()  # second_copy 16 MiB held by state
    sleep()
    return on_device


def host_copy_counts_once_for_several_uploads():
    template = torch.randn(4 * MIB)
    layers = [template.cuda() for _ in range(3)]  # second_copy 16 MiB held by template
    sleep()
    del layers


def pinned_copy_kept_after_the_upload():
    pinned = torch.randn(4 * MIB).pin_memory()
    on_device = pinned.cuda(non_blocking=True)  # second_copy 16 MiB held by pinned
    sleep()
    return on_device


def clean_upload_through_the_pinned_cache():
    on_device = torch.randn(4 * MIB).pin_memory().cuda(non_blocking=True)
    sleep()
    return on_device


def work(weights, shape):
    """A copy, which both a GPU and the fake see as a node with addresses."""
    scratch = torch.empty(4 * MIB, device="cuda")
    scratch[:shape].copy_(weights[:shape])
    return scratch[:shape].clone()


def replayed_after_its_weights_were_replaced():
    weights, graph = tensor(16), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # stale_graph 16 MiB
        work(weights, 1024)
    graph.replay()
    weights = tensor(16)
    graph.replay()


def graphs_kept_by_weight_version():
    cache, weights = {}, tensor(1)
    for version in range(4):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):  # stale_graph 54 MiB held by cache
            cache[version] = (graph, work(weights, 1024))
        for _ in range(3):
            graph.replay()
    sleep()


def clean_cache_by_shape_that_evicts():
    cache, pool = {}, None
    for _ in range(3):
        weights = tensor(16)
        cache.clear()
        for shape in [1024, 2048, 1024, 4096, 2048, 8192] * 2:
            if shape not in cache:
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph, pool=pool):
                    cache[shape] = (graph, work(weights, shape))
                del graph
            cache[shape][0].replay()
        sleep()


def output_pins_the_pool_of_a_destroyed_graph():
    weights, graph = tensor(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # stale_graph 30 MiB held by output
        tensor(32).zero_()
        output = tensor(2)
        output[:16].copy_(weights[:16])
    graph.replay()
    del graph
    torch.cuda.empty_cache()
    sleep()


def clean_output_cloned_before_the_graph_goes():
    weights, graph = tensor(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor(32).zero_()
        output = tensor(2)
        output[:16].copy_(weights[:16])
    graph.replay()
    output = output.clone()
    del graph
    sleep()


if __name__ == "__main__":
    scenarios.main(globals())
