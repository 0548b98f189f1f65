"""Ways to hold bytes twice without torch, and their clean twins.

A line that ends in "# N MiB twice" must be blamed for that much. Nothing else may be found.
"""

# The unused locals are what holds the memory.
# ruff: noqa: F841, RUF059

import array
import copy
import gc
import gzip
import hashlib
import io
import mmap
import os
import pickle
import threading
import zlib
from multiprocessing import shared_memory
from pathlib import Path

import numpy as np
from scenarios import MIB, main, sleep, work

RANDOM = np.random.default_rng(1)


def floats(mib):
    return RANDOM.random((mib * 256, 1024), dtype=np.float32)


def write(name, mib):
    with open(name, "wb") as file:
        for _ in range(mib):
            file.write(RANDOM.bytes(MIB))
    return Path(name)


def concatenate():
    parts = [floats(8) for _ in range(4)]
    whole = np.concatenate(parts)  # 32 MiB twice
    sleep()


def concatenate_many_small_parts():
    parts = [RANDOM.random((64, 1024), dtype=np.float32) for _ in range(128)]
    whole = np.stack(parts)  # 32 MiB twice
    sleep()


def many_small_casts_after_other_results():
    parts = [RANDOM.random((64, 1024), dtype=np.float32) for _ in range(200)]
    wide = [(part + 1 if i < 120 else part).astype(np.float64) for i, part in enumerate(parts)]  # 40 MiB twice
    sleep()


def many_small_transposes():
    parts = [RANDOM.random((192, 320), dtype=np.float32) for _ in range(128)]
    turned = [np.ascontiguousarray(part.T) for part in parts]  # 30 MiB twice
    sleep()


def concatenate_columns():
    parts = [floats(8) for _ in range(4)]
    whole = np.hstack(parts)  # 32 MiB twice
    sleep()


def concatenate_only_at_peak():
    parts = [floats(8) for _ in range(6)]
    whole = np.concatenate(parts)  # 48 MiB twice
    del parts
    sleep()


def narrowing_cast():
    wide = floats(64)
    narrow = wide.astype(np.float16)  # 32 MiB twice
    sleep()


def widening_cast():
    narrow = floats(16)
    wide = narrow.astype(np.float64)  # 32 MiB twice
    sleep()


def pixels_as_floats():
    pixels = RANDOM.integers(0, 256, (8, 1024, 1024), dtype=np.uint8)
    wide = pixels.astype(np.float32)  # 32 MiB twice
    sleep()


def labels_as_longs():
    labels = RANDOM.integers(0, 5, 4 * MIB, dtype=np.int32)
    wide = labels.astype(np.int64)  # 32 MiB twice
    sleep()


def cast_of_bytes_after_a_header():
    raw = write("samples.bin", 16).read_bytes()
    wide = np.frombuffer(raw, np.int16, offset=44).astype(np.float32)  # 32 MiB twice
    sleep()


def transpose():
    rows = floats(32)
    columns = rows.T.copy()  # 32 MiB twice
    sleep()


def fortran_order():
    rows = RANDOM.random((3000, 1400))
    columns = np.asfortranarray(rows)  # 32 MiB twice
    sleep()


def channels_first():
    images = RANDOM.integers(0, 256, (171, 256, 256, 3), dtype=np.uint8)
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2))  # 32 MiB twice
    sleep()


def shuffle():
    table = floats(32)
    shuffled = table[RANDOM.permutation(len(table))]  # 32 MiB twice
    sleep()


def shuffle_of_narrow_rows():
    table = RANDOM.random((83886, 100), dtype=np.float32)
    shuffled = table[RANDOM.permutation(len(table))]  # 32 MiB twice
    sleep()


def split_by_mask():
    table = floats(40)
    train = table[RANDOM.random(len(table)) < 0.8]  # 32 MiB twice
    sleep()


def most_columns():
    table = floats(32)
    features = table[:, :-1].copy()  # 32 MiB twice
    sleep()


def padded():
    image = floats(32)
    framed = np.pad(image, 2)  # 32 MiB twice
    sleep()


def slice_copied():
    table = floats(48)
    part = table[1001 : 1001 + 8192].copy()  # 32 MiB twice
    sleep()


