"""Times kinematics, projection and saliency beside the same work in NumPy, and crop and resize beside Pillow's."""

import statistics
import tempfile
import timeit
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from harness import Bench, Result, Target, table, write_rig
from numpy.typing import NDArray
from PIL import Image

type Array = NDArray[Any]

SIZE = 224
# The defaults in docs/saliency.md.
GAMMA, SIGMA, SIGMA_ROWS, CUTOFF = 2.0, (4.0, 12.0), 480, 1e-5
JOINT_NAMES = [*(f"joint{n}" for n in range(1, 7)), *map(str, range(16))]
AGREEMENT = 1e-4
RUNS = 200


def cross_matrix(axis: Array) -> Array:
    matrix = np.zeros((4, 4))
    matrix[:3, :3] = np.cross(np.eye(3), axis)
    return matrix


def turns(crosses: Array, angles: Array) -> Array:
    """Rodrigues' formula, for all axes at once."""
    sine, cosine = np.sin(angles)[:, None, None], np.cos(angles)[:, None, None]
    return np.asarray(np.eye(4) + sine * crosses + (1 - cosine) * (crosses @ crosses))


def numbers(joint: ElementTree.Element, tag: str, key: str) -> Array:
    element = joint.find(tag)
    return np.array(("0 0 0" if element is None else element.get(key, "0 0 0")).split(), dtype=float)


class Baseline:
    """Separable Gaussians in windows, in f32. Only the chain of joints and the windows are left to Python's loops."""

    def __init__(self, calibration: Path) -> None:
        frames: dict[str, tuple[int, Array]] = {}
        self.chain: list[tuple[int, int]] = []
        self.origins, self.crosses = np.zeros((2, len(JOINT_NAMES), 4, 4))
        # This file lists each joint after its parent's.
        for joint in ElementTree.parse(calibration / "robot.urdf").findall("joint"):
            parent, child = (joint.findall(tag)[0].attrib["link"] for tag in ("parent", "child"))
            roll, pitch, yaw = turns(np.array([*map(cross_matrix, np.eye(3))]), numbers(joint, "origin", "rpy"))
            origin = yaw @ pitch @ roll
            origin[:3, 3] = numbers(joint, "origin", "xyz")
            body, pose = frames.get(parent, (0, np.eye(4)))
            frames[child] = body, pose @ origin
            if joint.get("type") != "fixed":
                index = JOINT_NAMES.index(joint.attrib["name"])
                self.origins[index], self.crosses[index] = pose @ origin, cross_matrix(numbers(joint, "axis", "xyz"))
                self.chain.append((index, body))
                frames[child] = index + 1, np.eye(4)
        nodes = tomllib.loads((calibration / "nodes.toml").read_text())["nodes"]
        self.bodies = np.array([frames[node["link"]][0] for node in nodes])
        self.points = np.array([frames[node["link"]][1] @ [*node["offset"], 1] for node in nodes])[..., None]
        self.limits = np.array([node["limit"] for node in nodes])
        cameras = tomllib.loads((calibration / "cameras.toml").read_text())["camera"]
        self.projections = {camera["name"]: self.projection(camera) for camera in cameras}
        self.frame = cameras[0]["intrinsics"]["width"], cameras[0]["intrinsics"]["height"]

    @staticmethod
    def projection(camera: dict[str, Any]) -> Array:
        lens = camera["intrinsics"]
        scale, left = SIZE / lens["height"], (lens["width"] - lens["height"]) / 2
        cx, cy = (lens["cx"] + 0.5 - left) * scale - 0.5, (lens["cy"] + 0.5) * scale - 0.5
        matrix = np.array([[lens["fx"] * scale, 0, cx, 0], [0, lens["fy"] * scale, cy, 0], [0, 0, 1, 0]])
        return np.asarray(matrix @ np.array(camera["camera_from_mount"]))

    def pixels(self, joints: Array) -> list[Array]:
        local, poses = self.origins @ turns(self.crosses, joints), np.empty((len(joints) + 1, 4, 4))
        poses[0] = np.eye(4)
        for index, parent in self.chain:
            np.matmul(poses[parent], local[index], out=poses[index + 1])
        points = (poses[self.bodies] @ self.points)[..., 0]
        rays = [points @ projection.T for projection in self.projections.values()]
        return [ray[:, :2] / ray[:, 2:] for ray in rays]

    def draw(self, pixels: Array, forces: Array) -> Array:
        load, image = forces / self.limits, np.zeros((SIZE, SIZE), np.float32)
        amplitudes = np.tanh(GAMMA * load)
        sigmas = np.interp(load, (0, 1), SIGMA) * SIZE / SIGMA_ROWS
        reaches = (sigmas * np.sqrt(2 * np.log(amplitudes / CUTOFF)))[:, None]
        starts, ends = (x.clip(0, SIZE).astype(int) for x in (np.ceil(pixels - reaches), pixels + reaches + 1))
        offsets = (starts - pixels).astype(np.float32)[..., None] + np.arange((ends - starts).max(), dtype=np.float32)
        bells = np.exp(offsets**2 * (-0.5 / sigmas**2).astype(np.float32)[:, None, None])
        bells[:, 1] *= amplitudes[:, None]
        for (left, top), (right, bottom), bell in zip(starts.tolist(), ends.tolist(), bells, strict=True):
            window = image[top:bottom, left:right]
            np.maximum(window, bell[1, : bottom - top, None] * bell[0, : right - left], out=window)
        return image


