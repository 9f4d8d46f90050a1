<?xml version="1.0"?>
<opencv_storage>
<image_width>1280</image_width>
<image_height>720</image_height>
<!-- flags: +fix_k4 -->
<camera_matrix type_id="opencv-matrix">
  <rows>3</rows>
  <cols>3</cols>
  <dt>d</dt>
  <data>
    920. 0. 645.5 0. 918. 362.5
    0. 0. 1.</data></camera_matrix>
<distortion_coefficients type_id="opencv-matrix">
  <rows>8</rows>
  <cols>1</cols>
  <dt>d</dt>
  <data>
    0.12 -0.3 0.001 -0.002 0.2 0. 0. 0.</data></distortion_coefficients>
</opencv_storage>
