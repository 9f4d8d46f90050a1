"""What the daemon does about its host: privileges, calibration, the wall clock, the disk and the log.

It needs Debian's libfaketime.
"""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest
import station
from station import begin_episode, edit, follow, is_lifted, lift, wait_for


@pytest.fixture
def real_rig(sim):
    """The simulator's rig on loopback, described as if it were hardware that had been calibrated."""
    edit(sim.folder / "rig.toml", "emulated = true\n", "")
    edit(sim.folder / "rig.toml", "[limits]", "[mount]\nxyz = [0.06, -0.04, 0.01]\nrpy = [3.1416, 0, 0]\n[limits]")
    for name in ("nodes.toml", "cameras.toml"):
        edit(sim.folder / "calibration" / name, "example = true\n", "")
    for path in (sim.folder / "rig.toml", sim.folder / "calibration/cameras.toml"):
        edit(path, 'name = "left"\n', 'name = "left"\nserial = "111111111111"\n')
        edit(path, 'name = "right"\n', 'name = "right"\nserial = "222222222222"\n')
    return sim.folder


def refusal(daemon):
    assert daemon.process.wait(60) == 1
    return daemon.log.read_text()


def test_unprivileged_an_emulated_rig_warns(start_daemon):
    daemon = start_daemon()
    daemon.enable()
    status = daemon.status()
    assert not status["real_time"] and "no real-time priority" in str(status["warnings"])


def test_unprivileged_a_real_rig_is_refused(real_rig, start_daemon):
    said = refusal(start_daemon())
    assert "may not use real-time priority" in said and "--without-real-time" in said


def test_a_real_rig_is_refused_the_calibration_of_another_camera(real_rig, start_daemon):
    edit(real_rig / "rig.toml", "111111111111", "333333333333")
    assert "serial 333333333333, but its calibration is for 111111111111" in refusal(start_daemon())


def test_an_unwritable_state_folder_refuses_to_enable(sim, start_daemon):
    daemon = start_daemon()
    daemon.load_task()
    (sim.folder / "state").chmod(0o500)
    assert "not enabling" in daemon.run("enable").stderr
    assert daemon.wait_ticks(50)["state"] != "ready" and sim.truth()["arm"]["targets"] == 0
    (sim.folder / "state").chmod(0o700)
    daemon.enable()


def test_a_jump_of_the_wall_clock_changes_nothing(sim, start_daemon):
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    offset = sim.folder / "offset"

    def jump(to):
        offset.with_suffix(".new").write_text(to)
        offset.with_suffix(".new").replace(offset)

    jump("+0")
    faking = {"FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    daemon = start_daemon(LD_PRELOAD=str(library), FAKETIME_DISABLE_SHM="1", **faking)
    begin_episode(sim, daemon, 0, speed=0.5)
    for to in ("+800d", "-800d"):
        jump(to)
        plans = daemon.status()["counts"]["plans"]
        assert follow(sim, daemon, lambda _, before=plans: daemon.status()["counts"]["plans"] > before + 10)
        assert daemon.run("task", "check", f"mark{to}").returncode
        wait_for(lambda mark=f"mark{to}": mark in daemon.log.read_text(), "a line in the log")
    assert daemon.call("stop")["state"] == "ready"
    # The log's stamps show that the daemon did see three different years.
    assert len({line[:4] for line in daemon.log.read_text().splitlines()}) == 3


def test_a_log_reader_that_blocks_delays_nothing(sim, start_daemon):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    daemon = start_daemon(stderr=writer)
    daemon.load_task()
    # More than the daemon queues for its log.
    for _ in range(300):
        with pytest.raises(station.Refused):
            daemon.call("task_check", name="missing")
    lift(sim, daemon)
    assert daemon.call("stop")["holding"]
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0 and is_lifted(sim.truth())
    os.close(reader)
    os.close(writer)


def test_kills_and_restarts_during_a_grasp():
    script = Path(station.__file__).with_name("restarts.py")
    result = subprocess.run([sys.executable, script, "--trials", "3"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
