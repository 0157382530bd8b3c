"""CLBlast's C API on PyOpenCL's buffers, verified against numpy."""

from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_void_p
from typing import Any

import numpy as np
from pyopencl import array

from external import Library
from harness import Config, Trial, create_trial, verify_close
from opencl import create_queue

ROW_MAJOR, NO_TRANSPOSE = 101, 111


class Blas:
    def __init__(self, config: Config) -> None:
        self.library = Library("libclblast.so.1")
        self.queue = create_queue(config)

    def upload_array(self, values: Any) -> Any:
        return array.to_device(self.queue, values)

    def call(self, routine: str, *arguments: Any) -> None:
        """An `int` is passed as a `size_t`, a `float` as a `float`, and an array as its buffer."""
        converters: dict[type, Callable[[Any], object]] = {
            int: c_size_t,
            float: c_float,
            array.Array: lambda value: c_void_p(value.data.int_ptr),
        }
        values = [converters[type(argument)](argument) for argument in arguments]
        self.library.call(f"CLBlast{routine}", *values, byref(c_void_p(self.queue.int_ptr)), None)


def prepare_matrix_product(config: Config) -> Trial:
    n, product_count = config.select_size(gpu=((256, 100), (4096, 4)), cpu=((64, 20), (512, 1)))
    blas = Blas(config)
    left, right = np.random.default_rng(1).standard_normal((2, n, n), np.float32)
    expected = left @ right
    a, b, c = map(blas.upload_array, (left, right, np.zeros_like(left)))
    shape = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n)

    def multiply_matrices() -> None:
        for _ in range(product_count):
            blas.call("Sgemm", *shape, 1.0, a, 0, n, b, 0, n, 0.0, c, 0, n)
        blas.queue.finish()

    def verify_and_clear(_: None) -> None:
        verify_close(c.get(), expected, 1e-5)
        c.set(np.zeros_like(left))

    return create_trial(multiply_matrices, verify_and_clear)


def prepare_conjugate_gradient(config: Config) -> Trial:
    n = config.select_size(gpu=(512, 8192), cpu=(256, 1536))
    iteration_count = 40
    blas = Blas(config)
    random = np.random.default_rng(1)
    # The eigenvalues of the symmetric noise are within ±2, so the matrix is positive definite.
    noise = random.standard_normal((n, n), np.float32) / (2 * n) ** 0.5
    host_matrix = noise + noise.T + 2.2 * np.eye(n, dtype=np.float32)
    expected = random.standard_normal(n, np.float32)
    right_hand_side = host_matrix @ expected
    matrix, scalar = blas.upload_array(host_matrix), blas.upload_array(np.zeros(1, np.float32))

    def compute_dot(x: Any, y: Any) -> float:
        blas.call("Sdot", n, scalar, 0, x, 0, 1, y, 0, 1)
        return float(scalar.get()[0])

    def add_scaled(factor: float, source: Any, destination: Any) -> None:
        blas.call("Saxpy", n, factor, source, 0, 1, destination, 0, 1)

    def solve_system() -> Any:
        solution, product = (blas.upload_array(np.zeros(n, np.float32)) for _ in range(2))
        residual, direction = (blas.upload_array(right_hand_side) for _ in range(2))
        squared_norm = compute_dot(residual, residual)
        for _ in range(iteration_count):
            operands = (1.0, matrix, 0, n, direction, 0, 1, 0.0, product, 0, 1)
            blas.call("Sgemv", ROW_MAJOR, NO_TRANSPOSE, n, n, *operands)
            step = squared_norm / compute_dot(direction, product)
            add_scaled(step, direction, solution)
            add_scaled(-step, product, residual)
            previous_squared_norm, squared_norm = squared_norm, compute_dot(residual, residual)
            blas.call("Sscal", n, squared_norm / previous_squared_norm, direction, 0, 1)
            add_scaled(1.0, residual, direction)
        return solution.get()

    return create_trial(solve_system, lambda solution: verify_close(solution, expected, 1e-4))
