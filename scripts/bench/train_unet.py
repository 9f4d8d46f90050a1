"""Briefly trains another U-Net behind the demo policy's frozen encoder, so that errors are measured on trained weights.

The default is the paper's U-Net. Run the same command again to resume. docs/speed.md has the method.
"""

import argparse
import copy
import json
import shutil
import time
from pathlib import Path
from typing import Any

import torch
from lerobot.datasets import LeRobotDataset
from lerobot.policies.factory import make_pre_post_processors
from lerobot.utils.constants import ACTION, OBS_IMAGES, OBS_STATE
from torch import Tensor
from torch.nn import functional

from lerobot_policy_rgbs.cpu_layers import use_cpu_layers
from lerobot_policy_rgbs.fusion import with_saliency
from lerobot_policy_rgbs.modeling_rgbs_diffusion import RgbsDiffusionPolicy

DEMO = Path(__file__).resolve().parents[2] / "crates/rgbs/demo-policy"
PAPER = dict(n_obs_steps=5, horizon=24, n_action_steps=16, kernel_size=5, diffusion_step_embed_dim=128)
PAPER |= dict(relative_joints=0, clip_sample_range=1)
PROGRESS = "progress.json"
WARM_UP_STEPS = 30
SAVE_PERIOD_S = 240
LOG_PERIOD_S = 30


@torch.no_grad()
def encode(demo: Any, dataset: Path, episodes: int) -> dict[str, Tensor]:
    """Each frame's conditioning, its normalised action and its episode."""
    before, _ = make_pre_post_processors(demo.config, pretrained_path=str(DEMO))
    frames: Any = LeRobotDataset("rgbs/demo", root=dataset, episodes=list(range(episodes)))
    parts = []
    for raw in torch.utils.data.DataLoader(frames, batch_size=16):
        batch = with_saliency(demo.config, before(raw))
        images = torch.stack([batch[key] for key in demo.config.image_features], dim=1)
        observation = {OBS_STATE: batch[OBS_STATE][:, None], OBS_IMAGES: images[:, None]}
        parts.append((demo.diffusion._prepare_global_conditioning(observation), batch[ACTION], raw["episode_index"]))
    return dict(zip(("condition", "action", "episode"), map(torch.cat, zip(*parts, strict=True)), strict=True))


def windows(data: dict[str, Tensor], config: Any, count: int) -> tuple[Tensor, Tensor]:
    """Random histories and their plans, padded with an episode's edge frame as LeRobot does."""
    episodes = data["episode"]
    now = torch.randint(len(episodes), (count, 1))
    first, end = (torch.searchsorted(episodes, episodes[now], right=right) for right in (False, True))
    rows = (now + torch.arange(config.horizon) - config.n_obs_steps + 1).clamp(first, end - 1)
    return data["condition"][rows[:, : config.n_obs_steps]].flatten(1), data["action"][rows]


def save(policy: Any, folder: Path, progress: dict[str, float]) -> None:
    draft = folder.with_name(f"{folder.name}.draft")
    shutil.copytree(DEMO, draft, dirs_exist_ok=True)
    policy.save_pretrained(draft)
    (draft / PROGRESS).write_text(json.dumps(progress))
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)


def train(policy: Any, data: dict[str, Tensor], args: argparse.Namespace, done: int) -> None:
    """Adam's moments are not saved, so a resumed run warms up again."""
    config, model = policy.config, policy.diffusion
    optimiser = torch.optim.Adam(model.unet.parameters(), args.rate, betas=(0.9, 0.99), fused=True)
    saved = logged = time.process_time()
    losses = []
    for step in range(done + 1, args.steps + 1):
        torch.manual_seed(step)
        share = min((step - done) / WARM_UP_STEPS, 1, 2 * (1 - (step - 1) / args.steps))
        optimiser.param_groups[0]["lr"] = args.rate * share
        condition, actions = windows(data, config, args.batch)
        noise, timesteps = torch.randn_like(actions), torch.randint(config.num_train_timesteps, (args.batch,))
        output = model.unet(model.noise_scheduler.add_noise(actions, noise, timesteps), timesteps, condition)
        loss = functional.mse_loss(output, noise if config.prediction_type == "epsilon" else actions)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        now, last = time.process_time(), step == args.steps
        if last or now - logged > LOG_PERIOD_S:
            mean, logged, losses = sum(losses) / len(losses), now, []
            print(f"step {step} of {args.steps}: loss {mean:.5f}, {now:.0f} CPU seconds", flush=True)
            if last or now - saved > SAVE_PERIOD_S:
                save(policy, args.out, {"step": step, "batch": args.batch, "loss": mean})
                saved = now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("dataset", type=Path, help="the dataset that scripts/train_demo.py exports")
    parser.add_argument("out", type=Path, help="the policy folder to write")
    parser.add_argument("--widths", type=int, nargs="+", default=[512, 1024, 2048], help="the U-Net's")
    parser.add_argument("--predict", choices=["sample", "epsilon"], default="sample", help="the U-Net's output")
    parser.add_argument("--episodes", type=int, default=100, help="demonstrations to train on")
    parser.add_argument("--steps", type=int, default=220, help="optimiser steps")
    parser.add_argument("--batch", type=int, default=10, help="samples in a step")
    parser.add_argument("--rate", type=float, default=2e-4, help="the highest learning rate")
    args = parser.parse_args()
    if args.out.exists() and not (args.out / PROGRESS).exists():
        parser.error(f"{args.out} exists and was not written by this script: name a new folder")
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    demo = RgbsDiffusionPolicy.from_pretrained(DEMO).eval()
    features = args.out.with_name(f"features-{args.episodes}.pt")
    if not features.exists():
        features.parent.mkdir(parents=True, exist_ok=True)
        torch.save(encode(demo, args.dataset, args.episodes), features)
    if args.out.exists():
        policy, done = RgbsDiffusionPolicy.from_pretrained(args.out), json.loads((args.out / PROGRESS).read_text())
    else:
        config = copy.deepcopy(demo.config)
        vars(config).update(PAPER, down_dims=tuple(args.widths), prediction_type=args.predict)
        policy, done = RgbsDiffusionPolicy(config, from_checkpoint=True), {"step": 0}
        policy.diffusion.rgb_encoder = demo.diffusion.rgb_encoder
    use_cpu_layers(policy.diffusion.unet)
    train(policy, torch.load(features), args, done["step"])


if __name__ == "__main__":
    main()
