cam0:
  camera_model: pinhole
  distortion_coeffs: [0.01, 0.02, -0.03, 0.04]
  distortion_model: equidistant
  intrinsics: [280.0, 281.0, 420.0, 398.0]
  resolution: [848, 800]
cam1:
  T_cn_cnm1:
  - [1.0, 0.0, 0.0, -0.2]
  - [0.0, 1.0, 0.0, 0.0]
  - [0.0, 0.0, 1.0, 0.0]
  - [0.0, 0.0, 0.0, 1.0]
  camera_model: pinhole
  distortion_coeffs: [0.12, -0.3, 0.001,
    -0.002]
  distortion_model: radtan
  intrinsics: [920.0, 918.0, 645.5, 362.5]
  resolution: [1280, 720]
