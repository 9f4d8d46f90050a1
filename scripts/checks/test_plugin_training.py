"""The plugin as a user meets it: installed from a wheel, trained by LeRobot's own commands, and run by the daemon."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from station import TASK, Refused, begin_episode, edit, retry

SCRIPTS = Path(__file__).resolve().parents[1]
# Everything else is the paper's.
SMALL = ["--policy.backbone_stages=1", "--policy.down_dims=[16,32]", "--policy.crop_shape=[56,56]", "--batch_size=2"]
# `lerobot-train`, after which each rank leaves its weights and what it wrote.
WATCHED_TRAINING = """
import os, sys, torch
from lerobot.scripts import lerobot_train

written, policies, make_policy = [], [], lerobot_train.make_policy
sys.addaudithook(lambda event, args: event == "open" and args[2] & os.O_WRONLY and written.append(str(args[0])))
lerobot_train.make_policy = lambda **options: policies.append(make_policy(**options)) or policies[0]
lerobot_train.main()
report = {
    "weights": dict(policies[0].named_parameters()),
    "buffers": dict(policies[0].named_buffers()),
    "manifests": [path for path in written if path.endswith("rgbs.json")],
    "plugin": sys.modules["lerobot_policy_rgbs"].__file__,
}
torch.save(report, f"rank{os.environ['RANK']}.pt")
"""


def run(work, *command):
    environment = os.environ | {"PYTHONPATH": str(work / "site"), "OMP_NUM_THREADS": "1"}
    result = subprocess.run(list(map(str, command)), cwd=work, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Holds the installed wheel, one exported episode, and a run of two steps on two processes."""
    work = tmp_path_factory.mktemp("training")
    shutil.copytree(SCRIPTS / "lerobot_policy_rgbs", work / "source")
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index")
    run(work, *pip, "wheel", *offline, "--no-build-isolation", "./source")
    run(work, *pip, "install", *offline, "--target", "site", *work.glob("*.whl"))
    run(work, os.environ["RGBS_BIN"], "demo", "--fast", "--expert", "--episodes", 1, "--record", "recording")
    run(work, os.environ["RGBS_BIN"], "export", "recording", "--out", "dataset")
    (work / "watched.py").write_text(WATCHED_TRAINING)
    run(
        work,
        *(sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"),
        *("--nproc-per-node=2", "watched.py", "--policy.type=rgbs_diffusion", "--policy.device=cpu", *SMALL),
        *("--dataset.repo_id=lab/task", "--dataset.root=dataset", "--output_dir=run", "--steps=2", "--num_workers=0"),
        "--trackio.enable=false",
    )
    return work


def test_two_processes_end_with_equal_weights_and_write_one_manifest(work):
    first, second = (torch.load(work / f"rank{rank}.pt") for rank in (0, 1))
    assert Path(first["plugin"]).is_relative_to(work / "site")
    torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
    assert first["weights"]["diffusion.rgb_encoder.backbone.0.weight"][:, 3].any()
    # Each rank saw its own frames.
    mean = "diffusion.rgb_encoder.backbone.1.running_mean"
    assert not torch.equal(first["buffers"][mean], second["buffers"][mean])
    assert (first["manifests"], second["manifests"]) == (["run/checkpoints/000002/pretrained_model/rgbs.json"], [])


def test_lerobot_train_resumes_and_its_checkpoint_runs_as_it_is(work, sim, start_daemon):
    last = work / "run/checkpoints/last/pretrained_model"
    before = load_file(last / "model.safetensors")
    command = Path(sys.executable).with_name("lerobot-train")
    resume = ("--resume=true", f"--config_path={last / 'train_config.json'}")
    run(work, command, *resume, "--steps=3", "--parallelism.dp_replicate=1")
    assert last.resolve().parent.name == "000003"
    # One step at the start of the warm-up moves the weights, but far less than a fresh start would.
    after, name = load_file(last / "model.safetensors"), "diffusion.unet.final_conv.1.weight"
    assert 0 < (after[name] - before[name]).abs().max() < 1e-3
    config = json.loads((last / "config.json").read_text())
    assert [config[key] for key in ("fusion", "n_obs_steps", "horizon", "n_action_steps")] == ["rgbs", 5, 24, 16]

    task = shutil.copy(sim.task_file, sim.task_file.with_stem("trained"))
    edit(task, f"../policies/{TASK}", str(last))
    daemon = start_daemon()
    daemon.load_task()
    retry(lambda: daemon.call("task_switch", name="trained"))

    def first_plan():
        """After three steps of training the guard may well reject it. A busy host can fault the run before it."""
        begin_episode(sim, daemon, seed=0)
        status = daemon.wait_until(lambda status: status["counts"]["plans"] or status["state"] == "faulted", "a plan")
        if not (status["counts"]["plans"] or "plan was rejected" in status["cause"]["what"]):
            raise Refused(status["cause"])
        return status

    assert retry(first_plan)["task"] == "trained"
