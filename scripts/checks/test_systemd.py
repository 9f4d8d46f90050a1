"""The unit passes systemd's own checks, and the daemon keeps its side of it. No systemd is started.

It needs Debian's systemd and strace.
"""

import ctypes
import os
import re
import signal
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from station import PATIENCE_S, TASK, wait_for

FOLDER = Path(__file__).resolve().parents[2] / "systemd"
UNIT = FOLDER / "rgbs.service"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_FOR_THREADS = 17, 0x4206, 0x4207, 0x40000000
WATCHDOG_S = 0.2


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def settings(key):
    return re.findall(rf"^{key}=(.*)$", UNIT.read_text(), re.MULTILINE)


def system_calls(group):
    names = re.findall(r"^\s+([@\w-]+)$", run("systemd-analyze", "syscall-filter", group).stdout, re.MULTILINE)
    return set().union(*(system_calls(name) if name.startswith("@") else {name} for name in names))


class Manager:
    """systemd's end of the notify socket, and a daemon that reports to it."""

    def __init__(self, folder, start_daemon):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(folder / "notify"))
        self.socket.settimeout(PATIENCE_S)
        own_id = ["sh", "-c", 'WATCHDOG_PID=$$ exec "$@"', "sh"]
        watchdog = f"{WATCHDOG_S * 1e6:.0f}"
        self.daemon = start_daemon(own_id, NOTIFY_SOCKET=str(folder / "notify"), WATCHDOG_USEC=watchdog)

    def until(self, line):
        """The message that holds this line."""
        while line not in (message := self.socket.recv(4096).decode().splitlines()):
            pass
        return message

    def until_quiet(self):
        """The messages that come before five watchdog periods pass with none. Twenty at most."""
        messages = []
        self.socket.settimeout(5 * WATCHDOG_S)
        with suppress(TimeoutError):
            while len(messages) < 20:
                messages.append(self.socket.recv(4096))
        self.socket.settimeout(PATIENCE_S)
        return messages

    def close(self):
        self.socket.close()


@pytest.fixture
def manager(sim, start_daemon):
    with closing(Manager(sim.folder, start_daemon)) as manager:
        manager.until("READY=1")
        yield manager


@contextmanager
def control_thread_stopped(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    [thread] = (int(path.name) for path in threads if (path / "comm").read_text() == "control\n")
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    for request in (PTRACE_SEIZE, PTRACE_INTERRUPT):
        assert ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        if ptrace(PTRACE_DETACH, thread, None, None) != 0:
            # It has ended, and its process cannot until its tracer has seen that.
            os.waitpid(thread, WAIT_FOR_THREADS)


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    # It insists that the program is there.
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("ExecStart=rgbs", "ExecStart=" + os.path.abspath(os.environ["RGBS_BIN"])))
    assert UNIT.name not in run("systemd-analyze", "verify", unit).stderr


def test_the_unit_is_rated_3_or_better():
    report = run("systemd-analyze", "security", "--offline=true", UNIT).stdout
    assert float(re.search(r"Overall exposure level for rgbs.service: ([\d.]+)", report)[1]) <= 3.0


def test_sysusers_makes_the_units_user(tmp_path):
    (tmp_path / "etc").mkdir()
    said = run("systemd-sysusers", "--dry-run", f"--root={tmp_path}", FOLDER / "rgbs.sysusers").stderr
    assert f"Creating user '{settings('User')[0]}'" in said and f"Creating group '{settings('Group')[0]}'" in said


def test_the_unit_allows_the_system_calls_that_the_daemon_makes(sim, start_daemon):
    trace = sim.folder / "trace"
    # With -D the daemon stays this process's child, and strace ends with it.
    daemon = start_daemon(["strace", "-D", "-f", "-qq", "-o", str(trace)])
    # Tracing makes it too slow to count on moving, or on a task that fits.
    daemon.wait_until(lambda status: status["task"] or "not loaded" in str(status["warnings"]), "the task")
    for words in ("enable", "home", "start", "stop", "release", "task list"):
        daemon.run(*words.split())
    daemon.process.terminate()
    assert daemon.process.wait(60) == 0

    text = trace.read_text()
    made, allowed = set(re.findall(r"^\d+ +(\w+)\(", text, re.MULTILINE)), set()
    for line in settings("SystemCallFilter"):
        named = set().union(*map(system_calls, line.lstrip("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    assert {"sched_setscheduler", "mlockall", "fsync", "connect"} <= made <= allowed, made - allowed
    assert set(re.findall(r" socket\((\w+)", text)) <= set(settings("RestrictAddressFamilies")[0].split())
    assert "PROT_WRITE|PROT_EXEC" not in text


def test_it_answers_once_it_is_ready_and_reports_its_state(manager):
    assert manager.daemon.status()["state"] in ("offline", "observing")
    manager.daemon.enable()
    manager.until(f"STATUS=ready, task {TASK}")


def test_the_watchdog_is_fed_only_while_ticks_advance(manager):
    for _ in range(3):
        manager.until("WATCHDOG=1")
    with control_thread_stopped(manager.daemon):
        # The socket may hold a few from before.
        assert len(manager.until_quiet()) < 20
        # The rest of the process is alive.
        assert manager.daemon.status()["counts"]["ticks"] > 0
        assert "emergency stop" in manager.daemon.run("stop").stderr
        assert b"WATCHDOG=1\n" not in manager.until_quiet()
    manager.until("WATCHDOG=1")


@pytest.mark.parametrize("text", [None, "not a task"], ids=["good", "bad"])
def test_a_reload_is_announced_and_ends_ready(sim, manager, text):
    manager.daemon.load_task()
    sim.task_file.write_text(text or sim.task_file.read_text())
    manager.daemon.process.send_signal(signal.SIGHUP)
    assert any(line.startswith("MONOTONIC_USEC=") for line in manager.until("RELOADING=1"))
    manager.until("READY=1")
    status = manager.daemon.status()
    assert status["task"] == TASK and (text is None or "not loaded" in str(status["warnings"]))


def test_a_stop_is_announced_and_exits_cleanly(manager):
    manager.daemon.process.terminate()
    manager.until("STOPPING=1")
    assert manager.daemon.process.wait(60) == 0


def test_a_second_signal_exits_at_once(manager):
    # A clean exit waits for the control thread, so only the second signal can end this one.
    with control_thread_stopped(manager.daemon):
        manager.daemon.process.terminate()
        manager.until("STOPPING=1")
        manager.daemon.process.send_signal(signal.SIGINT)
        state = Path(f"/proc/{manager.daemon.process.pid}/status")
        wait_for(lambda: "zombie" in state.read_text(), "the exit")
    assert manager.daemon.process.wait(60) == 128 + signal.SIGINT
