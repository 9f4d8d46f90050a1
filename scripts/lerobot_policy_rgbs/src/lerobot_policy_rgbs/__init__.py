"""RGB-S for LeRobot. Importing this package registers the policy type `rgbs_diffusion`."""

from .configuration_rgbs_diffusion import RgbsDiffusionConfig
from .modeling_rgbs_diffusion import RgbsDiffusionPolicy
from .saliency import draw_saliency

__all__ = ["RgbsDiffusionConfig", "RgbsDiffusionPolicy", "draw_saliency"]
