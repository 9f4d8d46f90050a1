//! Layers without weights.

use std::ops::Range;

use candle_core::{Result, Tensor, bail};

use crate::activation::exp;
use crate::finish::combine;
use crate::operation::{Maps, apply};
use crate::simd::{Kernel, Vector, larger};
use crate::{Backend, Engine, Window, plain};

const MAXIMA_VECTORS: usize = 4;

impl Engine {
    /// Padding is ignored, not read as zero.
    pub fn max_pool(&self, input: &Tensor, window: Window) -> Result<Tensor> {
        let size = [input.dim(1)?, input.dim(2)?];
        let [height, width] = window.output_size(size);
        if height * width == 0 || window.transposed || (0..2).any(|axis| window.padding[axis] >= window.kernel[axis]) {
            bail!("{window:?} cannot pool an input of {size:?}");
        }
        if self.backend != Backend::Cpu {
            return plain::max_pool(input, window);
        }
        apply("max-pool", input, &|Maps { values, batch, channels, .. }| {
            let inside = |axis: usize, position: usize| {
                let (start, padding) = (position * window.stride[axis], window.padding[axis]);
                start.saturating_sub(padding)..size[axis].min(start + window.kernel[axis] - padding)
            };
            let columns: Vec<_> = (0..width).map(|position| inside(1, position)).collect();
            let mut output = vec![0.0; batch * height * width * channels];
            let row = size[1] * channels;
            self.pool.for_each_chunk(&mut output, width * channels, &|line, output| {
                let rows = inside(0, line % height);
                let rows = &values[line / height * size[0] * row..][rows.start * row..rows.end * row];
                self.isa.run(Maxima { rows, row, channels, columns: &columns, output });
            });
            Ok((output, (batch, height, width, channels).into()))
        })
    }

    /// Each channel's expected position under a softmax over the map: `[batch, 1, 1, 2 * channels]`, as x and y
    /// in turn. `grid` holds each pixel's x and y.
    pub fn spatial_softmax(&self, input: &Tensor, grid: &[f32]) -> Result<Tensor> {
        let size = [input.dim(1)?, input.dim(2)?];
        if grid.len() != 2 * size[0] * size[1] {
            bail!("a grid of {} values does not fit a map of {size:?}", grid.len());
        }
        if self.backend != Backend::Cpu {
            return plain::spatial_softmax(input, grid);
        }
        apply("spatial-softmax", input, &|Maps { values, batch, channels, .. }| {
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

/// One row of a max pool.
struct Maxima<'a> {
    /// The input rows that it covers, each of `row` values.
    rows: &'a [f32],
    row: usize,
    channels: usize,
    /// The input columns that each pixel covers.
    columns: &'a [Range<usize>],
    output: &'a mut [f32],
}

impl Kernel for Maxima<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { rows, row, channels, columns, output } = self;
        // Several vectors at a time, or the loops over the window cost more than the comparisons.
        let step = MAXIMA_VECTORS * V::LANES;
        let whole = channels - channels % step;
        let mut starts = Vec::new();
        for (pixel, columns) in output.chunks_exact_mut(channels).zip(columns) {
            starts.clear();
            let mut line = 0;
            while line < rows.len() {
                for x in columns.clone() {
                    starts.push(line + x * channels);
                }
                line += row;
            }
            for first in (0..whole).step_by(step) {
                let mut maxima = [V::splat(f32::NEG_INFINITY); MAXIMA_VECTORS];
                for start in &starts {
                    let values = &rows[start + first..][..step];
                    for (index, maximum) in maxima.iter_mut().enumerate() {
                        *maximum = V::load(values, index * V::LANES).at_least(*maximum);
                    }
                }
                for (index, maximum) in maxima.iter().enumerate() {
                    maximum.store(pixel, first + index * V::LANES);
                }
            }
            for (channel, value) in pixel.iter_mut().enumerate().skip(whole) {
                *value = starts.iter().map(|start| rows[start + channel]).fold(f32::NEG_INFINITY, larger);
            }
        }
    }
}
