"""`rgbs record` and the recordings of faults, against the real daemon."""

import json
import os
import pty
import random
import signal
import termios
import time
from pathlib import Path

import pytest
from recording import read_recording, recorder, switch_task
from station import TASK, Refused, edit, retry, wait_for
from steering import listen_for_teleop

SMALL = ("[observation]", "width = 32", "height = 32")
KILLS = 100


@pytest.fixture
def ready(sim, start_daemon):
    """Starts a daemon and enables it, on a task with no policy."""
    listen_for_teleop(sim)

    def start(**options):
        daemon = start_daemon(**options)
        daemon.enable()
        switch_task(sim, daemon, "collect", *SMALL)
        return daemon

    return start


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("episode-*"))


def on_a_small_disk(folder, kilobytes, then="true"):
    """A prefix that gives a command, and nothing else, a file system of that size at `folder`."""
    folder.mkdir(parents=True)
    script = f'mount -t tmpfs -o size={kilobytes}k small "$0" || exit; "$@"; code=$?; {then}; exit $code'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]


def assert_reads_back(acknowledgement, path=None):
    recording = read_recording(path or acknowledgement["file"], ["/observation"])
    assert len(recording.topics["/observation"]) == acknowledgement["report"]["observations"]
    assert recording.outcome["dropped"] == "0"


def test_takes_are_kept_redone_and_resumed(sim, ready, tmp_path):
    daemon, folder = ready(), tmp_path / "new/takes"
    with recorder(daemon, folder) as session:
        session.ask("start", "recording")
        daemon.wait_ticks(300)
        kept = session.ask("keep", "kept")
        session.ask("start", "recording")
        assert session.ask(" Redo\r", "set_aside")["episodes"] == 1
        session.ask("start", "recording")
        session.ask("fail", "failed")
        session.ask("redo", "set_aside")
        assert session.ask("undo", "restored")["episodes"] == 2
        session.ask("start", "recording")
        code, events, _ = session.finish()
    assert (code, [event["event"] for event in events]) == (0, ["set_aside", "done"])
    assert not daemon.status()["armed"]
    aside = ["set-aside/episode-000001.mcap", "set-aside/episode-000003.mcap"]
    assert names(folder) == ["episode-000000.mcap", "episode-000002.mcap", *aside]
    assert "the clutch was never closed" in kept["report"]["warnings"][0]
    assert read_recording(folder / "episode-000002.mcap").outcome["success"] == "false"

    take = read_recording(kept["file"])
    assert (take.header["source"], take.task, take.outcome["success"]) == ("teleoperation", "collect", "true")
    assert json.loads(take.outcome["report"]) == kept["report"]
    observations = take.topics["/observation"]
    assert len(observations) == len(take.topics["/camera/left/compressed"]) == kept["report"]["observations"] > 10
    assert [list(state.position) for state in take.topics["/joint_states"]] == [list(o.joints) for o in observations]
    assert [message.pilot for message in take.topics["/pilot"]] == ["waiting"]
    for board in range(5):
        assert sum(touch.board == board for touch in take.topics["/touch"]) > len(observations)
    clock = take.topics["/wall_clock"][0]
    began = (clock.unix_ns + observations[0].time_ns - clock.time_ns) / 1e9
    assert 0 < Path(kept["file"]).stat().st_mtime - began < 60

    daemon.close()
    edit(sim.folder / "calibration/nodes.toml", "format = 1", "format = 1 # measured again")
    daemon = ready()
    with recorder(daemon, folder, "--seconds", "0.1") as session:
        assert session.ready["episodes"] == 2
        assert session.ready["notes"] == [f"{sim.folder}/calibration/nodes.toml has changed since its last episode"]
        assert session.finish()[1][1]["file"] == str(folder / "episode-000004.mcap")
    daemon.enable()
    switch_task(sim, daemon, "wider", *SMALL, "sigma = [4, 20]")
    refused = daemon.run("record", str(folder), "--seconds", "1")
    assert "`saliency.sigma` = [4.0,12.0], but the daemon has [4.0,20.0]" in refused.stderr
    assert (refused.returncode, len(names(folder))) == (1, 5)


