//! One step of a sampler, in a form that all of them fit.

use candle_core::{Result, Tensor, bail};

use crate::Engine;

/// A value that is not finite, in the plan or the network's output, stays in the plan however it is clipped.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Blend {
    /// The estimate of the clean plan: factors of the plan and the output, and a divisor.
    pub clean: [f32; 3],
    pub clip: f32,
    /// The aim lies beyond the estimate by this share of its last change.
    pub momentum: f32,
    /// What else stays: factors of the plan, the output and the aim, and a divisor.
    pub rest: [f32; 4],
    /// The next plan: factors of the aim, the rest and fresh noise.
    pub next: [f32; 3],
}

impl Blend {
    /// The next plan's value, and the new estimate's.
    pub fn apply(&self, [plan, estimate, output, noise]: [f32; 4]) -> [f32; 2] {
        let Self { clean, clip, momentum, rest, next } = *self;
        let clean = ((clean[0] * plan + clean[1] * output) / clean[2]).clamp(-clip, clip);
        let aim = clean + momentum * (clean - estimate);
        let rest = (rest[0] * plan + rest[1] * output + rest[2] * aim) / rest[3];
        [next[0] * aim + next[1] * rest + next[2] * noise, clean]
    }
}

impl Engine {
    /// [`Blend::apply`] over tensors of one shape.
    pub fn blend(&self, blend: Blend, operands: [&Tensor; 4]) -> Result<[Tensor; 2]> {
        let shape = operands[0].shape();
        if operands.iter().any(|operand| operand.shape() != shape) {
            bail!("a step's operands differ in shape: {operands:?}");
        }
        #[cfg(feature = "cuda")]
        if let Some(gpu) = &self.gpu {
            return gpu.blend(blend, operands);
        }
        let values = operands.iter().map(|operand| operand.flatten_all()?.to_vec1()).collect::<Result<Vec<_>>>()?;
        let next = (0..shape.elem_count()).map(|at| blend.apply(std::array::from_fn(|operand| values[operand][at])));
        let (plan, estimate): (Vec<f32>, Vec<f32>) = next.map(Into::into).unzip();
        Ok([Tensor::from_vec(plan, shape, &self.device)?, Tensor::from_vec(estimate, shape, &self.device)?])
    }
}
