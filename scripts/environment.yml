# Training, the checks against other implementations, and the benchmarks. From the repository's root:
#   micromamba create -n rgbs -f scripts/environment.yml
#   micromamba run -n rgbs pip uninstall -y openvino-telemetry
# OpenVINO depends on that package, and sends usage reports while it is installed.
name: rgbs
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      # Training
      - lerobot[dataset,diffusion,training]==0.7.1
      - accelerate==1.16.0
      - datasets==5.2.0
      - diffusers==0.39.0
      - huggingface-hub==1.33.0
      - numpy==2.4.6
      - safetensors==0.8.0
      - torch==2.15.0
      - torchvision==0.29.2
      - -e ./lerobot_policy_rgbs
      # Benchmarks
      - nncf==3.4.0
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - onnxscript==0.7.2
      - openvino==2026.5.1
      # Other implementations of our formats and protocols
      - dynamixel-sdk==4.1.0
      - mcap==1.6.0
      - mcap-ros2-support==0.6.0
      - pyrealsense2==2.56.5.9235
      - pyzmq==27.3.0
      - scipy==1.18.1
      - websockets==17.4
      - xarm-python-sdk==1.18.4
      # Checks
      - build==1.6.1
      - mypy==2.5.0
      - playwright==1.66.1
      - pytest==9.2.0
      - ruff==0.17.8
