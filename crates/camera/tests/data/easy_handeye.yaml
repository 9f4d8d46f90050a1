# Made up: a wrist camera that is turned a quarter about the flange's z.
parameters:
  eye_on_hand: true
  robot_base_frame: link_base
  robot_effector_frame: link_eef
  tracking_base_frame: camera_color_optical_frame
transformation:
  qw: 0.707
  qx: 0.0
  qy: 0.0
  qz: 0.707
  x: 0.07
  y: -0.03
  z: 0.02
