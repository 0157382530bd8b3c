"""Under `clutch run`, a program sees the platforms that its own ICD loader lists, once each."""

import json
import os
import sys
from pathlib import Path

import pytest

VENDOR_LIBRARY = "libpocl.so.2"
VENDOR_NAME = "Portable Computing Language"

# Prints the platform names that the loader argv[1] lists, and whether Clutch is loaded. The loader
# is loaded and unloaded twice, because some applications query it again later.
LIST_PLATFORMS = """
import _ctypes, ctypes, json, sys
for _ in range(2):
    loader, count = ctypes.CDLL(sys.argv[1]), ctypes.c_uint()
    platforms, name, names = (ctypes.c_void_p * 8)(), ctypes.create_string_buffer(256), []
    loader.clGetPlatformIDs(8, platforms, ctypes.byref(count))
    for platform in platforms[: count.value]:
        loader.clGetPlatformInfo(ctypes.c_void_p(platform), 0x902, ctypes.c_size_t(256), name, None)
        names.append(name.value.decode())
    is_clutch = "libclutch.so" in open("/proc/self/maps").read()
    if not is_clutch:
        break
    _ctypes.dlclose(loader._handle)
print(json.dumps([names, is_clutch]))
"""


@pytest.fixture(autouse=True)
def clear_loader_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OCL_ICD_", "CLUTCH_", "OPENCL_VENDOR_PATH")):
            monkeypatch.delenv(name)


@pytest.fixture
def assert_platforms(run_bare, run_on_clutch, build_directory):
    """Asserts that `loader` lists `expected` without Clutch, on Clutch and under `--bare`."""

    def check(loader, expected):
        def list_platforms(run, *launcher):
            output = run(*launcher, sys.executable, "-c", LIST_PLATFORMS, loader)
            return json.loads(output.splitlines()[-1])

        assert list_platforms(run_bare) == [expected, False]
        assert list_platforms(run_bare, build_directory / "clutch", "run", "--bare") == [
            expected,
            False,
        ]
        names, is_clutch = list_platforms(run_on_clutch)
        assert names == expected
        assert is_clutch or not expected

    return check


@pytest.fixture(scope="module")
def pyopencl_loader():
    package_directory = Path(pytest.importorskip("pyopencl").__file__).parent
    loaders = list(package_directory.glob(".libs/libOpenCL*"))
    if not loaders:
        pytest.skip("this build of PyOpenCL bundles no loader")
    return loaders[0]


def test_pyopencl_lists_each_platform_once(run_bare, run_on_clutch):
    pytest.importorskip("pyopencl")
    script = "import pyopencl; print(sorted(p.name for p in pyopencl.get_platforms()))"
    assert run_on_clutch(sys.executable, "-c", script) == run_bare(sys.executable, "-c", script)


def test_vendor_in_pyopencl_package(pyopencl_loader, assert_platforms, tmp_path, monkeypatch):
    (tmp_path / ".libs").mkdir()
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("PYOPENCL_HOME", str(tmp_path))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "empty"))
    assert_platforms(pyopencl_loader, [])
    (tmp_path / ".libs" / "pocl.icd").write_text(VENDOR_LIBRARY)
    assert_platforms(pyopencl_loader, [VENDOR_NAME])
    assert_platforms("libOpenCL.so.1", [])


@pytest.mark.requires("micromamba", "cc")
def test_vendors_of_conda_environment(run_bare, assert_platforms, tmp_path):
    prefix = tmp_path / "environment"
    run_bare(
        "micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", "ocl-icd"
    )
    loader, registry = prefix / "lib/libOpenCL.so.1", prefix / "etc/OpenCL/vendors"
    assert_platforms(loader, [])

    # Only the loader's run path resolves this name.
    link_options = ["-Wl,--no-as-needed", f"-l:{VENDOR_LIBRARY}"]
    run_bare("cc", "-shared", *link_options, "-o", prefix / "lib/libvendor.so")
    (registry / "vendor.icd").write_text("libvendor.so\n")
    assert_platforms(loader, [VENDOR_NAME])

    # The layout of conda-forge's ocl-icd-system package.
    (tmp_path / "system").mkdir()
    (registry / "vendor.icd").rename(tmp_path / "system" / "vendor.icd")
    (registry / "ocl-icd-system").symlink_to(tmp_path / "system")
    assert_platforms(loader, [VENDOR_NAME])
