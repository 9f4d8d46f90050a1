"""Fixtures that run the real binary, whose path is in RGBS_BIN."""

import json
import os
import socket
import subprocess

import pytest


class Sim:
    """`rgbs sim` in a process of its own."""

    def __init__(self, folder, seed=0):
        self.folder = folder
        command = [os.environ["RGBS_BIN"], "sim", "--dir", folder, "--seed", str(seed)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self.ready = json.loads(self.process.stdout.readline())

    def call(self, command, **fields):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.ready["socket"])
            connection.sendall(json.dumps({"command": command, **fields}).encode() + b"\n")
            reply = json.loads(connection.makefile("rb").readline())
        assert "ok" in reply, reply
        return reply["ok"]

    def cue(self, device, cue):
        self.call("cue", device=device, cue=cue)

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=10)


@pytest.fixture
def sim(tmp_path_factory):
    simulator = Sim(tmp_path_factory.mktemp("sim"))
    yield simulator
    simulator.close()
