//! A norm over each position's channels.

use candle_core::{Result, Tensor, bail};

use crate::finish::{NORM_EPSILON, sum_and_squares};
use crate::operation::{Maps, apply};
use crate::{Backend, Engine, plain};

/// Values in a task. Fewer are done sooner than another core could fetch them.
const TASK_VALUES: usize = 4096;

impl Engine {
    /// `scale` and `shift` have a value for each channel.
    pub fn layer_norm(&self, input: &Tensor, scale: &[f32], shift: &[f32]) -> Result<Tensor> {
        if [scale.len(), shift.len()] != [input.dim(3)?; 2] {
            bail!("a norm of {} channels does not fit an input of {:?}", scale.len(), input.dims());
        }
        if self.backend != Backend::Cpu {
            return plain::layer_norm(input, scale, shift);
        }
        apply("layer-norm", input, &|Maps { values, channels, .. }| {
            let (mut output, length) = (vec![0.0; values.len()], TASK_VALUES.next_multiple_of(channels));
            self.pool.for_each_chunk(&mut output, length, &|task, output| {
                self.isa.vectorise(
                    #[inline(always)]
                    || {
                        for (to, row) in output.chunks_mut(channels).zip(values[task * length..].chunks(channels)) {
                            let [mean, squares] = sum_and_squares(row, channels, 0..channels);
                            let (mean, squares) = (mean / channels as f64, squares / channels as f64);
                            let gain = ((squares - mean * mean).max(0.0) + NORM_EPSILON).sqrt().recip() as f32;
                            for ((to, value), (scale, shift)) in to.iter_mut().zip(row).zip(scale.iter().zip(shift)) {
                                *to = (value - mean as f32) * gain * scale + shift;
                            }
                        }
                    },
                )
            });
            Ok((output, input.shape().clone()))
        })
    }
}
