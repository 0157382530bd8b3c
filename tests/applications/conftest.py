"""Runs unmodified programs, on the bare vendor and under `clutch run`."""

import shutil
import subprocess
from pathlib import Path

import pytest

TIMEOUT_SECONDS = 600


def pytest_addoption(parser):
    parser.addoption(
        "--build",
        type=Path,
        default=Path(__file__).parents[2] / "target" / "debug",
        help="--build=DIR contains clutch and libclutch.so (default: target/debug)",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "requires(*programs): skip if a program is not installed")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("requires"):
        for program in marker.args:
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="session")
def build_directory(request):
    directory = request.config.getoption("--build").resolve()
    assert (directory / "clutch").exists(), f"no clutch in {directory}; run cargo build --workspace"
    return directory


@pytest.fixture(scope="session")
def run_bare():
    """Runs a command and returns its output. The command must succeed unless check=False."""

    def run(*command, check=True):
        result = subprocess.run(
            command,
            check=False,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
        assert not check or result.returncode == 0, result.stdout
        return result.stdout

    return run


@pytest.fixture(scope="session")
def run_on_clutch(run_bare, build_directory):
    """As `run_bare`, with Clutch as the only platform."""
    return lambda *command: run_bare(build_directory / "clutch", "run", "--", *command)
