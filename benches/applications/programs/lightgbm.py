"""LightGBM's training, with the model's error verified against one trained on the CPU."""

from typing import Any

import lightgbm
import numpy as np

from external import find_in_output
from harness import Config, Trial, UnsupportedError, create_trial, verify_close

FEATURE_COUNT = 28
VALIDATION_ROW_COUNT = 10_000


class MessageLog(list[str]):
    """The logger interface that `lightgbm.register_logger` expects."""

    info = warning = list.append


def prepare_training(config: Config) -> Trial:
    row_count, tree_count = config.select_size(
        gpu=((20_000, 50), (2_000_000, 20)), cpu=((5_000, 2), (100_000, 1))
    )
    random = np.random.default_rng(1)
    features = random.standard_normal((row_count, FEATURE_COUNT), np.float32)
    labels = np.sin(features[:, :8]).sum(axis=1) + features[:, 8] * features[:, 9]
    log = MessageLog()
    lightgbm.register_logger(log)
    parameters = {"objective": "regression", "num_leaves": 31, "max_bin": 63, "seed": 1}

    def compute_error(model: Any) -> float:
        predictions = model.predict(features[:VALIDATION_ROW_COUNT])
        return float(np.mean((predictions - labels[:VALIDATION_ROW_COUNT]) ** 2))

    cpu_dataset = lightgbm.Dataset(features, labels)
    expected_error = compute_error(lightgbm.train(parameters, cpu_dataset, tree_count))
    parameters |= {
        "device_type": "cuda" if config.uses_cuda else "gpu",
        "gpu_platform_id": 0,
        "gpu_device_id": config.device_index,
    }
    dataset = lightgbm.Dataset(features, labels, params=parameters)

    def train_model() -> Any:
        log.clear()
        try:
            return lightgbm.train(parameters, dataset, tree_count)
        except lightgbm.basic.LightGBMError as error:
            if "not enabled in this build" in str(error):
                backend = "CUDA" if config.uses_cuda else "OpenCL"
                raise UnsupportedError(f"LightGBM built with {backend}") from error
            raise

    def verify_model(model: Any) -> None:
        if not config.uses_cuda:
            config.verify_device(find_in_output(r"Using GPU Device: (.*), Vendor", "\n".join(log)))
        verify_close(compute_error(model), expected_error, 0.01)

    return create_trial(train_model, verify_model)
