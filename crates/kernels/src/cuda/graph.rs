//! Many launches as one CUDA graph.

use candle_core::cuda::WrapErr;
use candle_core::cuda::cudarc::driver::CudaGraph;
use candle_core::cuda::cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use candle_core::{Context, DType, Result, Tensor};

use super::Gpu;

/// Where the layers' outputs come from. An allocation inside a graph would keep its kernels from overlapping, so a
/// rehearsal makes them all beforehand.
#[derive(Default)]
pub enum Outputs {
    #[default]
    Fresh,
    Rehearsing(Vec<Tensor>),
    Capturing(std::vec::IntoIter<Tensor>),
}

pub struct Graph {
    launches: CudaGraph,
    input: Tensor,
    output: Tensor,
    _between: Vec<Tensor>,
}

// SAFETY: CUDA forbids only concurrent use of a graph, and this type is not `Sync`.
unsafe impl Send for Graph {}

impl Gpu {
    /// A tensor that the caller's kernel must fill.
    pub(super) fn output(&self, shape: &[usize]) -> Result<Tensor> {
        // SAFETY: any bits are an f32, and the host reads none before the kernel has written them.
        let fresh = || unsafe { Tensor::empty(shape, DType::F32, &self.device) };
        match &mut *self.outputs.lock().expect("nothing panics with it") {
            Outputs::Fresh => fresh(),
            Outputs::Rehearsing(made) => fresh().inspect(|tensor| made.push(tensor.clone())),
            Outputs::Capturing(made) => {
                made.next().filter(|tensor| tensor.dims() == shape).context("a graph differs from its rehearsal")
            }
        }
    }

    fn use_outputs(&self, outputs: Outputs) -> Vec<Tensor> {
        let before = std::mem::replace(&mut *self.outputs.lock().expect("nothing panics with it"), outputs);
        if let Outputs::Rehearsing(made) = before { made } else { Vec::new() }
    }
}

impl Graph {
    pub fn capture(gpu: &Gpu, length: usize, body: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let input = Tensor::zeros(length, DType::F32, &gpu.device)?;
        gpu.use_outputs(Outputs::Rehearsing(Vec::new()));
        let rehearsal = body(&input);
        let between = gpu.use_outputs(Outputs::Fresh);
        rehearsal?;

        // The default mode would fail another policy's calls on other threads meanwhile. Opening or closing a GPU
        // there still fails this capture, with an error.
        gpu.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).w()?;
        gpu.use_outputs(Outputs::Capturing(between.clone().into_iter()));
        let output = body(&input);
        gpu.use_outputs(Outputs::Fresh);
        let launches = gpu.stream.end_capture(CUgraphInstantiate_flags(0));
        Ok(Self { output: output?, launches: launches.w()?.context("the graph is empty")?, input, _between: between })
    }

    /// The next run overwrites what this one gives.
    pub fn run(&mut self, input: &Tensor) -> Result<Tensor> {
        self.input.slice_set(input, 0, 0)?;
        self.launches.launch().w()?;
        Ok(self.output.clone())
    }
}