def copy_of_a_range():
    steps = np.arange(4 * MIB)
    again = steps.copy()  # 32 MiB twice
    sleep()


def flags_concatenated():
    parts = [(RANDOM.random((2048, 1024)) < 0.5).astype(np.float32) for _ in range(4)]
    whole = np.concatenate(parts)  # 32 MiB twice
    sleep()


def allocated_ahead_and_filled_later():
    table = floats(32)
    again = np.empty_like(table)  # 32 MiB twice
    sleep()
    for at, row in enumerate(table):
        again[at] = row
    sleep()


def small_table_loaded_twice_in_a_large_program():
    ballast = floats(128)
    np.save("table.npy", floats(16))
    tables = [np.load("table.npy") for _ in range(2)]  # 16 MiB twice
    sleep()


def saved_at_every_epoch_in_a_large_program():
    ballast = floats(128)
    table = floats(36)
    for _ in range(3):
        len(table.tobytes())  # 36 MiB twice
    sleep()


def kept_after_its_first_original_went():
    np.save("table.npy", floats(32))
    view = np.load("table.npy", mmap_mode="r")
    view.sum()
    other = np.load("table.npy", mmap_mode="r")
    table = np.array(other)  # 32 MiB twice
    del other
    sleep()


def deep_copy():
    state = {name: floats(8) for name in "abcd"}
    backup = copy.deepcopy(state)  # 32 MiB twice
    sleep()


def copies_in_a_busy_program():
    table = floats(32)
    again = np.array(table)  # 32 MiB twice
    work()


def cast_in_a_busy_program():
    table = floats(16)
    wide = table.astype(np.float64)  # 32 MiB twice
    work()


def three_copies():
    table = floats(16)
    copies = [table.copy() for _ in range(3)]  # 48 MiB twice
    sleep()


def bytes_of_bytearray():
    buffer = bytearray(32 * MIB)
    with write("blob", 32).open("rb") as file:
        file.readinto(buffer)
    frozen = bytes(buffer)  # 32 MiB twice
    sleep()


def joined_chunks():
    with write("blob", 32).open("rb") as file:
        chunks = list(iter(lambda: file.read(MIB), b""))
    whole = b"".join(chunks)  # 32 MiB twice
    sleep()


def decoded_text():
    raw = RANDOM.integers(97, 123, 32 * MIB, dtype=np.uint8).tobytes()
    text = raw.decode()  # 32 MiB twice
    sleep()


def array_module():
    raw = write("blob", 32).read_bytes()
    numbers = array.array("i", raw)  # 32 MiB twice
    sleep()


def saved_to_a_buffer():
    table = floats(32)
    buffer = io.BytesIO()
    np.save(buffer, table)  # 32 MiB twice
    sleep()


def pickled():
    tables = [floats(8) for _ in range(4)]
    blob = pickle.dumps(tables, protocol=5)  # 32 MiB twice
    sleep()


def into_shared_memory():
    table = floats(32)
    segment = shared_memory.SharedMemory(create=True, size=table.nbytes)
    segment.unlink()
    np.ndarray(table.shape, table.dtype, segment.buf)[:] = table  # 32 MiB twice
    sleep()


def file_read_twice():
    path = write("blob", 32)
    first = path.read_bytes()
    second = np.fromfile(path, np.uint8)  # 32 MiB twice
    sleep()


def file_mapped_and_sliced():
    with write("blob", 32).open("rb") as file:
        view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    contents = view[:]  # 32 MiB twice
    sleep()


def file_mapped_and_cast():
    np.save("table.npy", floats(64))
    view = np.load("table.npy", mmap_mode="r")
    narrow = view.astype(np.float16)  # 32 MiB twice
    sleep()


def decompressed_twice():
    with gzip.open("blob.gz", "wb", compresslevel=0) as file:
        for _ in range(32):
            file.write(RANDOM.bytes(MIB))
    first = np.empty(32 * MIB, np.uint8)
    second = np.empty(32 * MIB, np.uint8)  # 32 MiB twice
    for out in (first, second):
        with gzip.open("blob.gz") as file:
            for at in range(0, len(out), 32768):
                file.readinto(out[at : at + 32768])
    sleep()


