//! The floating-point micro-kernel: some rows of input times a panel of packed weights.
#![allow(unsafe_code)]

use crate::packed::{STREAMS, Weights};
use crate::simd::{Kernel, PANEL_VECTORS, Vector, prefetch};

/// Twelve sums, two weights and an input fill AVX2's sixteen registers, and keep two multipliers busy.
pub const TILE_ROWS: usize = 6;
/// Rows of weights that stay in the first-level cache while every tile passes over them and the next ones arrive.
/// Summing in blocks also keeps the rounding error of a long row small.
pub const BLOCK_DEPTH: usize = 128;
const CACHE_LINE_WORDS: usize = 16;

/// What a [`Product`] multiplies: f32 by f32, f32 by a halved row of bf16, or pairs of bf16 by pairs of bf16.
pub const FLOATS: u8 = 0;
pub const HALVES: u8 = 1;
pub const PAIRS: u8 = 2;

/// Where a row starts in the input, and where its sums go.
#[derive(Clone, Copy)]
pub struct Row {
    pub input: usize,
    pub sums: usize,
}

/// How a row lies in the input: in `count` pieces of `length` values, which start `stride` apart.
#[derive(Clone, Copy)]
pub struct Pieces {
    pub count: usize,
    pub length: usize,
    pub stride: usize,
}

impl Pieces {
    pub fn one(length: usize) -> Self {
        Self { count: 1, length, stride: 0 }
    }
}

pub struct Product<'a, const FORMAT: u8> {
    pub input: &'a [f32],
    pub rows: &'a [Row],
    pub pieces: Pieces,
    /// Packed in the same pieces.
    pub weights: Weights<'a>,
    pub sums: &'a mut [f32],
    /// Whether to add to `sums`, or replace them.
    pub add: bool,
}

impl<const FORMAT: u8> Kernel for Product<'_, FORMAT> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { input, rows, pieces, weights, sums, add } = self;
        let words = row_words::<V>(FORMAT);
        assert!(FORMAT != PAIRS || V::PAIRS);
        assert!(pieces.count == 1 || pieces.length <= BLOCK_DEPTH);
        for start in (0..pieces.length).step_by(BLOCK_DEPTH) {
            let pieces = Pieces { length: BLOCK_DEPTH.min(pieces.length - start), ..pieces };
            let share = pieces.count * pieces.length.div_ceil(STREAMS) * words;
            let values = &weights.values[start / STREAMS * words..][..(STREAMS - 1) * weights.stream + share];
            let (weights, ahead) = (Weights { values, ..weights }, Ahead::new(values, words, rows.len()));
            let mut block = Block::<FORMAT> { input: &input[start..], pieces, weights, add: add || start > 0, ahead };
            for_each_tile::<V>(&mut block, rows, sums);
        }
    }
}

#[inline(always)]
fn row_words<V: Vector>(format: u8) -> usize {
    if format == HALVES { V::LANES } else { V::LANES * PANEL_VECTORS }
}

/// Fetches the next block of weights at an even pace over all tiles, so that memory and arithmetic overlap.
#[derive(Clone, Copy)]
pub struct Ahead {
    next: *const u8,
    /// Bytes to fetch from a stream for each row used from it.
    pace: usize,
}

impl Ahead {
    /// For a block that starts at `weights`, has `words` in a row, and meets `rows` of input.
    #[inline(always)]
    pub fn new(weights: &[f32], words: usize, rows: usize) -> Self {
        let next = weights.as_ptr().wrapping_add(BLOCK_DEPTH / STREAMS * words).cast();
        Self { next, pace: (words * size_of::<f32>()).div_ceil(rows.div_ceil(TILE_ROWS).max(1)) }
    }

    /// One row of the stream at `offset`.
    #[inline(always)]
    pub fn fetch(&self, offset: usize, words: usize) {
        for line in 0..words.div_ceil(CACHE_LINE_WORDS) {
            prefetch(self.next.wrapping_add((offset + line * CACHE_LINE_WORDS) * size_of::<f32>()));
        }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        self.next = self.next.wrapping_add(self.pace);
    }
}

/// Multiplies a few rows, whose sums stay in registers.
pub trait Tile {
    fn tile<V: Vector, const ROWS: usize>(&mut self, rows: &[Row; ROWS], sums: &mut [f32]);
}

