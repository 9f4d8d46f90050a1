//! From f32 to bf16 and to bytes, packed in words of 32 bits that travel as f32.
//!
//! Bytes come in blocks of 64 channels with a scale each, for weights and inputs alike, so nothing is calibrated.
//! Without VNNI, the products of half a block are summed in 16 bits, which takes half the instructions that wider
//! sums do. Nothing overflows, whatever the values: each half is scaled to a bounded length, and by Cauchy-Schwarz
//! a dot product is at most the product of two lengths.

use half::bf16;

use crate::simd::{Kernel, Vector, larger};

pub const BLOCK_CHANNELS: usize = 64;
/// Word `i` holds channels `i`, `16 + i`, `32 + i` and `48 + i`, so that each 16-bit sum gets half of the block.
pub const BLOCK_WORDS: usize = BLOCK_CHANNELS / 4;
/// A block of input is followed by the word that its sums start from, and by its scale.
pub const INPUT_WORDS: usize = BLOCK_WORDS + 2;

/// The most that a byte may be, and the greatest length of half a block before rounding.
struct Limits {
    peak: f32,
    length: f32,
}

const WEIGHTS: Limits = Limits { peak: 63.0, length: 157.0 };
const INPUTS: Limits = Limits { peak: 127.0, length: 202.0 };
/// Weights are the unsigned operand.
const WEIGHT_ZERO: i32 = 64;
/// Rounding 32 values lengthens them by at most half the root of 32.
const ROUNDING_LENGTH: f32 = 2.83;
/// Above this, the square of a scale and the product of two are normal numbers.
const LEAST_SCALE: f32 = 1e-18;
/// Adding this leaves the nearest integer in the lowest bits.
const ROUND: f32 = 12_582_912.0;
/// The narrowest vectors that a block's words fill.
const MAX_PARTS: usize = BLOCK_WORDS / 4;

// `vpmaddubsw` never saturates, and the sum of half a block fits 16 bits.
const _: () = assert!(2.0 * (WEIGHTS.peak + WEIGHT_ZERO as f32) * INPUTS.peak < i16::MAX as f32);
const _: () = assert!((WEIGHTS.length + ROUNDING_LENGTH) * (INPUTS.length + ROUNDING_LENGTH) < i16::MAX as f32);

type Block = [f32; BLOCK_CHANNELS];

/// Two values as bf16, the first in the low half.
#[inline(always)]
pub fn pair(low: f32, high: f32) -> f32 {
    let bits = |value| u32::from(bf16::from_f32(value).to_bits());
    f32::from_bits(bits(low) | bits(high) << 16)
}

/// Each run of `channels` values to pairs of bf16. An odd last value is paired with zero.
pub struct ToPairs<'a> {
    pub values: &'a [f32],
    pub channels: usize,
    pub words: &'a mut [f32],
}

impl Kernel for ToPairs<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for (words, values) in self.words.chunks_mut(self.channels.div_ceil(2)).zip(self.values.chunks(self.channels)) {
            let (whole, last) = values.as_chunks();
            for (word, &[low, high]) in words.iter_mut().zip(whole) {
                *word = pair(low, high);
            }
            if let &[last] = last {
                words[whole.len()] = pair(last, 0.0);
            }
        }
    }
}

/// Each run of `channels` weights to blocks of bytes. Their scales are exact in bf16.
pub struct WeightBytes<'a> {
    pub values: &'a [f32],
    pub channels: usize,
    pub words: &'a mut [f32],
    pub scales: &'a mut [f32],
}

impl Kernel for WeightBytes<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (mut blocks, mut spare) =
            (self.words.as_chunks_mut::<BLOCK_WORDS>().0.iter_mut().zip(self.scales), [0.0; _]);
        for values in self.values.chunks(self.channels) {
            for (values, (words, scale)) in values.chunks(BLOCK_CHANNELS).zip(&mut blocks) {
                let block = padded(values, &mut spare);
                // Rounded up, which keeps the limits.
                *scale = f32::from_bits(WEIGHTS.scale::<V>(block).to_bits().saturating_add(0xffff) & 0xffff_0000);
                round::<V>(block, *scale, WEIGHT_ZERO, words);
            }
        }
    }
}

/// Each pixel of `channels` inputs to blocks of bytes.
pub struct InputBytes<'a> {
    pub values: &'a [f32],
    pub channels: usize,
    pub words: &'a mut [f32],
}

