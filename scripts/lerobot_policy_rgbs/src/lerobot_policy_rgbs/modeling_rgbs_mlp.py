"""BC-MLP: Diffusion Policy's encoder, then a perceptron that gives the actions in one pass."""

from collections import deque
from itertools import pairwise
from typing import Any

import torch
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionRgbEncoder
from lerobot.utils.constants import ACTION, OBS_ENV_STATE, OBS_STATE
from torch import Tensor, nn

from .configuration_rgbs_mlp import RgbsMlpConfig
from .encoder import adapt, encode
from .fusion import Batch, Fusion, Statistics, extra_width
from .offsets import from_offsets, to_offsets
from .policy import RgbsPolicy, squared_or_huber

ENCODER_SETTINGS = (
    "input_features",
    "device",
    "vision_backbone",
    "pretrained_backbone_weights",
    "crop_shape",
    "crop_is_random",
    "spatial_softmax_num_keypoints",
)


class RgbsMlp(nn.Module):
    def __init__(self, config: RgbsMlpConfig, repo: str | None, statistics: Statistics | None) -> None:
        super().__init__()
        self.chunk_size = config.chunk_size
        self.rgb_encoder = DiffusionRgbEncoder(DiffusionConfig(**{k: getattr(config, k) for k in ENCODER_SETTINGS}))
        visual = self.rgb_encoder.feature_dim
        self.fusion = Fusion(config, adapt(self.rgb_encoder, config, repo), visual, statistics)
        vectors = config.length(OBS_STATE) + extra_width(config) + config.length(OBS_ENV_STATE)
        widths = [config.n_obs_steps * (vectors + len(config.image_features) * visual), *config.hidden_dims]
        self.hidden = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in pairwise(widths))
        self.action_head = nn.Linear(widths[-1], config.chunk_size * config.length(ACTION))

    def forward(self, window: Batch) -> tuple[Tensor, Tensor]:
        """`[batch, chunk_size, joints]` from the present on, and the fusion's loss."""
        x, fusion_loss = encode([self.rgb_encoder], self.fusion, window)
        for layer in self.hidden:
            x = layer(x).relu()
        return self.action_head(x).unflatten(1, (self.chunk_size, -1)), fusion_loss


class RgbsMlpPolicy(RgbsPolicy):
    config_class = RgbsMlpConfig
    name = "rgbs_mlp"
    config: RgbsMlpConfig

    def build(self, repo: str | None, statistics: Statistics | None) -> None:
        self.model = RgbsMlp(self.config, repo, statistics)

    def get_optim_params(self) -> list[dict[str, Any]]:
        return self.parameter_groups(self.config.optimizer_lr * self.config.backbone_lr_scale)

    def reset(self) -> None:
        self._history: deque[Batch] = deque(maxlen=self.config.n_obs_steps)
        self._action_queue: deque[Tensor] = deque()

    @torch.no_grad()
    def predict_action_chunk(self, batch: Batch, **_: Any) -> Tensor:
        return self._plan(self.window(batch))

    def _plan(self, window: Batch) -> Tensor:
        return from_offsets(self.model(window)[0], window[OBS_STATE][:, -1], self.config.relative_joints)

    @torch.no_grad()
    def select_action(self, batch: Batch, **_: Any) -> Tensor:
        # The first observation fills the history.
        self._history.extend([self.window(batch)] * (1 if self._history else self.config.n_obs_steps))
        if not self._action_queue:
            window = {key: torch.cat([past[key] for past in self._history], dim=1) for key in self._history[0]}
            self._action_queue.extend(self._plan(window)[:, : self.config.n_action_steps].unbind(1))
        return self._action_queue.popleft()

    def forward(self, batch: Batch) -> tuple[Tensor, None]:
        window = self.window(batch)
        rows, fusion_loss = self.model(window)
        target = to_offsets(batch[ACTION].view_as(rows), window[OBS_STATE][:, -1], self.config.relative_joints)
        # Padded rows repeat an episode's last action, and so teach the plan to come to rest.
        error = squared_or_huber(rows, target, self.config.huber_delta)
        return self.weighted_mean(error, None) + fusion_loss, None