def inflated_twice():
    packed = zlib.compress(RANDOM.integers(0, 16, 16 * MIB, dtype=np.uint8), 1)
    both = [zlib.decompress(packed, bufsize=16 * MIB) for _ in range(2)]  # 16 MiB twice
    sleep()


def cast_through_staging():
    wide = floats(64)
    narrow = np.empty(wide.shape, np.float16)
    for at in range(0, len(wide), 512):
        narrow[at : at + 512] = wide[at : at + 512].astype(np.float16)  # 32 MiB twice
    sleep()


def copy_through_staging():
    table = floats(32)
    again = np.empty_like(table)
    staging = np.empty_like(table[:256])
    for at in range(0, len(table), 256):
        staging[:] = table[at : at + 256]
        again[at : at + 256] = staging  # 32 MiB twice
    sleep()


def only_at_peak():
    table = floats(48)
    hashlib.md5(table.tobytes()[:100]).digest()  # 48 MiB twice
    sleep()


def several_blocks_only_at_peak():
    tables = [floats(mib) for mib in (8, 12, 24, 16)]
    len([table.copy() for table in tables])  # 60 MiB twice
    sleep()


def cast_only_at_peak():
    table = floats(24)
    table.astype(np.float64).sum()  # 48 MiB twice
    sleep()


def many_small_casts_only_at_peak():
    tables = [floats(1) for _ in range(24)]
    len([table.astype(np.float64) for table in tables])  # 48 MiB twice
    sleep()


def collection_at_the_peak():
    gc.disable()
    garbage = [floats(4)]
    garbage.append(garbage)
    del garbage
    table = floats(24)
    for _ in range(4):
        work()
    turned = table.T.copy()  # 24 MiB twice
    gc.collect()
    del turned, table
    sleep()


def at_peak_again_and_again():
    table = floats(24)
    for _ in range(5):
        len(table.tobytes())  # 24 MiB twice
    sleep()


