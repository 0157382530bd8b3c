"""darktable's export of a raw photo, from start to exit, verified against its CPU pipeline."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from external import find_in_output, run_command
from harness import Config, Trial, create_trial, ensure, verify_close
from images import write_raw_photo

# The modules of the default pipeline that take most of its time.
REQUIRED_MODULES = ["demosaic", "filmic rgb"]


def enable_devices(settings: str) -> str:
    """darktable disables a CPU device, in the eighth field of that device's line in darktablerc."""
    return re.sub(r"^(cldevice_\w+=(?:\S+ ){7})1", r"\g<1>0", settings, flags=re.MULTILINE)


def find_kernel_directory() -> Path | None:
    """PoCL 3 ignores darktable's quoted -I option, but searches the working directory."""
    executable = Path(shutil.which("darktable-cli") or "").resolve()
    directory = executable.parent.parent / "share" / "darktable" / "kernels"
    return directory if directory.is_dir() else None


def prepare_export(config: Config) -> Trial:
    width, height = config.select_size(
        gpu=((1800, 1200), (6000, 4000)), cpu=((450, 300), (1200, 800))
    )
    photo, output_path = config.get_path("photo.dng"), config.get_path("photo.ppm")
    settings_path = config.get_path("darktablerc")
    write_raw_photo(photo, width, height)
    # The log has the modules' translated names.
    os.environ["LC_ALL"] = "C"
    cache_directory = config.create_cache_directory() / "darktable"
    kernel_directory = find_kernel_directory()
    core_options = ["--core", "--configdir", config.directory, "--cachedir", cache_directory]

    def export_photo(*options: str) -> str:
        command = ["darktable-cli", photo, output_path, *core_options, *options]
        return run_command(*command, directory=kernel_directory)

    def read_pixels() -> Any:
        pixels = np.frombuffer(output_path.read_bytes().split(b"\n", 3)[3], ">u2")
        output_path.unlink()
        return pixels.astype(np.float32)

    export_photo("--disable-opencl")
    expected = read_pixels()
    if not config.is_gpu:
        # This run writes the device's line.
        export_photo("--conf", "opencl=TRUE")
        output_path.unlink()
        settings_path.write_text(enable_devices(settings_path.read_text()))
    # "+" makes the device mandatory, for each of the five pipelines.
    priority = "/".join([f"+{config.device_index}"] * 5)
    options = ["--conf", "opencl=TRUE", "--conf", f"opencl_device_priority={priority}"]

    def verify_log(log: str) -> None:
        device_pattern = rf"DEVICE:\s+{config.device_index}: '(.*)'"
        driver_pattern = r"DRIVER VERSION:\s+(.*)"
        config.verify_device(*(find_in_output(p, log) for p in (device_pattern, driver_pattern)))
        for module in REQUIRED_MODULES:
            ensure(f"`{module}' on GPU" in log, f"darktable did not run {module} with OpenCL")

    def verify_output(log: str) -> None:
        verify_log(log)
        verify_close(read_pixels(), expected, 0.01)

    return create_trial(lambda: export_photo(*options, "-d", "perf", "-d", "opencl"), verify_output)
