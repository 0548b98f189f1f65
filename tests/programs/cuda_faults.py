"""Copies and graphs made through the driver, each fault with its clean twins. cuda_checks.py reads the marks."""

import contextlib
import os
import threading
from ctypes import addressof, byref, c_uint64

import scenarios
from cuda_api import (
    MIB,
    CudaError,
    address_of,
    at,
    bump,
    cu,
    filled,
    finish_capture,
    load_kernel,
    made,
    noise,
    packed,
    start,
    words,
)
from scenarios import sleep

N = 8 * MIB
ROW, ROWS = 4096, N // 4096
HOST, DEVICE, ARRAY = 1, 2, 3
CONDITIONAL_NODE, BATCH_NODE = 13, 14


def empty(size=N):
    return made(cu.MemAlloc_v2, size)


def box(to, source, depth=None, pitch=ROW, context=0):
    """The descriptor of a copy between devices, of two dimensions or, with a depth, of three."""
    if depth is None:
        return words(0, 0, DEVICE, 0, source, 0, ROW, 0, 0, DEVICE, 0, to, 0, pitch, ROW, ROWS)
    sides = [(0, 0, 0, 0, DEVICE, 0, side, 0, context, ROW, ROWS // depth) for side in (source, to)]
    return words(*sides[0], *sides[1], ROW, ROWS // depth, depth)


def batch_box(to, source):
    return words(1, source, 0, 0, 0, 1, to, 0, 0, 0, ROW, ROWS // 2, 2, 1)


def every_form_of_copy():
    context, stream = start(), made(cu.StreamCreate, 0)
    source = filled(N)
    cu.Memcpy(empty(), source, N)  # second_copy 8 MiB
    cu.MemcpyAsync(empty(), source, N, stream)  # second_copy 8 MiB
    cu.MemcpyDtoD_v2(at(empty(2 * N), 512), source, N)  # second_copy 8 MiB
    cu.MemcpyDtoDAsync_v2(empty(), source, N, stream)  # second_copy 8 MiB
    cu.MemcpyPeer(empty(), context, source, context, N)  # second_copy 8 MiB
    cu.MemcpyPeerAsync(empty(), context, source, context, N, stream)  # second_copy 8 MiB
    cu.Memcpy2D_v2(box(empty(2 * N), source, pitch=2 * ROW))  # second_copy 8 MiB
    cu.Memcpy2DUnaligned_v2(box(empty(), source))  # second_copy 8 MiB
    cu.Memcpy2DAsync_v2(box(empty(), source), stream)  # second_copy 8 MiB
    cu.Memcpy3D_v2(box(empty(), source, 4))  # second_copy 8 MiB
    cu.Memcpy3DAsync_v2(box(empty(), source, 4), stream)  # second_copy 8 MiB
    cu.Memcpy3DPeer(box(empty(), source, 4, context=context))  # second_copy 8 MiB
    cu.Memcpy3DPeerAsync(box(empty(), source, 4, context=context), stream)  # second_copy 8 MiB
    pair = (words(source, source), words(N, N), 2, words(1, 0, 0), words(0), c_uint64(1))
    cu.MemcpyBatchAsync(words(empty(), empty()), *pair, None, stream)  # second_copy 16 MiB
    cu.MemcpyBatchAsync_v2(words(empty(), empty()), *pair, stream)  # second_copy 16 MiB
    cu.Memcpy3DBatchAsync(1, batch_box(empty(), source), None, 0, stream)  # second_copy 8 MiB
    cu.Memcpy3DBatchAsync_v2(1, batch_box(empty(), source), 0, stream)  # second_copy 8 MiB
    hosts = [noise(N) for _ in range(4)]
    cu.MemcpyHtoD_v2(empty(), address_of(hosts[0]), N)  # second_copy 8 MiB
    cu.MemcpyHtoDAsync_v2(empty(), address_of(hosts[1]), N, stream)  # second_copy 8 MiB
    cu.MemcpyDtoH_v2(address_of(hosts[2]), source, N)  # second_copy 8 MiB if verified
    cu.MemcpyDtoHAsync_v2(address_of(hosts[3]), source, N, stream)  # second_copy 8 MiB if verified
    cu.StreamSynchronize(stream)
    sleep()


def forms_that_only_the_fake_allows():
    """No GPU has an array of one row this long, and an older driver lacks the newest calls."""
    start()
    source, host, stream = filled(N), [noise(N), noise(N)], made(cu.StreamCreate, 0)
    arrays = [made(cu.ArrayCreate_v2, packed("2Q2I", N, 0, 1, 1)) for _ in range(4)]
    cu.MemcpyDtoA_v2(arrays[0], 0, source, N)  # second_copy 8 MiB suspected
    cu.MemcpyAtoA_v2(arrays[1], 0, arrays[0], 0, N)  # second_copy 8 MiB suspected
    cu.MemcpyAtoD_v2(empty(), arrays[0], 0, N)  # second_copy 8 MiB suspected
    cu.MemcpyHtoA_v2(arrays[2], 0, address_of(host[0]), N)  # second_copy 8 MiB suspected
    cu.MemcpyHtoAAsync_v2(arrays[3], 0, address_of(host[1]), N, stream)  # second_copy 8 MiB suspected
    cu.MemcpyWithAttributesAsync(empty(), source, N, words(1, 0, 0), stream)  # second_copy 8 MiB
    cu.Memcpy3DWithAttributesAsync(batch_box(empty(), source), 0, stream)  # second_copy 8 MiB
    sleep()


def clean_every_form_of_fill():
    start()
    source, stream = filled(N), made(cu.StreamCreate, 0)
    for bits in (8, 16, 32):
        line, rows = (1, N * 8 // bits), (ROW, 1, ROW * 8 // bits, ROWS)
        for name, arguments in {
            f"MemsetD{bits}_v2": line,
            f"MemsetD{bits}Async": (*line, stream),
            f"MemsetD2D{bits}_v2": rows,
            f"MemsetD2D{bits}Async": (*rows, stream),
        }.items():
            cu.MemcpyDtoD_v2(copy := empty(), source, N)
            getattr(cu, name)(copy, *arguments)
    sleep()


def file_to_host_to_pinned_to_device():
    start()
    with open("weights.bin", "wb") as file:
        file.write(os.urandom(2 * N))
    with open("weights.bin", "rb", buffering=0) as file:
        file.readinto(host := bytearray(2 * N))
    staging, weights = made(cu.MemHostAlloc, MIB, 0), empty(2 * N)
    for offset in range(0, 2 * N, MIB):
        cu.Memcpy(staging, at(address_of(host), offset), MIB)
        cu.MemcpyHtoD_v2(at(weights, offset), staging, MIB)  # second_copy 16 MiB of weights.bin
    cu.MemFreeHost(staging)
    sleep()


def uploaded_twice():
    start()
    host = noise(N)
    cu.MemcpyHtoD_v2(empty(), address_of(host), N)
    cu.MemcpyHtoD_v2(empty(), address_of(host), N)  # second_copy 8 MiB
    del host
    sleep()


def clean_streamed_through_a_staging_buffer():
    start()
    staging, weights = made(cu.MemHostAlloc, N, 0), empty(4 * N)
    for offset in range(0, 4 * N, N):
        cu.Memcpy(staging, address_of(piece := noise(N)), N)
        del piece
        cu.MemcpyHtoD_v2(at(weights, offset), staging, N)
    sleep()


def clean_move():
    start()
    source = filled(N)
    cu.MemcpyDtoD_v2(empty(), source, N)
    cu.MemFree_v2(source)
    sleep()


def changed_by_a_kernel():
    start()
    source, copy, kernel = filled(N), empty(), load_kernel()
    cu.MemcpyDtoD_v2(copy, source, N)  # second_copy 8 MiB unless verified
    sleep()
    bump(kernel, at(copy, 3 * MIB))
    cu.CtxSynchronize()


def clean_on_two_devices():
    start(0)
    source = filled(N)
    start(1)
    cu.Memcpy(empty(), source, N)
    sleep()


def clean_captured_copies_that_never_run():
    start()
    source, targets = filled(N), [empty(), empty()]
    stream, side, event = c_uint64(2), made(cu.StreamCreate, 1), made(cu.EventCreate, 2)
    cu.StreamBeginCapture_v2(stream, 0)
    cu.MemcpyDtoDAsync_v2(targets[0], source, N, stream)
    cu.EventRecord(event, stream)
    cu.StreamWaitEvent(side, event, 0)
    cu.MemcpyDtoDAsync_v2(targets[1], source, N, side)
    cu.EventRecord(event, side)
    cu.StreamWaitEvent(stream, event, 0)
    finish_capture(stream)
    sleep()


def copied_after_a_failed_capture():
    start()
    source, copy, stream = filled(N), empty(), made(cu.StreamCreate, 1)
    cu.StreamBeginCapture_v2(stream, 0)
    for call in (empty, lambda: finish_capture(stream)):
        with contextlib.suppress(CudaError):
            call()
    cu.MemcpyDtoDAsync_v2(copy, source, N, stream)  # second_copy 8 MiB
    sleep()


def clean_captures_race_with_comparisons():
    """Each free compares a copy, and no comparison may fall inside a capture."""
    context, done = start(), threading.Event()
    kernel, stream, counter, source = load_kernel(), made(cu.StreamCreate, 1), empty(4), filled(MIB)
    copies = [empty(64 << 10) for _ in range(100)]
    for copy in copies:
        cu.MemcpyDtoD_v2(copy, source, 64 << 10)
    cu.MemsetD32_v2(counter, 0, 1)
    sleep()

    def free_all():
        cu.CtxSetCurrent(context)
        cu.ThreadExchangeStreamCaptureMode(words(2))
        for copy in copies:
            cu.MemFree_v2(copy)
        done.set()

    threading.Thread(target=free_all).start()
    launches = 0
    while launches < 100 or not done.is_set():
        cu.StreamBeginCapture_v2(stream, 0)
        bump(kernel, counter, stream)
        executable = finish_capture(stream)
        cu.GraphLaunch(executable, stream)
        cu.StreamSynchronize(stream)
        cu.GraphExecDestroy(executable)
        launches += 1
    result = c_uint64()
    cu.MemcpyDtoH_v2(byref(result), counter, 4)
    assert result.value == launches


def launched_after_its_weights_were_freed():
    start()
    kernel, stream, weights = load_kernel(), made(cu.StreamCreate, 1), made(cu.MemAllocAsync, N, None)
    neighbour = made(cu.MemAllocAsync, N, None)  # Keeps the pool mapped, so that a GPU does not fault.
    cu.StreamBeginCapture_v2(stream, 0)  # stale_graph 8 MiB
    bump(kernel, weights, stream)
    executable = finish_capture(stream)
    cu.GraphLaunch(executable, stream)
    cu.StreamSynchronize(stream)
    cu.MemFreeAsync(weights, None)
    cu.GraphLaunch(executable, stream)
    return neighbour


def launched_after_a_buffer_in_a_structure_was_freed():
    start()
    kernel, stream, weights, target = load_kernel(), made(cu.StreamCreate, 1), empty(), empty(4)
    cu.StreamBeginCapture_v2(stream, 0)  # stale_graph 8 MiB suspected
    bump(kernel, target, stream, other=weights)
    executable = finish_capture(stream)
    cu.MemFree_v2(weights)
    cu.GraphLaunch(executable, stream)


def add_node(graph, kind, *fields):
    """Gives the node's parameters, as the driver left them."""
    parameters = words(kind, 0, *fields, *[0] * (30 - len(fields)))
    made(cu.GraphAddNode_v3, graph, None, None, 0, parameters)
    return parameters


def only_the_fake_has_a_batch_of_copies():
    start()
    source, graph = filled(N), made(cu.GraphCreate, 0)
    arrays = words(empty(), empty()), words(source, source), words(N, 0)
    add_node(graph, BATCH_NODE, 2, *map(addressof, arrays))
    cu.GraphLaunch(made(cu.GraphInstantiateWithFlags, graph, 0), None)  # second_copy 8 MiB
    sleep()


def only_the_fake_skips_a_branch_that_lost_its_buffer():
    """The copy in the branch is never made either."""
    start()
    kernel, stream, graph = load_kernel(), made(cu.StreamCreate, 1), made(cu.GraphCreate, 0)
    weights, source, target = empty(), filled(N), empty()
    body = c_uint64.from_address(add_node(graph, CONDITIONAL_NODE, 0, 1 << 32)[4])
    cu.StreamBeginCaptureToGraph(stream, body, None, None, 0, 0)
    bump(kernel, weights, stream)
    cu.MemcpyDtoDAsync_v2(target, source, N, stream)
    cu.StreamEndCapture(stream, byref(c_uint64()))
    cu.GraphInstantiateWithFlags(byref(executable := c_uint64()), graph, 0)  # stale_graph 8 MiB suspected
    cu.MemFree_v2(weights)
    cu.GraphLaunch(executable, stream)
    sleep()


def clean_only_the_fake_recaptures_a_copy():
    start()
    source, target, stream, graph = filled(N), empty(), made(cu.StreamCreate, 1), made(cu.GraphCreate, 0)
    cu.StreamBeginRecaptureToGraph(stream, 0, graph, None, None)
    cu.MemcpyDtoDAsync_v2(target, source, N, stream)
    finish_capture(stream)
    sleep()


def clean_updated_before_the_launch():
    start()
    kernel, stream, executable, weights = load_kernel(), made(cu.StreamCreate, 1), None, None
    for _ in range(4):
        old, weights, graph = weights, empty(), c_uint64()
        cu.StreamBeginCapture_v2(stream, 0)
        bump(kernel, weights, stream)
        cu.StreamEndCapture(stream, byref(graph))
        if executable:
            cu.MemFree_v2(old)
            cu.GraphExecUpdate_v2(executable, graph, words(0, 0, 0))
        else:
            executable = made(cu.GraphInstantiateWithFlags, graph, 0)
        cu.GraphLaunch(executable, stream)
        cu.StreamSynchronize(stream)


def clean_weights_unmapped_and_mapped_again():
    start()
    kernel, stream, base = load_kernel(), made(cu.StreamCreate, 1), made(cu.MemAddressReserve, N, 0, None, 0)
    executable = None
    for _ in range(2):
        handle = made(cu.MemCreate, N, packed("4i", 1, 0, 1, 0), 0)
        cu.MemMap(base, N, 0, handle, 0)
        cu.MemSetAccess(base, N, packed("3i", 1, 0, 3), 1)
        if not executable:
            cu.StreamBeginCapture_v2(stream, 0)
            bump(kernel, base, stream)
            executable = finish_capture(stream)
        cu.GraphLaunch(executable, stream)
        cu.StreamSynchronize(stream)
        cu.MemUnmap(base, N)
        cu.MemRelease(handle)


def superseded_but_never_evicted():
    start()
    kernel, stream = load_kernel(), made(cu.StreamCreate, 1)
    for _ in range(4):
        buffer = empty()
        cu.StreamBeginCapture_v2(stream, 0)  # stale_graph 24 MiB
        bump(kernel, buffer, stream)
        executable = finish_capture(stream)
        for _ in range(3):
            cu.GraphLaunch(executable, stream)
    sleep()


def multiplying_with_every_shape():
    start()
    kernel, stream = load_kernel(), made(cu.StreamCreate, 1)
    for shape in range(25):
        buffer = empty(MIB)
        cu.StreamBeginCapture_v2(stream, 0)  # stale_graph 24 MiB suspected
        bump(kernel, buffer, stream, count=shape)
        cu.GraphLaunch(finish_capture(stream), stream)


def clean_captured_ahead_and_one_per_layer():
    start()
    kernel, stream, graphs = load_kernel(), made(cu.StreamCreate, 1), []
    for shape in [*range(1, 25), 0, 0, 0]:
        buffer = empty(4 * MIB)
        cu.StreamBeginCapture_v2(stream, 0)
        bump(kernel, buffer, stream, count=shape)
        graphs.append(finish_capture(stream))
        cu.GraphLaunch(graphs[-1], stream)
    for _ in range(2):
        sleep()
        for executable in graphs[-3:]:
            cu.GraphLaunch(executable, stream)


if __name__ == "__main__":
    scenarios.main(globals())
