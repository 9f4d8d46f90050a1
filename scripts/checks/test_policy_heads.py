"""Every head and fusion against its PyTorch side, and on the simulated rig. RGBS_BIN names the binary."""

import json
import os
import shutil
import subprocess
import tomllib

import pytest
import torch
from inference import TOLERANCE, assert_equal_actions, assert_refused, check, infer, report, rgbs
from lerobot.configs import FeatureType, PolicyFeature
from playwright.sync_api import expect
from recording import read_recording
from safetensors.torch import load_file, save_file
from station import TASK, begin_episode, retry
from test_record import fault
from test_view import visit

from lerobot_policy_rgbs.settings import FUSIONS

# isort: split
from random_policy import BLOBS, IMAGES, TOUCH, RandomPolicy, configure, small

HEADS = ("rgbs_diffusion", "rgbs_mlp", "rgbs_act")
ENSEMBLING = dict(n_action_steps=1, temporal_ensemble_coeff=0.1)
SEPARATE = dict(use_separate_rgb_encoder_per_camera=True, cameras="cab")
SETTINGS = {
    "stock ACT, norms first, GELU, no VAE": ("act", dict(pre_norm=True, feedforward_activation="gelu", use_vae=False)),
    "stock ACT, ResNet-34, odd maps": ("act", dict(vision_backbone="resnet34", size=(70, 100), environment=3)),
    "stock ACT without cameras": ("act", dict(cameras=[], environment=5, dim_model=21)),
    "ACT with every token, cropped": (
        "rgbs_act",
        dict(fusion="cross_attention", environment=3, size=(37, 45), crop_shape=(32, 32), freeze_batch_norm=False),
    ),
    "ACT, joined at stage 2": ("rgbs_act", dict(fusion="intermediate", backbone_stages=4, patch_size=1)),
    "BC-MLP, joined at stage 1": ("rgbs_mlp", dict(fusion="intermediate", backbone_stages=3, size=(45, 51))),
    "BC-MLP, one step": (
        "rgbs_mlp",
        dict(fusion="concat", environment=2, n_obs_steps=1, chunk_size=1, n_action_steps=1),
    ),
    "Diffusion Policy with offsets": ("rgbs_diffusion", dict(relative_joints=6)),
    "ACT with offsets": ("rgbs_act", dict(relative_joints=6)),
    "BC-MLP with offsets": ("rgbs_mlp", dict(relative_joints=22)),
    "late, separate encoders": ("rgbs_diffusion", SEPARATE | dict(fusion="late", environment=2)),
    "cross-attention, separate encoders": ("rgbs_diffusion", SEPARATE | dict(fusion="cross_attention")),
    "binary before a resize": ("rgbs_diffusion", dict(fusion="binary", resize_shape=(20, 37), contact_threshold=0.3)),
    "overlay before a resize": ("rgbs_diffusion", dict(fusion="overlay", resize_shape=(20, 38), crop_ratio=0.9)),
}


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("head", HEADS)
def test_each_head_and_fusion_equals_pytorch(head, fusion, folder):
    inputs, expected = check(RandomPolicy(small(head, fusion=fusion)), folder)
    # Agreement means something only if touch moves the actions. What a fusion does not read need not be there.
    kinds = {"vision_only": ()} | dict.fromkeys(["concat", "film", "clip", "cross_attention"], (TOUCH,))
    read = [key for key in inputs if key.startswith(kinds.get(fusion, (BLOBS,)))]
    numb = {key: value for key, value in inputs.items() if not key.startswith((TOUCH, BLOBS))}
    moved = (infer(folder, numb | {key: torch.zeros_like(inputs[key]) for key in read}) - expected).abs().max()
    assert moved > 10 * TOLERANCE if read else moved < TOLERANCE


@pytest.mark.parametrize("name", SETTINGS)
def test_other_settings_equal_pytorch_on_both_backends(name, folder):
    kind, settings = SETTINGS[name]
    inputs, expected = check(RandomPolicy(small(kind, **settings)), folder)
    assert_equal_actions(infer(folder, inputs, "--device", "plain"), expected)


def test_stock_act_at_its_default_size_in_each_precision(folder):
    inputs, expected = check(RandomPolicy(configure("act", size=(224, 224))), folder)
    assert expected.shape == (100, 22)
    for precision, allowed in [("bf16", 0.02), ("int8", 0.05)]:
        alone, shared = (infer(folder, inputs, "--precision", precision, "--threads", count) for count in (1, 3))
        error = (alone - expected).square().mean().sqrt()
        print(f"{precision}: {error:.1e} RMS")
        assert torch.equal(alone, shared) and error < allowed


@pytest.mark.parametrize(("kind", "coefficient"), [("act", 0.01), ("rgbs_act", -0.4)])
def test_temporal_ensembling_equals_lerobots(kind, coefficient, folder):
    model = RandomPolicy(small(kind, n_action_steps=1, temporal_ensemble_coeff=coefficient))
    inputs = model.inputs(observations=model.config.chunk_size + 3)
    expected = model.actions(inputs)
    # The second run starts afresh.
    twice = infer(model.save(folder), {key: torch.stack([value] * 2) for key, value in inputs.items()})
    assert_equal_actions(twice, torch.stack([expected] * 2))
    alone = infer(folder, {key: value[-1:] for key, value in inputs.items()})
    assert (alone - expected[-1:]).abs().max() > 10 * TOLERANCE


