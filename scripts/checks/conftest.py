"""Fixtures that run the real binary, whose path is in RGBS_BIN."""

import os
import shutil
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))
from station import Daemon, station

# Without real-time priority an emulated rig has wider deadlines, which a busy or virtual machine can keep.
UNPRIVILEGED = ["prlimit", "--rtprio=0:0"]
if os.geteuid() == 0:
    # Root without its capabilities has an ordinary user's rights, and can still read the binary and the rig.
    UNPRIVILEGED += ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, found on PATH."""
    path = shutil.which("chromium")
    assert path, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def sim():
    with station() as simulator:
        yield simulator


@pytest.fixture
def start_daemon(sim):
    """Starts an unprivileged daemon on the simulated rig, with the arguments of `Daemon`."""
    with ExitStack() as daemons:

        def start(prefix=(), **options):
            return daemons.enter_context(closing(Daemon(sim.folder, [*UNPRIVILEGED, *prefix], **options)))

        yield start


@pytest.fixture
def daemon(start_daemon):
    """One that is observing, with its task loaded."""
    daemon = start_daemon()
    daemon.load_task()
    return daemon
