"""Squares numbers with PyOpenCL, and prints the driver version if the result is right."""

import numpy
import pyopencl
import pyopencl.array

queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
values = numpy.arange(1000, dtype=numpy.int32)
device_values = pyopencl.array.to_device(queue, values)
numpy.testing.assert_array_equal((device_values * device_values).get(), values * values)
print(queue.device.driver_version)
