"""Tasks are listed, checked and switched, and a bad one leaves the old one whole."""

import json
import re
import shutil
import signal

import pytest
from station import TASK, Refused, begin_episode, edit, retry


def add_task(sim, name, more="", **changes):
    """A copy of the default task, with its own copy of the policy and these changes to the manifest."""
    policy = shutil.copytree(sim.folder / "policies" / TASK, sim.folder / "policies" / name)
    manifest = json.loads((policy / "rgbs.json").read_text())
    (policy / "rgbs.json").write_text(json.dumps(manifest | changes))
    path = sim.task_file.with_stem(name)
    path.write_text(sim.task_file.read_text().replace(f"policies/{TASK}", f"policies/{name}") + more)
    return path


def accepted(daemon, *words):
    """A busy host can make a task look too slow."""

    def attempt():
        result = daemon.run("task", *words)
        if result.returncode:
            raise Refused(result.stderr)
        return result.stdout

    return retry(attempt)


def refusal(daemon, name):
    result = daemon.run("task", "switch", name)
    assert result.returncode == 1 and daemon.status()["task"] == TASK
    return result.stderr


def reload(daemon, done):
    def attempt():
        daemon.process.send_signal(signal.SIGHUP)
        status = daemon.wait_until(lambda status: done(status) or "too slow" in str(status["warnings"]), "a reload")
        if not done(status):
            raise Refused(status["warnings"])
        return status

    return retry(attempt)


def test_list_check_and_switch_with_the_devices_connected(sim, daemon, start_daemon):
    add_task(sim, "gentle", "[limits]\narm_speed = 0.5\n")
    daemon.enable()
    assert accepted(daemon, "list") == f"  gentle\n* {TASK}\n"
    assert re.search(r"gentle fits: inference takes up to [\d.]+ ms", accepted(daemon, "check", "gentle"))
    assert daemon.status()["task"] == TASK
    assert "`arm.speed` is 0.5, but was 1 during recording" in accepted(daemon, "switch", "gentle")
    assert accepted(daemon, "list") == f"* gentle\n  {TASK}\n"
    assert daemon.status()["state"] == "ready"

    begin_episode(sim, daemon, 0)
    assert "rgbs stop" in daemon.run("task", "switch", TASK).stderr
    daemon.close()
    assert "gentle fits" in accepted(daemon, "check", "gentle", "--rig", sim.ready["rig"])
    status = start_daemon().wait_until_up()
    assert status["task"] == "gentle" or re.search("gentle.toml.*too slow", str(status["warnings"]))


def test_sighup_takes_up_the_task_that_the_rig_file_names(sim, daemon):
    add_task(sim, "other")
    edit(sim.folder / "rig.toml", f'task = "{TASK}"', 'task = "other"')
    assert "edited" not in str(reload(daemon, lambda status: status["task"] == "other")["warnings"])
    edit(sim.folder / "rig.toml", "grip = 4.0", "grip = 3.0")
    reload(daemon, lambda status: "restart the daemon" in str(status["warnings"]))


def test_a_bad_file_names_its_line_and_leaves_the_old_task_whole(sim, daemon):
    line = sim.task_file.read_text().splitlines().index("steps = 10") + 1
    edit(sim.task_file, "steps = 10", "stepz = 10")
    assert re.search(rf"{TASK}\.toml.*stepz.*\(line {line}\)", refusal(daemon, TASK))
    assert reload(daemon, lambda status: f"(line {line})" in str(status["warnings"]))["task"] == TASK
    assert "rgbs task list" in refusal(daemon, "missing")
    shutil.rmtree(sim.folder / "policies")
    begin_episode(sim, daemon, 0)
    daemon.wait_until(lambda status: status["counts"]["plans"] >= 5, "the old policy's plans")


def test_files_saved_on_windows_read_the_same(sim, start_daemon):
    tasks = [add_task(sim, "gentle", "[limits]\narm_speed = 0.5\n"), add_task(sim, "bad", "[limits]\ngrip = 9.0\n")]

    def read():
        daemon = start_daemon()
        daemon.load_task()
        fit = json.loads(accepted(daemon, "check", "gentle", "--json"))
        found = fit["plan_ms"], fit["notes"], refusal(daemon, "bad")
        daemon.close()
        return found

    clean = read()
    for path in [sim.folder / "rig.toml", sim.task_file, *tasks, *(sim.folder / "calibration").iterdir()]:
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert read() == clean


def test_a_task_may_not_loosen_a_limit(sim, daemon):
    add_task(sim, "fast", "[limits]\narm_speed = 2.5\n")
    assert "`limits.arm_speed` is 2.5, but a task may only tighten the rig's 1" in refusal(daemon, "fast")


def test_a_policy_that_is_too_slow_is_refused_with_figures(sim, daemon):
    # At this rate a whole plan is shorter than braking takes, so no machine is fast enough.
    edit(add_task(sim, "slow", rate_hz=100), 'sampler = "ddim"\nsteps = 10', 'sampler = "ddpm"\nsteps = 100')
    assert re.search(r"too slow for this machine: .* [\d.]+ ms, .* [\d.]+ ms.* more cores", refusal(daemon, "slow"))


@pytest.mark.parametrize(("key", "stranger"), [("cameras", "wrist"), ("joints", "elbow")])
def test_a_manifest_that_does_not_match_is_refused(sim, daemon, key, stranger):
    names = json.loads((sim.folder / "policies" / TASK / "rgbs.json").read_text())[key]
    add_task(sim, "foreign", **{key: [stranger, *names[1:]]})
    assert stranger in refusal(daemon, "foreign")


def test_a_policy_that_needs_a_camera_which_the_rig_lacks_is_refused(sim, start_daemon):
    rig = sim.folder / "rig.toml"
    rig.write_text(rig.read_text().rpartition("[[camera]]")[0])
    daemon = start_daemon()
    status = daemon.wait_until_up()
    assert status["task"] is None and "no camera named `right`" in str(status["warnings"])
    daemon.call("enable")
    assert "no task is loaded" in daemon.run("start").stderr
