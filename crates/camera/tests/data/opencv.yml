%YAML:1.0
---
image_width: 1280
image_height: 720
fisheye_model: 0
cameraMatrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 920., 0., 6.4550000000000000e+02, 0., 918.,
       3.6250000000000000e+02, 0., 0., 1. ]
distCoeffs: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ 1.2e-01, -3.0e-01, 1.0e-03, -2.0e-03, 2.0e-01 ]