def test_keys_on_a_terminal(ready, tmp_path):
    daemon, (keys, terminal) = ready(), pty.openpty()
    before = termios.tcgetattr(terminal)
    with recorder(daemon, tmp_path, stdin=terminal) as session:
        wait_for(lambda: termios.tcgetattr(terminal) != before, "the terminal to give single keys")
        steps = [("u", "refused"), (" ", "recording"), ("r", "set_aside"), ("u", "restored"), ("h", "home")]
        for key, event in [*steps, (" ", "recording"), ("\x03", "set_aside")]:
            os.write(keys, key.encode())
            session.expect(event)
        session.expect("done")
        assert session.process.wait() == 0
    assert termios.tcgetattr(terminal) == before
    assert names(tmp_path) == ["episode-000000.mcap", "set-aside/episode-000001.mcap"]


def test_a_script_ends_at_a_stop_or_a_bad_line_and_runs_nothing_after_it(ready, tmp_path):
    daemon = ready()
    with recorder(daemon, tmp_path) as session:
        session.send("start", "wait 50", "keep", "home")
        session.expect("recording")
        daemon.call("stop")
        code, events, said = session.finish()
    assert (code, [event["event"] for event in events]) == (1, ["set_aside", "done"])
    assert "the robot was stopped" in said
    daemon.enable()
    with recorder(daemon, tmp_path) as session:
        session.send("wait soon", "home")
        code, events, said = session.finish()
    assert (code, len(events)) == (1, 1)
    assert '"wait soon" is no command' in said


def test_a_stop_between_a_policy_s_takes_ends_the_script_and_a_slowed_take_is_not_exported(daemon, tmp_path):
    daemon.enable()
    with recorder(daemon, tmp_path / "runs", "--policy", "--speed", "0.5") as session:
        session.send("start", "wait 0.3", "keep", "wait 50", "home", "start")
        session.expect("recording")
        session.expect("kept")
        stops = daemon.call("stop")["stops"]
        code, events, said = session.finish()
    assert (code, [event["event"] for event in events]) == (1, ["done"]) and "the robot was stopped" in said
    with pytest.raises(Refused, match="a stop came first"):
        daemon.call("unless_stopped", stops=stops - 1, request={"command": "start"})
    exported = daemon.run("export", str(tmp_path / "runs"), "--out", str(tmp_path / "dataset"))
    assert exported.returncode == 1 and "slowed" in exported.stderr


def test_a_recorder_ends_its_own_run_when_killed_and_never_another_s(ready, tmp_path):
    daemon = ready()
    retry(lambda: daemon.call("task_switch", name=TASK))
    daemon.call("start", speed=0.05)
    for options in [[], ["--takeover"]]:
        refused = daemon.run("record", str(tmp_path), "--policy", "--seconds", "1", *options)
        assert refused.returncode == 1 and "rgbs stop" in refused.stderr
        assert daemon.status()["state"] in ("running", "paused")
    daemon.call("stop")
    with recorder(daemon, tmp_path, "--policy", "--speed", "0.05") as session:
        session.ask("start", "recording")
        began = daemon.status()["counts"]["ticks"]
        session.process.kill()
    wait_for(lambda: daemon.status()["state"] == "ready", "the run to end")
    assert daemon.status()["counts"]["ticks"] - began < 2500, "it ran until the task's time limit"


def test_a_key_from_before_the_prompt_starts_nothing(daemon, tmp_path):
    daemon.enable()
    keys, terminal = pty.openpty()
    os.write(keys, b"\n")
    with recorder(daemon, tmp_path, "--policy", stdin=terminal) as session:
        daemon.wait_ticks(100)
        os.write(keys, b"q")
        session.expect("done")


def test_a_recorder_that_hangs_delays_no_stop_and_loses_nothing(sim, ready, tmp_path):
    daemon = ready()
    with recorder(daemon, tmp_path) as session:
        session.ask("start", "recording")
        session.process.send_signal(signal.SIGSTOP)
        daemon.wait_ticks(300)
        assert daemon.call("stop")["state"] == "ready"
        session.process.send_signal(signal.SIGCONT)
        saved = session.expect("set_aside")
    assert_reads_back(saved)
    take = read_recording(saved["file"], ["/observation", "/tick"])
    indices = [observation.index for observation in take.topics["/observation"]]
    assert indices == list(range(indices[0], indices[-1] + 1))
    assert len(take.topics["/tick"]) >= 300


def test_a_sensor_that_stalls_is_reported(sim, ready, tmp_path):
    daemon = ready()
    with recorder(daemon, tmp_path) as session:
        session.ask("start", "recording")
        sim.cue("left", "vanish")
        saved = session.expect("set_aside")
        code, _, said = session.finish()
    assert code == 1 and "has sent nothing" in said
    assert any("(left) dropped" in warning for warning in saved["report"]["warnings"])
    assert any("(left) was slow" in warning for warning in saved["report"]["warnings"])
    assert saved["report"]["pauses"] >= 1


