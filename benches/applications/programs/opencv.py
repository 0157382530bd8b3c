"""OpenCV's transparent API, verified against its CPU code."""

import math
import os
from typing import Any

import numpy as np

from harness import Config, Trial, create_trial, ensure, verify_close
from images import generate_texture

QVGA, VGA, FULL_HD, UHD = (320, 240), (640, 480), (1920, 1080), (3840, 2160)
# The motion between the two frames of a pair, as (x, y) in pixels.
FRAME_SHIFT = (3, 2)


def import_opencv(config: Config) -> Any:
    os.environ["OPENCV_OPENCL_DEVICE"] = f":ALL:{config.device_index}"
    # Otherwise OpenCV falls back to the CPU when an OpenCL call fails.
    os.environ["OPENCV_OPENCL_RAISE_ERROR"] = "1"
    # In a shared directory, OpenCV deletes the kernels of the other side's driver version.
    os.environ["OPENCV_OPENCL_CACHE_DIR"] = str(config.create_cache_directory() / "opencv")
    os.environ.setdefault("OPENCV_OPENCL_RUNTIME", "libOpenCL.so.1")
    import cv2

    ensure(cv2.ocl.useOpenCL(), "OpenCV does not use OpenCL")
    device = cv2.ocl.Device.getDefault()
    config.verify_device(device.name(), device.driverVersion())
    return cv2


def generate_frame_pair(cv2: Any, width: int, height: int) -> tuple[Any, Any]:
    x, y = FRAME_SHIFT
    texture = cv2.GaussianBlur(generate_texture(width + x, height + y), (5, 5), 1)
    scene = (texture * 255).astype(np.uint8)
    return scene[y:, x:].copy(), scene[:height, :width].copy()


def prepare_filters(config: Config) -> Trial:
    cv2 = import_opencv(config)
    width, height = config.select_size(gpu=(VGA, UHD), cpu=(VGA, UHD))

    def apply_filters(image: Any) -> Any:
        image = cv2.GaussianBlur(image, (5, 5), 1.2)
        image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        image = cv2.medianBlur(image, 3)
        return cv2.dilate(image, np.ones((3, 3), np.uint8))

    frame = np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8)
    expected = apply_filters(frame)
    frame_count = math.ceil(2e6 / (width * height))

    def verify_frames(results: list[Any]) -> None:
        # OpenCV's CPU and OpenCL filters round differently.
        max_error = max(cv2.norm(result, expected, cv2.NORM_INF) for result in results)
        ensure(max_error <= 2, f"wrong result: the maximum pixel error {max_error} exceeds 2")

    trial = create_trial(
        lambda: [apply_filters(cv2.UMat(frame)).get() for _ in range(frame_count)], verify_frames
    )
    return lambda: trial() / frame_count


def prepare_optical_flow(config: Config) -> Trial:
    cv2 = import_opencv(config)
    frames = generate_frame_pair(cv2, *config.select_size(gpu=(VGA, UHD), cpu=(QVGA, VGA)))

    def compute_flow(first: Any, second: Any) -> Any:
        return cv2.calcOpticalFlowFarneback(first, second, None, 0.5, 3, 15, 3, 5, 1.2, 0)

    # The CPU and OpenCL versions treat the borders differently.
    interior = np.s_[32:-32, 32:-32]
    expected = compute_flow(*frames)[interior]
    return create_trial(
        lambda: compute_flow(*map(cv2.UMat, frames)).get(),
        lambda flow: verify_close(flow[interior], expected, 0.01),
    )


def prepare_feature_matching(config: Config) -> Trial:
    cv2 = import_opencv(config)
    size, feature_count = config.select_size(
        gpu=((VGA, 500), (UHD, 5000)), cpu=((VGA, 500), (FULL_HD, 1000))
    )
    frames = generate_frame_pair(cv2, *size)
    detector, matcher = cv2.ORB.create(feature_count), cv2.BFMatcher(cv2.NORM_HAMMING)

    def match_features(*images: Any) -> tuple[Any, Any, Any]:
        (first_points, first), (second_points, second) = (
            detector.detectAndCompute(image, None) for image in images
        )
        return first_points, second_points, matcher.match(first, second)

    def count_correct_matches(result: tuple[Any, Any, Any]) -> int:
        first, second, matches = result
        shifts = (np.subtract(second[m.trainIdx].pt, first[m.queryIdx].pt) for m in matches)
        return sum(math.dist(shift, FRAME_SHIFT) < 3 for shift in shifts)

    expected_count = count_correct_matches(match_features(*frames))
    return create_trial(
        lambda: match_features(*map(cv2.UMat, frames)),
        lambda result: verify_close(count_correct_matches(result), expected_count, 0.05),
    )
