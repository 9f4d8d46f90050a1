"""The ways to take fewer or cheaper steps, against diffusers and PyTorch. RGBS_BIN names the binary."""

from itertools import count

import pytest
import torch
from diffusers import DPMSolverMultistepScheduler
from inference import DDIM, SMALL, TOLERANCE, assert_equal_actions, infer
from random_policy import RandomPolicy, configure

NO_CAMERAS = SMALL | DDIM | dict(cameras=[], environment=5)


@pytest.mark.parametrize("prediction", ["epsilon", "sample"])
@pytest.mark.parametrize(("schedule", "clip"), [("squaredcos_cap_v2", True), ("linear", False)])
def test_the_solver_equals_diffusers(tmp_path, prediction, schedule, clip):
    settings = dict(prediction_type=prediction, beta_schedule=schedule)
    model = RandomPolicy(configure(**NO_CAMERAS, **settings, clip_sample=clip))
    model.save(tmp_path)
    # Thresholding with a ceiling of 1 is clipping.
    solver = DPMSolverMultistepScheduler(100, solver_order=2, thresholding=clip, sample_max_value=1.0, **settings)
    model.policy.diffusion.noise_scheduler, set_timesteps, inputs = solver, solver.set_timesteps, model.inputs()
    for steps in (1, 2, 3, 5):
        goals = torch.linspace(solver.lambda_t[90], solver.lambda_t[0], steps)
        timesteps = (solver.lambda_t - goals[:, None]).abs().argmin(1).tolist()
        solver.set_timesteps = lambda _, timesteps=timesteps: set_timesteps(timesteps=timesteps)
        assert_equal_actions(infer(tmp_path, inputs, "--sampler", "dpm", "--steps", steps), model.actions(inputs))


@pytest.mark.parametrize("widths", [(32, 64), (16, 32, 48, 64)])
def test_reusing_the_deep_levels_equals_pytorch_with_their_output_kept(tmp_path, widths):
    model = RandomPolicy(configure(**NO_CAMERAS | dict(down_dims=widths)))
    model.save(tmp_path)
    unet, inputs, step, kept = model.policy.diffusion.unet, model.inputs(), count(), []
    whole = model.actions(inputs)

    def keep(_module, _inputs, output):
        if next(step) % 3 == 0:
            kept.append(output)
        return kept[-1]

    (unet.up_modules[-2][-1] if len(widths) > 2 else unet.mid_modules[-1]).register_forward_hook(keep)
    expected = model.actions(inputs)
    assert (expected - whole).abs().max() > 10 * TOLERANCE
    assert_equal_actions(infer(tmp_path, inputs, "--deep-every", 3), expected)


def test_several_cases_give_what_each_does_alone(tmp_path):
    model = RandomPolicy(configure("rgbs_diffusion", n_obs_steps=2, backbone_stages=1, num_inference_steps=3, **SMALL))
    model.save(tmp_path)
    first = model.inputs()
    cases = [first, {key: value.flip(0) for key, value in first.items()}]
    together = infer(tmp_path, {key: torch.stack([case[key] for case in cases]) for key in first})
    assert torch.equal(together, torch.stack([infer(tmp_path, case) for case in cases]))
    assert not torch.equal(*together)
