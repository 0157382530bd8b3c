"""Builds each program in programs/ with DPC++ and runs it through Clutch's translator.

Usage: pytest tests/sycl. `icpx` must be on the PATH. Binaries are kept in target/sycl.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROGRAM_DIRECTORY = Path(__file__).parent / "programs"
TARGET_DIRECTORY = Path(__file__).parents[2] / "target"
UNSUPPORTED_STATUS = 77
TIMEOUT_SECONDS = 600


def build_program(source, level):
    binary = TARGET_DIRECTORY / "sycl" / f"{source.stem}{level}"
    source_time = max(path.stat().st_mtime for path in (source, PROGRAM_DIRECTORY / "check.hpp"))
    if not binary.exists() or binary.stat().st_mtime < source_time:
        compiler = shutil.which("icpx")
        assert compiler, "icpx is not on the PATH; see docs/sycl.md"
        rpath = f"-Wl,-rpath,{Path(compiler).parents[1] / 'lib'}"
        binary.parent.mkdir(exist_ok=True)
        subprocess.run([compiler, "-fsycl", level, rpath, source, "-o", binary], check=True)
    return binary


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", sorted(path.stem for path in PROGRAM_DIRECTORY.glob("*.cpp")))
def test_program_passes_its_checks(name, level):
    binary = build_program(PROGRAM_DIRECTORY / f"{name}.cpp", level)
    result = subprocess.run(
        [TARGET_DIRECTORY / "debug" / "clutch", "run", "--sycl", "--", binary],
        env={"CLUTCH_SPIRV": "translate", **os.environ},
        check=False,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    if result.returncode == UNSUPPORTED_STATUS:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stdout + result.stderr
