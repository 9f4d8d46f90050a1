"""Unmodified LeRobot must read from an export what the Python `mcap` package reads from the recording."""

import io
import json
import os
import subprocess
import tomllib

import numpy as np
import pytest
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image
from recording import read_recording
from station import edit

EPISODES = 2
HISTORY = [-1, 0]
HORIZON = [-1, 0, 1, 2]


def rgbs(*arguments):
    subprocess.run([os.environ["RGBS_BIN"], *map(str, arguments)], check=True, timeout=600)


def expected_features(recording):
    tick_times = [tick.time_ns for tick in recording.topics["/tick"]]
    requested = np.array([tick.requested for tick in recording.topics["/tick"]])
    period = 10**9 // recording.manifest["rate_hz"]
    kept = [o for o in recording.topics["/observation"] if o.time_ns + period <= tick_times[-1]]
    action_times = [o.time_ns + period for o in kept]
    features = {
        "observation.state": [o.joints for o in kept],
        "observation.touch": [o.forces for o in kept],
        "action": np.stack([np.interp(action_times, tick_times, joint) for joint in requested.T], axis=1),
    }
    for i, camera in enumerate(recording.manifest["cameras"]):
        blobs = [[(blob.u, blob.v, blob.amplitude, blob.sigma) for blob in o.views[i].blobs] for o in kept]
        features[f"observation.blobs.{camera}"] = np.reshape(blobs, (len(kept), -1))
        messages = recording.topics[f"/camera/{camera}/compressed"][: len(kept)]
        pixels = np.stack([Image.open(io.BytesIO(bytes(message.data))) for message in messages])
        features[f"observation.images.{camera}"] = pixels.transpose(0, 3, 1, 2) / 255
    return {key: np.asarray(values, dtype=np.float32) for key, values in features.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    rgbs("demo", "--fast", "--expert", "--episodes", EPISODES, "--record", folder / "recordings")
    # Whether the demonstrator succeeded is no concern of this check.
    rgbs("export", folder / "recordings", "--out", folder / "dataset", "--include-failures")
    return folder


@pytest.fixture(scope="module")
def recordings(folder):
    recordings = [read_recording(path) for path in sorted((folder / "recordings").glob("*.mcap"))]
    assert len(recordings) == EPISODES
    return recordings


@pytest.fixture(scope="module")
def expected(recordings):
    return [expected_features(recording) for recording in recordings]


def offsets(key):
    return HORIZON if key == "action" else HISTORY


@pytest.fixture(scope="module")
def dataset(folder, recordings, expected):
    rate = recordings[0].manifest["rate_hz"]
    deltas = {key: [offset / rate for offset in offsets(key)] for key in expected[0]}
    return LeRobotDataset("local/export", root=folder / "dataset", delta_timestamps=deltas)


def test_a_recording_holds_its_plans_and_the_files_in_force(recordings):
    for recording in recordings:
        observed = {observation.time_ns for observation in recording.topics["/observation"]}
        chunks = recording.topics["/chunk"]
        assert chunks
        assert all(chunk.observed_ns in observed and chunk.rows for chunk in chunks)
        assert recording.files


def test_the_dataset_describes_the_recorded_rig(folder, recordings, dataset):
    manifest = recordings[0].manifest
    assert json.loads((folder / "dataset/meta/rgbs.json").read_text()) == manifest
    assert dataset.fps == manifest["rate_hz"]
    assert dataset.meta.camera_keys == [f"observation.images.{camera}" for camera in manifest["cameras"]]
    assert dataset.features["action"]["names"] == dataset.features["observation.state"]["names"] == manifest["joints"]


def test_every_training_window_holds_the_recorded_pixels_and_numbers(recordings, expected, dataset):
    index = 0
    for episode, (recording, features) in enumerate(zip(recordings, expected, strict=True)):
        length = len(features["action"])
        for frame in range(length):
            item = dataset[index]
            assert (item["episode_index"], item["frame_index"], item["task"]) == (episode, frame, recording.task)
            for key, values in features.items():
                window = np.clip(frame + np.array(offsets(key)), 0, length - 1)
                # Interpolating in another order can round an action's last bit the other way.
                tolerance = 1e-6 if key == "action" else 0
                np.testing.assert_allclose(item[key].numpy(), values[window], rtol=0, atol=tolerance, err_msg=key)
            index += 1
    assert 0 < index == len(dataset)


def assert_statistics(dataset, expected):
    for key in expected[0]:
        episodes = [features[key].astype(np.float64) for features in expected]
        if key in dataset.meta.camera_keys:
            pixels = np.concatenate([images[::8] for images in episodes])
            values, method = np.moveaxis(pixels, 1, -1).reshape(-1, 3, 1, 1), "inverted_cdf"
        else:
            values, method = np.concatenate(episodes), "linear"
        figures = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
        figures |= {f"q{q:02}": np.percentile(values, q, axis=0, method=method) for q in (1, 10, 50, 90, 99)}
        for name, figure in figures.items():
            found = dataset.meta.stats[key][name]
            np.testing.assert_allclose(found, figure, rtol=1e-6, atol=1e-6, err_msg=f"{key} {name}", strict=True)


def test_statistics_equal_numpys(expected, dataset):
    assert_statistics(dataset, expected)


def test_statistics_survive_deleting_an_episode_with_lerobot(folder, expected, dataset):
    rest = delete_episodes(dataset, [0], output_dir=folder / "rest", repo_id="local/rest")
    assert_statistics(rest, expected[1:])


def test_blobs_are_drawn_again_without_recording_again(sim, folder, expected):
    def blobs(name, *options):
        rgbs("export", folder / "recordings", "--out", folder / name, "--include-failures", *options)
        dataset = LeRobotDataset("local/redrawn", root=folder / name)
        saliency = json.loads((folder / name / "meta/rgbs.json").read_text())["saliency"]
        return np.stack(dataset.hf_dataset["observation.blobs.left"]).reshape(-1, 4), saliency

    recorded = np.concatenate([features["observation.blobs.left"] for features in expected]).reshape(-1, 4)
    np.testing.assert_array_equal(blobs("same", "--rig", sim.folder / "rig.toml")[0], recorded)

    seen = recorded[:, 3] > 0
    wider, saliency = blobs("wider", "--sigma", 30, "--gamma", 4)
    assert saliency == {"gamma": 4, "sigma": [30, 30]}
    np.testing.assert_array_equal(wider[:, :2], recorded[:, :2])
    np.testing.assert_allclose(wider[seen, 3], 30 * 64 / 480, rtol=1e-6)
    # tanh(2x) from tanh(x).
    np.testing.assert_allclose(wider[:, 2], 2 * recorded[:, 2] / (1 + recorded[:, 2] ** 2), atol=1e-6)
    assert recorded[:, 2].max() > 0.2

    cameras = sim.folder / "calibration/cameras.toml"
    intrinsics = tomllib.loads(cameras.read_text())["camera"][0]["intrinsics"]
    edit(cameras, f"cy = {intrinsics['cy']}", f"cy = {intrinsics['cy'] + intrinsics['height'] / 64}")
    lower = blobs("lower", "--rig", sim.folder / "rig.toml")[0]
    seen &= lower[:, 3] > 0
    assert seen.sum() > 1000
    np.testing.assert_allclose(lower[seen], recorded[seen] + [0, 1, 0, 0], atol=1e-4)
