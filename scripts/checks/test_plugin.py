"""The LeRobot plugin against stock LeRobot, the paper's formula and the `rgbs` binary in RGBS_BIN."""

import json
import math
import os
import subprocess
import sys
from copy import deepcopy
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from lerobot.configs import FeatureType, PolicyFeature
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy
from lerobot.policies.factory import make_pre_post_processors
from safetensors.torch import load_file

from lerobot_policy_rgbs import RgbsDiffusionConfig, RgbsDiffusionPolicy, draw_saliency
from lerobot_policy_rgbs.cpu_layers import use_cpu_layers
from lerobot_policy_rgbs.muon import Muon, orthogonalise
from lerobot_policy_rgbs.train import KeptSamples

ROOT = Path(__file__).resolve().parents[2]
CAMERAS = ["left", "right"]
HEIGHT, WIDTH = 40, 56
STEM = "diffusion.rgb_encoder.backbone.0.weight"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def small_config(**changes):
    inputs = {
        "observation.state": PolicyFeature(FeatureType.STATE, (22,)),
        "observation.touch": PolicyFeature(FeatureType.STATE, (44,)),
    }
    for camera in CAMERAS:
        inputs[f"observation.images.{camera}"] = PolicyFeature(FeatureType.VISUAL, (3, HEIGHT, WIDTH))
        inputs[f"observation.blobs.{camera}"] = PolicyFeature(FeatureType.STATE, (176,))
    settings = dict(
        input_features=inputs,
        output_features={"action": PolicyFeature(FeatureType.ACTION, (22,))},
        device="cpu",
        n_obs_steps=2,
        horizon=8,
        n_action_steps=4,
        down_dims=(16, 32),
        noise_scheduler_type="DDIM",
        num_inference_steps=2,
        backbone_weights_repo=None,
    )
    return RgbsDiffusionConfig(**settings | changes)


def random_blobs(*shape, sigma=3.0):
    """A third of the nodes are dropped, and so all zeros."""
    blobs = torch.rand(*shape, 44, 4) * torch.tensor([WIDTH, HEIGHT, 1, sigma]) + torch.tensor([-0.5, -0.5, 0, 1])
    return (blobs * (torch.rand(*shape, 44, 1) > 1 / 3)).flatten(-2)


def observations(*shape):
    batch = {"observation.state": torch.rand(*shape, 22), "observation.touch": torch.rand(*shape, 44)}
    for camera in CAMERAS:
        batch[f"observation.images.{camera}"] = torch.rand(*shape, 3, HEIGHT, WIDTH)
        batch[f"observation.blobs.{camera}"] = random_blobs(*shape)
    return batch


def feeling_policy(**changes):
    """A policy whose fourth channel counts, as after training."""
    policy = RgbsDiffusionPolicy(small_config(backbone_stages=1, **changes)).eval()
    policy.state_dict()[STEM][:, 3].normal_(std=0.1)
    return policy


def run(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"fusion": "vision_only", "prediction_type": "sample", "do_mask_loss_for_padding": True},
        {"use_separate_rgb_encoder_per_camera": True, "resize_shape": (48, 48), "crop_ratio": 0.9},
    ],
)
def test_a_fresh_policy_acts_and_learns_as_stock_lerobot_does(changes):
    config = small_config(**changes)
    ours = RgbsDiffusionPolicy(config).eval()
    stock_settings = {field.name: getattr(config, field.name) for field in fields(DiffusionConfig) if field.init}
    stock = DiffusionPolicy(DiffusionConfig(**stock_settings)).eval()
    stock.load_state_dict({k: v[:, :3] if k.endswith("backbone.0.weight") else v for k, v in ours.state_dict().items()})
    batch, noise = observations(3, 2), torch.randn(3, 8, 22)
    expected = stock.predict_action_chunk(batch, noise=noise)
    torch.testing.assert_close(ours.predict_action_chunk(batch, noise=noise), expected, rtol=0, atol=1e-4)

    batch |= {"action": torch.rand(3, 8, 22), "action_is_pad": torch.rand(3, 8) > 0.7}
    losses = []
    for policy in (ours, stock):
        torch.manual_seed(1)
        losses.append(policy(batch)[0])
    torch.testing.assert_close(*losses)


