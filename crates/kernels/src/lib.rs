//! Packed, vectorised and threaded layers as Candle operations, and the same layers in stock operations for a GPU.
//!
//! Activations are contiguous f32 tensors laid out `[batch, height, width, channels]`; a sequence has height 1.
//! The packed layers sum every output in one fixed order, so results do not depend on the thread count or on the batch.

mod activation;
mod arena;
mod attention;
mod bandwidth;
mod bytes;
mod choice;
mod conv;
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
mod simd;
mod sink;
#[cfg(test)]
mod twins;
mod window;
mod winograd;

use std::sync::Arc;

pub use activation::{Activation, mish};
pub use bandwidth::read_bandwidth;
use candle_core::{Device, Result, bail};
pub use choice::{Backend, Precision};
pub use conv::{Conv, ConvSpec, Extras, Filters};
pub use finish::Norm;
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
}

impl Engine {
    /// The packed kernels. `threads` counts the caller, which works too.
    pub fn new(isa: Isa, threads: usize) -> Result<Self> {
        let pool = Arc::new(pool::Pool::new(threads.max(1))?);
        Ok(Self { backend: Backend::Cpu, device: Device::Cpu, isa, pool, arena: Arc::default() })
    }

    /// Only the packed kernels heed `threads`: stock operations run on Candle's own.
    pub fn open(backend: Backend, threads: usize) -> Result<Self> {
        let device = match backend {
            Backend::Cpu => return Self::new(Isa::best(), threads),
            Backend::Plain => Device::Cpu,
            Backend::Cuda if cfg!(feature = "cuda") => Device::new_cuda(0)?,
            Backend::Cuda => bail!("this build has no CUDA; choose `cpu`, or build with `--features cuda`"),
        };
        Ok(Self { backend, device, ..Self::new(Isa::best(), 1)? })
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
