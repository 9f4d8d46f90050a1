"""The unmodified xArm Python SDK against the emulator, and the recording of the SDK that the Rust tests use."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from xarm.core.config.x_config import XCONF
from xarm.wrapper import XArmAPI
from xarm.x3.report import ReportDataStructure

ROOT = Path(__file__).parents[2]


def eventually(is_true):
    deadline = time.monotonic() + 60
    while not is_true():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def connect(sim, monkeypatch):
    # Port 502 needs root. The report ports are the real ones.
    monkeypatch.setattr(XCONF.SocketConf, "TCP_CONTROL_PORT", sim.ready["arm_port"])
    arms = []

    def connect(**options):
        arms.append(XArmAPI(sim.ready["arm_host"], is_radian=True, forbid_uds=True, **options))
        arms[-1].set_timeout(30)
        return arms[-1]

    yield connect
    for arm in arms:
        arm.disconnect()


@pytest.fixture
def arm(connect):
    """Enabled, in servo mode."""
    arm = connect()
    assert [arm.motion_enable(True), arm.set_mode(1), arm.set_state(0)] == [0, 0, 0]
    eventually(lambda: arm.mode == 1 and arm.state <= 2)
    return arm


def measured(arm):
    code, (position, _, _) = arm.get_joint_states()
    assert code == 0
    return position[:6]


@pytest.mark.parametrize("report_type", ["rich", "normal", "real"])
def test_the_sdk_connects_and_reads_each_report_port(connect, report_type):
    arm = connect(report_type=report_type, check_robot_sn=True, enable_heartbeat=True)
    assert (arm.connected, arm.axis, arm.device_type, arm.version_number) == (True, 6, 6, (2, 5, 0))
    eventually(lambda: arm.angles[:6] == pytest.approx(measured(arm), abs=0.01))
    assert arm.get_err_warn_code() == (0, [0, 0])
    assert arm.get_forward_kinematics([0] * 7)[1][:3] == pytest.approx([207, 0, 112], abs=0.01)


def test_the_sdk_streams_servo_targets_and_reads_them_back(sim, arm):
    start, height = measured(arm), arm.get_position()[1][2]
    for step in range(101):
        target = [start[0] + 0.0002 * step, start[1] - 0.0005 * step, *start[2:]]
        assert arm.set_servo_angle_j(target) == 0
        time.sleep(0.004)
    assert arm.get_servo_angle()[1][:6] == pytest.approx(target, abs=1e-5)
    eventually(lambda: measured(arm) == pytest.approx(target, abs=0.005))
    assert arm.get_position()[1][2] > height + 10

    with socket.create_connection((sim.ready["arm_host"], 30000), timeout=60) as port:
        report = ReportDataStructure.create(30000)
        report.update(port.makefile("rb").read(784))
    assert (report.data_size, report.mode) == (784, 1)
    assert report.target_joint_angle[:6] == pytest.approx(target, abs=1e-5)
    assert report.actual_joint_angle[:6] == pytest.approx(target, abs=0.005)


def test_the_sdk_sets_the_protections_and_reads_them_back(arm):
    ranges = [-1, 1, -1, 1, -2, 0, -1, 1, -1, 2, -1, 1]
    assert arm.set_collision_sensitivity(4) == 0
    assert arm.set_tcp_load(0.75, [10, -20, 60]) == 0
    assert arm.set_reduced_max_tcp_speed(300) == arm.set_reduced_max_joint_speed(0.75) == 0
    assert arm.set_reduced_joint_range(ranges) == arm.set_reduced_mode(True) == 0
    arm.set_collision_rebound(False)
    code, (is_on, _, tool_speed, joint_speed, found, _, rebounds) = arm.get_reduced_states()
    assert (code, is_on, tool_speed, joint_speed, found[:12], rebounds) == (0, 1, 300, 0.75, ranges, 0)
    eventually(lambda: (arm.tcp_load, arm.collision_sensitivity) == ([0.75, [10, -20, 60]], 4))


def test_the_sdk_sees_an_injected_error_and_clears_it(sim, arm):
    sim.cue("arm", {"fault": {"code": 31}})
    eventually(lambda: arm.error_code == 31 and arm.mode == 0)
    assert arm.get_err_warn_code() == (0, [31, 0])
    assert arm.set_servo_angle_j(measured(arm)) != 0
    arm.clean_error()
    assert (arm.get_err_warn_code(), arm.get_state()) == ((0, [0, 0]), (0, 4))


def test_a_jump_raises_c24(arm):
    start = measured(arm)
    assert arm.set_servo_angle_j([start[0], start[1] - 0.3, *start[2:]]) != 0
    assert arm.get_err_warn_code() == (0, [24, 0])


def test_the_recording_of_the_sdk_is_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/fixtures/xarm_sdk.py", tmp_path / "sdk.json"], check=True)
    assert (tmp_path / "sdk.json").read_text() == (ROOT / "crates/xarm/tests/arm/sdk.json").read_text()
