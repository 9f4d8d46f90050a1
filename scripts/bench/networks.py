"""A policy's networks as the peers run them. What is slow to make is kept in the policy's folder."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
import openvino  # type: ignore[import-untyped]
import torch
from harness import Bench, progress
from shapes import Array, Inputs, Modules, drafting

type Network = Callable[..., Array]
# From a part's name to real inputs for it.
type Calibration = Callable[[str], Sequence[Inputs]]

HAS_VNNI = "_vnni" in Path("/proc/cpuinfo").read_text()


@dataclass
class Networks(Modules):
    bench: Bench

    @property
    def vnni(self) -> bool:
        return HAS_VNNI and not self.bench.avx2

    @property
    def int8_name(self) -> str:
        """What a quantised model depends on, for the names of cached files."""
        return f"int8-{version('openvino')}-{version('nncf')}-{'vnni' if self.vnni else 'fix'}"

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
        # With AVX-512 its fusing pass fails on a small quantised U-Net. A calibrated model is never timed.
        hint |= {"SNIPPETS_MODE": "DISABLE"} if calibration else {}
        request = openvino.Core().compile_model(model, "CPU", settings | hint).create_infer_request()
        return lambda *inputs: np.asarray(request.infer(inputs, share_inputs=True, share_outputs=True)[0])
