"""clFFT's C API on PyOpenCL's buffers, verified against numpy."""

from ctypes import byref, c_size_t, c_uint, c_void_p
from typing import Any

import numpy as np
from pyopencl import array

from external import Library
from harness import Config, Trial, create_trial, verify_close
from opencl import create_queue

FORWARD, BACKWARD = -1, 1


def prepare_transforms(config: Config) -> Trial:
    """Uploads an image, alternates forward and backward transforms, and downloads its spectrum."""
    side_length, pair_count = config.select_size(
        gpu=((256, 100), (4096, 10)), cpu=((128, 50), (1024, 3))
    )
    library = Library("libclFFT.so.2")
    queue = create_queue(config)
    # clfftSetupData: the major, minor and patch version, and the debug flags.
    library.call("clfftSetup", (c_uint * 6)(2, 12, 2))
    plan, queues = c_size_t(), byref(c_void_p(queue.int_ptr))
    lengths = (c_size_t * 2)(side_length, side_length)
    context = c_void_p(queue.context.int_ptr)
    library.call("clfftCreateDefaultPlan", byref(plan), context, len(lengths), lengths)
    library.call("clfftBakePlan", plan, 1, queues, None, None)
    shape = (side_length, 2 * side_length)
    image = np.random.default_rng(1).standard_normal(shape, np.float32).view(np.complex64)
    expected = np.fft.fft2(image)

    def transform_image() -> Any:
        values = array.to_device(queue, image)
        buffers = byref(c_void_p(values.data.int_ptr))
        for direction in [FORWARD, BACKWARD] * pair_count + [FORWARD]:
            arguments = (plan, direction, 1, queues, 0, None, None, buffers, None, None)
            library.call("clfftEnqueueTransform", *arguments)
        return values.get()

    return create_trial(transform_image, lambda spectrum: verify_close(spectrum, expected, 1e-3))
