"""The C examples, through the ICD loader and linked directly with libclutch.so."""

import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"

pytestmark = pytest.mark.requires("make", "cc")


@pytest.fixture(scope="module", params=["loader", "direct"])
def run_example(request, tmp_path_factory, build_directory, run_bare, run_on_clutch):
    directory = tmp_path_factory.mktemp(request.param)
    make = ["make", "-C", EXAMPLES, f"OUT={directory}"]
    if request.param == "loader":
        run_bare(*make)
        return lambda name: run_on_clutch(directory / name)
    (directory / "libclutch.so").symlink_to(build_directory / "libclutch.so")
    run_bare(*make, f"OPENCL=-L{directory} -Wl,-rpath,{directory} -lclutch")
    assert "libOpenCL" not in run_bare("ldd", directory / "saxpy")
    return lambda name: run_bare(directory / name)


def test_saxpy(run_example):
    output = run_example("saxpy")
    assert re.search(r"^driver: .* Clutch ", output, re.MULTILINE)
    assert "1048576 of 1048576 values are correct" in output


def test_heat_replays_to_the_same_bytes(run_example):
    output = run_example("heat")
    assert re.search(r"^driver: .* Clutch ", output, re.MULTILINE)
    assert "with the same bytes" in output


def test_quicksort_recurses_on_the_device(run_example):
    output = run_example("quicksort")
    assert re.search(r"^driver: .* Clutch ", output, re.MULTILINE)
    assert "262144 of 262144 keys are sorted correctly" in output


def test_gl_texture_draws_the_computed_picture(run_example):
    output = run_example("gl_texture")
    assert re.search(r"^driver: .* Clutch ", output, re.MULTILINE)
    assert "8294400 of 8294400 pixels are correct" in output
