"""FFmpeg's OpenCL filters, from start to exit, verified against its CPU filters."""

from typing import Any

import numpy as np

from external import find_in_output, run_command
from harness import Config, Trial, create_trial, verify_close

FILTERS = ["unsharp", "dilation", "erosion", "avgblur", "transpose"]
# One frame in this many is saved, so that the time is not that of writing the output.
SAVED_FRAME_INTERVAL = 10


def prepare_filters(config: Config) -> Trial:
    size, frame_count = config.select_size(
        gpu=(("640x360", 1000), ("3840x2160", 60)), cpu=(("160x90", 40), ("1280x720", 2))
    )
    output_path = config.get_path("frames.yuv")
    source = f"testsrc2=size={size},format=yuv420p,trim=end_frame={frame_count}"

    def filter_video(filters: list[str], *options: str) -> str:
        graph = ",".join([*filters, f"framestep={SAVED_FRAME_INTERVAL}"])
        input_options = ["-f", "lavfi", "-i", source]
        output_options = ["-vf", graph, "-f", "rawvideo", "-y", output_path]
        return run_command("ffmpeg", "-v", "verbose", *options, *input_options, *output_options)

    def read_frames() -> Any:
        frames = np.fromfile(output_path, np.uint8).astype(np.float32)
        output_path.unlink()
        return frames

    filter_video(FILTERS)
    expected = read_frames()
    filters = ["hwupload", *(f"{name}_opencl" for name in FILTERS), "hwdownload", "format=yuv420p"]
    options = ["-init_hw_device", f"opencl=cl:0.{config.device_index}", "-filter_hw_device", "cl"]

    def verify_output(log: str) -> None:
        config.verify_device(find_in_output(rf"\] 0\.{config.device_index}: .* / (.*)$", log))
        # The CPU filters round differently, and treat the borders differently.
        verify_close(read_frames(), expected, 0.02)

    return create_trial(lambda: filter_video(filters, *options), verify_output)
