"""Compares dpnp, whose kernels are SYCL, with NumPy.

Usage: CLUTCH_SPIRV=translate clutch run --sycl -- pytest tests/sycl/test_dpnp.py
"""

import pytest

dpnp = pytest.importorskip("dpnp")
numpy = pytest.importorskip("numpy")

# Each is an expression in the array module `xp` and the arrays `a` and `b`.
ELEMENT_WISE = [
    "a + b",
    "a[::2] * b[1::2]",
    "a.T - b.T[0]",
    "xp.where(a > b, a, 2 * b)",
    "xp.sqrt(xp.abs(a))",
    "xp.exp(a / 64) + xp.sin(b)",
    "xp.abs(xp.exp(1j * a) * b)",
    "a.astype('int16') // 7",
]
REDUCTIONS = [
    "xp.sum(a)",
    "xp.sum(a, axis=0)",
    "xp.prod(xp.sign(a) | 1 if a.dtype.kind == 'i' else xp.copysign(1, a), axis=1)",
    "xp.max(a, axis=1)",
    "xp.argmin(a)",
    "xp.any(a > 98, axis=1)",
    "xp.std(a)",
]
SCANS = ["xp.cumsum(a)", "xp.cumsum(a, axis=1)", "a[a > 0]", "xp.nonzero(a > 50)[1]"]
SORTS = [
    "xp.sort(a, axis=None)",
    "xp.sort(a, axis=1)",
    "xp.argsort(a, axis=1, kind='stable')",
    "xp.sort(a.astype('int16'), axis=None)",
    "xp.unique(a)",
]


@pytest.mark.parametrize("element_type", ["int32", "float32"])
@pytest.mark.parametrize("expression", ELEMENT_WISE + REDUCTIONS + SCANS + SORTS)
def test_result_matches_numpy(expression, element_type):
    assert dpnp.empty(1).sycl_device.sycl_platform.name.startswith("Clutch")
    a, b = numpy.random.default_rng(1).integers(-99, 100, (2, 6, 700)).astype(element_type)
    expected = eval(expression, {"xp": numpy, "a": a, "b": b})
    actual = eval(expression, {"xp": dpnp, "a": dpnp.asarray(a), "b": dpnp.asarray(b)})
    numpy.testing.assert_allclose(dpnp.asnumpy(actual), expected, rtol=1e-5, atol=1e-5)
