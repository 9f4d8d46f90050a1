"""The settings that every head shares."""

from dataclasses import asdict, dataclass, replace

from lerobot.configs import PreTrainedConfig
from lerobot.optim import AdamConfig, AdamWConfig, OptimizerConfig
from lerobot.utils.constants import ACTION, OBS_ENV_STATE, OBS_STATE

from .muon import MuonConfig

BLOBS = "observation.blobs."
IMAGES = "observation.images."
TOUCH = "observation.touch"

# docs/fusion.md defines each.
FOUR_CHANNELS = ("rgbs", "no_zero_init", "binary")
DRAWN = (*FOUR_CHANNELS, "overlay", "late", "intermediate")
RAW_TOUCH = ("concat", "film", "clip", "cross_attention")
FUSIONS = (*DRAWN, *RAW_TOUCH, "vision_only")
ATTENTION_HEADS = 4


@dataclass
class RgbsSettings(PreTrainedConfig):  # type: ignore[no-untyped-call]
    """docs/training.md describes each."""

    push_to_hub: bool = False
    vision_backbone: str = "resnet18"
    pretrained_backbone_weights: str | None = None
    crop_shape: tuple[int, int] | None = None
    crop_is_random: bool = True

    fusion: str = "rgbs"
    backbone_stages: int = 4
    touch_dim: int = 64
    contact_threshold: float = 0.05
    relative_joints: int = 0

    # Only training reads these.
    backbone_weights_repo: str | None = "timm/resnet18.a1_in1k"
    contrastive_weight: float = 0.01
    keypoint_noise: float = 0.0
    arm_loss_weight: float = 1.0
    optimizer_name: str = "adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("fusion", self.fusion in FUSIONS, f"one of {', '.join(FUSIONS)}")
        self.require("backbone_stages", 1 <= self.backbone_stages <= 4, "1 to 4")
        whole_heads = self.touch_dim > 0 and self.touch_dim % ATTENTION_HEADS == 0
        self.require("touch_dim", whole_heads, f"a positive multiple of {ATTENTION_HEADS}")
        self.require("contact_threshold", 0 < self.contact_threshold < 1, "a number between 0 and 1")
        self.require("contrastive_weight", self.contrastive_weight >= 0, "zero or more")
        self.require("keypoint_noise", self.keypoint_noise >= 0, "zero or more")
        self.require("arm_loss_weight", self.arm_loss_weight > 0, "a positive number")
        self.require("optimizer_name", self.optimizer_name in ("adam", "muon"), "adam or muon")
        self.require(
            "pretrained_backbone_weights",
            self.pretrained_backbone_weights is None,
            "null: name the weights in `backbone_weights_repo`",
        )

    def require(self, key: str, good: bool, expected: str) -> None:
        if not good:
            raise ValueError(f"`{key}` is {getattr(self, key)!r}, expected {expected}")

    def length(self, key: str) -> int:
        """Of a vector among the inputs and outputs; 0 if there is none."""
        feature = ((self.input_features or {}) | (self.output_features or {})).get(key)
        return feature.shape[0] if feature and len(feature.shape) == 1 else 0

    @property
    def blob_keys(self) -> dict[str, str]:
        """The blobs that are drawn for each image."""
        return {key: key.replace(IMAGES, BLOBS) for key in self.image_features} if self.fusion in DRAWN else {}

    @property
    def vector_keys(self) -> list[str]:
        """The inputs that the network takes as they are."""
        return [OBS_STATE] + [OBS_ENV_STATE] * bool(self.env_state_feature) + [TOUCH] * (self.fusion in RAW_TOUCH)

    @property
    def image_size(self) -> tuple[int, ...]:
        """Height and width, as the backbone gets them."""
        return tuple(self.crop_shape or next(iter(self.image_features.values())).shape[1:])

    def validate_features(self) -> None:
        remedy = "write the dataset with `rgbs export`, or pass --policy.fusion=vision_only"
        if not (self.image_features and self.robot_state_feature):
            found = list(self.input_features or {})
            raise ValueError(f"the inputs are {found}, expected `observation.state` and at least one `{IMAGES}NAME`")
        joints = min(self.length(OBS_STATE), self.length(ACTION))
        self.require("relative_joints", 0 <= self.relative_joints <= joints, f"0 to {joints}")
        shapes = sorted({tuple(feature.shape) for feature in self.image_features.values()})
        if len(shapes) > 1:
            raise ValueError(f"the images' shapes are {shapes}, expected one shape")
        if self.crop_shape and not getattr(self, "resize_shape", None):
            fits = all(0 < crop <= side for crop, side in zip(self.crop_shape, shapes[0][1:], strict=True))
            self.require("crop_shape", fits, f"a size within the images' {shapes[0][1:]}")
        for image, blobs in self.blob_keys.items():
            if not self.length(blobs) or self.length(blobs) % 4:
                found_length = self.length(blobs) or "none"
                raise ValueError(f"`{image}` needs `{blobs}` with four values a node, found {found_length}: {remedy}")
        if self.fusion in RAW_TOUCH and not self.length(TOUCH):
            raise ValueError(f"fusion `{self.fusion}` needs `{TOUCH}` with one value a node, found none: {remedy}")

    def chosen_optimizer(self, adam: AdamConfig | AdamWConfig) -> OptimizerConfig:
        """The head's own, or Muon with its settings."""
        adam = replace(adam, fused=True)
        return MuonConfig(**asdict(adam)) if self.optimizer_name == "muon" else adam
