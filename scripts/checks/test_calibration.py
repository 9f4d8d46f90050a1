"""`rgbs calibrate import` on files that OpenCV, NumPy and PyYAML themselves wrote."""

import json
import os
import subprocess

import cv2
import numpy as np
import pytest
import yaml

MATRIX = np.array([[921.37, 0, 645.21], [0, 918.9, 362.77], [0, 0, 1]])
COEFFICIENTS = np.array([[0.121, -0.307, 0.0011, -0.0023, 0.19]])
TURN = np.array([1.75, 0.73, -0.52])
CAMERA_FROM_BASE = np.vstack([np.column_stack([cv2.Rodrigues(TURN)[0], [-0.28, -0.04, 1.06]]), [0, 0, 0, 1]])
OPTICAL_FROM_BODY = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


def imported(path):
    command = [os.environ["RGBS_BIN"], "calibrate", "import", path, "--dry-run", "--json"]
    return json.loads(subprocess.check_output(command, timeout=60))


@pytest.mark.parametrize("extension", ["yml", "xml", "json"])
def test_opencv_file_storage(tmp_path, extension):
    path = tmp_path / f"camera.{extension}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon 4 Jan 10:15:00")
    storage.write("image_width", 1280)
    storage.write("image_height", 720)
    storage.write("camera_matrix", MATRIX)
    storage.write("distortion_coefficients", COEFFICIENTS)
    storage.write("extrinsic_parameters", np.ones((13, 6)))
    storage.release()
    found = imported(path)
    assert [found[key] for key in ["fx", "fy", "cx", "cy", "width"]] == [921.37, 918.9, 645.21, 362.77, 1280]
    assert found["distortion"] == COEFFICIENTS[0].tolist()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["<f4", "<f8", ">f8"])
def test_simple_easyhec(tmp_path, kind, order):
    def through(name, matrix):
        np.save(tmp_path / name, np.array(matrix, dtype=kind, order=order))
        return imported(tmp_path / name)

    assert through("camera_intrinsic.npy", MATRIX)["cx"] == pytest.approx(645.21)
    body_pose = np.linalg.inv(CAMERA_FROM_BASE) @ OPTICAL_FROM_BODY
    for name, matrix in [("camera_extrinsic_opencv.npy", CAMERA_FROM_BASE), ("camera_extrinsic_ros.npy", body_pose)]:
        np.testing.assert_allclose(through(name, matrix)["camera_from_mount"], CAMERA_FROM_BASE, atol=1e-6)


@pytest.mark.parametrize(
    "write",
    [
        np.savetxt,
        lambda path, matrix: np.savetxt(path, matrix, delimiter=",", header="left camera"),
        lambda path, matrix: path.write_text(str(matrix)),
        lambda path, matrix: path.write_text(repr(matrix.astype(np.float32))),
    ],
)
def test_easyhec(tmp_path, write):
    write(tmp_path / "Tc_c2b.txt", CAMERA_FROM_BASE)
    np.testing.assert_allclose(imported(tmp_path / "Tc_c2b.txt")["camera_from_mount"], CAMERA_FROM_BASE, atol=1e-6)


def test_easy_handeye2(tmp_path):
    angle = np.linalg.norm(TURN)
    quaternion = [*(-TURN / angle * np.sin(angle / 2)).tolist(), float(np.cos(angle / 2))]
    position = np.linalg.inv(CAMERA_FROM_BASE)[:3, 3].tolist()
    calibration = {
        "parameters": {
            "calibration_type": "eye_on_base",
            "robot_base_frame": "link_base",
            "tracking_base_frame": "camera_color_optical_frame",
        },
        "transform": {
            "translation": dict(zip("xyz", position, strict=True)),
            "rotation": dict(zip("xyzw", quaternion, strict=True)),
        },
    }
    (tmp_path / "left.calib").write_text(yaml.dump(calibration))
    found = imported(tmp_path / "left.calib")
    np.testing.assert_allclose(found["camera_from_mount"], CAMERA_FROM_BASE, atol=1e-9)
    assert (found["mount"], found["notes"]) == ("base", [])