def test_bad_settings_and_inputs_are_named(folder):
    model = RandomPolicy(small("rgbs_act", fusion="film"))
    path, inputs = model.save(folder) / "config.json", model.inputs()
    good = json.loads(path.read_text())
    for change, words in [
        (dict(feedforward_activation="glu"), ["feedforward_activation", "gelu"]),
        (dict(n_heads=5), ["dim_model", "n_heads"]),
        (dict(n_heads=0), ["n_heads"]),
        (dict(n_obs_steps=2), ["n_obs_steps"]),
        (dict(n_action_steps=8), ["n_action_steps", "1 to 7"]),
        (dict(temporal_ensemble_coeff=0.01), ["n_action_steps", "temporal_ensemble_coeff"]),
        (dict(temporal_ensemble_coeff=-99), ["temporal_ensemble_coeff", "at least"]),
        (dict(patch_size=7), ["0 image tokens"]),
        (dict(n_decoder_layers=1), ["model.decoder.layers.1."]),
        (dict(n_encoder_layers=65_536), ["model.encoder.layers.2.self_attn.in_proj_weight"]),
        (dict(relative_joints=23), ["relative_joints", "0 to 22"]),
        (dict(touch_dim=6), ["touch_dim"]),
        (dict(fusion="concat"), ["encoder_extra_input_proj"]),
    ]:
        path.write_text(json.dumps(good | change))
        assert_refused(rgbs("bench", folder), *words)
    path.write_text(json.dumps(good))
    save_file({key: value for key, value in inputs.items() if key != TOUCH}, folder / "in")
    assert_refused(rgbs("infer", folder, "--input", folder / "in", "--output", folder / "out"), TOUCH, "[1, 44]")

    few = small("rgbs_mlp", fusion="concat")
    few.input_features[TOUCH] = PolicyFeature(FeatureType.STATE, (12,))
    words = ["--rate", 20, "--units", "rad", "--joints", ",".join(map(str, range(22)))]
    assert_refused(rgbs("import", RandomPolicy(few).save(folder / "few"), *words), TOUCH, "44")


def command(*words):
    result = subprocess.run([os.environ["RGBS_BIN"], *map(str, words), "--json"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def on_the_rig(sim, kind, **settings):
    """Puts a policy that wanders near the start pose in the place of the simulated rig's, and gives its folder."""
    policy, task = sim.folder / "policies/pick-and-place", sim.folder / "tasks/pick-and-place.toml"
    manifest, text = json.loads((policy / "rgbs.json").read_text()), tomllib.loads(task.read_text())
    shutil.rmtree(policy)
    model = RandomPolicy(small(kind, cameras=manifest["cameras"], size=(40, 40), chunk_size=24, **settings))
    start = torch.tensor(text["start"])
    near = dict(mean=start, std=torch.full_like(start, 0.02), min=start - 0.02, max=start + 0.02)
    (statistics,) = model.save(policy).glob("*unnormalizer*.safetensors")
    save_file({f"action.{name}": value for name, value in near.items()}, statistics)
    words = ["--rate", 20, "--units", "rad", "--joints", ",".join(manifest["joints"]), "--gamma", 2, "--sigma", 9, 30]
    report("import", policy, *words)
    return policy


def test_act_with_ensembling_runs_in_the_daemon_and_replays(browser, sim, start_daemon):
    on_the_rig(sim, "rgbs_act", fusion="film", **ENSEMBLING)
    daemon = start_daemon()
    daemon.load_task()
    # Its one executed row would last 50 ms.
    assert retry(lambda: daemon.call("task_check", name=TASK))["plan_ms"] == 24 * 50
    with visit(browser, daemon.status()["view"]) as page:
        expect(page.locator("#marks")).to_contain_text("film: the policy gets the nodes, not S")
    assert "limits.arm_speed" in daemon.run("start", "--speed", "0.5").stderr
    begin_episode(sim, daemon, seed=0)
    daemon.wait_until(lambda status: status["counts"]["plans"] >= 10, "ten plans")
    fault(sim, daemon)
    replayed = command("replay", sim.folder / "state/faults")
    assert replayed["identical"] and replayed["episodes"][0]["plans"] >= 10


def test_bc_mlp_runs_in_the_demo_and_is_replayed_tuned_and_evaluated(sim, folder):
    policy, runs = on_the_rig(sim, "rgbs_mlp", fusion="concat", hidden_dims=(128, 128)), folder / "runs"
    command("demo", "--fast", "--episodes", 1, "--policy", policy, "--precision", "int8", "--record", runs)
    assert command("replay", runs)["identical"]
    (episode,) = runs.glob("*.mcap")
    command("replay", episode, "--inputs", folder / "inputs.safetensors", "--frame", 3)
    inputs, observation = load_file(folder / "inputs.safetensors"), read_recording(episode).topics["/observation"][3]
    assert inputs[IMAGES + "left"].shape == (40, 40, 3) and torch.equal(inputs[TOUCH], torch.tensor(observation.forces))

    task = sim.folder / f"tasks/{TASK}.toml"
    before = tomllib.loads(task.read_text())
    tuned = report("tune", TASK, "--rig", sim.folder / "rig.toml", "--recording", runs, "--moments", 4)
    assert [plan["precision"] for plan in tuned["plans"]] == ["f32", "bf16", "int8"]
    assert tomllib.loads(task.read_text()) == before | {"precision": tuned["chosen"]["precision"]}
    timed = report("bench", policy, "--runs", 1, "--sampler", "ddim", "--steps", 10)
    assert "sampler" not in timed and timed["warm_ms"]["p50"] > 0

    plan = f'format = 1\ntask = "{TASK}"\nstarts = 1\ntime_limit = 1.0\nconditions = ["clear"]\n'
    (folder / "plan.toml").write_text(plan + f'[[policy]]\nname = "mlp"\nfolder = "{policy}"\n')
    command("eval", "run", folder / "plan.toml", "--sim", "--out", folder / "results")
    assert any("mlp" in table.read_text() for table in (folder / "results").glob("*.csv"))
