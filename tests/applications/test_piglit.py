"""Each of piglit's API programs that passes on the bare vendor must pass on Clutch."""

import functools
import re
from pathlib import Path

import pytest

PROGRAMS = sorted(
    program
    for kind in ("api", "custom")
    for program in Path("/usr/lib").glob(f"*/piglit/bin/cl-{kind}-*")
)

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="piglit is not installed")


def parse_result(output):
    results = re.findall(r'^PIGLIT: \{"result": "(\w+)"', output, re.MULTILINE)
    return results[-1] if results else "crash"


@pytest.fixture(scope="module")
def get_bare_result(run_bare):
    return functools.cache(lambda program: parse_result(run_bare(program, check=False)))


def test_vendor_passes_most_programs(get_bare_result):
    assert sum(get_bare_result(program) == "pass" for program in PROGRAMS) > len(PROGRAMS) / 2


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)
def test_program(program, get_bare_result, run_on_clutch):
    if get_bare_result(program) != "pass":
        pytest.skip(f"{program.name} on the bare vendor: {get_bare_result(program)}")
    output = run_on_clutch(program)
    assert parse_result(output) == "pass", output
