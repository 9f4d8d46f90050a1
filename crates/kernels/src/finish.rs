//! What follows a convolution and needs all of it first: group norm, then Mish, FiLM, residual and ReLU in one pass.

use std::ops::Range;

use crate::pool::Parts;
use crate::{Activation, Engine, mish};

/// PyTorch's default for every norm.
pub const NORM_EPSILON: f64 = 1e-5;
/// Values in a task. Fewer are done sooner than another core could fetch them.
const TASK_VALUES: usize = 1024;
/// A task has up to this many pixels. A sequence has fewer, so threads divide it by channels, as they computed it.
const TASK_PIXELS: usize = 128;
/// And at least this many channels, so that it reads whole runs of cache lines.
const TASK_CHANNELS: usize = 64;
const SUM_LANES: usize = 8;

/// One value per channel in each vector.
#[derive(Clone, Debug)]
pub enum Norm {
    None,
    /// On running statistics, so it is folded into the weights.
    Batch {
        scale: Vec<f32>,
        shift: Vec<f32>,
        mean: Vec<f32>,
        variance: Vec<f32>,
    },
    Group {
        groups: usize,
        scale: Vec<f32>,
        shift: Vec<f32>,
    },
}

pub struct Finish<'a> {
    pub norm: &'a Norm,
    pub activation: Activation,
    /// A shift per channel, or a scale per channel and then a shift.
    pub film: Option<&'a [f32]>,
    pub residual: Option<&'a [f32]>,
    pub channels: usize,
}

/// How a batch is divided into tasks, each some pixels of one image and some whole groups of channels. It depends on
/// an image's shape alone, and so does the order of the sums.
struct Grid {
    pixels: usize,
    channels: usize,
    /// Channels in a task.
    span: usize,
    /// Tasks along an image's pixels, and along its channels.
    down: usize,
    across: usize,
}

impl Grid {
    fn new(pixels: usize, channels: usize, group: usize) -> Self {
        let span = (TASK_VALUES / pixels).max(TASK_CHANNELS).next_multiple_of(group);
        Self { pixels, channels, span, down: pixels.div_ceil(TASK_PIXELS), across: channels.div_ceil(span) }
    }

    /// Gives `work` each task's band of pixels, counted through the batch, then those pixels and its channels.
    /// Mark the closure `#[inline(always)]`, so that it is vectorised.
    fn run(&self, engine: &Engine, batch: usize, work: impl Fn(usize, Range<usize>, Range<usize>) + Sync) {
        engine.pool.run(batch * self.down * self.across, &|tasks| {
            engine.isa.vectorise(
                #[inline(always)]
                || {
                    for task in tasks {
                        let (band, channel) = (task / self.across, task % self.across * self.span);
                        let (image, pixel) = (band / self.down * self.pixels, band % self.down * TASK_PIXELS);
                        let pixels = image + pixel..image + self.pixels.min(pixel + TASK_PIXELS);
                        work(band, pixels, channel..self.channels.min(channel + self.span));
                    }
                },
            )
        });
    }
}

