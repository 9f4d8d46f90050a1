//! Work that is done again and again on new values. A GPU is handed all of it at once.

use candle_core::{Result, Tensor};

use crate::Engine;

/// It must go when what its body reads does.
#[derive(Default)]
pub struct Routine {
    #[cfg(feature = "cuda")]
    graph: Option<crate::cuda::Graph>,
}

impl Routine {
    /// The values that `body` makes of `input`. A GPU repeats the first call's launches, so every call must have the
    /// same body and length of input, and the body must not copy between the host and the device.
    pub fn run(
        &mut self,
        engine: &Engine,
        input: &[f32],
        body: impl Fn(&Tensor) -> Result<Tensor>,
    ) -> Result<Vec<f32>> {
        let input = Tensor::new(input, engine.device())?;
        #[cfg(feature = "cuda")]
        if let Some(gpu) = &engine.gpu {
            let capture = || crate::cuda::Graph::capture(gpu, input.elem_count(), body);
            let graph = self.graph.take().map_or_else(capture, Ok)?;
            return self.graph.insert(graph).run(&input)?.flatten_all()?.to_vec1();
        }
        body(&input)?.flatten_all()?.to_vec1()
    }
}
