"""LeRobot looks for this module and this function by name."""

from .processors import make_processors

make_rgbs_mlp_pre_post_processors = make_processors
