"""The Debian package, which dpkg installs into an empty root. RGBS_DEB names it. It needs root."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

NOBODY = 65534


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dpkg(root, *words):
    # The empty root lacks the libraries, and has no shell for the package's scripts.
    run("dpkg", f"--root={root}", "--force-depends", "--force-script-chrootless", "--path-include=*", *words)


@pytest.fixture
def root():
    # pytest's own folders are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        for folder in ("etc", "var/lib/dpkg", "var/log"):
            (root / folder).mkdir(parents=True)
        dpkg(root, "--install", os.environ["RGBS_DEB"])
        yield root


def as_a_user(root, *words):
    """With no Python, nor any other program, on the path."""
    user = dict(user=NOBODY, group=NOBODY, extra_groups=[], cwd="/", env={"PATH": str(root / "usr/bin")})
    return run("rgbs", *words, **user)


def test_an_ordinary_user_runs_the_demo_and_the_examples(root):
    assert json.loads(as_a_user(root, "demo", "--fast", "--episodes", "1", "--json"))["successes"] == 1
    tasks = as_a_user(root, "task", "list", "--rig", root / "usr/share/rgbs/examples/config/rig.toml")
    assert "open-drawer" in tasks
    assert f"{root}/usr/bin/../lib/rgbs/librealsense2.so.2.56" in run("ldd", root / "usr/bin/rgbs")


def test_it_brings_the_service_and_its_manual_and_enables_nothing(root):
    for name in [
        "lib/systemd/system/rgbs.service",
        "lib/udev/rules.d/70-rgbs.rules",
        "share/man/man1/rgbs.1.gz",
        "share/man/man1/rgbs-calibrate-camera.1.gz",
        "share/bash-completion/completions/rgbs.bash",
        "share/zsh/vendor-completions/_rgbs",
        "share/fish/vendor_completions.d/rgbs.fish",
    ]:
        assert (root / "usr" / name).stat().st_size
    (group,) = (line.split(":") for line in (root / "etc/group").read_text().splitlines() if line.startswith("rgbs:"))
    config = (root / "etc/rgbs/config").stat()
    assert (config.st_gid, config.st_mode & 0o7777) == (int(group[2]), 0o2775)
    assert not list(root.glob("**/*.wants")) and not list((root / "etc/rgbs/config").iterdir())


def test_upgrading_and_purging_leave_a_users_files(root):
    files = [root / "etc/rgbs/config/calibration/cameras.toml", root / "var/lib/rgbs/faults/1.mcap"]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text("measured")
    (root / "etc/rgbs/config").chmod(0o750)
    dpkg(root, "--install", os.environ["RGBS_DEB"])
    dpkg(root, "--purge", "rgbs")
    assert not (root / "usr/bin/rgbs").exists()
    assert [file.read_text() for file in files] == ["measured"] * 2
    assert (root / "etc/rgbs/config").stat().st_mode & 0o777 == 0o750
