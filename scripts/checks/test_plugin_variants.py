"""Every head with every fusion: it learns from what it is meant to sense, and survives saving and loading."""

from dataclasses import fields
from pathlib import Path

import draccus
import pytest
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from random_policy import BLOBS, IMAGES, NODES, STATE, TOUCH, RandomPolicy, small
from safetensors.torch import load_file
from torchvision.models import ResNet

from lerobot_policy_rgbs import FUSIONS, RgbsActPolicy, RgbsDiffusionPolicy
from lerobot_policy_rgbs.fusion import contrastive_loss, touch_scale, with_saliency
from lerobot_policy_rgbs.settings import DRAWN, RAW_TOUCH
from training import HEADS, recipe

KINDS = ["rgbs_diffusion", "rgbs_act", "rgbs_mlp"]
SIDE = 16
STEPS = 60


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def one_stage(monkeypatch):
    """Making the three stages that a small policy drops would take most of these tests' time."""
    make = ResNet._make_layer
    monkeypatch.setattr(
        ResNet, "_make_layer", lambda *args, **kwargs: make(*args, **kwargs) if args[2] == 64 else torch.nn.Identity()
    )


def lesson(config, count=4):
    """The arm is to follow a bright patch, and the fingers a press. Neither shows in anything else."""
    bright, pressed = torch.arange(count) % 2, torch.arange(count) // 2 % 2
    images = torch.randn(count, *config.input_features[IMAGES + "top"].shape) * 0.02
    images[bright == 1, :, :6, :6] += 1
    blobs, touch = torch.zeros(count, NODES, 4), torch.zeros(count, NODES)
    blobs[pressed == 1, 0], touch[pressed == 1, :8] = torch.tensor([12, 12, 0.9, 4]), 2
    rows = len(config.action_delta_indices)
    action = torch.cat([bright[:, None].expand(-1, 6), pressed[:, None].expand(-1, 16)], dim=1) - 0.5
    inputs = {STATE: torch.zeros(count, 22), TOUCH: touch, IMAGES + "top": images, BLOBS + "top": blobs.flatten(1)}
    return inputs, {"action": action[:, None].repeat(1, rows, 1), "action_is_pad": torch.zeros(count, rows).bool()}


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_learns_to_see_and_feel_and_is_saved_whole(kind, fusion, tmp_path, one_stage):
    own = {
        "rgbs_diffusion": dict(horizon=4, down_dims=(24,), num_inference_steps=2),
        "rgbs_act": dict(dropout=0, pre_norm=True, n_encoder_layers=1, n_decoder_layers=1, kl_weight=1)
        | dict(optimizer_lr_backbone=0.01, freeze_batch_norm=False),
        "rgbs_mlp": {},
    }[kind]
    settings = dict(cameras=["top"], size=(SIDE, SIDE), n_obs_steps=1, optimizer_lr=0.01, optimizer_betas=(0.5, 0.9))
    config = small(kind, fusion=fusion, **settings | own)
    policy = get_policy_class(kind)(config)
    optimiser = config.get_optimizer_preset().build(policy.get_optim_params())
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for _ in range(STEPS):
        inputs, labels = lesson(config)
        policy(inputs | labels)[0].backward()
        assert [name for name, weight in policy.named_parameters() if weight.grad is None] == []
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()

    inputs, labels = lesson(config, count=16)
    noise = {"noise": torch.randn(labels["action"].shape)} if kind == "rgbs_diffusion" else {}
    chunk = policy.eval().predict_action_chunk(inputs, **noise)
    # A policy that ignores its senses can do no better than 0.25.
    error = (chunk - labels["action"]).square()
    arm, fingers = error[..., :6].mean(), error[..., 6:].mean()
    print(f"arm {arm:.3f}, fingers {fingers:.3f}")
    assert arm < 0.1
    assert fingers > 0.2 if fusion == "vision_only" else fingers < 0.1

    policy.save_pretrained(tmp_path)
    loaded = type(policy).from_pretrained(tmp_path, strict=True)
    assert torch.equal(loaded.predict_action_chunk(inputs, **noise), chunk)


@pytest.mark.parametrize(("kind", "fusion"), [("act", None), *((k, f) for k in KINDS for f in FUSIONS)])
def test_a_random_checkpoint_is_moved_by_what_it_senses_and_by_nothing_else(kind, fusion, request):
    if fusion:
        request.getfixturevalue("one_stage")
    model = RandomPolicy(small(kind, fusion=fusion) if fusion else small(kind))
    inputs = model.inputs()
    expected = model.actions(inputs)
    assert expected.shape == (model.config.n_action_steps, 22)
    for key in [key for key in inputs if key.startswith("observation.") and "wrist" not in key]:
        moved = (model.actions(inputs | {key: torch.zeros_like(inputs[key])}) - expected).abs().max()
        used = fusion in DRAWN if key.startswith(BLOBS) else fusion in RAW_TOUCH if key == TOUCH else True
        # A comparison within 1e-4 means something only if each input counts for far more.
        assert moved > 1e-3 if used else moved == 0, key


