"""Settings of the RGB-S Diffusion Policy. The defaults are the paper's."""

from dataclasses import asdict, dataclass, replace

from lerobot.configs import PreTrainedConfig
from lerobot.optim import AdamConfig
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig

from .muon import MuonConfig

BLOBS = "observation.blobs."
IMAGES = "observation.images."
TOUCH = "observation.touch"


@PreTrainedConfig.register_subclass("rgbs_diffusion")
@dataclass
class RgbsDiffusionConfig(DiffusionConfig):  # type: ignore[no-untyped-call]
    """LeRobot's Diffusion Policy with touch as a fourth image channel.

    Args:
        fusion: "rgbs" appends the saliency map to each image; "vision_only" ignores touch.
        backbone_stages: The ResNet is cut after this many of its four stages.
        backbone_weights_repo: The Hugging Face model that a new backbone starts from; null for random weights.
        noise_draws: Noised copies of each sample's actions, which share one pass of the encoder.
        huber_delta: Errors above this, in normalised units, count linearly; null for the squared error.
        arm_loss_weight: The weight in the loss of each of the arm's six joints, against 1 for a finger joint.
        optimizer_name: "adam" or "muon".
        backbone_lr_scale: The backbone's learning rate, as a multiple of `optimizer_lr`.
    """

    n_obs_steps: int = 5
    horizon: int = 24
    n_action_steps: int = 16
    drop_n_last_frames: int = 4  # horizon - n_action_steps - n_obs_steps + 1
    use_separate_rgb_encoder_per_camera: bool = False
    pretrained_backbone_weights: str | None = None
    push_to_hub: bool = False  # type: ignore[assignment]

    fusion: str = "rgbs"
    backbone_stages: int = 4

    # Only training reads these.
    backbone_weights_repo: str | None = "timm/resnet18.a1_in1k"
    noise_draws: int = 1
    huber_delta: float | None = None
    arm_loss_weight: float = 1.0
    optimizer_name: str = "adam"
    backbone_lr_scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()  # type: ignore[no-untyped-call]
        for key, good, expected in [
            ("fusion", self.fusion in ("rgbs", "vision_only"), "rgbs or vision_only"),
            ("backbone_stages", 1 <= self.backbone_stages <= 4, "1 to 4"),
            ("noise_draws", self.noise_draws >= 1, "1 or more"),
            ("huber_delta", self.huber_delta is None or self.huber_delta > 0, "a positive number, or null"),
            ("arm_loss_weight", self.arm_loss_weight > 0, "a positive number"),
            ("optimizer_name", self.optimizer_name in ("adam", "muon"), "adam or muon"),
            ("backbone_lr_scale", self.backbone_lr_scale >= 0, "zero or more"),
            (
                "pretrained_backbone_weights",
                self.pretrained_backbone_weights is None,
                "null: name the weights in `backbone_weights_repo`",
            ),
            (
                "use_group_norm",
                not (self.use_group_norm and self.backbone_weights_repo),
                "false, as pretrained weights need their BatchNorm; or set `backbone_weights_repo` to null",
            ),
        ]:
            if not good:
                raise ValueError(f"`{key}` is {getattr(self, key)!r}, expected {expected}")

    @property
    def blob_keys(self) -> dict[str, str]:
        """The blobs that are drawn on each image."""
        return {key: key.replace(IMAGES, BLOBS) for key in self.image_features} if self.fusion == "rgbs" else {}

    def validate_features(self) -> None:
        super().validate_features()
        features = self.input_features or {}
        if not self.image_features:
            raise ValueError(f"the inputs are {list(features)}, expected at least one `{IMAGES}NAME`")
        for image, blobs in self.blob_keys.items():
            shape = tuple(features[blobs].shape) if blobs in features else None
            if shape is None or len(shape) != 1 or shape[0] % 4:
                raise ValueError(
                    f"`{image}` needs `{blobs}` with four values a node, found {shape or 'none'}: "
                    "write the dataset with `rgbs export`, or pass --policy.fusion=vision_only"
                )

    def get_optimizer_preset(self) -> AdamConfig:
        adam = replace(super().get_optimizer_preset(), fused=True)
        return MuonConfig(**asdict(adam)) if self.optimizer_name == "muon" else adam

    @property
    def observation_delta_indices(self) -> list[int] | None:  # type: ignore[override]
        # Asked for a history of one, LeRobot would decode every image twice.
        return super().observation_delta_indices if self.n_obs_steps > 1 else None
