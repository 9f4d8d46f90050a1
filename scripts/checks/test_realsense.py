"""The real capture code, with librealsense playing bag files in a camera's place.

RGBS_REALSENSE_WATCH is the `watch` example of rgbs-realsense, built as docs/devices/realsense.md says.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import realsense_bag as made

FIXTURES = Path(__file__).parents[1] / "fixtures"
PATIENCE_S = 120


def record(folder, *options):
    path = folder / "camera.bag"
    subprocess.run([sys.executable, made.__file__, path, *options], check=True, timeout=PATIENCE_S)
    return path


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record(tmp_path_factory.mktemp("bag"))


@contextmanager
def watching(*source, serial=made.SERIAL, rate=made.RATE_HZ):
    """Gives a function that reads up to a line that passes a test. The program must then end when it is asked to."""
    command = [os.environ["RGBS_REALSENSE_WATCH"], serial, made.WIDTH, made.HEIGHT, rate, *source]
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as watch:
        seen = []

        def until(test):
            for line in watch.stdout:
                seen.append(json.loads(line))
                if test(seen[-1]):
                    return seen[-1]
            pytest.fail(f"it ended after {[line for line in seen if 'phase' in line]}")

        deadline = threading.Timer(PATIENCE_S, watch.kill)
        deadline.start()
        try:
            yield until, seen
            watch.communicate()
            assert watch.returncode == 0
        finally:
            deadline.cancel()
            watch.kill()


def observing(line):
    return line.get("phase") == "observing"


def says(words):
    return lambda line: words in " ".join([line.get("fault") or "", *line.get("warnings", [])])


def frames(seen):
    return [line for line in seen if "time" in line]


def test_frames_and_intrinsics_arrive_intact(bag):
    with watching(bag, "loop") as (until, seen):
        state = until(observing)
        until(lambda _: len(frames(seen)) == 20)
    lens = {"model": "inverse_brown_conrady", "coefficients": made.COEFFICIENTS}
    assert state["intrinsics"] == {**made.PINHOLE, "distortion": lens}
    assert made.SERIAL in state["identity"] and "USB 3.2" in state["identity"]
    for frame in frames(seen):
        pixels = made.image(frame["first_pixel"][0]).ravel()
        assert frame["first_pixel"][1:] == [100, 200]
        assert frame["weighted_sum"] == np.arange(pixels.size) @ pixels


def test_a_global_time_from_years_ago_is_not_believed(bag):
    with watching(bag) as (until, seen):
        until(says("not credible"))
        until(lambda line: line.get("time", 0) > 0)
    assert all(frame["age"] > 0 for frame in frames(seen))


def test_a_clock_that_restarts_is_reported_and_stamps_keep_rising(bag):
    with watching(bag, "loop") as (until, seen):
        until(says("clock jumped"))
        until(lambda _: len(frames(seen)) > 2 * made.FRAMES)
    assert np.all(np.diff([frame["time"] for frame in frames(seen)]) > 0)


def test_a_stall_goes_offline_and_reconnects(bag):
    with watching(bag) as (until, _):
        until(observing)
        until(lambda line: says("sent no new frame")(line) and line["phase"] == "offline")
        assert until(observing)["fault"] is None


def test_a_wrong_serial_is_named(bag):
    with watching(bag, serial="999") as (until, _):
        assert f"connected: {made.SERIAL}" in until(says("no camera has the serial 999"))["fault"]


def test_usb_2_an_unsupported_mode_and_missing_timestamps_are_named(tmp_path):
    bag = record(tmp_path, "--usb", "2.1", "--no-metadata")
    with watching(bag, rate=60) as (until, _):
        assert "it offers 64x48 at 30 Hz; it is on USB 2.1" in until(says("no colour mode 64x48 at 60 Hz"))["fault"]
    with watching(bag) as (until, _):
        state = until(observing)
    assert says("USB 3 cable")(state) and says("no timestamps")(state)
    assert says("AutoExposurePriority could not be set to 0")(state), "a recording's options are read-only"


def test_a_fisheye_is_refused_by_name(tmp_path):
    with watching(record(tmp_path, "--model", "kannala_brandt4")) as (until, seen):
        until(says("KannalaBrandt"))
    assert not frames(seen)


def test_a_call_that_hangs_in_librealsense_does_not_block_exit(tmp_path):
    pipe = tmp_path / "camera.bag"
    os.mkfifo(pipe)
    # Opening the pipe returns once librealsense has opened its end. Its read then never returns.
    with watching(pipe) as (until, seen):
        until(says("connecting"))
        writer = os.open(pipe, os.O_WRONLY)
    os.close(writer)
    assert all(says("connecting")(line) for line in seen)


def test_the_projection_fixture_is_what_librealsense_and_opencv_give():
    printed = subprocess.check_output([sys.executable, FIXTURES / "realsense_projection.py"], text=True)
    assert printed == (FIXTURES.parents[1] / "crates/camera/tests/data/projection.jsonl").read_text()
