"""An operator's commands, against the real daemon with the emulators in another process."""

import json
import os
import signal
import subprocess
from contextlib import closing

import pytest
from station import (
    TASK,
    begin_episode,
    come_to_rest,
    edit,
    episode,
    follow,
    furthest,
    is_lifted,
    lift,
    wait_for,
)
from test_leap_sdk import GOAL_CURRENT, TORQUE, Hand

CAP_MA, HOLDING_MA = 500, 250


def succeeds(daemon, *words):
    result = daemon.run(*words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def fails(daemon, *words):
    result = daemon.run(*words)
    assert result.returncode == 1, result.stdout
    return result.stderr


def servo_caps(sim):
    """Read by the vendor's SDK, once no daemon has the port."""
    hand = Hand(sim.ready["hand_port"])
    assert hand.read(TORQUE, 1, fast=False) == [1] * 16
    caps = hand.read(GOAL_CURRENT, 2, fast=False)
    hand.port.closePort()
    return caps


def test_nothing_moves_until_it_is_enabled_and_started(sim, daemon):
    assert succeeds(daemon, "status").startswith(f"observing, task {TASK}\n")
    assert "rgbs enable" in fails(daemon, "start")
    assert "rgbs enable" in fails(daemon, "home")
    assert sim.truth()["arm"]["targets"] == 0
    before = come_to_rest(sim)
    assert succeeds(daemon, "enable").startswith("ready")
    daemon.wait_ticks(50)
    assert furthest(before["joints"], sim.truth()["joints"]) < 0.01
    assert succeeds(daemon, "home").startswith("ready")
    assert succeeds(daemon, "start").startswith("running")
    assert "started it" in fails(daemon, "start")
    assert follow(sim, daemon, lambda truth: furthest(before["joints"][:6], truth["joints"][:6]) > 0.1)
    assert succeeds(daemon, "stop").startswith("ready")
    assert "nothing has paused or faulted" in succeeds(daemon, "why") or daemon.status()["counts"]["pauses"]


def test_the_policy_puts_the_cube_on_the_mark(sim, daemon):
    assert any(episode(sim, daemon, seed)[0] for seed in range(5))


def test_stop_keeps_the_cube_and_only_release_lets_it_go(sim, daemon):
    lift(sim, daemon)
    daemon.call("stop")
    held = come_to_rest(sim)
    assert is_lifted(held) and "holding something" in succeeds(daemon, "status")
    assert "rgbs release" in fails(daemon, "home")
    assert "holding" not in succeeds(daemon, "release")
    after = come_to_rest(sim)
    assert not is_lifted(after) and furthest(held["joints"][:6], after["joints"][:6]) < 0.001


def test_why_explains_a_fault_and_clear_starts_nothing(sim, daemon):
    lift(sim, daemon)
    sim.cue("arm", {"fault": {"code": 31}})
    daemon.wait_until(lambda status: status["state"] == "faulted" and not status["busy"], "the fault")
    why = dict(line.split(":", 1) for line in succeeds(daemon, "why").splitlines()[1:4])
    assert "the arm" in why["cause"] and "31" in why["evidence"] and "rgbs clear" in why["remedy"]
    assert json.loads(succeeds(daemon, "why", "--json"))["cause"]["evidence"] == why["evidence"].strip()
    assert "rgbs why" in fails(daemon, "start")
    held = come_to_rest(sim)
    assert succeeds(daemon, "clear").startswith("observing")
    daemon.wait_ticks(50)
    after = sim.truth()
    assert after["arm"]["error"] == 0 and after["arm"]["targets"] == held["arm"]["targets"] and is_lifted(after)


def test_watch_keeps_reporting_and_ends_with_its_reader(daemon):
    command = [os.environ["RGBS_BIN"], "status", "--watch", "--json"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as watch:
        first, second = (json.loads(watch.stdout.readline()) for _ in range(2))
        watch.stdout.close()
        assert watch.wait(60) == 0
    assert second["counts"]["ticks"] > first["counts"]["ticks"]
    assert len(second["devices"]) == 9 and all(device["good_frames"] for device in second["devices"])


def test_a_shadow_run_plans_and_sends_nothing(sim, daemon):
    before = come_to_rest(sim)
    assert "in shadow" in succeeds(daemon, "start", "--shadow")
    daemon.wait_until(lambda status: status["counts"]["plans"] >= 10, "ten plans")
    after = sim.truth()
    assert after["arm"]["targets"] == 0 and furthest(before["joints"], after["joints"]) < 0.001
    assert succeeds(daemon, "stop").startswith("observing")


def test_speed_slows_the_run(sim, daemon):
    def ticks_to_move(speed):
        daemon.call("home")
        start = sim.truth()
        succeeds(daemon, "start", "--speed", speed, "--seed", "0")
        moved = follow(sim, daemon, lambda truth: furthest(start["joints"][:6], truth["joints"][:6]) > 0.1, 0.005)
        daemon.call("stop")
        return moved["arm"]["targets"] - start["arm"]["targets"]

    daemon.enable()
    for speed in ("0", "1.5", "nan", "inf"):
        assert "speed" in fails(daemon, "start", "--speed", speed)
    # A busy host can only lengthen a run.
    assert ticks_to_move("0.2") > 2 * min(ticks_to_move("1") for _ in range(2))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=lambda ending: ending.name)
def test_a_signal_mid_lift_keeps_the_cube(sim, daemon, ending):
    lift(sim, daemon)
    daemon.process.send_signal(ending)
    assert daemon.process.wait(60) == 0
    assert servo_caps(sim) == [HOLDING_MA] * 16
    after = come_to_rest(sim)
    assert is_lifted(after) and after["arm"]["state"] == 4
    assert (sim.folder / "state/enabled.json").exists() and not daemon.socket.exists()


def test_an_exit_with_an_empty_hand_leaves_no_warning(sim, daemon, start_daemon):
    daemon.enable()
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0
    assert "may be holding" not in str(start_daemon().wait_until_up()["warnings"])


def test_after_a_kill_a_hot_servo_is_tapered_and_touch_keeps_its_zero(sim, daemon, start_daemon):
    marker = sim.folder / "state/enabled.json"
    lift(sim, daemon)
    daemon.close()
    zero = json.loads(marker.read_text())
    assert servo_caps(sim) == [CAP_MA] * 16

    sim.cue("hand", {"fault": {"heat": {"motor": 5, "celsius": 65}}})
    with closing(start_daemon()) as daemon:
        daemon.wait_until(lambda status: "motor 5 is at" in str(status["devices"][1]["fault"]), "the heat to be seen")
        assert "touch keeps its earlier zero" in str(daemon.wait_ticks(750)["warnings"])
    assert servo_caps(sim) == [CAP_MA] * 5 + [HOLDING_MA] + [CAP_MA] * 10
    assert is_lifted(sim.truth())

    # Enabling saves the zero in use. One taken afresh would include the grip.
    sim.cue("hand", {"fault": {"heat": {"motor": 5, "celsius": 30}}})
    daemon = start_daemon()
    daemon.wait_until_up()
    marker.unlink()
    daemon.enable()
    assert json.loads(marker.read_text()) == zero and is_lifted(sim.truth())


@pytest.mark.parametrize("shared", ["rig", "socket"])
def test_a_second_daemon_is_refused_and_disturbs_nothing(sim, daemon, start_daemon, shared):
    """The service keeps its state elsewhere than a daemon that is started by hand."""
    daemon.enable()
    elsewhere = {"rig": "RGBS_SOCKET", "socket": "STATE_DIRECTORY"}[shared]
    assert start_daemon(**{elsewhere: str(sim.folder / "other")}).process.wait(60) == 1
    assert f"process {daemon.process.pid} already holds" in daemon.log.read_text()
    status = daemon.wait_ticks(50)
    assert status["state"] == "ready" and not any(device["bad_frames"] for device in status["devices"])


def test_a_run_ends_at_its_time_limit(sim, start_daemon):
    edit(sim.task_file, "time_limit = 20.0", "time_limit = 0.5")
    daemon = start_daemon()
    begin_episode(sim, daemon, 0)
    assert wait_for(lambda: daemon.status()["state"] == "ready", "the run to end")
    assert not sim.truth()["lifted"]


def test_with_no_daemon_a_command_says_where_it_looked(daemon):
    daemon.close()
    assert str(daemon.socket) in fails(daemon, "stop")
