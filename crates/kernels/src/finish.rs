//! What follows a convolution and needs all of it first: group norm, then Mish, FiLM, residual and ReLU in one pass.

use crate::Engine;

/// PyTorch's default for every norm.
pub const NORM_EPSILON: f64 = 1e-5;
/// Values in a task. Fewer are done sooner than another core could fetch them.
const TASK_VALUES: usize = 16 * 1024;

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

/// Each sits where its networks put it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    None,
    /// Straight after the norm.
    Mish,
    /// Last, after the residual.
    Relu,
}

impl Activation {
    pub(crate) fn floor(self) -> f32 {
        if self == Self::Relu { 0.0 } else { f32::NEG_INFINITY }
    }
}

/// Within 2 units in the last place between -60 and 60, and constant outside. Has no branch, so loops vectorise.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUND: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let x = x.clamp(-60.0, 60.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let twos = shifted - ROUND;
    let r = x - twos * LN_2_HIGH - twos * LN_2_LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// `x * tanh(ln(1 + exp(x)))`, with one exponential.
#[inline(always)]
pub fn mish(x: f32) -> f32 {
    // Past 20 the ratio is 1 in f32, and further on the square would overflow.
    let e = exp(if x > 20.0 { 20.0 } else { x });
    let n = e * (e + 2.0);
    x * (n / (n + 2.0))
}

pub struct Finish<'a> {
    pub norm: &'a Norm,
    pub activation: Activation,
    /// A shift per channel, or a scale per channel and then a shift.
    pub film: Option<&'a [f32]>,
    pub channels: usize,
}

impl Finish<'_> {
    /// `image` and `residual` are one item of a batch.
    pub fn run(&self, engine: &Engine, image: &mut [f32], residual: Option<&[f32]>) {
        let channels = self.channels;
        let affine = match self.norm {
            Norm::Group { groups, scale, shift } => Some((group_affine(engine, image, *groups, scale), shift)),
            Norm::None | Norm::Batch { .. } => None,
        };
        let film = self.film.map(|film| film.split_at(film.len() - channels));
        let task_values = TASK_VALUES.next_multiple_of(channels);
        engine.pool.for_each_chunk(image, task_values, &|task, values| {
            engine.isa.vectorise(
                #[inline(always)]
                || {
                    for (index, pixel) in values.chunks_exact_mut(channels).enumerate() {
                        if let Some(([mean, gain], shift)) = &affine {
                            for (((value, mean), gain), shift) in pixel.iter_mut().zip(mean).zip(gain).zip(*shift) {
                                *value = (*value - mean) * gain + shift;
                            }
                        }
                        if self.activation == Activation::Mish {
                            for value in pixel.iter_mut() {
                                *value = mish(*value);
                            }
                        }
                        if let Some((scale, shift)) = film {
                            combine(pixel, scale, |value, scale| value * scale);
                            combine(pixel, shift, |value, shift| value + shift);
                        }
                        if let Some(residual) = residual {
                            combine(pixel, &residual[task * task_values + index * channels..], |value, r| value + r);
                        }
                        if self.activation == Activation::Relu {
                            for value in pixel.iter_mut() {
                                *value = if *value < 0.0 { 0.0 } else { *value };
                            }
                        }
                    }
                },
            )
        });
    }
}

#[inline(always)]
pub(crate) fn combine<T: Copy>(values: &mut [T], others: &[f32], with: impl Fn(T, f32) -> T) {
    for (value, other) in values.iter_mut().zip(others) {
        *value = with(*value, *other);
    }
}

/// Each channel's mean, and its scale over its standard deviation.
fn group_affine(engine: &Engine, image: &[f32], groups: usize, scale: &[f32]) -> [Vec<f32>; 2] {
    let channels = scale.len();
    let (mut sums, mut squares) = (vec![0.0; channels], vec![0.0; channels]);
    engine.isa.vectorise(
        #[inline(always)]
        || {
            for pixel in image.chunks_exact(channels) {
                combine(&mut sums, pixel, |sum, value| sum + f64::from(value));
                combine(&mut squares, pixel, |sum, value| sum + f64::from(value) * f64::from(value));
            }
        },
    );
    let (count, width) = ((image.len() / groups) as f64, channels / groups);
    let (mut means, mut gains) = (vec![0.0; channels], scale.to_vec());
    for group in (0..groups).map(|group| group * width..(group + 1) * width) {
        let (sum, square) = group.clone().fold((0.0, 0.0), |(sum, square), c| (sum + sums[c], square + squares[c]));
        let mean = sum / count;
        let inverse = ((square / count - mean * mean).max(0.0) + NORM_EPSILON).sqrt().recip() as f32;
        means[group.clone()].fill(mean as f32);
        gains[group].iter_mut().for_each(|gain| *gain *= inverse);
    }
    [means, gains]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_mish_match_double_precision() {
        for x in (-60_000..=60_000).map(|i| i as f32 / 1000.0) {
            let wide = f64::from(x);
            assert!((f64::from(exp(x)) / wide.exp() - 1.0).abs() < 2.0 * f64::from(f32::EPSILON), "exp({x})");
            let expected = wide * wide.exp().ln_1p().tanh();
            assert!((f64::from(mish(x)) - expected).abs() <= 5e-7 * expected.abs(), "mish({x})");
        }
    }

    #[test]
    fn mish_survives_extremes_and_keeps_nan() {
        assert_eq!(mish(1e30), 1e30);
        assert!(mish(-1e9).abs() < 1e-15);
        assert!(mish(f32::NAN).is_nan());
    }
}