def test_the_backbone_starts_from_imagenet_and_a_checkpoint_loads_without_it(tmp_path, monkeypatch):
    repo = RgbsDiffusionConfig.backbone_weights_repo
    policy = RgbsDiffusionPolicy(small_config(backbone_weights_repo=repo, backbone_stages=2))
    ours, imagenet = policy.state_dict(), load_file(hf_hub_download(repo, "model.safetensors"))
    assert torch.equal(ours[STEM], torch.cat([imagenet["conv1.weight"], torch.zeros(64, 1, 7, 7)], dim=1))
    assert torch.equal(ours["diffusion.rgb_encoder.backbone.5.1.bn2.running_var"], imagenet["layer2.1.bn2.running_var"])
    assert not any(".backbone.6." in name for name in ours)

    policy.save_pretrained(tmp_path)
    monkeypatch.delattr("lerobot_policy_rgbs.backbone.hf_hub_download")
    torch.testing.assert_close(RgbsDiffusionPolicy.from_pretrained(tmp_path, strict=True).state_dict(), ours)


@pytest.mark.parametrize("sigma", [0.0, 0.6, 30.0])
def test_the_map_is_the_papers_formula(sigma):
    blobs = random_blobs(5, sigma=sigma)
    blobs[0] = 0
    u, v, amplitude, width = blobs.double().view(5, 44, 4, 1, 1).unbind(2)
    squared = (torch.arange(WIDTH) - u) ** 2 + (torch.arange(HEIGHT)[:, None] - v) ** 2
    dense = (amplitude * torch.exp(-squared / (2 * width**2))).nan_to_num().amax(1)
    assert (draw_saliency(blobs, HEIGHT, WIDTH) - dense).abs().max() < 2e-5
    assert not draw_saliency(blobs[0], HEIGHT, WIDTH).any()


def test_a_random_crop_moves_rgb_and_saliency_together():
    policy = feeling_policy(crop_shape=(34, 34)).train()
    batch = observations(1, 2) | {"action": torch.rand(1, 8, 22), "action_is_pad": torch.zeros(1, 8, dtype=torch.bool)}
    for camera in CAMERAS:
        saliency = draw_saliency(batch[f"observation.blobs.{camera}"], HEIGHT, WIDTH)
        batch[f"observation.images.{camera}"][:, :, 0] = saliency
    seen = []
    policy.diffusion.rgb_encoder.backbone.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    policy(batch)
    policy(batch)
    assert not torch.equal(*seen)
    assert all(torch.equal(images[:, 0], images[:, 3]) for images in seen)


@pytest.mark.parametrize("history", [1, 2])
def test_select_action_follows_the_chunk_and_feels_unnormalised_touch(history):
    policy = feeling_policy(n_obs_steps=history)
    observation, noise = observations(), torch.randn(1, 8, 22)
    vectors = [key for key in observation if "images" not in key]
    stats = {k: {"min": torch.zeros_like(observation[k]), "max": torch.ones_like(observation[k])} for k in vectors}
    batch = make_pre_post_processors(policy.config, dataset_stats=stats)[0](observation)
    assert [key for key in vectors if not torch.equal(batch[key].flatten(), observation[key])] == ["observation.state"]

    window = {key: batch[key].expand(1, history, *value.shape) for key, value in observation.items()}
    chunk = policy.predict_action_chunk(window, noise=noise)
    numb = window | {"observation.blobs.left": torch.zeros(1, history, 176)}
    assert (policy.predict_action_chunk(numb, noise=noise) - chunk).abs().max() > 1e-3
    steps = [policy.select_action(dict(batch), noise=noise) for _ in range(4)]
    torch.testing.assert_close(torch.stack(steps, dim=1), chunk, rtol=0, atol=1e-4)


def test_muon_steps_as_pytorchs_does():
    ours, theirs = (torch.nn.Parameter(torch.zeros(24, 40)) for _ in range(2))
    optimisers = [
        Muon([ours], lr=0.01, betas=(0.9, 0.99), weight_decay=0.1),
        torch.optim.Muon([theirs], lr=0.01, momentum=0.9, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    ]
    for gradient in torch.randn(5, 24, 40):
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimiser in optimisers:
            optimiser.step()
    # PyTorch's iterates in bfloat16.
    assert (ours - theirs).norm() < 0.03 * theirs.norm()


@pytest.mark.parametrize("rank", [3, 64])
def test_a_wide_matrix_is_orthogonalised_as_by_the_plain_iteration_in_doubles(rank, monkeypatch):
    matrix = torch.randn(64, rank) * torch.logspace(0, -4, rank) @ torch.randn(rank, 576)
    ours = orthogonalise(matrix)
    monkeypatch.setattr("lerobot_policy_rgbs.muon.WIDE", math.inf)
    assert (ours - orthogonalise(matrix.double())).norm() < 0.005 * ours.norm()


@pytest.mark.parametrize("stages", [1, 2])
def test_the_cpu_layers_give_pytorchs_loss_and_gradients(stages):
    # The first stage's maps are 8 by 12, which Winograd's method takes, and the second's are not.
    plain = RgbsDiffusionPolicy(small_config(backbone_stages=stages, crop_shape=(32, 48)))
    fast = deepcopy(plain)
    use_cpu_layers(fast)
    batch = observations(3, 2) | {"action": torch.rand(3, 8, 22), "action_is_pad": torch.rand(3, 8) > 0.7}
    results = []
    for policy in (plain, fast):
        torch.manual_seed(1)
        loss = policy(batch)[0]
        results.append([loss, *torch.autograd.grad(loss, list(policy.parameters()))])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)
    assert not torch.equal(results[0][1], results[1][1])


