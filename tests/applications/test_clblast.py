"""CLBlast's own tests, which compare each routine with the reference BLAS."""

import re

import pytest


@pytest.mark.requires("clblast_test_xaxpy")
@pytest.mark.parametrize("routine", ["xaxpy", "xdot", "xgemv"])
def test_routine(routine, run_on_clutch):
    output = run_on_clutch(f"clblast_test_{routine}", "-q")

    def count_tests(outcome):
        return sum(map(int, re.findall(rf"(\d+) test\(s\) {outcome}", output)))

    assert count_tests("passed") > 0, output
    assert count_tests("failed") == 0, output
