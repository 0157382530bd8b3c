"""PyOpenCL's arrays and parallel algorithms, verified against numpy."""

from typing import Any

import numpy as np
from pyopencl import algorithm, array

from harness import Config, Trial, create_trial, verify_equal
from opencl import create_queue

KIB, MIB = 1 << 10, 1 << 20


def iterate_arrays(x: Any, y: Any, step_count: int) -> Any:
    """The measured loop, for numpy and PyOpenCL arrays. Each step allocates two temporaries.

    Each operation is a separate kernel, so nothing is fused and the rounding matches numpy's.
    """
    for _ in range(step_count):
        x = x * np.float32(0.99) + y
    return x


def generate_arrays(byte_count: int) -> Any:
    return np.random.default_rng(1).random((2, byte_count // 4), dtype=np.float32)


def prepare_array_loop(config: Config) -> Trial:
    byte_count, step_count = config.select_size(
        gpu=((256 * KIB, 100), (16 * MIB, 100)), cpu=((256 * KIB, 100), (16 * MIB, 10))
    )
    queue = create_queue(config)
    x, y = generate_arrays(byte_count)
    expected = iterate_arrays(x, y, step_count)
    x, y = array.to_device(queue, x), array.to_device(queue, y)

    def run_loop() -> Any:
        result = iterate_arrays(x, y, step_count)
        queue.finish()
        return result

    return create_trial(run_loop, lambda result: verify_equal(result.get(), expected))


def prepare_round_trip(config: Config) -> Trial:
    step_count = 2
    queue = create_queue(config)
    x, y = generate_arrays(config.select_size(gpu=(MIB, 128 * MIB), cpu=(MIB, 48 * MIB)))
    expected = iterate_arrays(x, y, step_count)

    def run_round_trip() -> Any:
        x_on_device, y_on_device = array.to_device(queue, x), array.to_device(queue, y)
        return iterate_arrays(x_on_device, y_on_device, step_count).get()

    return create_trial(run_round_trip, lambda result: verify_equal(result, expected))


def prepare_sort(config: Config) -> Trial:
    """Sorts keys, and removes the duplicates."""
    key_count = config.select_size(gpu=(50_000, 16_000_000), cpu=(10_000, 500_000))
    key_bit_count = 24
    queue = create_queue(config)
    keys = np.random.default_rng(1).integers(0, 1 << key_bit_count, key_count, np.int32)
    expected = np.unique(keys)
    sort_keys = algorithm.RadixSort(queue.context, "int *keys", "keys[i]", ["keys"])

    def find_unique_keys() -> Any:
        (sorted_keys,), _ = sort_keys(array.to_device(queue, keys), key_bits=key_bit_count)
        unique_keys, unique_count, _ = algorithm.unique(sorted_keys)
        return unique_keys[: int(unique_count.get())].get()

    return create_trial(find_unique_keys, lambda result: verify_equal(result, expected))
