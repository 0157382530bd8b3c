"""tinygrad's JIT-compiled training and inference, verified against numpy."""

import ctypes.util
from collections.abc import Callable
from typing import Any

import numpy as np
from tinygrad import Context, Device, Tensor, TinyJit, nn
from tinygrad.helpers import PARALLEL

from harness import Config, Trial, UnsupportedError, create_trial, ensure, verify_close

CLASS_COUNT = 10
HEAD_WIDTH = 32


def open_device(config: Config) -> str:
    # tinygrad's compiler processes would outlive this one, which the benchmark kills.
    PARALLEL.value = 0
    if config.uses_cuda:
        if not ctypes.util.find_library("nvrtc"):
            raise UnsupportedError("libnvrtc")
        return f"CUDA:{config.device_index}"
    name = f"CL:{config.device_index}"
    config.verify_device(Device[name].device_name, Device[name].driver_version)
    return name


def generate_weights(*shapes: tuple[int, ...]) -> list[Any]:
    """Each is scaled by its input count, which is the product of all dimensions but the first."""
    random = np.random.default_rng(1)
    return [
        random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)
        for shape in shapes
    ]


def compute_softmax(values: Any) -> Any:
    exponentials = np.exp(values - values.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def compute_expected_loss(weights: list[Any], images: Any, labels: Any) -> float:
    *filters, dense = weights
    for kernel in filters:
        windows = np.lib.stride_tricks.sliding_window_view(images, kernel.shape[2:], (2, 3))
        images = np.einsum("nchwij,ocij->nohw", windows, kernel, optimize=True).clip(0)
        count, channel_count, height, width = images.shape
        images = images.reshape(count, channel_count, height // 2, 2, width // 2, 2).max((3, 5))
    probabilities = compute_softmax(images.reshape(len(images), -1) @ dense.T)
    return float(-np.log(probabilities[np.arange(len(labels)), labels]).mean())


def prepare_training(config: Config) -> Trial:
    """A convolutional network on 28 x 28 images. The trial returns the seconds per step."""
    batch_size, width, step_count = config.select_size(
        gpu=((32, 16, 50), (1024, 64, 10)), cpu=((8, 4, 10), (64, 16, 4))
    )
    device = open_device(config)
    random = np.random.default_rng(1)
    images = random.standard_normal((batch_size, 1, 28, 28), np.float32)
    labels = random.integers(0, CLASS_COUNT, batch_size, np.int32)
    initial_weights = generate_weights(
        (width, 1, 5, 5), (width, width, 5, 5), (CLASS_COUNT, width * 16)
    )
    weights = [Tensor(values, device=device).realize() for values in initial_weights]
    batch = [Tensor(values, device=device).realize() for values in (images, labels)]
    optimizer = nn.optim.SGD(weights, lr=1e-3)

    def train_step(x: Any, y: Any) -> Any:
        *filters, dense = weights
        with Context(TRAINING=1):
            optimizer.zero_grad()
            for kernel in filters:
                x = x.conv2d(kernel).relu().max_pool2d()
            loss = (x.flatten(1) @ dense.T).sparse_categorical_crossentropy(y).backward()
            return loss.realize(*optimizer.schedule_step())

    compiled_step = TinyJit(train_step)

    def verify_losses(losses: list[float]) -> None:
        ensure(losses[-1] < losses[0], f"wrong result: the losses {losses} do not decrease")
        expected = compute_expected_loss([tensor.numpy() for tensor in weights], images, labels)
        verify_close(compiled_step(*batch).item(), expected, 1e-4)

    trial = create_trial(
        lambda: [compiled_step(*batch).item() for _ in range(step_count)], verify_losses
    )
    return lambda: trial() / step_count


def apply_transformer(
    x: Any, layers: list[list[Any]], softmax: Callable[[Any], Any], relu: Callable[[Any], Any]
) -> Any:
    """Encoder layers, for numpy arrays and for tensors. `x` has one row for each token."""
    token_count, width = x.shape

    def normalize(values: Any) -> Any:
        return values * (values * values).mean(-1).reshape(token_count, 1) ** -0.5

    for *projections, output, expansion, contraction in layers:
        query, key, value = (
            (normalize(x) @ matrix.T).reshape(token_count, -1, HEAD_WIDTH) for matrix in projections
        )
        scores = swap_axes(query, 0, 1) @ swap_axes(swap_axes(key, 0, 1), 1, 2) / HEAD_WIDTH**0.5
        attention = swap_axes(softmax(scores) @ swap_axes(value, 0, 1), 0, 1)
        x = x + attention.reshape(token_count, width) @ output.T
        x = x + relu(normalize(x) @ expansion.T) @ contraction.T
    return x


def swap_axes(values: Any, first: int, second: int) -> Any:
    is_tensor = isinstance(values, Tensor)
    return values.transpose(first, second) if is_tensor else values.swapaxes(first, second)


def prepare_inference(config: Config) -> Trial:
    """The trial returns the seconds per sequence, with its upload and download."""
    token_count, width, layer_count, sequence_count = config.select_size(
        gpu=((32, 128, 4, 50), (1024, 1024, 4, 4)), cpu=((16, 64, 2, 20), (128, 256, 2, 3))
    )
    device = open_device(config)
    shapes = [(width, width)] * 4 + [(4 * width, width), (width, 4 * width)]
    host_layers = [generate_weights(*shapes) for _ in range(layer_count)]
    layers = [[Tensor(values, device=device).realize() for values in row] for row in host_layers]
    tokens = np.random.default_rng(2).standard_normal((token_count, width), np.float32)
    expected = apply_transformer(tokens, host_layers, compute_softmax, lambda x: x.clip(0))
    encode = TinyJit(lambda x: apply_transformer(x, layers, Tensor.softmax, Tensor.relu).realize())
    trial = create_trial(
        lambda: [encode(Tensor(tokens, device=device)).numpy() for _ in range(sequence_count)],
        lambda outputs: verify_close(outputs, [expected] * sequence_count, 1e-4),
    )
    return lambda: trial() / sequence_count