#[inline(always)]
pub fn for_each_tile<V: Vector>(kernel: &mut impl Tile, mut rows: &[Row], sums: &mut [f32]) {
    #[inline(always)]
    fn first<'r, V: Vector, const ROWS: usize>(kernel: &mut impl Tile, rows: &'r [Row], sums: &mut [f32]) -> &'r [Row] {
        let (rows, others) = rows.split_first_chunk().expect("the tile was chosen by the count");
        kernel.tile::<V, ROWS>(rows, sums);
        others
    }
    while !rows.is_empty() {
        // Under four rows the multipliers wait for their own results, so the last two tiles are evened out.
        rows = match rows.len() {
            1 => first::<V, 1>(kernel, rows, sums),
            2 => first::<V, 2>(kernel, rows, sums),
            3 => first::<V, 3>(kernel, rows, sums),
            4 | 7 | 8 => first::<V, 4>(kernel, rows, sums),
            5 | 9 => first::<V, 5>(kernel, rows, sums),
            _ => first::<V, TILE_ROWS>(kernel, rows, sums),
        };
    }
}

struct Block<'a, const FORMAT: u8> {
    input: &'a [f32],
    pieces: Pieces,
    /// Long enough for every row of `pieces`.
    weights: Weights<'a>,
    add: bool,
    ahead: Ahead,
}

impl<const FORMAT: u8> Tile for Block<'_, FORMAT> {
    #[inline(always)]
    fn tile<V: Vector, const ROWS: usize>(&mut self, rows: &[Row; ROWS], sums: &mut [f32]) {
        let Pieces { count, length, stride } = self.pieces;
        let words = row_words::<V>(FORMAT);
        let mut inputs = [std::ptr::null(); ROWS];
        for (input, row) in inputs.iter_mut().zip(rows) {
            *input = self.input[row.input..][..(count - 1) * stride + length].as_ptr();
        }

        let mut totals = [[V::splat(0.0); PANEL_VECTORS]; ROWS];
        let (mut weights, stream, mut ahead) = (self.weights.values.as_ptr(), self.weights.stream, self.ahead);
        for piece in 0..count {
            let (mut at, end) = (piece * stride, piece * stride + length);
            while at + STREAMS <= end {
                for turn in 0..STREAMS {
                    ahead.fetch(turn * stream, words);
                    // SAFETY: each input was sliced above to reach the end of its last piece, and `run` sliced the
                    // weights to hold a row in every stream for every round of these loops.
                    unsafe { Self::accumulate(&mut totals, &inputs, at + turn, weights.add(turn * stream)) };
                }
                (at, weights) = (at + STREAMS, weights.wrapping_add(words));
                ahead.advance();
            }
            if at < end {
                for turn in 0..end - at {
                    // SAFETY: as above, for a last round that is not full.
                    unsafe { Self::accumulate(&mut totals, &inputs, at + turn, weights.add(turn * stream)) };
                }
                weights = weights.wrapping_add(words);
            }
        }
        self.ahead = ahead;

        for (totals, row) in totals.iter().zip(rows) {
            let sums = &mut sums[row.sums..][..V::LANES * PANEL_VECTORS];
            for (vector, total) in totals.iter().enumerate() {
                let at = vector * V::LANES;
                if self.add { total.add(V::load(sums, at)) } else { *total }.store(sums, at);
            }
        }
    }
}

impl<const FORMAT: u8> Block<'_, FORMAT> {
    /// # Safety
    /// Each input must be readable at `at`, and one row of a panel at `weights`.
    #[inline(always)]
    unsafe fn accumulate<V: Vector, const ROWS: usize>(
        totals: &mut [[V; PANEL_VECTORS]; ROWS],
        inputs: &[*const f32; ROWS],
        at: usize,
        weights: *const f32,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let first = V::read(weights);
            let row = if FORMAT == HALVES { first.halves() } else { [first, V::read(weights.add(V::LANES))] };
            for (totals, input) in totals.iter_mut().zip(inputs) {
                let value = V::splat(*input.add(at));
                *totals = if FORMAT == PAIRS {
                    [totals[0].dot_pairs(row[0], value), totals[1].dot_pairs(row[1], value)]
                } else {
                    [value.mul_add(row[0], totals[0]), value.mul_add(row[1], totals[1])]
                };
            }
        }
    }
}
