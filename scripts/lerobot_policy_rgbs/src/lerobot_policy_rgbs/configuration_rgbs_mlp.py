"""Settings of the BC-MLP head. The paper gives only its loss and its one step; the sizes are ours."""

from dataclasses import dataclass, field

from lerobot.configs import NormalizationMode, PreTrainedConfig
from lerobot.optim import AdamConfig, DiffuserSchedulerConfig, OptimizerConfig

from .settings import RgbsSettings


@PreTrainedConfig.register_subclass("rgbs_mlp")
@dataclass
class RgbsMlpConfig(RgbsSettings):  # type: ignore[no-untyped-call]
    """Behaviour cloning on Diffusion Policy's encoder. docs/training.md describes each setting."""

    # A robot must be given rows that outlast its delays and braking, though each observation replaces them.
    chunk_size: int = 16
    n_action_steps: int = 1
    hidden_dims: tuple[int, ...] = (1024, 1024, 1024)
    spatial_softmax_num_keypoints: int = 32
    normalization_mapping: dict[str, NormalizationMode] = field(
        default_factory=lambda: {
            "VISUAL": NormalizationMode.MEAN_STD,
            "STATE": NormalizationMode.MIN_MAX,
            "ACTION": NormalizationMode.MIN_MAX,
        }
    )

    # Only training reads these. They are Diffusion Policy's.
    huber_delta: float | None = None
    backbone_lr_scale: float = 1.0
    optimizer_lr: float = 1e-4
    optimizer_betas: tuple[float, float] = (0.95, 0.999)
    optimizer_weight_decay: float = 1e-6
    scheduler_name: str = "cosine"
    scheduler_warmup_steps: int = 500

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("n_obs_steps", self.n_obs_steps >= 1, "1 or more")
        self.require("n_action_steps", 1 <= self.n_action_steps <= self.chunk_size, "1 to `chunk_size`")
        self.require("hidden_dims", min(self.hidden_dims, default=0) > 0, "at least one width, each positive")
        self.require("huber_delta", self.huber_delta is None or self.huber_delta > 0, "a positive number, or null")
        self.require("backbone_lr_scale", self.backbone_lr_scale >= 0, "zero or more")

    def get_optimizer_preset(self) -> OptimizerConfig:
        adam = AdamConfig(lr=self.optimizer_lr, betas=self.optimizer_betas, weight_decay=self.optimizer_weight_decay)
        return self.chosen_optimizer(adam)

    def get_scheduler_preset(self) -> DiffuserSchedulerConfig:
        return DiffuserSchedulerConfig(name=self.scheduler_name, num_warmup_steps=self.scheduler_warmup_steps)

    @property
    def observation_delta_indices(self) -> list[int] | None:
        return list(range(1 - self.n_obs_steps, 1)) if self.n_obs_steps > 1 else None

    @property
    def action_delta_indices(self) -> list[int]:
        return list(range(self.chunk_size))

    @property
    def reward_delta_indices(self) -> None:
        return None
