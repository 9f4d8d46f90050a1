//! Layers without weights.

use candle_core::{Result, Tensor, bail};

use crate::finish::{combine, exp};
use crate::operation::{Maps, apply};
use crate::{Engine, Window};

impl Engine {
    /// Padding is ignored, not read as zero.
    pub fn max_pool(&self, input: &Tensor, window: Window) -> Result<Tensor> {
        apply("max-pool", input, &|Maps { values, batch, size, channels }| {
            let [height, width] = window.output_size(size);
            if height * width == 0 {
                bail!("a pooling window of {:?} does not fit an input of {size:?}", window.kernel);
            }
            let mut output = vec![0.0; batch * height * width * channels];
            let row = size[1] * channels;
            self.pool.for_each_chunk(&mut output, width * channels, &|line, output| {
                // Down the columns first, since neighbouring windows share those.
                let mut tallest = vec![f32::NEG_INFINITY; row];
                output.fill(f32::NEG_INFINITY);
                self.isa.vectorise(
                    #[inline(always)]
                    || {
                        for tap in 0..window.kernel[0] {
                            if let Some(y) = window.source(0, line % height, tap, size[0]) {
                                combine(&mut tallest, &values[(line / height * size[0] + y) * row..], larger);
                            }
                        }
                        for (position, pixel) in output.chunks_exact_mut(channels).enumerate() {
                            for tap in 0..window.kernel[1] {
                                if let Some(x) = window.source(1, position, tap, size[1]) {
                                    combine(pixel, &tallest[x * channels..], larger);
                                }
                            }
                        }
                    },
                )
            });
            Ok((output, (batch, height, width, channels).into()))
        })
    }

    /// Each channel's expected position under a softmax over the map: `[batch, 1, 1, 2 * channels]`, as x and y
    /// in turn. `grid` holds each pixel's x and y.
    pub fn spatial_softmax(&self, input: &Tensor, grid: &[f32]) -> Result<Tensor> {
        apply("spatial-softmax", input, &|Maps { values, batch, size, channels }| {
            if grid.len() != 2 * size[0] * size[1] {
                bail!("a grid of {} values does not fit a map of {size:?}", grid.len());
            }
            let mut output = vec![0.0; batch * 2 * channels];
            self.pool.for_each_chunk(&mut output, 2 * channels, &|image, output| {
                let pixels = values[image * values.len() / batch..][..values.len() / batch].chunks_exact(channels);
                let (mut peaks, mut weights) = (vec![f32::NEG_INFINITY; channels], vec![0.0; channels]);
                let [mut totals, mut xs, mut ys] = [(); 3].map(|()| vec![0.0; channels]);
                self.isa.vectorise(
                    #[inline(always)]
                    || {
                        for pixel in pixels.clone() {
                            combine(&mut peaks, pixel, larger);
                        }
                        for (pixel, place) in pixels.zip(grid.chunks_exact(2)) {
                            for ((weight, value), peak) in weights.iter_mut().zip(pixel).zip(&peaks) {
                                *weight = exp(value - peak);
                            }
                            for (sums, factor) in [(&mut totals, 1.0), (&mut xs, place[0]), (&mut ys, place[1])] {
                                combine(sums, &weights, |sum: f64, weight| sum + f64::from(weight * factor));
                            }
                        }
                    },
                );
                for (channel, point) in output.chunks_exact_mut(2).enumerate() {
                    point.copy_from_slice(&[xs[channel], ys[channel]].map(|sum| (sum / totals[channel]) as f32));
                }
            });
            Ok((output, (batch, 1, 1, 2 * channels).into()))
        })
    }
}

/// One instruction, which `f32::max` is not.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}
