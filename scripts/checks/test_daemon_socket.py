"""No client of the control socket keeps a stop from being answered."""

import json
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from station import Refused, begin_episode, follow, furthest


def ask(daemon, message):
    with daemon.connect() as connection, connection.makefile("rb") as replies:
        connection.sendall(message)
        return json.loads(replies.readline())


def test_the_socket_is_open_to_its_owner_and_group_alone(daemon):
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660


def test_a_bad_request_gets_an_error(daemon):
    for message, expected in [
        (b"x" * 5000, "over 4096 bytes"),
        (b"stop\n", "bad request"),
        (b"\xff\xfe\x00\n", "bad request"),
        (b"[" * 4000 + b"\n", "bad request"),
        (b'{"command": "dance"}\n', "dance"),
        (b'{"command": "start", "sped": 0.1}\n', "sped"),
        (b'{"command": "start", "speed": "slow"}\n', "slow"),
        (b'{"command": "task_switch", "name": "../rig"}\n', "no task's name"),
    ]:
        assert expected in ask(daemon, message)["error"]
    assert ask(daemon, b'{"command": "stop"}\r\n')["ok"]["state"] == "observing"


def test_a_stop_gets_past_silent_unfinished_and_unread_clients(sim, daemon):
    begin_episode(sim, daemon, 0, speed=0.2)
    with ExitStack() as clients:
        for message in [b"", b'{"command": "sta', b'{"command": "status"}\n' * 200] * 100:
            # The daemon drops the oldest to make room.
            with suppress(BrokenPipeError, ConnectionResetError):
                clients.enter_context(daemon.connect()).sendall(message)
        status = daemon.call("stop")
    assert status["state"] not in ("running", "paused") and not status["busy"]


def test_a_silent_client_is_dropped(daemon):
    with daemon.connect() as silent, daemon.connect() as half:
        half.shutdown(socket.SHUT_WR)
        assert silent.recv(1) == half.recv(1) == b""


def test_a_stop_overtakes_a_command_that_is_under_way(sim, daemon):
    start = sim.truth()["joints"][:6]
    begin_episode(sim, daemon, 0)
    assert follow(sim, daemon, lambda truth: furthest(start, truth["joints"][:6]) > 0.4)
    daemon.call("stop")
    with ThreadPoolExecutor() as pool:
        homing = pool.submit(daemon.call, "home")
        daemon.wait_until(lambda status: status["busy"], "the way home")
        with pytest.raises(Refused, match="still under way"):
            daemon.call("start")
        assert daemon.call("stop")["state"] == "ready"
        with pytest.raises(Refused, match="stopped before it was done"):
            homing.result()
    assert furthest(start, sim.truth()["joints"][:6]) > 0.02