@pytest.mark.parametrize(
    ("fusion", "changes"),
    [("vision_only", {}), ("rgbs", dict(temporal_ensemble_coeff=0.3, n_action_steps=1, environment=3))],
)
def test_a_fresh_act_acts_and_learns_as_stock_lerobot_does(fusion, changes):
    config = small("rgbs_act", fusion=fusion, size=(40, 72), backbone_stages=4, patch_size=1, dropout=0, **changes)
    ours = RgbsActPolicy(config)
    stock = ACTPolicy(ACTConfig(**{field.name: getattr(config, field.name) for field in fields(ACTConfig)}))
    stock.load_state_dict({k: v[:, :3] if k.endswith("ne.conv1.weight") else v for k, v in ours.state_dict().items()})
    batches = [{key: torch.rand(2, *value.shape) for key, value in config.input_features.items()} for _ in range(3)]
    labels = {"action": torch.rand(2, 7, 22), "action_is_pad": torch.arange(7).expand(2, -1) > 4}
    results = []
    for policy in (ours, stock):
        torch.manual_seed(1)
        results.append([policy(batches[0] | labels)[0], *(policy.select_action(batch) for batch in batches)])
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("kind", ["rgbs_act", "rgbs_mlp"])
def test_a_crop_is_random_only_in_training_and_moves_rgb_and_saliency_together(kind, one_stage):
    config = small(kind, cameras=["top"], size=(SIDE, SIDE), crop_shape=(8, 8), n_obs_steps=1)
    policy, (inputs, labels), seen = get_policy_class(kind)(config), lesson(config), []
    inputs[IMAGES + "top"][:, 0] = with_saliency(config, inputs)[IMAGES + "top"][:, 3]
    (backbone,) = (module for name, module in policy.named_modules() if name.endswith("backbone"))
    backbone.register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    for training in (True, True, False):
        policy.train(training)(inputs | labels)
    assert not torch.equal(seen[0], seen[1]) and all(torch.equal(images[:, 0], images[:, 3]) for images in seen)
    assert torch.equal(seen[2][:, :3], inputs[IMAGES + "top"][..., 4:12, 4:12])


@pytest.mark.parametrize("fusion", ["cross_attention", "late", "intermediate"])
def test_separate_encoders_with_equal_weights_act_as_a_shared_one(fusion):
    settings = dict(fusion=fusion, backbone_stages=4, size=(35, 50))
    shared = RandomPolicy(small("rgbs_diffusion", **settings))
    separate = RandomPolicy(small("rgbs_diffusion", use_separate_rgb_encoder_per_camera=True, **settings))
    for encoder in separate.policy.diffusion.rgb_encoder:
        encoder.load_state_dict(shared.policy.diffusion.rgb_encoder.state_dict())
    inputs = shared.inputs()
    torch.testing.assert_close(separate.actions(inputs), shared.actions(inputs), rtol=0, atol=1e-4)


def test_touch_is_scaled_in_each_nodes_own_unit_and_noise_stays_small():
    press = (torch.rand(5000) < 0.2) * 2.0 + torch.randn(5000) * 0.01
    readings = torch.stack([press, press * 500, torch.randn(5000) * 0.01, torch.zeros(5000)], dim=1)
    scale = touch_scale({"mean": readings.mean(0), "std": readings.std(0), "q01": readings.quantile(0.01, dim=0)})
    newtons, counts, never_pressed, dead = (readings / scale).amax(0).tolist()
    assert newtons == pytest.approx(counts) and 2 < newtons < 2.5 and never_pressed < 0.25 and dead == 0


def test_the_contrastive_loss_is_cross_entropy_both_ways():
    vision, touch = torch.nn.functional.normalize(torch.randn(2, 5, 8), dim=-1)
    logits, entropy = vision @ touch.T / 0.1, torch.nn.functional.cross_entropy
    expected = (entropy(logits, torch.arange(5)) + entropy(logits.T, torch.arange(5))) / 2
    torch.testing.assert_close(contrastive_loss(3 * vision, touch), expected)
    assert contrastive_loss(vision[:0], touch[:0]) == 0


def test_a_fusion_of_raw_touch_refuses_a_dataset_without_it():
    config = small("rgbs_mlp", fusion="film", size=(64, 64))
    with pytest.raises(ValueError, match="`observation.touch` has the statistics .'mean'., expected"):
        get_policy_class("rgbs_mlp")(config, dataset_stats={TOUCH: {"mean": torch.zeros(NODES)}})
    del config.input_features[TOUCH]
    with pytest.raises(ValueError, match="`film` needs `observation.touch`"):
        get_policy_class("rgbs_mlp")(config)


def test_a_checkpoint_of_the_first_release_gives_the_actions_it_gave():
    folder = Path(__file__).parents[1] / "fixtures/plugin"
    case, model = load_file(folder / "case.safetensors"), RandomPolicy(PreTrainedConfig.from_pretrained(folder))
    model.policy = RgbsDiffusionPolicy.from_pretrained(folder, strict=True)
    model.before, model.after = make_pre_post_processors(model.config, pretrained_path=folder)
    torch.testing.assert_close(model.actions(case), case["action"], rtol=0, atol=1e-5)


@pytest.mark.parametrize("head", HEADS)
def test_each_small_recipe_builds_and_takes_a_step(head):
    settings = {key.removeprefix("policy."): value for key, value in recipe(head, "clip").items() if "policy." in key}
    kind = settings.pop("type")
    config = draccus.parse(PreTrainedConfig.get_choice_class(kind), args=[f"--{k}={v}" for k, v in settings.items()])
    sized = small(kind, cameras=["top"], size=(64, 64))
    config.input_features, config.output_features = sized.input_features, sized.output_features
    policy, (inputs, labels) = get_policy_class(kind)(config), lesson(config)
    optimiser = config.get_optimizer_preset().build(policy.get_optim_params())
    schedule = config.get_scheduler_preset().build(optimiser, 1000)
    policy(inputs | labels)[0].backward()
    optimiser.step()
    schedule.step()
    assert [group["lr"] for group in optimiser.param_groups] == pytest.approx([2e-5, 1e-4])
    assert all(weight.isfinite().all() for weight in policy.parameters())
