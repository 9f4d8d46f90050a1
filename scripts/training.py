"""Resumable steps from a simulated task to a small policy, for any head and fusion.

    dataset = demonstrations(work / "cube-push", "cube-push", episodes=200)
    checkpoint = train(dataset, work / "cube-push/act-film", recipe("act", "film"))

Each step keeps what it has finished, so calling it again costs little. RGBS_BIN names an `rgbs` that is already built.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

type Settings = dict[str, str | int | float]

ROOT = Path(__file__).resolve().parents[1]
# Evaluation uses lower seeds, so it never meets a training episode.
FIRST_SEED = 1_000_000

# docs/training.md gives the reason for each. All heads get the same samples, backbone and optimiser.
COMMON: Settings = {
    "steps": 2400,
    "save_freq": 800,
    "log_freq": 100,
    "batch_size": 16,
    "num_workers": 0,
    "trackio.enable": "false",
    "policy.n_obs_steps": 1,
    "policy.backbone_stages": 1,
    "policy.relative_joints": 6,
    "policy.arm_loss_weight": 3,
    "policy.optimizer_name": "muon",
    "policy.optimizer_lr": 2e-3,
    "policy.optimizer_betas": "[0.9,0.99]",
    "policy.optimizer_weight_decay": 0.01,
    "policy.scheduler_name": "cosine",
    "policy.scheduler_warmup_steps": 100,
}
HEADS: dict[str, Settings] = {
    "diffusion": {
        "horizon": 16,
        "n_action_steps": 8,
        "drop_n_last_frames": 0,
        "down_dims": "[64,128]",
        "kernel_size": 3,
        "diffusion_step_embed_dim": 32,
        "prediction_type": "sample",
        "clip_sample_range": 2,
        "noise_scheduler_type": "DDIM",
        "num_inference_steps": 10,
        "noise_draws": 2,
        "keypoint_noise": 0.15,
        "huber_delta": 0.02,
        "backbone_lr_scale": 5,
    },
    "act": {
        "chunk_size": 16,
        "n_action_steps": 8,
        "patch_size": 4,
        "dim_model": 96,
        "n_heads": 4,
        "dim_feedforward": 256,
        "n_encoder_layers": 2,
        "n_vae_encoder_layers": 1,
        "latent_dim": 8,
        "pre_norm": "true",
        "dropout": 0,
        "freeze_batch_norm": "false",
        "optimizer_lr_backbone": 1e-2,
    },
    "mlp": {
        "chunk_size": 16,
        "hidden_dims": "[256,256,256]",
        "keypoint_noise": 0.15,
        "huber_delta": 0.02,
        "backbone_lr_scale": 5,
    },
}
ENVIRONMENT = {
    # Threads that spin while they wait starve each other on a busy machine.
    "OMP_WAIT_POLICY": "passive",
    # glibc would otherwise map and zero every activation afresh on each step.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


def recipe(head: str = "diffusion", fusion: str = "rgbs") -> Settings:
    """`lerobot-train`'s options for a policy that one core can train, on images of 64 by 64."""
    policy: Settings = {"type": f"rgbs_{head}", "fusion": fusion, **HEADS[head]}
    return COMMON | {f"policy.{key}": value for key, value in policy.items()}


def paper_recipe(head: str, fusion: str) -> Settings:
    """The plugin's defaults are the paper's. It needs a GPU, and images of 224 by 224."""
    budget: Settings = {"steps": 120_000, "batch_size": 64, "save_freq": 10_000, "trackio.enable": "false"}
    return budget | {"policy.type": f"rgbs_{head}", "policy.fusion": fusion}


def run_script(main: Callable[[], None]) -> None:
    try:
        main()
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to resume.")


def run(*command: str | Path | int) -> None:
    words = [str(word) for word in command]
    print("+", shlex.join(words), flush=True)
    subprocess.run(words, check=True, env=ENVIRONMENT | os.environ)


def rgbs(*arguments: str | Path | int) -> None:
    if binary := os.environ.get("RGBS_BIN"):
        run(binary, *arguments)
    else:
        run("cargo", "run", "--release", "--manifest-path", ROOT / "Cargo.toml", "--bin", "rgbs", "--", *arguments)


def set_aside(folder: Path) -> None:
    """Moves what an interrupted stage left out of the way."""
    if folder.exists():
        shutil.move(folder, tempfile.mkdtemp(prefix="unfinished-", dir=folder.parent))


def produce(folder: Path, *arguments: str | int | Path) -> None:
    """Has `rgbs` write a folder, which gets its name only when it is whole."""
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        set_aside(partial)
        rgbs(*arguments, partial)
        partial.rename(folder)


def demonstrations(work: Path, task: str, episodes: int, image_size: int = 64) -> Path:
    """Records scripted episodes in `work` and exports them, unless that is done. Returns the dataset."""
    work.mkdir(parents=True, exist_ok=True)
    recording, dataset = work / "recording", work / "dataset"
    if not dataset.exists():
        demo = ("demo", "--task", task, "--fast", "--expert", "--image-size", image_size)
        produce(recording, *demo, "--episodes", episodes, "--seed", FIRST_SEED, "--record")
        produce(dataset, "export", recording, "--out")
    return dataset


def train(dataset: Path, output: Path, settings: Settings, options: Sequence[str] = ()) -> Path:
    """Starts with `settings`, or resumes with the run's own, and returns the last checkpoint's policy folder.

    `options` go to `lerobot-train` either way, and override both.
    """
    last = output / "checkpoints/last/pretrained_model"
    if last.exists():
        saved = last / "train_config.json"
        if not options and int(last.resolve().parent.name) >= json.loads(saved.read_text())["steps"]:
            return last
        start = ["--resume=true", f"--config_path={saved}"]
    else:
        set_aside(output)
        start = [f"--{key}={value}" for key, value in settings.items()]
    places = ["--dataset.repo_id=rgbs/demo", f"--dataset.root={dataset}", f"--output_dir={output}"]
    run(sys.executable, "-m", "lerobot_policy_rgbs.train", *start, *places, *options)
    return last
