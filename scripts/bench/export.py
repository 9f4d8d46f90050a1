"""Times `rgbs export` on few and on many episodes, beside LeRobot's own writer on the same frames.

Both write a v3.0 dataset with PNG images. A recording holds its PNGs already, and LeRobot makes them as it writes, so
the ratio that counts leaves the time for that out of LeRobot's. It exits with 1 if that ratio is under 2, if the time
per frame grows by half, or if memory does. The binary's path is in RGBS_BIN.
"""

import argparse
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

DISTINCT_EPISODES = 10
RUNS = 3
MIN_RATIO = 2.0
MAX_GROWTH = 1.5

type Episode = list[dict[str, Any]]


def rgbs(*arguments: str | int | Path) -> tuple[Any, float, float]:
    """Its report, seconds and peak MiB."""
    began = time.perf_counter()
    command = [os.environ["RGBS_BIN"], *map(str, arguments), "--json"]
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(errors.read().decode())
        return json.load(out), seconds, usage.ru_maxrss / 1024


def export(recordings: list[Path], count: int, work: Path) -> tuple[int, float, float]:
    """The frames in `count` episodes, the median seconds and the highest peak MiB. The last dataset stays."""
    folder, dataset, runs = work / f"recordings-{count}", work / f"dataset-{count}", []
    folder.mkdir()
    for number, recording in zip(range(count), itertools.cycle(recordings)):
        (folder / f"episode-{number:06}.mcap").symlink_to(recording.resolve())
    for _ in range(RUNS):
        shutil.rmtree(dataset, ignore_errors=True)
        runs.append(rgbs("export", folder, "--out", dataset, "--include-failures"))
    return runs[0][0]["frames"], sorted(run[1] for run in runs)[RUNS // 2], max(run[2] for run in runs)


def load(root: Path) -> tuple[dict[str, Any], list[Episode]]:
    """An exported dataset's features, and its frames as a robot would hand them to LeRobot."""
    import numpy as np
    from lerobot.datasets.lerobot_dataset import LeRobotDataset
    from lerobot.utils.constants import DEFAULT_FEATURES

    dataset = LeRobotDataset("bench/source", root=root)
    features = {key: feature for key, feature in dataset.features.items() if key not in DEFAULT_FEATURES}
    episodes: list[Episode] = [[] for _ in range(dataset.num_episodes)]
    for row in dataset.hf_dataset.with_format(None):
        frame: dict[str, Any] = {"task": "bench"}
        for key, feature in features.items():
            dtype = "uint8" if feature["dtype"] == "image" else feature["dtype"]
            frame[key] = np.asarray(row[key], dtype).reshape(feature["shape"])
        episodes[row["episode_index"]].append(frame)
    return features, episodes


def png_seconds_per_frame(episodes: list[Episode]) -> float:
    """At the level that LeRobot's writer uses."""
    from PIL import Image

    frames, began = [frame for episode in episodes for frame in episode], time.perf_counter()
    for pixels in (value for frame in frames for key, value in frame.items() if ".images." in key):
        Image.fromarray(pixels).save(io.BytesIO(), "png", compress_level=6)
    return (time.perf_counter() - began) / len(frames)


def lerobot(
    features: dict[str, Any], episodes: list[Episode], count: int, root: Path, limit: float
) -> tuple[int, int, float]:
    """The episodes and frames that it wrote from memory within about `limit` seconds, and the seconds."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    began, written, frames = time.perf_counter(), 0, 0
    dataset = LeRobotDataset.create("bench/peer", fps=20, features=features, root=root, use_videos=False)
    for episode in itertools.islice(itertools.cycle(episodes), count):
        for frame in episode:
            dataset.add_frame(dict(frame))
        dataset.save_episode()
        written, frames = written + 1, frames + len(episode)
        if time.perf_counter() - began > limit:
            break
    dataset.finalize()
    return written, frames, time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, nargs=2, default=[50, 500], metavar=("FEW", "MANY"))
    parser.add_argument(
        "--recordings", type=Path, help=f"repeat this folder's first {DISTINCT_EPISODES}, not scripted ones"
    )
    parser.add_argument("--limit", type=float, default=130, help="seconds after which LeRobot is stopped (130)")
    args = parser.parse_args()
    os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"

    with tempfile.TemporaryDirectory(prefix="rgbs-export-") as name:
        work = Path(name)
        os.environ["HF_DATASETS_CACHE"] = str(work / "cache")
        if not args.recordings:
            rgbs("demo", "--fast", "--expert", "--episodes", DISTINCT_EPISODES, "--record", work / "scripted")
        recordings = sorted((args.recordings or work / "scripted").glob("episode-*.mcap"))[:DISTINCT_EPISODES]
        # Before LeRobot is imported: a child's peak memory starts at its parent's.
        ours = {count: export(recordings, count, work) for count in {len(recordings), *args.episodes}}
        features, episodes = load(work / f"dataset-{len(recordings)}")
        png = png_seconds_per_frame(episodes)

        print("episodes  frames  export s  peak MiB  ms a frame  LeRobot's  without PNG  ratio  without PNG")
        ratios, costs = [], []
        for count in args.episodes:
            frames, seconds, peak = ours[count]
            written, their_frames, theirs = lerobot(features, episodes, count, work / f"peer-{count}", args.limit)
            cost, their_cost = seconds / frames, theirs / their_frames
            ratios.append((their_cost - png) / cost)
            costs.append(cost)
            row = f"{count:8} {frames:7} {seconds:9.2f} {peak:9.1f} {cost * 1e3:11.3f} {their_cost * 1e3:10.3f}"
            row += f" {(their_cost - png) * 1e3:12.3f} {their_cost / cost:6.1f} {ratios[-1]:12.1f}"
            print(row + (f"  (LeRobot was stopped after {written} episodes)" if written < count else ""), flush=True)
    few, many = (ours[count][2] for count in args.episodes)
    sys.exit(min(ratios) < MIN_RATIO or costs[1] > MAX_GROWTH * costs[0] or many > MAX_GROWTH * few)


if __name__ == "__main__":
    main()