def median_us(work: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(work, number=1, repeat=RUNS)) * 1e6


def touch(bench: Bench) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        rig, output = write_rig(Path(folder)), Path(folder, "map.npy")
        baseline = Baseline(rig.parent / "calibration")
        joints = np.array(tomllib.loads((rig.parent / "tasks/pick-and-place.toml").read_text())["start"])
        # A node at its limit draws the widest blob.
        forces, pixels = baseline.limits, baseline.pixels(joints)
        words = [f"--{key}={','.join(map(str, values))}" for key, values in [("joints", joints), ("forces", forces)]]

        def saliency(camera: str, *more: str) -> Any:
            return bench.rgbs("saliency", "--rig", rig, "--camera", camera, "--output", output, *words, *more)

        for camera, seen in zip(baseline.projections, pixels, strict=True):
            drawn, error = len(saliency(camera)["blobs"]), np.abs(np.load(output) - baseline.draw(seen, forces)).max()
            if drawn != len(forces) or not error < AGREEMENT:
                raise SystemExit(f"camera {camera}: {drawn} nodes are drawn, {error:.1e} from NumPy; expected all")
        width, height = baseline.frame
        frames, left = [Image.new("RGB", baseline.frame) for _ in pixels], (width - height) // 2
        box = (left, 0, left + height, height)
        works: dict[str, Callable[[], object]] = {
            "project": lambda: baseline.pixels(joints),
            "draw": lambda: [baseline.draw(seen, forces) for seen in pixels],
            "resize": lambda: [frame.resize((SIZE, SIZE), Image.Resampling.BILINEAR, box) for frame in frames],
        }
        rounds = [
            (saliency(camera, "--time")["times_us"], {key: median_us(work) for key, work in works.items()})
            for _ in range(bench.rounds)
        ]
    ours, theirs = ({key: statistics.median(r[side][key] for r in rounds) for key in works} for side in (0, 1))
    stages = {
        "Kinematics and projection": ["project"],
        f"Both {SIZE}x{SIZE} maps": ["draw"],
        "Those together": ["project", "draw"],
        f"Crop and resize of both {width}x{height} frames": ["resize"],
    }
    times = {name: [sum(side[key] for key in keys) for side in (ours, theirs)] for name, keys in stages.items()}
    rows = [[name, f"{own:.1f}", f"{peer:.1f}", f"{peer / own:.1f}x"] for name, (own, peer) in times.items()]
    own, peer = times["Those together"]
    head = ["Microseconds on one thread, 44 nodes pressed", "rgbs", "NumPy or Pillow", "Ratio"]
    return Result(table(head, rows), [Target("Kinematics, projection and both maps: against NumPy", peer / own, 20)])
