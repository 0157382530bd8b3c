"""The configuration of a workload, and the functions that time it and verify its result."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Runs a workload once, verifies its result, and returns the seconds that it took.
Trial = Callable[[], float]


class UnsupportedError(Exception):
    """The machine lacks what the message names, so the row is not run."""


@dataclass(frozen=True)
class Config:
    program: str
    workload: str
    is_large: bool
    # The program runs on its own CUDA backend instead of OpenCL.
    uses_cuda: bool
    is_clutch: bool
    is_gpu: bool
    # The device's index in the only visible platform.
    device_index: int
    device_name: str
    driver_version: str
    # A temporary directory for inputs and outputs.
    directory: str

    def select_size(self, *, gpu: tuple[T, T], cpu: tuple[T, T]) -> T:
        """Selects from the (small, large) pair for the type of the device."""
        return (gpu if self.is_gpu else cpu)[self.is_large]

    def get_path(self, file_name: str) -> Path:
        return Path(self.directory, file_name)

    def create_cache_directory(self) -> Path:
        """A persistent directory for the program's compiled kernels, separate for each side."""
        root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        directory = Path(root, "clutch-bench", "clutch" if self.is_clutch else "vendor")
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def verify_device(self, name: str, driver_version: str | None = None) -> None:
        """Verifies the device, and the driver if given, that the program reports."""
        ensure(
            name.strip() == self.device_name.strip(),
            f"{self.program} selected the device {name!r}, expected {self.device_name!r}",
        )
        ensure(
            driver_version is None or driver_version.strip() == self.driver_version.strip(),
            f"{self.program} uses the driver {driver_version!r}, expected {self.driver_version!r}",
        )


def ensure(condition: object, message: str) -> None:
    if not condition:
        raise RuntimeError(message)


def verify_close(actual: Any, expected: Any, tolerance: float) -> None:
    """Verifies that the Euclidean norm of the error, relative to `expected`, is in `tolerance`."""
    import numpy as np

    actual, expected = np.asarray(actual), np.asarray(expected)
    ensure(actual.shape == expected.shape, f"shape {actual.shape}, expected {expected.shape}")
    error = np.sqrt(np.sum(np.abs(actual - expected) ** 2) / np.sum(np.abs(expected) ** 2))
    ensure(error <= tolerance, f"wrong result: relative error {error:.3g} exceeds {tolerance}")


def verify_equal(actual: Any, expected: Any) -> None:
    import numpy as np

    ensure(np.array_equal(actual, expected), "wrong result: it differs from the CPU's")


def create_trial(run: Callable[[], T], verify: Callable[[T], None]) -> Trial:
    """A trial that times `run`, and then passes its result to `verify`."""

    def run_trial() -> float:
        start = time.perf_counter()
        result = run()
        seconds = time.perf_counter() - start
        verify(result)
        return seconds

    return run_trial
