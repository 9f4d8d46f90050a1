//! Which kernel a layer gets.

use crate::quantise::BLOCK_CHANNELS;
use crate::winograd::{POINTS, Winograd};
use crate::{ConvSpec, Isa, Precision};

/// A core does about this many f32 multiply-adds with a weight in the time that memory takes to deliver it.
const USES_PER_READ: f64 = 10.0;
/// The rest are measured on Zen 3. Winograd's transforms take as long as multiplying this many more channels would.
const TRANSFORM_CHANNELS: f64 = 36.0;
/// Beside f32.
const BYTE_SPEED: f64 = 2.5;
const WIDENING_SPEED: f64 = 0.98;
/// Rounding an input to a byte, in multiply-adds.
const ROUNDING_COST: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Direct(Format),
    /// Always in f32, since its transforms magnify rounding errors.
    Winograd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Floats,
    /// Weights in bf16, widened as they are read.
    Halves,
    /// Weights and inputs in bf16, for an instruction that multiplies them.
    Pairs,
    Bytes,
}

impl Method {
    /// Of those that the layer's precision allows. A tie goes to the more exact.
    pub fn fastest(isa: Isa, spec: &ConvSpec) -> Self {
        let (bf16, int8) = (spec.precision >= Precision::Bf16, spec.precision == Precision::Int8);
        // One row waits for memory, so rounding its input too would gain nothing.
        let has_rows = spec.usual_input.iter().product::<usize>() > 1;
        let methods = [
            (Self::Direct(Format::Floats), true),
            (Self::Winograd, Winograd::fits(spec.window, spec.inputs)),
            (Self::Direct(Format::Halves), bf16),
            (Self::Direct(Format::Pairs), bf16 && has_rows && isa.traits().pairs),
            (Self::Direct(Format::Bytes), int8 && isa.multiplies_bytes()),
        ];
        let allowed = methods.into_iter().filter_map(|(method, allowed)| allowed.then_some(method));
        allowed.min_by(|a, b| a.cost(spec).total_cmp(&b.cost(spec))).expect("f32 is always allowed")
    }

    /// The time for one pair of an input and an output channel, in f32 multiply-adds.
    fn cost(self, spec: &ConvSpec) -> f64 {
        let ConvSpec { inputs, window, usual_input: [batch, height, width], .. } = *spec;
        let channels = inputs as f64;
        let (uses, taps) = ((batch * window.uses([height, width])) as f64, window.taps() as f64);
        let padded = |multiple| inputs.next_multiple_of(multiple) as f64 / channels;
        // The arithmetic, and the size of the weights in f32 words.
        let (arithmetic, words) = match self {
            Self::Winograd => {
                let uses = (POINTS * Winograd::tiles(spec.usual_input)) as f64;
                (uses * (1.0 + TRANSFORM_CHANNELS / channels), POINTS as f64)
            }
            Self::Direct(Format::Floats) => (uses, taps),
            Self::Direct(Format::Halves) => (uses / WIDENING_SPEED, taps / 2.0),
            Self::Direct(Format::Pairs) => (uses * padded(2) / 2.0, taps * padded(2) / 2.0),
            Self::Direct(Format::Bytes) => {
                let rounding = (batch * height * width) as f64 * ROUNDING_COST / spec.outputs as f64;
                ((uses / BYTE_SPEED + rounding) * padded(BLOCK_CHANNELS), taps * padded(BLOCK_CHANNELS) / 4.0)
            }
        };
        // They overlap, but never wholly.
        arithmetic.hypot(words * USES_PER_READ)
    }
}