def test_killed_at_random_points_every_acknowledged_take_reads_back(ready, tmp_path):
    daemon, chance, events = ready(), random.Random(0), []
    for _ in range(KILLS):
        if daemon.status()["state"] == "faulted":
            daemon.enable()
        with recorder(daemon, tmp_path) as session:
            session.send(*["start", "wait 0.02", "keep"] * 100)
            events.append(session.expect("recording"))
            # On any machine, the kills then spread over a whole take and the start of the next.
            if len(events) == 1:
                began = time.monotonic()
                events.append(session.expect("kept"))
                span = min(2 * (time.monotonic() - began), 0.3)
            time.sleep(chance.uniform(0, span))
            session.process.kill()
            events += session.finish()[1]
    acknowledged = [event for event in events if event["event"] == "kept"]
    for acknowledgement in acknowledged:
        assert_reads_back(acknowledgement)
    for path in tmp_path.glob("*.mcap"):
        assert read_recording(path, ["/pilot"]).outcome["success"] == "true"
    begun = [Path(event["file"]) for event in events if event["event"] == "recording"]
    assert all(path.exists() != path.with_suffix("").exists() for path in begun)
    assert len(acknowledged) > 10 and len(list(tmp_path.glob("*.partial"))) > 10


def test_a_killed_daemon_leaves_the_take_marked_and_the_earlier_ones_whole(ready, tmp_path):
    daemon = ready()
    with recorder(daemon, tmp_path) as session:
        session.ask("start", "recording")
        kept = session.ask("keep", "kept")
        session.ask("start", "recording")
        daemon.close()
        session.process.wait()
        code, _, said = session.finish()
    assert code == 1 and "episode-000001.mcap.partial" in said
    assert names(tmp_path) == ["episode-000000.mcap", "episode-000001.mcap.partial"]
    assert_reads_back(kept)


def test_a_full_disk_keeps_what_was_acknowledged_and_marks_the_rest(ready, tmp_path):
    daemon, disk, copy = ready(), tmp_path / "disk", tmp_path / "copy"
    with recorder(daemon, disk, prefix=on_a_small_disk(disk, 1500, then=f'cp -r "$0" "{copy}"')) as session:
        session.send(*["start", "wait 0.2", "keep"] * 100)
        code, events, said = session.finish()
    assert code == 1 and "No space left on device" in said
    acknowledged = [event for event in events if event["event"] == "kept"]
    for acknowledgement in acknowledged:
        assert_reads_back(acknowledgement, copy / Path(acknowledgement["file"]).name)
    count = len(acknowledged)
    assert count and names(copy)[count:] == [f"episode-{count:06}.mcap.partial"]
    with recorder(daemon, copy, "--seconds", "0") as session:
        assert session.finish()[1][1]["file"] == str(copy / f"episode-{count + 1:06}.mcap")


def fault(sim, daemon):
    """What `rgbs why` says once the recording has been dealt with."""
    sim.cue("arm", {"fault": {"code": 31}})
    daemon.wait_until(lambda status: status["fault_recording"] not in (None, "saving"), "the fault's recording")
    return daemon.run("why").stdout


def test_the_seconds_before_a_fault_are_saved_unasked_and_replay(sim, daemon):
    daemon.enable()
    daemon.call("start", seed=0)
    daemon.wait_until(lambda status: status["counts"]["plans"] >= 10, "ten plans")
    path = sim.folder / "state/faults/fault-000000.mcap"
    assert f"are in {path}" in fault(sim, daemon)
    assert path.stat().st_mode & 0o777 == 0o640
    recording = read_recording(path)
    assert recording.header["source"] == "fault" and "collision" in recording.header["fault"]
    pilots = [message.pilot for message in recording.topics["/pilot"]]
    assert pilots[:2] == ["none", "policy"] and recording.topics["/touch"]
    replayed = json.loads(daemon.run("replay", str(path.parent), "--json").stdout)
    assert replayed["identical"] and replayed["episodes"][0]["plans"] >= 10


def test_a_fault_that_cannot_be_saved_says_why(sim, start_daemon):
    edit(sim.folder / "rig.toml", "format = 1", "format = 1\nfault_quota_mb = 0")
    daemon = start_daemon()
    daemon.enable()
    assert "were not saved: cannot write" in fault(sim, daemon)
    assert daemon.call("stop")["state"] == "faulted"
