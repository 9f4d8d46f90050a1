"""LeRobot's ACT, on our backbone and with a fusion between its image tokens and its transformer."""

from typing import Any

import torch
from lerobot.policies.act.modeling_act import ACT, ACTPolicy, ACTTemporalEnsembler
from lerobot.utils.constants import ACTION, OBS_ENV_STATE, OBS_IMAGES, OBS_STATE
from torch import Tensor, nn
from torchvision import models, transforms  # type: ignore[import-untyped]

from .backbone import Backbone
from .configuration_rgbs_act import RgbsActConfig
from .fusion import Batch, Fusion, Statistics, extra_width
from .offsets import from_offsets, to_offsets
from .policy import RgbsPolicy
from .settings import TOUCH


class RgbsAct(ACT):
    config: RgbsActConfig

    def __init__(self, config: RgbsActConfig, repo: str | None, statistics: Statistics | None) -> None:
        super().__init__(config)
        resnet = self.backbone if config.freeze_batch_norm else models.get_model(config.vision_backbone)
        self.backbone: Backbone = Backbone(resnet, config, repo)
        channels, *size = self.backbone.map_shape
        patch = config.patch_size
        config.require("patch_size", not any(side % patch for side in size), f"a divisor of the map's sides, {size}")
        self.encoder_img_feat_input_proj = nn.Conv2d(channels, config.dim_model, patch, stride=patch)
        self.fusion = Fusion(config, self.backbone, config.dim_model, statistics)
        if extra_width(config):
            self.encoder_extra_input_proj = nn.Linear(extra_width(config), config.dim_model)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:  # type: ignore[override]
        """`[batch, chunk_size, joints]`, the latent's divergence, and the fusion's loss."""
        state, images = batch[OBS_STATE], batch[OBS_IMAGES]
        count, cameras = images.shape[:2]
        latent, divergence = self._latent(batch)

        view = self.fusion.view(self.backbone, self._crop(images.flatten(0, 1)))
        patches = self.encoder_img_feat_input_proj(view.maps)
        fused = self.fusion(patches.permute(0, 2, 3, 1).reshape(count, -1, patches.shape[1]), [view], batch.get(TOUCH))

        vectors = [self.encoder_latent_input_proj(latent), self.encoder_robot_state_input_proj(state)]
        if self.config.env_state_feature:
            vectors.append(self.encoder_env_state_input_proj(batch[OBS_ENV_STATE]))
        tokens = [torch.stack(vectors), fused.features.transpose(0, 1)]
        grid = self.encoder_cam_feat_pos_embed(patches)[0].flatten(1).T
        positions = [self.encoder_1d_feature_pos_embed.weight, *[grid] * cameras]
        if fused.extra.shape[1]:
            tokens.append(self.encoder_extra_input_proj(fused.extra)[None])
            positions.append(torch.zeros_like(grid[:1]))

        position, queries = torch.cat(positions)[:, None], self.decoder_pos_embed.weight[:, None]
        memory = self.encoder(torch.cat(tokens), pos_embed=position)
        rows = self.decoder(torch.zeros_like(queries).expand(-1, count, -1), memory, queries, position)
        return self.action_head(rows.transpose(0, 1)), divergence, fused.loss

    def _crop(self, images: Tensor) -> Tensor:
        if self.config.crop_shape:
            crop = transforms.RandomCrop if self.training and self.config.crop_is_random else transforms.CenterCrop
            images = crop(self.config.crop_shape)(images)
        return images

    def _latent(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """In training, a draw that encodes the actions, and its divergence from a unit normal. Otherwise zeros."""
        state = batch[OBS_STATE]
        if not (self.config.use_vae and self.training):
            return state.new_zeros(len(state), self.config.latent_dim), state.new_zeros(())
        tokens = [
            self.vae_encoder_cls_embed.weight.expand(1, len(state), -1),
            self.vae_encoder_robot_state_input_proj(state)[None],
            self.vae_encoder_action_input_proj(batch[ACTION]).transpose(0, 1),
        ]
        padded = nn.functional.pad(batch["action_is_pad"], (2, 0))
        summary = self.vae_encoder(torch.cat(tokens), self.get_buffer("vae_encoder_pos_enc").transpose(0, 1), padded)[0]
        mean, log_variance = self.vae_encoder_latent_output_proj(summary).chunk(2, dim=1)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        return mean + (log_variance / 2).exp() * torch.randn_like(mean), divergence


class RgbsActPolicy(RgbsPolicy, ACTPolicy):
    """`select_action` is LeRobot's, with its queue or its temporal ensembling."""

    config_class = RgbsActConfig
    name = "rgbs_act"
    config: RgbsActConfig

    def build(self, repo: str | None, statistics: Statistics | None) -> None:
        self.model = RgbsAct(self.config, repo, statistics)
        if self.config.temporal_ensemble_coeff is not None:
            self.temporal_ensembler = ACTTemporalEnsembler(self.config.temporal_ensemble_coeff, self.config.chunk_size)

    def get_optim_params(self) -> list[dict[str, Any]]:
        return self.parameter_groups(self.config.optimizer_lr_backbone)

    @torch.no_grad()
    def predict_action_chunk(self, batch: Batch, **_: Any) -> Tensor:
        observation = self._observation(batch)
        return from_offsets(self.eval().model(observation)[0], observation[OBS_STATE], self.config.relative_joints)

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        """The masked L1 loss and the divergence. With the default settings it is LeRobot's."""
        batch = batch | self._observation(batch)
        batch[ACTION] = to_offsets(batch[ACTION], batch[OBS_STATE], self.config.relative_joints)
        rows, divergence, fusion_loss = self.model(batch)
        error = self.weighted_mean((rows - batch[ACTION]).abs(), batch["action_is_pad"])
        loss = error + self.config.kl_weight * divergence + fusion_loss
        return loss, {"l1_loss": error.item(), "kld_loss": divergence.item()}

    def _observation(self, batch: Batch) -> Batch:
        return {key: value.squeeze(1) for key, value in self.window(batch).items()}
