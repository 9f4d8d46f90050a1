#!/usr/bin/env python3
"""Goes from nothing to the demo's policy: record scripted episodes, export, train, install.

Run it again to resume: each finished stage is kept in the work folder. RGBS_BIN names an `rgbs` that is
already built. Options that this script does not know go to `lerobot-train`, after the recipe's own.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Evaluation uses lower seeds, so it never meets a training episode.
FIRST_SEED = 1_000_000
# The policy is committed, and built into the binary.
MAX_POLICY_BYTES = 10_000_000

# docs/training.md gives the reason for each.
RECIPE = {
    "steps": 15_000,
    "save_freq": 1000,
    "log_freq": 100,
    "batch_size": 16,
    "num_workers": 0,
    "trackio.enable": "false",
    "policy.type": "rgbs_diffusion",
    "policy.n_obs_steps": 1,
    "policy.horizon": 16,
    "policy.n_action_steps": 8,
    "policy.drop_n_last_frames": 0,
    "policy.backbone_stages": 1,
    "policy.down_dims": "[64,128]",
    "policy.kernel_size": 3,
    "policy.diffusion_step_embed_dim": 32,
    "policy.prediction_type": "sample",
    "policy.noise_scheduler_type": "DDIM",
    "policy.num_inference_steps": 10,
    "policy.noise_draws": 2,
    "policy.huber_delta": 0.02,
    "policy.arm_loss_weight": 3,
    "policy.optimizer_name": "muon",
    "policy.optimizer_lr": 2e-3,
    "policy.optimizer_betas": "[0.9,0.99]",
    "policy.optimizer_weight_decay": 0.01,
    "policy.backbone_lr_scale": 5,
    "policy.scheduler_warmup_steps": 100,
}
ENVIRONMENT = {
    # Threads that spin while they wait starve each other on a busy machine.
    "OMP_WAIT_POLICY": "passive",
    # glibc would otherwise map and zero every activation afresh on each step.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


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


def train(dataset: Path, output: Path, options: list[str]) -> Path:
    """Starts or resumes, and returns the last checkpoint's policy folder."""
    last = output / "checkpoints/last/pretrained_model"
    if last.exists():
        settings = ["--resume=true", f"--config_path={last / 'train_config.json'}"]
    else:
        set_aside(output)
        settings = [f"--{key}={value}" for key, value in RECIPE.items()]
    places = ["--dataset.repo_id=rgbs/demo", f"--dataset.root={dataset}", f"--output_dir={output}"]
    run(sys.executable, "-m", "lerobot.scripts.lerobot_train", *settings, *places, *options)
    return last


def install(checkpoint: Path, destination: Path) -> None:
    """Copies what inference reads. The run's settings stay behind, as they hold this machine's paths."""
    names = ["model.safetensors", "rgbs.json", *(path.name for path in checkpoint.glob("policy_*processor*"))]
    files = {name: (checkpoint / name).read_bytes() for name in names}
    config = json.loads((checkpoint / "config.json").read_text()) | {"pretrained_path": None}
    files["config.json"] = (json.dumps(config, indent=4) + "\n").encode()
    size = sum(map(len, files.values()))
    if size > MAX_POLICY_BYTES:
        sys.exit(f"{checkpoint} holds {size:,} bytes, expected at most {MAX_POLICY_BYTES:,}: train a smaller network")
    destination.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (destination / name).write_bytes(content)
    print(f"Installed {size:,} bytes in {destination}. Build rgbs again to use them.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--work", type=Path, default=ROOT / "runs/demo", help="work folder (runs/demo)")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "crates/rgbs/demo-policy", help="policy folder (crates/rgbs/demo-policy)"
    )
    parser.add_argument("--episodes", type=int, default=400, help="episodes to record, if none are yet (400)")
    parser.add_argument("--steps", type=int, help=f"training steps ({RECIPE['steps']}, or the resumed run's)")
    parser.add_argument("--save-every", type=int, help=f"steps between checkpoints ({RECIPE['save_freq']})")
    args, options = parser.parse_known_args()
    options += [f"--{key}={n}" for key, n in [("steps", args.steps), ("save_freq", args.save_every)] if n is not None]

    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    recording, dataset = work / "recording", work / "dataset"
    if not dataset.exists():
        produce(recording, "demo", "--fast", "--expert", "--episodes", args.episodes, "--seed", FIRST_SEED, "--record")
        produce(dataset, "export", recording, "--out")
    install(train(dataset, work / "train", options), args.out)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command to resume.")
