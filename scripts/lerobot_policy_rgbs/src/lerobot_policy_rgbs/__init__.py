"""RGB-S for LeRobot. Importing this package registers the policy types `rgbs_diffusion`, `rgbs_act` and `rgbs_mlp`."""

from .configuration_rgbs_act import RgbsActConfig
from .configuration_rgbs_diffusion import RgbsDiffusionConfig
from .configuration_rgbs_mlp import RgbsMlpConfig
from .modeling_rgbs_act import RgbsActPolicy
from .modeling_rgbs_diffusion import RgbsDiffusionPolicy
from .modeling_rgbs_mlp import RgbsMlpPolicy
from .saliency import draw_saliency
from .settings import FUSIONS

__all__ = [
    "FUSIONS",
    "RgbsActConfig",
    "RgbsActPolicy",
    "RgbsDiffusionConfig",
    "RgbsDiffusionPolicy",
    "RgbsMlpConfig",
    "RgbsMlpPolicy",
    "draw_saliency",
]
