"""Settings of the Diffusion Policy head. The defaults are the paper's."""

from dataclasses import dataclass

from lerobot.configs import PreTrainedConfig
from lerobot.optim import OptimizerConfig
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig

from .settings import RgbsSettings


@PreTrainedConfig.register_subclass("rgbs_diffusion")
@dataclass
class RgbsDiffusionConfig(RgbsSettings, DiffusionConfig):  # type: ignore[no-untyped-call]
    """LeRobot's Diffusion Policy with touch. docs/training.md describes each setting."""

    n_obs_steps: int = 5
    horizon: int = 24
    n_action_steps: int = 16
    drop_n_last_frames: int = 4  # horizon - n_action_steps - n_obs_steps + 1
    use_separate_rgb_encoder_per_camera: bool = False

    # Only training reads these.
    noise_draws: int = 1
    huber_delta: float | None = None
    backbone_lr_scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("noise_draws", self.noise_draws >= 1, "1 or more")
        self.require("huber_delta", self.huber_delta is None or self.huber_delta > 0, "a positive number, or null")
        self.require("backbone_lr_scale", self.backbone_lr_scale >= 0, "zero or more")
        self.require(
            "use_group_norm",
            not (self.use_group_norm and self.backbone_weights_repo),
            "false, as pretrained weights need their BatchNorm; or set `backbone_weights_repo` to null",
        )

    @property
    def image_size(self) -> tuple[int, ...]:
        return tuple(self.crop_shape or self.resize_shape or super().image_size)

    def get_optimizer_preset(self) -> OptimizerConfig:  # type: ignore[override]
        return self.chosen_optimizer(super().get_optimizer_preset())

    @property
    def observation_delta_indices(self) -> list[int] | None:  # type: ignore[override]
        # Asked for a history of one, LeRobot would decode every image twice.
        return super().observation_delta_indices if self.n_obs_steps > 1 else None
