//! Activations, and the exponential that they and the softmaxes share.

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
