"""What the checks of teleoperation share."""

from collections.abc import Callable

from station import Daemon, Sim, wait_for

# The index, middle and ring fingertips and the thumb's, from the wrist.
OPEN_HAND = [[0.172, 0.022, -0.019], [0.183, 0.0, -0.02], [0.173, -0.019, -0.019], [0.09, 0.085, -0.04]]


def listen_for_teleop(sim: Sim, *lines: str, listen: str = "127.0.0.1:0") -> None:
    """Adds `[teleop]` to the rig file, with these lines. The usual port may be taken."""
    with (sim.folder / "rig.toml").open("a") as rig:
        rig.write("\n".join(["", "[teleop]", f'listen = "{listen}"', *lines, ""]))


def await_pilot(daemon: Daemon, pilot: str) -> None:
    daemon.wait_until(lambda status: status["pilot"] == pilot, f"the pilot to be {pilot}")


def await_joints(sim: Sim, holds: Callable[[list[float]], bool], what: str) -> None:
    wait_for(lambda: holds(sim.truth()["joints"]), what, period=0.05)
