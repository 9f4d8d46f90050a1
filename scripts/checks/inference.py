"""Runs `rgbs policy`, and compares its actions with PyTorch's."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from random_policy import RandomPolicy, Tensors
from safetensors.torch import load_file, save_file
from torch import Tensor

import lerobot_policy_rgbs  # noqa: F401

TOLERANCE = 1e-4
SMALL = dict(horizon=16, n_action_steps=8, down_dims=(32, 64), use_separate_rgb_encoder_per_camera=False)
DDIM = dict(noise_scheduler_type="DDIM", num_inference_steps=10)


def rgbs(*words: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([os.environ["RGBS_BIN"], "policy", *map(str, words)], capture_output=True, text=True)


def report(*words: object) -> Any:
    result = rgbs(*words, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_refused(result: subprocess.CompletedProcess[str], *words: str) -> None:
    """Long messages are wrapped behind a bar."""
    message = "".join(result.stderr.replace("│", "").replace("|", "").split())
    assert result.returncode in (1, 2) and all("".join(word.split()) in message for word in words), result.stderr


def infer(folder: Path, inputs: Tensors, *options: object) -> Tensor:
    save_file(inputs, folder / "in")
    report("infer", folder, "--input", folder / "in", "--output", folder / "out", *options)
    # The tensor maps the file, which the next call overwrites.
    return load_file(folder / "out")["action"].clone()


def assert_equal_actions(ours: Tensor, theirs: Tensor) -> None:
    assert ours.shape == theirs.shape
    error = (ours - theirs).abs().max().item()
    print(f"largest error {error:.1e}")
    assert error < TOLERANCE


def check(model: RandomPolicy, folder: Path) -> tuple[Tensors, Tensor]:
    inputs = model.inputs()
    expected = model.actions(inputs)
    assert_equal_actions(infer(model.save(folder), inputs), expected)
    return inputs, expected