impl Finish<'_> {
    pub fn run(&self, engine: &Engine, values: &mut [f32], batch: usize) {
        let channels = self.channels;
        let group = if let Norm::Group { groups, .. } = self.norm { channels / groups } else { 1 };
        let grid = Grid::new(values.len() / batch / channels, channels, group);
        let affine = match self.norm {
            Norm::Group { scale, shift, .. } => Some((group_affine(engine, values, &grid, group, scale), shift)),
            Norm::None | Norm::Batch { .. } => None,
        };
        let (film, values) = (self.film.map(|film| film.split_at(film.len() - channels)), Parts::new(values));
        grid.run(
            engine,
            batch,
            #[inline(always)]
            |band, pixels, span| {
                let (first, in_batch) = (span.start, band / grid.down * channels + span.start);
                for pixel in pixels {
                    let at = pixel * channels + first;
                    // SAFETY: one task has these channels of this pixel.
                    #[allow(unsafe_code)]
                    let pixel = unsafe { values.take(at..at + span.len()) };
                    if let Some(([means, gains], shifts)) = &affine {
                        let terms = means[in_batch..].iter().zip(&gains[in_batch..]).zip(&shifts[first..]);
                        for (value, ((mean, gain), shift)) in pixel.iter_mut().zip(terms) {
                            *value = (*value - mean) * gain + shift;
                        }
                    }
                    if self.activation == Activation::Mish {
                        for value in pixel.iter_mut() {
                            *value = mish(*value);
                        }
                    }
                    if let Some((scale, shift)) = film {
                        combine(pixel, scale.get(first..).unwrap_or_default(), |value, scale| value * scale);
                        combine(pixel, &shift[first..], |value, shift| value + shift);
                    }
                    if let Some(residual) = self.residual {
                        combine(pixel, &residual[at..], |value, residual| value + residual);
                    }
                    if self.activation == Activation::Relu {
                        for value in pixel.iter_mut() {
                            *value = if *value < 0.0 { 0.0 } else { *value };
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
pub(crate) fn combine<T: Copy>(values: &mut [T], others: &[f32], with: impl Fn(T, f32) -> T) {
    for (value, other) in values.iter_mut().zip(others) {
        *value = with(*value, *other);
    }
}

/// For each image and channel, its group's mean, and its scale over its group's standard deviation.
fn group_affine(engine: &Engine, values: &[f32], grid: &Grid, group: usize, scale: &[f32]) -> [Vec<f32>; 2] {
    let (channels, groups) = (grid.channels, grid.channels / group);
    let batch = values.len() / (grid.pixels * channels);
    let mut moments = vec![[0.0; 2]; batch * grid.down * groups];
    let parts = Parts::new(&mut moments);
    grid.run(
        engine,
        batch,
        #[inline(always)]
        |band, pixels, span| {
            let pixels = &values[pixels.start * channels..pixels.end * channels];
            for first in span.step_by(group) {
                let at = band * groups + first / group;
                // SAFETY: one task has this group of this band.
                #[allow(unsafe_code)]
                let part = unsafe { parts.take(at..at + 1) };
                part[0] = sum_and_squares(pixels, channels, first..first + group);
            }
        },
    );
    let count = (grid.pixels * group) as f64;
    let (mut means, mut gains) = (vec![0.0; batch * channels], scale.repeat(batch));
    for (index, (means, gains)) in means.chunks_mut(group).zip(gains.chunks_mut(group)).enumerate() {
        let bands = moments[index / groups * grid.down * groups + index % groups..].iter().step_by(groups);
        let [sum, squares] = bands.take(grid.down).fold([0.0; 2], |all, band| [all[0] + band[0], all[1] + band[1]]);
        let mean = sum / count;
        let inverse = ((squares / count - mean * mean).max(0.0) + NORM_EPSILON).sqrt().recip() as f32;
        means.fill(mean as f32);
        gains.iter_mut().for_each(|gain| *gain *= inverse);
    }
    [means, gains]
}

#[inline(always)]
pub(crate) fn sum_and_squares(pixels: &[f32], channels: usize, group: Range<usize>) -> [f64; 2] {
    let (mut sums, mut squares, mut odd) = ([0.0; SUM_LANES], [0.0; SUM_LANES], [0.0; 2]);
    for pixel in pixels.chunks_exact(channels) {
        let (whole, rest) = pixel[group.clone()].as_chunks::<SUM_LANES>();
        for values in whole {
            combine(&mut sums, values, |sum, value| sum + f64::from(value));
            combine(&mut squares, values, |sum, value| sum + f64::from(value) * f64::from(value));
        }
        for &value in rest {
            odd = [odd[0] + f64::from(value), odd[1] + f64::from(value) * f64::from(value)];
        }
    }
    [odd[0] + sums.iter().sum::<f64>(), odd[1] + squares.iter().sum::<f64>()]
}
