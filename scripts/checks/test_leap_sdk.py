"""The unmodified Dynamixel SDK drives the emulated hand."""

import runpy
import time
from pathlib import Path

import dynamixel_sdk as sdk
import pytest

IDS = range(16)
MODE, TORQUE, HARDWARE_ERROR, P_GAIN, GOAL_CURRENT, GOAL, POSITION = 11, 64, 70, 84, 102, 116, 132
ACCESS_ERROR, ALERT, OVERLOAD = 7, 0x80, 0x20


def until(attempt):
    """The SDK waits only 34 ms for an answer, which a busy host can miss."""
    limit = time.monotonic() + 60
    while not (result := attempt()):
        assert time.monotonic() < limit
        time.sleep(0.2)
    return result


class Hand:
    def __init__(self, path):
        self.port, self.protocol = sdk.PortHandler(path), sdk.PacketHandler(2.0)
        assert self.port.openPort() and self.port.setBaudRate(4_000_000)

    def call(self, name, *arguments):
        """Returns the SDK's value, where it has one, and the servo's error byte."""

        def attempt():
            *value, result, error = getattr(self.protocol, name)(self.port, *arguments)
            return result == sdk.COMM_SUCCESS and (*value, error)

        return until(attempt)

    def read(self, address, size, fast):
        group = sdk.GroupSyncRead(self.port, self.protocol, address, size)
        assert all(group.addParam(motor) for motor in IDS)
        until(lambda: (group.fastSyncRead if fast else group.txRxPacket)() == sdk.COMM_SUCCESS)
        return [group.getData(motor, address, size) for motor in IDS]

    def write(self, address, size, values):
        group = sdk.GroupSyncWrite(self.port, self.protocol, address, size)
        assert all(group.addParam(motor, list(values[motor].to_bytes(size, "little"))) for motor in IDS)
        assert group.txPacket() == sdk.COMM_SUCCESS


@pytest.fixture
def hand(sim):
    hand = Hand(sim.ready["hand_port"])
    yield hand
    hand.port.closePort()


def test_the_sdk_pings_configures_moves_and_reads_all_sixteen_motors(hand):
    assert [hand.call("ping", motor) for motor in IDS] == [(1240, 0)] * 16
    until(lambda: list(hand.protocol.broadcastPing(hand.port)[0]) == list(IDS))
    start = hand.read(GOAL, 4, fast=False)

    for motor in IDS:
        assert hand.call("write1ByteTxRx", motor, MODE, 5) == (ACCESS_ERROR,)
        assert hand.call("write1ByteTxRx", motor, TORQUE, 0) == (0,)
        assert hand.call("write1ByteTxRx", motor, MODE, 5) == (0,)
        assert hand.call("read2ByteTxRx", motor, GOAL_CURRENT) == (2352, 0)
        assert hand.call("write2ByteTxRx", motor, GOAL_CURRENT, 500) == (0,)
        assert hand.call("write1ByteTxRx", motor, TORQUE, 1) == (0,)
    hand.write(P_GAIN, 2, [600 + motor for motor in IDS])
    assert hand.read(P_GAIN, 2, fast=True) == [600 + motor for motor in IDS]

    # About 0.1 rad towards open, which is away from the table.
    goals = [ticks - 65 for ticks in start]
    hand.write(GOAL, 4, goals)
    for fast in (False, True):
        assert hand.read(GOAL, 4, fast) == goals
        until(lambda fast=fast: hand.read(POSITION, 4, fast) == pytest.approx(goals, abs=25))


def test_the_sdk_sees_an_overload_and_reboots_the_motor(sim, hand):
    sim.cue("hand", {"fault": {"overload": {"motor": 11}}})
    until(lambda: hand.call("read1ByteTxRx", 11, HARDWARE_ERROR) == (OVERLOAD, ALERT))
    assert hand.read(TORQUE, 1, fast=True) == [int(motor != 11) for motor in IDS]
    hand.call("reboot", 11)
    assert hand.call("read1ByteTxRx", 11, HARDWARE_ERROR) == (0, 0)


def test_the_recording_is_what_the_sdk_gives():
    script = runpy.run_path(str(Path(__file__).parents[1] / "fixtures" / "leap_sdk.py"))
    assert script["record"]() == script["RECORDING"].read_text()
