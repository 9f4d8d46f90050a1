"""A policy's networks as the peers run them. What is slow to make is kept in the policy's folder."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import openvino  # type: ignore[import-untyped]
import torch
from harness import Bench, progress
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class
from numpy.typing import NDArray
from torch import Tensor, nn

import lerobot_policy_rgbs  # noqa: F401

type Array = NDArray[Any]
type Inputs = tuple[Array, ...]
type Network = Callable[..., Array]
# From a part's name to real inputs for it.
type Calibration = Callable[[str], Sequence[Inputs]]

# The encoder on the newest frames, the encoder on the whole history, and one step of the U-Net.
PARTS = ("warm", "cold", "unet")
HAS_VNNI = "_vnni" in Path("/proc/cpuinfo").read_text()


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """A folder whose files move into `folder` once all are written, the smallest last: a model is known by that one."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="draft-", dir=folder.parent) as name:
        draft = Path(name)
        yield draft
        folder.mkdir(exist_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: -path.stat().st_size):
            path.replace(folder / path.name)


class Encoders(nn.Module):
    """Takes a batch of frames for each encoder, so that one call serves a shared encoder and separate ones alike."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoders = encoder if isinstance(encoder, nn.ModuleList) else nn.ModuleList([encoder])

    def forward(self, *frames: Tensor) -> Tensor:
        return torch.cat([encoder(batch) for encoder, batch in zip(self.encoders, frames, strict=True)])


@dataclass
class Networks:
    folder: Path
    bench: Bench

    @property
    def vnni(self) -> bool:
        return HAS_VNNI and not self.bench.avx2

    @property
    def int8_name(self) -> str:
        """What a quantised model depends on, for the names of cached files."""
        return f"int8-{version('openvino')}-{version('nncf')}-{'vnni' if self.vnni else 'fix'}"

    @cached_property
    def config(self) -> Any:
        return PreTrainedConfig.from_pretrained(self.folder)

    @cached_property
    def policy(self) -> Any:
        return get_policy_class(self.config.type).from_pretrained(self.folder).eval()

    def module(self, part: str) -> Any:
        model = self.policy.diffusion
        return model.unet if part == "unet" else Encoders(model.rgb_encoder).eval()

    def example(self, part: str) -> Inputs:
        config, random = self.config, np.random.default_rng(0)
        cameras = len(config.image_features)

        def normal(*shape: int) -> Array:
            return random.standard_normal(shape, dtype=np.float32)

        if part == "unet":
            width = config.robot_state_feature.shape[0] + cameras * 2 * config.spatial_softmax_num_keypoints
            plan = normal(1, config.horizon, *config.action_feature.shape)
            return plan, np.array([50]), normal(1, config.n_obs_steps * width)
        colours, *size = next(iter(config.image_features.values())).shape
        colours += getattr(config, "fusion", None) == "rgbs"
        encoders = cameras if config.use_separate_rgb_encoder_per_camera else 1
        batch = cameras // encoders * (config.n_obs_steps if part == "cold" else 1)
        return tuple(normal(batch, colours, *size) for _ in range(encoders))

    def onnx_file(self, part: str) -> Path:
        path = self.folder / f"{part}.onnx"
        if not path.exists():
            progress(f"exporting {path}")
            with drafting(self.folder) as draft:
                inputs = tuple(map(torch.from_numpy, self.example(part)))
                torch.onnx.export(self.module(part), inputs, draft / path.name, dynamo=True, verbose=False)
        return path

    def int8_file(self, part: str, calibration: Calibration | None) -> Path:
        """NNCF's post-training quantisation. Without `calibration` the model serves only for timing."""
        path = self.folder / f"{part}-{self.int8_name}.xml"
        if not path.exists():
            import nncf  # type: ignore[import-untyped]

            samples = calibration(part) if calibration else [self.example(part)]
            model = openvino.Core().read_model(self.onnx_file(part))
            progress(f"quantising {path} on {len(samples)} samples")
            with drafting(self.folder) as draft, redirect_stdout(sys.stderr):
                # Without VNNI, OpenVINO's sums of full 8-bit products saturate. This halves its error there.
                fix = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
                data = nncf.Dataset([list(sample) for sample in samples])
                advanced = None if self.vnni else fix
                model = nncf.quantize(model, data, subset_size=len(samples), advanced_parameters=advanced)
                openvino.save_model(model, draft / path.name, compress_to_fp16=False)
        return path

    def pytorch(self, part: str) -> Network:
        module = self.module(part)

        @torch.inference_mode()
        def run(*inputs: Array) -> Array:
            return np.asarray(module(*map(torch.from_numpy, inputs)))

        return run

    def onnx_runtime(self, part: str) -> Network:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.bench.threads
        # Each session has its own threads, and the encoder's would otherwise spin on while the U-Net runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(self.onnx_file(part), options, providers=["CPUExecutionProvider"])
        names = [entry.name for entry in session.get_inputs()]
        return lambda *inputs: np.asarray(session.run(None, dict(zip(names, inputs, strict=True)))[0])

    def openvino(self, part: str, precision: str, calibration: Calibration | None = None) -> Network:
        model = self.int8_file(part, calibration) if precision == "int8" else self.onnx_file(part)
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": self.bench.threads}
        # In int8 OpenVINO chooses the precision of the layers that are left.
        hint = {} if precision == "int8" else {"INFERENCE_PRECISION_HINT": precision}
        request = openvino.Core().compile_model(model, "CPU", settings | hint).create_infer_request()
        return lambda *inputs: np.asarray(request.infer(inputs, share_inputs=True, share_outputs=True)[0])
