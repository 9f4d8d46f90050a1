"""From a scripted operator's demonstrations to a trained policy that runs, and the same frames on both sides."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.factory import make_pre_post_processors
from recording import read_recording, recorder, switch_task
from safetensors.torch import load_file
from station import TASK, follow, is_lifted

from lerobot_policy_rgbs import RgbsDiffusionPolicy
from teleop_client import Device

TINY = ["--policy.backbone_stages=1", "--policy.down_dims=[16,32]", "--policy.backbone_weights_repo=null"]


@pytest.fixture
def daemon(steerable):
    return steerable()


def report(daemon, *words):
    result = daemon.run(*map(str, words), "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def device(session):
    return Device(session.ready["invitation"]["socket_url"], session.ready["invitation"]["token"])


def sway(operator, daemon, ticks=400):
    """Moves every joint a little and back: a policy is refused if one never moved in its data."""
    fingers = operator.angles = operator.state["commanded"][6:]
    operator.close_clutch()
    began = daemon.status()["counts"]["ticks"]
    while (part := (daemon.status()["counts"]["ticks"] - began) / ticks) < 1:
        out = math.sin(math.pi * part) ** 2
        operator.position = (0.02 * out, 0.02 * out, 0.02 * out)
        operator.orientation = (0.02 * out, 0.0, 0.03 * out, math.sqrt(1 - 0.0013 * out**2))
        operator.angles = [angle + 0.06 * out for angle in fingers]
        time.sleep(0.02)
    operator.clutch = False
    operator.flush()


def test_from_teleoperation_to_a_run(sim, daemon, tmp_path):
    switch_task(sim, daemon, "collect", "[observation]", "width = 48", "height = 48")
    daemon.call("home")
    with recorder(daemon, tmp_path / "takes") as session, device(session) as operator:
        for button, event in [("redo", "set_aside"), ("keep", "kept")]:
            operator.press("keep")
            session.expect("recording")
            sway(operator, daemon, ticks=400 if button == "keep" else 50)
            operator.press(button)
            take = session.expect(event)["report"]
        operator.wait_until(lambda: operator.state["text"].startswith("kept; 1 in the folder"))
        session.ask("quit", "done")
    assert take["steered_seconds"] > 1

    exported = report(daemon, "export", tmp_path / "takes", "--out", tmp_path / "dataset")
    assert 20 < exported["frames"] <= take["observations"] and exported["intervention_frames"] == 0
    train = [Path(sys.executable).with_name("lerobot-train"), "--policy.type=rgbs_diffusion", "--policy.device=cpu"]
    train += ["--dataset.repo_id=lab/sway", "--dataset.root=dataset", "--output_dir=run", "--trackio.enable=false"]
    train += [*TINY, "--steps=2", "--batch_size=2", "--num_workers=0"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    trained = subprocess.run(train, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert trained.returncode == 0, trained.stderr[-3000:]

    daemon.enable()
    switch_task(sim, daemon, "trained", f'policy = "{tmp_path}/run/checkpoints/last/pretrained_model"')
    daemon.call("home")
    before = daemon.status()["counts"]["plans"]
    with recorder(daemon, tmp_path / "runs", "--policy") as session:
        session.ask("start", "recording")
        status = daemon.wait_until(lambda status: status["counts"]["plans"] >= before + 15, "15 plans")
        assert (status["task"], status["pilot"]) == ("trained", "policy")
        run = read_recording(session.ask("fail", "failed")["file"], ["/tick"])
    assert daemon.status()["state"] == "ready"
    assert np.ptp([tick.sent for tick in run.topics["/tick"]], axis=0).max() > 0.005
    replayed = report(daemon, "replay", tmp_path / "runs")
    assert replayed["identical"] and replayed["episodes"][0]["plans"] >= 15


def camera_colour(sim, camera):
    """The mean of the square in the middle of the simulator's own frame."""
    with sim.connect() as connection, connection.makefile("rb") as reply:
        connection.sendall(json.dumps({"command": "frame", "camera": camera, "width": 320, "height": 240}).encode())
        connection.sendall(b"\n")
        reply.readline()
        frame = np.frombuffer(reply.read(240 * 320 * 3), np.uint8).reshape(240, 320, 3)
    return frame[:, 40:280].mean(axis=(0, 1)) / 255


def test_training_sees_the_daemons_tensors_and_knows_who_steered(sim, daemon, tmp_path):
    daemon.call("home")
    colour = camera_colour(sim, "left")
    with recorder(daemon, tmp_path / "runs", "--policy", "--takeover", "--seed", "0") as session:
        with device(session) as operator:
            session.ask("start", "recording")
            assert follow(sim, daemon, lambda truth: is_lifted(truth) or daemon.status()["holding"])
            operator.close_clutch()
            daemon.wait_ticks(100)
            daemon.call("teleop_hand_back")
            daemon.wait_until(lambda status: status["pilot"] == "policy", "the policy to have the robot")
            daemon.wait_ticks(100)
            path = session.ask("keep", "kept")["file"]
        assert daemon.status()["armed"]
    # So the tensors that replay makes are those that the daemon made.
    assert report(daemon, "replay", path)["identical"]

    exported = report(daemon, "export", tmp_path / "runs", "--out", tmp_path / "dataset")
    folder = sim.folder / "policies" / TASK
    policy = RgbsDiffusionPolicy.from_pretrained(folder).train()
    deltas = {"action": [step / 20 for step in policy.config.action_delta_indices]}
    dataset = LeRobotDataset("lab/runs", root=tmp_path / "dataset", delta_timestamps=deltas)
    tags = "".join(str(int(tag)) for tag in dataset.hf_dataset["intervention"])
    assert tags[0] == tags[-1] == "0" and tags.count("1") == exported["intervention_frames"] >= 6

    first = dataset[0]["observation.images.left"].mean(dim=(1, 2)).numpy()
    assert np.abs(first - colour).max() < 0.005 < np.abs(first[::-1] - colour).max()

    states = [np.float32(observation.joints) for observation in read_recording(path).topics["/observation"]]
    hardest = int(torch.stack(list(dataset.hf_dataset["observation.touch"])).sum(dim=1).argmax())
    preprocess, _ = make_pre_post_processors(policy.config, pretrained_path=str(folder))
    seen = []
    policy.diffusion.rgb_encoder.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for row in (0, hardest):
        item = dataset[row]
        policy(preprocess(torch.utils.data.default_collate([item])))
        frame = next(n for n, state in enumerate(states) if np.array_equal(state, item["observation.state"]))
        report(daemon, "replay", path, "--inputs", tmp_path / "inputs.safetensors", "--frame", frame)
        inputs = load_file(tmp_path / "inputs.safetensors")
        ours = torch.stack([inputs[key] for key in policy.config.image_features]).permute(0, 3, 1, 2)
        torch.testing.assert_close(ours[:, :3], seen[-1][:, :3], rtol=0, atol=1e-6)
        torch.testing.assert_close(ours[:, 3], seen[-1][:, 3], rtol=0, atol=2e-5)
    assert ours[:, 3].amax(dim=(1, 2)).min() > 0.05