def test_kept_samples_are_decoded_once_within_a_limit_and_lose_nothing(monkeypatch):
    levels, decoded = torch.arange(256) / 255, []
    monkeypatch.setattr("lerobot_policy_rgbs.train.MAX_KEPT_BYTES", 2 * 256)

    def decode(indices):
        decoded.extend(indices)
        return [{"image": levels.roll(index), "task": "push"} for index in indices]

    samples = KeptSamples(decode, ["image"])
    for indices in ([4, 5, 6], [6, 5, 7, 4]):
        for index, sample in zip(indices, samples(indices), strict=True):
            assert torch.equal(sample["image"] / 255, levels.roll(index))
    assert decoded == [4, 5, 6, 6, 7]


@pytest.mark.parametrize(
    "changes", [{"fusion": "early"}, {"backbone_stages": 5}, {"noise_draws": 0}, {"optimizer_name": "sgd"}]
)
def test_a_bad_setting_is_named(changes):
    ((key, value),) = changes.items()
    with pytest.raises(ValueError, match=f"`{key}` is {value!r}, expected"):
        small_config(**changes)


def test_a_dataset_without_blobs_is_refused():
    config = small_config()
    del config.input_features["observation.blobs.right"]
    with pytest.raises(ValueError, match="needs `observation.blobs.right`.*vision_only"):
        RgbsDiffusionPolicy(config)


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_map_equals_that_of_rgbs(camera, tmp_path):
    joints = [0, -0.28, -0.59, 0, 0.87, 0] + [0.2] * 16
    forces = (torch.rand(44) * 6 - 1).tolist()
    report = run(
        *(os.environ["RGBS_BIN"], "saliency", "--rig", ROOT / "config/rig.toml", "--camera", camera, "--json"),
        *(f"--{name}={','.join(map(str, values))}" for name, values in [("joints", joints), ("forces", forces)]),
        *("--output", tmp_path / "map.npy"),
    )
    blobs = torch.zeros(44, 4)
    for blob in json.loads(report)["blobs"]:
        blobs[blob["node"]] = torch.tensor([blob[key] for key in ("u", "v", "amplitude", "sigma")])
    expected = np.load(tmp_path / "map.npy")
    assert expected.max() > 0.1
    assert np.abs(draw_saliency(blobs.flatten(), *expected.shape).numpy() - expected).max() < 1e-4


def test_the_demo_script_trains_resumes_and_installs(tmp_path):
    work, out = tmp_path / "work", tmp_path / "policy"
    script = (sys.executable, ROOT / "scripts/train_demo.py", "--work", work, "--out", out, "--episodes", 1)
    run(*script, "--steps", 2, "--batch_size=2", "--ema.type=constant")
    assert "--resume=true" in run(*script, "--steps", 4)

    saved = sorted(work.glob("train/checkpoints/0*/pretrained_model*"))
    assert [int(folder.parent.name) for folder in saved] == [2, 2, 4, 4]
    for folder in [*saved, out]:
        assert (folder / "rgbs.json").read_bytes() == (work / "dataset/meta/rgbs.json").read_bytes()
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in out.iterdir())

    first, resumed = (RgbsDiffusionPolicy.from_pretrained(folder, strict=True) for folder in (saved[0], out))
    assert not torch.equal(first.state_dict()[STEM], resumed.state_dict()[STEM])
    steps = json.loads((out / "policy_preprocessor.json").read_text())["steps"]
    (normalizer,) = (step["config"] for step in steps if step["registry_name"] == "normalizer_processor")
    assert not any("blobs" in key or "touch" in key for key in normalizer["normalize_observation_keys"])
