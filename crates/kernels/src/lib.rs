//! Packed, vectorised and threaded layers as Candle operations.
//!
//! Activations are contiguous f32 tensors laid out `[batch, height, width, channels]`; a sequence has height 1.
//! Every output is summed in one fixed order, so results do not depend on the thread count or on the batch.

mod conv;
mod direct;
mod finish;
mod operation;
mod packed;
mod pool;
mod pooling;
mod product;
mod simd;
mod sink;
#[cfg(test)]
mod twins;
mod window;
mod winograd;

use std::sync::Arc;

pub use conv::{Conv, ConvSpec, Extras};
pub use finish::{Activation, Norm, mish};
pub use simd::Isa;
pub use window::Window;

/// An instruction set and the threads that layers share. The threads end with the last clone.
#[derive(Clone)]
pub struct Engine {
    isa: Isa,
    pool: Arc<pool::Pool>,
}

impl Engine {
    /// `threads` counts the caller, which works too.
    pub fn new(isa: Isa, threads: usize) -> candle_core::Result<Self> {
        Ok(Self { isa, pool: Arc::new(pool::Pool::new(threads.max(1))?) })
    }

    pub fn isa(&self) -> Isa {
        self.isa
    }
}
