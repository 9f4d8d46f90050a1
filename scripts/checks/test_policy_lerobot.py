"""`rgbs policy` against LeRobot itself, on checkpoints that LeRobot writes. RGBS_BIN names the binary."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from inference import DDIM, SMALL, TOLERANCE, assert_equal_actions, assert_refused, check, infer, report, rgbs
from lerobot.configs import NormalizationMode
from random_policy import IMAGES, RandomPolicy, configure, seeded_weight
from safetensors.torch import load_file, save_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def modes(**names):
    return {"normalization_mapping": {kind: NormalizationMode(mode) for kind, mode in names.items()}}


CONFIGURATIONS = {
    "defaults with separate encoders and all 100 DDPM steps": dict(down_dims=(32, 64, 128)),
    "compact shape": SMALL | DDIM | dict(size=(128, 128), down_dims=(128, 256, 512)),
    "group norm, a crop with odd margins and a linear schedule": SMALL
    | dict(use_group_norm=True, size=(70, 91), crop_shape=(65, 84), beta_schedule="linear", num_inference_steps=7),
    "shrink and crop, predicting the sample, no clipping, mean and deviation": SMALL
    | DDIM
    | modes(VISUAL="MIN_MAX", STATE="MEAN_STD", ACTION="MEAN_STD")
    | dict(size=(120, 160), resize_shape=(51, 75), crop_ratio=0.9, prediction_type="sample", clip_sample=False),
    "enlarge, bias-only FiLM, quantiles, three cameras, odd widths": SMALL
    | modes(VISUAL="IDENTITY", STATE="QUANTILES", ACTION="QUANTILE10")
    | dict(cameras=["c", "a", "b"], size=(30, 50), resize_shape=(66, 57), joints=7, use_film_scale_modulation=False)
    | dict(down_dims=(24, 42, 42, 90), n_groups=3, kernel_size=3, spatial_softmax_num_keypoints=5, n_obs_steps=3)
    | dict(diffusion_step_embed_dim=18, prediction_type="sample", num_inference_steps=4, clip_sample_range=0.7),
    "environment state alone, one level, one observation": SMALL
    | DDIM
    | dict(cameras=[], environment=9, joints=2, n_obs_steps=1, horizon=6, n_action_steps=6, down_dims=(40,))
    | dict(kernel_size=7, beta_schedule="scaled_linear", beta_start=1e-3, beta_end=0.03, num_train_timesteps=250),
    "ResNet-34 with a normalised environment state": SMALL
    | DDIM
    | modes(VISUAL="MEAN_STD", STATE="QUANTILE10", ENV="MEAN_STD", ACTION="QUANTILES")
    | dict(cameras=["top"], environment=3, vision_backbone="resnet34", use_group_norm=True, size=(64, 64)),
    "four channels through a resize and a crop": SMALL
    | DDIM
    | dict(kind="rgbs_diffusion", size=(96, 96), resize_shape=(72, 80), crop_ratio=0.9, backbone_stages=2),
    "four channels, whole separate encoders": SMALL
    | DDIM
    | dict(kind="rgbs_diffusion", size=(64, 72), use_separate_rgb_encoder_per_camera=True),
    "the plugin without touch": SMALL | DDIM | dict(kind="rgbs_diffusion", fusion="vision_only", backbone_stages=3),
}


@pytest.fixture
def plugin(folder):
    return shutil.copytree(FIXTURES / "plugin", folder / "plugin")


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_actions_equal_lerobots(name, folder):
    model = RandomPolicy(configure(**CONFIGURATIONS[name]))
    inputs, expected = check(model, folder)
    # Agreement means something only if each input moves the actions by far more than the tolerance.
    used = [key for key in inputs if key.startswith("observation.") and key != "observation.touch"]
    for key in [key for key in used if "blobs" not in key or model.config.fusion == "rgbs"]:
        moved = infer(folder, inputs | {key: torch.zeros_like(inputs[key])})
        assert (moved - expected).abs().max() > 10 * TOLERANCE, key


def test_the_papers_shape(folder):
    settings = dict(size=(224, 224), n_obs_steps=5, horizon=24, n_action_steps=16, down_dims=(512, 1024, 2048))
    check(RandomPolicy(configure(**SMALL | DDIM | settings)), folder)


def test_a_checkpoint_from_lerobot_0_4_4(folder):
    shutil.copytree(FIXTURES / "lerobot-0.4.4", folder, dirs_exist_ok=True)
    shapes = json.loads((folder / "seeded_shapes.json").read_text())
    weights = {name: seeded_weight(name, shape) for name, shape in shapes.items()}
    save_file(weights | load_file(folder / "buffers.safetensors"), folder / "model.safetensors")
    case = load_file(folder / "case.safetensors")
    assert_equal_actions(infer(folder, case), case["action"])


def test_renamed_cameras_and_another_sampler(folder):
    model = RandomPolicy(configure(**SMALL | DDIM), renames={IMAGES + "hand": IMAGES + "wrist"})
    inputs = model.inputs()
    expected = model.actions(inputs)
    model.config.noise_scheduler_type, model.config.num_inference_steps = "DDPM", None
    assert_equal_actions(infer(model.save(folder), inputs, "--sampler", "ddim", "--steps", 10), expected)


def test_a_fresh_fourth_channel_changes_no_output(folder):
    stock = RandomPolicy(configure(**SMALL | DDIM))
    widened = RandomPolicy(configure("rgbs_diffusion", n_obs_steps=2, **SMALL | DDIM))
    stem = "diffusion.rgb_encoder.backbone.0.weight"
    fresh = type(widened.policy)(widened.config).state_dict()[stem][:, 3:]
    widened.policy.state_dict()[stem].copy_(torch.cat([stock.policy.state_dict()[stem], fresh], dim=1))
    inputs = widened.inputs()
    assert torch.equal(infer(widened.save(folder / "four"), inputs), infer(stock.save(folder / "three"), inputs))


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("noise", None, ["lacks `noise`", "[8, 22]"]),
        ("step_noise", None, ["step_noise", "--sampler ddim"]),
        ("observation.blobs.front", None, ["observation.blobs.front"]),
        ("observation.images.front", lambda image: image / 255, ["F32", "expected U8"]),
        ("observation.images.front", lambda image: image.permute(0, 3, 1, 2).contiguous(), ["[2, 24, 36, 3]"]),
        ("observation.state", lambda state: state / 0, ["observation.state", "inf"]),
    ],
)
def test_infer_refuses_bad_input(plugin, key, change, words):
    inputs = load_file(plugin / "case.safetensors")
    value = inputs.pop(key)
    save_file(inputs | ({key: change(value)} if change else {}), plugin / "in")
    assert_refused(rgbs("infer", plugin, "--input", plugin / "in", "--output", plugin / "out"), *words)
    assert not (plugin / "out").exists()


def test_bench_reports_warm_and_cold(plugin):
    result = report("bench", plugin, "--runs", 3, "--sampler", "ddim", "--steps", 2, "--threads", 2)
    assert (result["sampler"], result["steps"], result["threads"]) == ("ddim", 2, 2)
    assert all(0 < result[key]["p50"] <= result[key]["p99"] for key in ("warm_ms", "cold_ms"))
    rounded = report("bench", plugin, "--runs", 1, "--steps", 1, "--precision", "int8")
    assert rounded["precision"] == "int8" and rounded["weights_mb"] < result["weights_mb"] < result["resident_mb"]
    assert_refused(rgbs("bench", plugin, "--precision", "fp8"), "fp8", "bf16")


def dataset(folder, state, action):
    (folder / "meta").mkdir(exist_ok=True)
    features = {"observation.state": {"names": state}, "action": {"names": {"motors": action}}}
    (folder / "meta/info.json").write_text(json.dumps({"fps": 30, "features": features}), encoding="utf-8-sig")
    return folder


def test_import_guesses_nothing_and_keeps_a_manifest(folder):
    policy = RandomPolicy(configure(cameras=["top", "side"], joints=2, **SMALL)).save(folder / "policy")
    joints, manifest = ["joint2", "elbow"], policy / "rgbs.json"
    assert_refused(rgbs("import", policy, "--units", "rad", "--joints", "a,b"), "--rate")
    assert_refused(rgbs("import", policy, "--units", "rad", "--rate", 20), "--joints")
    assert_refused(rgbs("import", policy, "--units", "rad", "--rate", 20, "--joints", "a,b,c"), "3 names")
    assert_refused(rgbs("import", policy, "--dataset", dataset(folder, joints, joints[::-1])), "same order")
    assert_refused(rgbs("import", policy, "--dataset", dataset(folder, joints, joints)), "--units rad")
    assert not manifest.exists()

    assert report("import", policy, "--dataset", folder, "--units", "rad")["unknown_joints"] == ["elbow"]
    written = json.loads(manifest.read_text())
    assert (written["rate_hz"], written["joints"], written["cameras"]) == (30, joints, ["top", "side"])
    assert written["image"] == {"width": 56, "height": 40, "crop": None}
    again = ("import", policy, "--dataset", folder, "--units", "rad", "--rate", 15)
    assert_refused(rgbs(*again), "--force")
    assert json.loads(manifest.read_text()) == written
    assert report(*again, "--force")["manifest"] == json.loads(manifest.read_text()) == written | {"rate_hz": 15}


def test_import_takes_saliency_settings_from_the_dataset_or_the_user(plugin, folder):
    joints = [f"j{index}" for index in range(22)]
    words = ("import", plugin, "--dataset", dataset(folder, joints, joints))
    assert_refused(rgbs(*words, "--units", "rad"), "--gamma")
    given = report(*words, "--units", "rad", "--gamma", 3, "--sigma", 5, 9, "--crop", 0.5)["manifest"]
    assert (given["saliency"], given["image"]["crop"]) == ({"gamma": 3, "sigma": [5, 9]}, 0.5)
    (plugin / "rgbs.json").rename(folder / "meta/rgbs.json")
    assert report(*words)["manifest"] == given


def test_a_policy_that_needs_an_environment_state_cannot_be_imported(folder):
    RandomPolicy(configure(cameras=[], environment=3, joints=1, **SMALL)).save(folder)
    assert_refused(rgbs("import", folder, "--rate", 20, "--joints", "a", "--units", "rad"), "environment_state")
