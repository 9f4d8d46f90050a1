//! Packed, vectorised and threaded layers as Candle operations, for a CPU and for an NVIDIA GPU.
//!
//! Activations are contiguous f32 tensors laid out `[batch, height, width, channels]`; a sequence has height 1.
//! The packed layers sum every output in one fixed order, so results do not depend on the thread count or on the batch.

mod activation;
mod arena;
mod attention;
mod bandwidth;
mod blend;
mod bytes;
mod choice;
mod conv;
#[cfg(feature = "cuda")]
mod cuda;
mod direct;
mod finish;
mod layer_norm;
mod method;
mod operation;
mod packed;
mod plain;
mod pool;
mod pooling;
mod product;
mod quantise;
mod routine;
mod simd;
mod sink;
#[cfg(test)]
mod twins;
mod window;
mod winograd;

use std::sync::Arc;

pub use activation::{Activation, mish};
pub use bandwidth::read_bandwidth;
pub use blend::Blend;
use candle_core::{Device, Result};
pub use choice::{Backend, Precision};
pub use conv::{Conv, ConvSpec, Extras, Filters};
pub use finish::Norm;
pub use routine::Routine;
pub use simd::Isa;
pub use window::Window;

/// What layers share: a device, or an instruction set with threads and memory. The threads end with the last clone.
#[derive(Clone)]
pub struct Engine {
    backend: Backend,
    device: Device,
    isa: Isa,
    pool: Arc<pool::Pool>,
    arena: Arc<arena::Arena>,
    #[cfg(feature = "cuda")]
    gpu: Option<Arc<cuda::Gpu>>,
}

impl Engine {
    /// The packed kernels. `threads` counts the caller, which works too.
    pub fn new(isa: Isa, threads: usize) -> Result<Self> {
        let pool = Arc::new(pool::Pool::new(threads.max(1))?);
        Ok(Self {
            backend: Backend::Cpu,
            device: Device::Cpu,
            isa,
            pool,
            arena: Arc::default(),
            #[cfg(feature = "cuda")]
            gpu: None,
        })
    }

    /// For a GPU, the `threads` only pack its weights.
    pub fn open(backend: Backend, threads: usize) -> Result<Self> {
        let engine = Self { backend, ..Self::new(Isa::best(), threads)? };
        match backend {
            Backend::Cpu | Backend::Plain => Ok(engine),
            #[cfg(feature = "cuda")]
            Backend::Cuda => {
                cuda::Gpu::open().map(|gpu| Self { device: gpu.device.clone(), gpu: Some(gpu.into()), ..engine })
            }
            #[cfg(not(feature = "cuda"))]
            Backend::Cuda => {
                candle_core::bail!("this build has no CUDA; choose `cpu`, or build with `--features cuda`")
            }
        }
    }

    /// Where a layer's operands must be.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The packed kernels' instruction set, or else the backend.
    pub fn name(&self) -> &'static str {
        match self.backend {
            Backend::Cpu => self.isa.name(),
            Backend::Plain => "plain",
            Backend::Cuda => "cuda",
        }
    }
}
