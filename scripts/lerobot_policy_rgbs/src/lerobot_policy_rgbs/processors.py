"""LeRobot's usual processors, with blobs and touch left as they are."""

from typing import Any

from lerobot.processor import NormalizerProcessorStep, PolicyProcessorPipeline, make_default_pre_post_processors
from torch import Tensor

from .settings import BLOBS, TOUCH, RgbsSettings


def make_processors(
    config: RgbsSettings, dataset_stats: dict[str, dict[str, Tensor]] | None = None
) -> tuple[PolicyProcessorPipeline[Any, Any], PolicyProcessorPipeline[Any, Any]]:
    before, after = make_default_pre_post_processors(config, dataset_stats)
    (normalizer,) = (step for step in before.steps if isinstance(step, NormalizerProcessorStep))
    normalizer.normalize_observation_keys = {
        key for key in config.input_features or {} if key != TOUCH and not key.startswith(BLOBS)
    }
    return before, after
