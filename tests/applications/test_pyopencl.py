"""PyOpenCL's arrays, scans and sorts against numpy. Each check is this file run as a program."""

import re
import sys

import pytest

np, cl, algorithm, array, clmath, scan = (
    pytest.importorskip(module)
    for module in (
        "numpy",
        "pyopencl",
        "pyopencl.algorithm",
        "pyopencl.array",
        "pyopencl.clmath",
        "pyopencl.scan",
    )
)

ELEMENT_COUNT = 100_003


def check_arrays(queue, random):
    x, y = random.random((2, ELEMENT_COUNT), dtype=np.float32)
    device_x, device_y = array.to_device(queue, x), array.to_device(queue, y)
    for _ in range(50):
        x, device_x = x * np.float32(0.99) + y, device_x * np.float32(0.99) + device_y
    np.testing.assert_allclose(device_x.get(), x, rtol=1e-5)
    np.testing.assert_allclose(clmath.sqrt(device_y).get(), np.sqrt(y), rtol=1e-5)
    np.testing.assert_allclose(array.dot(device_x, device_y).get(), x @ y, rtol=1e-4)
    assert array.max(device_y).get() == y.max()
    device_y[1000:2000].fill(-1)
    y[1000:2000] = -1
    np.testing.assert_array_equal(device_y.get(), y)


def check_scans(queue, random):
    values = random.integers(0, 100, ELEMENT_COUNT, dtype=np.int32)
    on_device = array.to_device(queue, values)
    kept, count, _ = algorithm.copy_if(on_device, "ary[i] > 70")
    np.testing.assert_array_equal(kept.get()[: int(count.get())], values[values > 70])
    scan.InclusiveScanKernel(queue.context, np.int32, "a + b", neutral="0")(on_device)
    np.testing.assert_array_equal(on_device.get(), np.cumsum(values))


def check_sorts(queue, random):
    keys = random.integers(0, 1 << 16, ELEMENT_COUNT, dtype=np.int32)
    sort = algorithm.RadixSort(queue.context, "int *keys, int *order", "keys[i]", ["keys", "order"])
    inputs = array.to_device(queue, keys), array.arange(queue, ELEMENT_COUNT, dtype=np.int32)
    (sorted_keys, order), _ = sort(*inputs, key_bits=16)
    np.testing.assert_array_equal(sorted_keys.get(), np.sort(keys))
    np.testing.assert_array_equal(order.get(), np.argsort(keys, kind="stable"))


CHECKS = {check.__name__: check for check in (check_arrays, check_scans, check_sorts)}


@pytest.mark.parametrize("check", CHECKS)
def test_against_numpy(check, run_on_clutch):
    output = run_on_clutch(sys.executable, __file__, check)
    assert re.search(f"{check} passed on .* Clutch ", output), output


if __name__ == "__main__":
    platform = cl.get_platforms()[0]
    context = cl.Context(platform.get_devices()[:1])
    CHECKS[sys.argv[1]](cl.CommandQueue(context), np.random.default_rng(1))
    print(sys.argv[1], "passed on", context.devices[0].driver_version)
