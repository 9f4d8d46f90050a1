"""Fixtures that run the real binary, whose path is in RGBS_BIN."""

import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import sync_playwright
from station import UNPRIVILEGED, Daemon, station
from steering import listen_for_teleop


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, found on PATH."""
    path = shutil.which("chromium")
    assert path, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def folder(tmp_path):
    """pytest would keep the checkpoints, which are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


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


@pytest.fixture
def steerable(sim, start_daemon):
    """Starts a daemon with the arguments of `listen_for_teleop`, and enables it."""

    def start(*lines, **options):
        listen_for_teleop(sim, *lines, **options)
        daemon = start_daemon()
        daemon.enable()
        return daemon

    return start
