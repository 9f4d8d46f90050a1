//! From f32 to bf16 and to bytes, packed in words of 32 bits that travel as f32.
//!
//! Bytes come in blocks of 64 channels with a scale each, for weights and inputs alike, so nothing is calibrated.
//! Without VNNI, the products of half a block are summed in 16 bits, which takes half the instructions that wider
//! sums do. Nothing overflows, whatever the values: each half is scaled to a bounded length, and by Cauchy-Schwarz
//! a dot product is at most the product of two lengths.

use half::bf16;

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
/// Above this, the squares that matter and the product of two scales are normal numbers.
const LEAST_SCALE: f32 = 1e-18;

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

/// An odd last value is paired with zero.
#[inline(always)]
pub fn pairs(values: &[f32], words: &mut [f32]) {
    let (whole, last) = values.as_chunks();
    for (word, &[low, high]) in words.iter_mut().zip(whole) {
        *word = pair(low, high);
    }
    if let &[last] = last {
        words[whole.len()] = pair(last, 0.0);
    }
}

/// One tap of one output channel. Its scales are exact in bf16.
#[inline(always)]
pub fn weights(values: &[f32], words: &mut [f32], scales: &mut [f32]) {
    let mut spare = [0.0; _];
    for ((values, words), scale) in values.chunks(BLOCK_CHANNELS).zip(words.as_chunks_mut().0).zip(scales) {
        let block = padded(values, &mut spare);
        *scale = f32::from_bits((WEIGHTS.scale(block).to_bits() + 0xffff) & 0xffff_0000);
        round(block, *scale, WEIGHT_ZERO, words);
    }
}

/// One pixel. A value that is not finite leaves a scale that is not finite, and so reaches the output.
#[inline(always)]
pub fn inputs(values: &[f32], words: &mut [f32], vnni: bool) {
    let mut spare = [0.0; _];
    for (values, words) in values.chunks(BLOCK_CHANNELS).zip(words.as_chunks_mut::<INPUT_WORDS>().0) {
        let block = padded(values, &mut spare);
        let scale = INPUTS.scale(block);
        let sums = round(block, scale, 0, words.first_chunk_mut().expect("the bytes come first"));
        // Starting here cancels the weights' zero. The sums may wrap on the way, but they end in range.
        let [low, high] = sums.map(|sum| sum.wrapping_mul(-WEIGHT_ZERO) as u32);
        words[BLOCK_WORDS] = f32::from_bits(if vnni { low.wrapping_add(high) } else { low & 0xffff | high << 16 });
        words[BLOCK_WORDS + 1] = scale;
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

impl Limits {
    /// The finest that keeps a block within them.
    #[inline(always)]
    fn scale(&self, block: &Block) -> f32 {
        // Magnitudes order as their bits do, with NaN last.
        let peak = f32::from_bits(block.iter().fold(0, |peak, value| peak.max(value.abs().to_bits())));
        let mut squares = [0.0; 2];
        for (square, half) in squares.iter_mut().zip(block.as_chunks::<32>().0) {
            let mut sums = [0.0; 8];
            for (i, sum) in sums.iter_mut().enumerate() {
                let (a, b, c, d) = (half[i], half[8 + i], half[16 + i], half[24 + i]);
                *sum = (a * a + b * b) + (c * c + d * d);
            }
            *square = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
        }
        let length = if squares[0] > squares[1] { squares[0] } else { squares[1] }.sqrt();
        let at_least = |value: f32, floor: f32| if floor > value { floor } else { value };
        // The last term turns an infinity into NaN, which no ReLU hides.
        at_least(at_least(peak * self.peak.recip(), length * self.length.recip()), LEAST_SCALE) + peak * 0.0
    }
}

/// Returns the sum of each half, without `zero`.
#[inline(always)]
fn round(block: &Block, scale: f32, zero: i32, words: &mut [f32; BLOCK_WORDS]) -> [i32; 2] {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUND: f32 = 12_582_912.0;
    let inverse = scale.recip();
    let mut levels = [0_i32; BLOCK_CHANNELS];
    for (level, value) in levels.iter_mut().zip(block) {
        *level = (value * inverse + ROUND).to_bits().wrapping_sub(ROUND.to_bits()) as i32;
    }
    for (i, word) in words.iter_mut().enumerate() {
        let byte = |index: usize| (levels[index * BLOCK_WORDS + i].wrapping_add(zero) as u32 & 0xff) << (8 * index);
        *word = f32::from_bits(byte(0) | byte(1) | byte(2) | byte(3));
    }
    let sum = |half: &[i32]| half.iter().fold(0_i32, |sum, level| sum.wrapping_add(*level));
    [sum(&levels[..BLOCK_CHANNELS / 2]), sum(&levels[BLOCK_CHANNELS / 2..])]
}

/// The values that the bytes of one pixel, or of one tap's weights, stand for.
#[cfg(test)]
pub fn rounded(values: &[f32], as_weights: bool) -> Vec<f32> {
    let block = |values: &[f32]| {
        let mut words = [0.0; INPUT_WORDS];
        if as_weights {
            let (words, scale) = words.split_at_mut(INPUT_WORDS - 1);
            weights(values, words, scale);
        } else {
            inputs(values, &mut words, true);
        }
        let zero = if as_weights { WEIGHT_ZERO as f32 } else { 0.0 };
        (0..values.len()).map(move |channel| {
            let byte = words[channel % BLOCK_WORDS].to_le_bytes()[channel / BLOCK_WORDS];
            (f32::from(byte as i8) - zero) * words[INPUT_WORDS - 1]
        })
    };
    values.chunks(BLOCK_CHANNELS).flat_map(block).collect()
}