def in_threads():
    table = floats(16)
    kept = []

    def worker():
        kept.append(table.copy())  # 32 MiB twice

    threads = [threading.Thread(target=worker) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    sleep()


def in_a_forked_child():
    table = floats(32)
    if os.fork() == 0:
        again = table.copy()  # 32 MiB twice
        sleep()
        os._exit(0)
    os.wait()


def clean_move_below_the_peak():
    floats(96)
    table = floats(16)
    table = table.copy()
    sleep()


def clean_casts_one_by_one():
    tables = [floats(4) for _ in range(16)]
    for index, table in enumerate(tables):
        tables[index] = table.astype(np.float16)
    sleep()


def clean_grown_by_realloc():
    buffer = bytearray()
    for _ in range(48):
        buffer += RANDOM.bytes(MIB)
    numbers = []
    for _ in range(40):
        numbers.extend([None] * 100_000)
    sleep()


def clean_streaming_load():
    with write("blob", 64).open("rb") as file:
        tables = [np.frombuffer(file.read(4 * MIB), np.uint8).copy() for _ in range(16)]
    sleep()


def clean_file_read_again_after_release():
    path = write("blob", 32)
    for _ in range(3):
        contents = path.read_bytes()
        sleep()
        del contents


def clean_file_mapped_but_never_touched():
    with write("blob", 32).open("rb") as file:
        view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        contents = file.read()
    sleep()


def clean_file_mapped_twice():
    np.save("table.npy", floats(32))
    views = [np.load("table.npy", mmap_mode="r") for _ in range(2)]
    [view.sum() for view in views]
    sleep()


def clean_copy_then_changed():
    table = floats(32)
    scaled = table.copy()
    sleep()
    scaled *= 2
    sleep()


def clean_copy_with_one_row_changed():
    table = floats(32)
    edited = table.copy()
    edited[3001] = 0
    sleep()


def clean_copies_with_one_value_changed():
    tables = [floats(16) for _ in range(8)]
    edited = [table.copy() for table in tables]
    for table in edited:
        table[3001, 7] = -1
    sleep()


def clean_passing_copy_with_one_row_changed():
    table = floats(32)
    edited = table.copy()
    edited[3001] = 0
    del edited
    sleep()


def clean_cast_with_one_row_changed():
    table = floats(16)
    edited = table.astype(np.float64)
    edited[3001] = 0
    sleep()


def clean_copy_with_outliers_clipped():
    table = floats(32)
    clipped = np.minimum(table, 0.9999)
    sleep()


def clean_copy_with_many_outliers_clipped():
    table = floats(32)
    clipped = np.minimum(table, 0.998)
    sleep()


def clean_copy_with_gaps_filled():
    table = floats(32)
    table[RANDOM.integers(0, len(table), 40), 5] = np.nan
    filled = np.nan_to_num(table)
    sleep()


def clean_original_changed():
    state = floats(32)
    previous = state.copy()
    state += 1
    sleep()


def clean_double_buffering():
    grid = floats(16)
    for _ in range(12):
        following = grid.copy()
        following[1:-1, 1:-1] = (grid[:-2, 1:-1] + grid[2:, 1:-1]) / 2
        grid = following
    sleep()


def clean_filled_alike():
    ranges = [np.arange(2 * MIB) for _ in range(2)]
    grids = [np.linspace(0, 1, 2 * MIB) for _ in range(2)]
    eyes = [np.eye(2048, dtype=np.float32) for _ in range(2)]
    masks = [np.tri(4096, dtype=bool) for _ in range(2)]
    constants = [np.full(2 * MIB, 3.14) for _ in range(2)]
    sleep()


def clean_coordinate_grids():
    x, y = np.meshgrid(np.linspace(-1, 1, 2048), np.linspace(-1, 1, 2048))
    rows, columns = np.indices((2048, 1024))
    sleep()


def clean_minibatches():
    table = floats(96)
    for _ in range(4):
        batch = table[RANDOM.integers(0, len(table), 2304)]
        sleep()


def clean_batches_of_large_samples():
    samples = [floats(1) for _ in range(96)]
    for at in range(0, 96, 12):
        batch = np.stack(samples[at : at + 12])
        sleep()


def clean_batches_in_one_buffer():
    table = floats(96)
    batch = np.empty_like(table[:3072])
    for at in range(0, len(table), len(batch)):
        batch[:] = table[at : at + len(batch)]
    sleep()


def clean_embedding_lookup():
    table = floats(4)
    vectors = table[RANDOM.integers(0, len(table), 8192)]
    sleep()


def clean_memmap_save():
    table = floats(32)
    out = np.memmap("table.bin", table.dtype, "w+", shape=table.shape)
    out[:] = table
    out.flush()
    sleep()


def clean_memmap_filled_row_by_row():
    table = floats(32)
    out = np.memmap("table.bin", table.dtype, "w+", shape=table.shape)
    for at, row in enumerate(table):
        out[at] = row
    sleep()


def clean_views():
    raw = write("blob", 32).read_bytes()
    views = [np.frombuffer(raw, np.uint8), memoryview(raw)[13:], io.BytesIO(raw)]
    sleep()


def churn():
    """Long enough for the search and the peak meter to lose interest."""
    window = [floats(1) for _ in range(24)]
    for step in range(400):
        window[step % 24] = floats(1)
    return window


def small_transposes_after_churn():
    def transposed(table, depth):
        if depth:
            return transposed(table, depth - 1)
        return np.ascontiguousarray(table.T)  # 24 MiB twice

    window = churn()
    tables = [floats(4) for _ in range(6)]
    copies = [transposed(table, depth) for depth, table in enumerate(tables)]
    sleep()


def passing_transpose_after_churn():
    window = churn()
    table = floats(48)
    np.ascontiguousarray(table.T)  # 48 MiB twice


def clean_reused_heap():
    for _ in range(3):
        table = floats(12)
        del table
        fresh = np.empty(12 * MIB, np.uint8)
    sleep()


def clean_stale_bytes_in_an_empty_array():
    floats(24)
    floats(24).sum()
    kept = floats(12)
    passing = kept.copy()
    del passing
    scratch = np.empty_like(kept)
    ballast = floats(64)
    sleep()


def clean_sorted():
    table = floats(32).ravel()
    ordered = np.sort(table)
    sleep()


main(globals())