impl Kernel for InputBytes<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let (mut blocks, mut spare) = (self.words.as_chunks_mut::<INPUT_WORDS>().0.iter_mut(), [0.0; _]);
        for values in self.values.chunks(self.channels) {
            for (values, words) in values.chunks(BLOCK_CHANNELS).zip(&mut blocks) {
                let block = padded(values, &mut spare);
                let scale = INPUTS.scale::<V>(block);
                let [low, high] = round::<V>(block, scale, 0, words);
                // Starting here cancels the weights' zero. The sums may wrap on the way, but they end in range.
                let (low, high) = (low.wrapping_mul(-WEIGHT_ZERO) as u32, high.wrapping_mul(-WEIGHT_ZERO) as u32);
                let start = if V::VNNI { low.wrapping_add(high) } else { low & 0xffff | high << 16 };
                words[BLOCK_WORDS..].copy_from_slice(&[f32::from_bits(start), scale]);
            }
        }
    }
}

#[inline(always)]
fn padded<'a>(values: &'a [f32], zeros: &'a mut Block) -> &'a Block {
    match values.try_into() {
        Ok(block) => block,
        Err(_) => {
            zeros[..values.len()].copy_from_slice(values);
            zeros
        }
    }
}

/// The channels in each byte of one vector of words.
#[inline(always)]
fn quarters<V: Vector>(block: &Block, part: usize) -> [V; 4] {
    let block = &block[part * V::LANES..];
    [V::load(block, 0), V::load(block, BLOCK_WORDS), V::load(block, 2 * BLOCK_WORDS), V::load(block, 3 * BLOCK_WORDS)]
}

/// The sum or else the greatest of one value a word, in the same order at every vector width.
#[inline(always)]
fn fold<V: Vector, const SUM: bool>(mut parts: [V; MAX_PARTS]) -> f32 {
    for distance in [8, 4, 2, 1] {
        for part in 0..(distance / V::LANES).max(1) {
            let other = if distance < V::LANES { parts[0].across(distance) } else { parts[part + distance / V::LANES] };
            parts[part] = if SUM { parts[part].add(other) } else { parts[part].at_least(other) };
        }
    }
    parts[0].first()
}

impl Limits {
    /// The finest that keeps a block within them. It is NaN if a value is not finite, and no ReLU hides that.
    #[inline(always)]
    fn scale<V: Vector>(&self, block: &Block) -> f32 {
        let [mut peaks, mut lows, mut highs] = [[V::splat(0.0); MAX_PARTS]; 3];
        for part in 0..BLOCK_WORDS / V::LANES {
            let [a, b, c, d] = quarters::<V>(block, part);
            let [a, b, c, d] = [a.mul(a), b.mul(b), c.mul(c), d.mul(d)];
            (peaks[part], lows[part], highs[part]) = (a.at_least(b).at_least(c.at_least(d)), a.add(b), c.add(d));
        }
        let (peak, low, high) = (fold::<V, false>(peaks), fold::<V, true>(lows), fold::<V, true>(highs));
        let square =
            larger(peak * (self.peak * self.peak).recip(), larger(low, high) * (self.length * self.length).recip());
        larger(square, LEAST_SCALE * LEAST_SCALE).sqrt() + (low + high) * 0.0
    }
}

/// Returns the sum of each half's bytes, without `zero`.
#[inline(always)]
fn round<V: Vector>(block: &Block, scale: f32, zero: i32, words: &mut [f32]) -> [i32; 2] {
    let (inverse, round) = (V::splat(scale.recip()), V::splat(ROUND + zero as f32));
    let [mut lows, mut highs] = [[V::splat(0.0); MAX_PARTS]; 2];
    for part in 0..BLOCK_WORDS / V::LANES {
        let mut levels = quarters::<V>(block, part);
        for level in &mut levels {
            *level = level.mul(inverse).add(round);
        }
        V::low_bytes(levels).store(words, part * V::LANES);
        lows[part] = levels[0].sub(round).add(levels[1].sub(round));
        highs[part] = levels[2].sub(round).add(levels[3].sub(round));
    }
    let whole = |sum: f32| (sum + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32;
    [whole(fold::<V, true>(lows)), whole(fold::<V, true>(highs))]
}

/// The values that the bytes of one pixel, or of one tap's weights, stand for. Every instruction set makes the same.
#[cfg(test)]
pub fn rounded(values: &[f32], as_weights: bool) -> Vec<f32> {
    let isa = crate::Isa::best();
    let block = |values: &[f32]| {
        let (mut words, channels) = ([0.0; INPUT_WORDS], values.len());
        if as_weights {
            let (words, scales) = words.split_at_mut(INPUT_WORDS - 1);
            isa.run(WeightBytes { values, channels, words, scales });
        } else {
            isa.run_dots(InputBytes { values, channels, words: &mut words });
        }
        let zero = if as_weights { WEIGHT_ZERO as f32 } else { 0.0 };
        (0..channels).map(move |channel| {
            let byte = words[channel % BLOCK_WORDS].to_le_bytes()[channel / BLOCK_WORDS];
            (f32::from(byte as i8) - zero) * words[INPUT_WORDS - 1]
        })
    };
    values.chunks(BLOCK_CHANNELS).flat_map(block).collect()
}
