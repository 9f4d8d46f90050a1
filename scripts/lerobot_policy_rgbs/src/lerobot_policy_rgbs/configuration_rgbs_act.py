"""Settings of the ACT head. The paper gives only its learning rate, which is LeRobot's, as the other defaults are."""

from dataclasses import dataclass, replace

from lerobot.configs import PreTrainedConfig
from lerobot.optim import DiffuserSchedulerConfig, OptimizerConfig
from lerobot.policies.act.configuration_act import ACTConfig

from .settings import RgbsSettings


@PreTrainedConfig.register_subclass("rgbs_act")
@dataclass
class RgbsActConfig(RgbsSettings, ACTConfig):  # type: ignore[no-untyped-call]
    """LeRobot's ACT with touch. docs/training.md describes each setting."""

    patch_size: int = 1

    # Only training reads these.
    freeze_batch_norm: bool = True
    optimizer_betas: tuple[float, float] = (0.9, 0.999)
    scheduler_name: str = "constant"
    scheduler_warmup_steps: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("patch_size", self.patch_size >= 1, "1 or more")
        self.require("replace_final_stride_with_dilation", not self.replace_final_stride_with_dilation, "false")

    def get_optimizer_preset(self) -> OptimizerConfig:  # type: ignore[override]
        return self.chosen_optimizer(replace(super().get_optimizer_preset(), betas=self.optimizer_betas))

    def get_scheduler_preset(self) -> DiffuserSchedulerConfig:  # type: ignore[override]
        return DiffuserSchedulerConfig(name=self.scheduler_name, num_warmup_steps=self.scheduler_warmup_steps)
