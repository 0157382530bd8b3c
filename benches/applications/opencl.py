"""The PyOpenCL queue of the workloads that create their own OpenCL objects."""

from typing import Any

import pyopencl as cl

from harness import Config


def create_queue(config: Config) -> Any:
    device = cl.get_platforms()[0].get_devices()[config.device_index]
    config.verify_device(device.name, device.driver_version)
    return cl.CommandQueue(cl.Context([device]))
