"""LeRobot's Diffusion Policy, conditioned on our encoder's vectors."""

from collections import deque
from dataclasses import replace
from typing import Any

import torch
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.diffusion.modeling_diffusion import DiffusionModel, DiffusionPolicy, DiffusionRgbEncoder
from lerobot.utils.constants import ACTION, OBS_ENV_STATE, OBS_IMAGES, OBS_STATE
from torch import Tensor

from .configuration_rgbs_diffusion import RgbsDiffusionConfig
from .encoder import adapt, encode
from .fusion import Batch, Fusion, Statistics, extra_width, with_saliency
from .offsets import from_offsets, to_offsets
from .policy import RgbsPolicy, squared_or_huber
from .settings import RAW_TOUCH, TOUCH


class RgbsDiffusionModel(DiffusionModel):
    config: RgbsDiffusionConfig

    def __init__(self, config: RgbsDiffusionConfig, repo: str | None, statistics: Statistics | None) -> None:
        # LeRobot sizes the U-Net's conditioning by the features, so the fusion's vector poses as an environment state.
        wider = PolicyFeature(FeatureType.ENV, (config.length(OBS_ENV_STATE) + extra_width(config),))
        super().__init__(replace(config, input_features=(config.input_features or {}) | {OBS_ENV_STATE: wider}))
        self.config = config
        self.encoders = [module for module in self.modules() if isinstance(module, DiffusionRgbEncoder)]
        backbones = [adapt(encoder, config, repo) for encoder in self.encoders]
        self.fusion = Fusion(config, backbones[0], self.encoders[0].feature_dim, statistics)

    def _prepare_global_conditioning(self, batch: Batch) -> Tensor:
        return encode(self.encoders, self.fusion, batch)[0]

    def generate_actions(self, batch: Batch, noise: Tensor | None = None) -> Tensor:
        return from_offsets(
            super().generate_actions(batch, noise), batch[OBS_STATE][:, -1], self.config.relative_joints
        )


class RgbsDiffusionPolicy(RgbsPolicy, DiffusionPolicy):
    config_class = RgbsDiffusionConfig
    name = "rgbs_diffusion"
    config: RgbsDiffusionConfig
    diffusion: RgbsDiffusionModel

    def build(self, repo: str | None, statistics: Statistics | None) -> None:
        self.diffusion = RgbsDiffusionModel(self.config, repo, statistics)

    def get_optim_params(self) -> list[dict[str, Any]]:  # type: ignore[override]
        return self.parameter_groups(self.config.optimizer_lr * self.config.backbone_lr_scale)

    def reset(self) -> None:
        super().reset()  # type: ignore[no-untyped-call]
        if self.config.fusion in RAW_TOUCH:
            self._queues[TOUCH] = deque(maxlen=self.config.n_obs_steps)

    def select_action(self, batch: Batch, *, noise: Tensor | None = None) -> Tensor:
        return super().select_action(with_saliency(self.config, batch), noise=noise)

    @torch.no_grad()
    def predict_action_chunk(self, batch: Batch, *, noise: Tensor | None = None) -> Tensor:
        # `select_action` calls this with its images already drawn on and stacked, and its history in the queues.
        if OBS_IMAGES in batch:
            return super().predict_action_chunk(batch, noise=noise)
        return self.diffusion.generate_actions(self.window(batch), noise=noise)

    def forward(self, batch: Batch) -> tuple[Tensor, None]:
        """The denoising loss. With the default settings it is LeRobot's."""
        config, model, window = self.config, self.diffusion, self.window(batch)
        condition, fusion_loss = encode(model.encoders, model.fusion, window)
        actions = to_offsets(batch[ACTION], window[OBS_STATE][:, -1], config.relative_joints, config.n_obs_steps - 1)
        condition, actions, padded = (
            tensor.repeat_interleave(config.noise_draws, dim=0)
            for tensor in (condition, actions, batch["action_is_pad"])
        )
        noise = torch.randn_like(actions)
        timesteps = torch.randint(config.num_train_timesteps, (len(actions),), device=actions.device)
        noised = model.noise_scheduler.add_noise(actions, noise, timesteps)  # type: ignore[arg-type]
        target = noise if config.prediction_type == "epsilon" else actions
        error = squared_or_huber(model.unet(noised, timesteps, condition), target, config.huber_delta)
        return self.weighted_mean(error, padded if config.do_mask_loss_for_padding else None) + fusion_loss, None
