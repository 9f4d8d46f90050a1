#!/usr/bin/env python3
"""Goes from nothing to the demo's policy: record scripted episodes, export, train, install.

Run it again to resume: each finished stage is kept in the work folder. RGBS_BIN names an `rgbs` that is
already built. Options that this script does not know go to `lerobot-train`, after the recipe's own.
"""

import argparse
import json
import sys
from pathlib import Path

from training import COMMON, ROOT, demonstrations, recipe, run_script, train

# The policy is committed, and built into the binary.
MAX_POLICY_BYTES = 10_000_000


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
    parser.add_argument("--episodes", type=int, default=200, help="episodes to record, if none are yet (200)")
    parser.add_argument("--steps", type=int, help=f"training steps ({COMMON['steps']}, or the resumed run's)")
    parser.add_argument("--save-every", type=int, help=f"steps between checkpoints ({COMMON['save_freq']})")
    args, options = parser.parse_known_args()
    options += [f"--{key}={n}" for key, n in [("steps", args.steps), ("save_freq", args.save_every)] if n is not None]

    work = args.work.resolve()
    dataset = demonstrations(work, "pick-and-place", args.episodes)
    install(train(dataset, work / "train", recipe(), options), args.out)


if __name__ == "__main__":
    run_script(main)
