//! The one micro-kernel: some rows of input times a panel of packed weights.
#![allow(unsafe_code)]

use crate::packed::{STREAMS, Weights};
use crate::simd::{Kernel, PANEL_VECTORS, Vector, prefetch};

/// Twelve sums, two weights and an input fill AVX2's sixteen registers, and keep two multipliers busy.
pub const TILE_ROWS: usize = 6;
/// Rows of weights that stay in the first-level cache while every tile passes over them and the next ones arrive.
/// Summing in blocks also keeps the rounding error of a long row small.
pub const BLOCK_DEPTH: usize = 128;
const CACHE_LINE_BYTES: usize = 64;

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

pub struct Product<'a> {
    pub input: &'a [f32],
    pub rows: &'a [Row],
    pub pieces: Pieces,
    /// Packed in the same pieces.
    pub weights: Weights<'a>,
    pub sums: &'a mut [f32],
    /// Whether to add to `sums`, or replace them.
    pub add: bool,
}

impl Kernel for Product<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { input, rows, pieces, weights, sums, add } = self;
        let width = V::LANES * PANEL_VECTORS;
        assert!(pieces.count == 1 || pieces.length <= BLOCK_DEPTH);
        // The next block is fetched at an even pace over all tiles, so that memory and arithmetic overlap.
        let pace = (width * size_of::<f32>()).div_ceil(rows.len().div_ceil(TILE_ROWS).max(1));
        for start in (0..pieces.length).step_by(BLOCK_DEPTH) {
            let pieces = Pieces { length: BLOCK_DEPTH.min(pieces.length - start), ..pieces };
            let share = pieces.count * pieces.length.div_ceil(STREAMS) * width;
            let values = &weights.values[start / STREAMS * width..][..(STREAMS - 1) * weights.stream + share];
            let (weights, ahead) = (Weights { values, ..weights }, values[share..].as_ptr().cast());
            let mut block = Block { input: &input[start..], pieces, weights, add: add || start > 0, ahead, pace };
            let mut rows = rows;
            while !rows.is_empty() {
                // Under four rows the multipliers wait for their own results, so the last two tiles are evened out.
                rows = match rows.len() {
                    1 => block.tile::<V, 1>(rows, sums),
                    2 => block.tile::<V, 2>(rows, sums),
                    3 => block.tile::<V, 3>(rows, sums),
                    4 | 7 | 8 => block.tile::<V, 4>(rows, sums),
                    5 | 9 => block.tile::<V, 5>(rows, sums),
                    _ => block.tile::<V, TILE_ROWS>(rows, sums),
                };
            }
        }
    }
}

struct Block<'a> {
    input: &'a [f32],
    pieces: Pieces,
    /// Long enough for every row of `pieces`.
    weights: Weights<'a>,
    add: bool,
    ahead: *const u8,
    /// Bytes to prefetch from a stream for each row used from it.
    pace: usize,
}

impl Block<'_> {
    /// Does the first `ROWS` rows, and returns the others.
    #[inline(always)]
    fn tile<'r, V: Vector, const ROWS: usize>(&mut self, rows: &'r [Row], sums: &mut [f32]) -> &'r [Row] {
        let (rows, others) = rows.split_at(ROWS);
        let Pieces { count, length, stride } = self.pieces;
        let width = V::LANES * PANEL_VECTORS;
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
                    for line in 0..(width * size_of::<f32>()).div_ceil(CACHE_LINE_BYTES) {
                        prefetch(ahead.wrapping_add(turn * stream * size_of::<f32>() + line * CACHE_LINE_BYTES));
                    }
                    // SAFETY: each input was sliced above to reach the end of its last piece, and `run` sliced the
                    // weights to hold a row in every stream for every round of these loops.
                    unsafe { accumulate(&mut totals, &inputs, at + turn, weights.add(turn * stream)) };
                }
                (at, weights, ahead) = (at + STREAMS, weights.wrapping_add(width), ahead.wrapping_add(self.pace));
            }
            if at < end {
                for turn in 0..end - at {
                    // SAFETY: as above, for a last round that is not full.
                    unsafe { accumulate(&mut totals, &inputs, at + turn, weights.add(turn * stream)) };
                }
                weights = weights.wrapping_add(width);
            }
        }
        self.ahead = ahead;

        for (totals, row) in totals.iter().zip(rows) {
            let sums = &mut sums[row.sums..][..width];
            for (vector, total) in totals.iter().enumerate() {
                let at = vector * V::LANES;
                if self.add { total.add(V::load(sums, at)) } else { *total }.store(sums, at);
            }
        }
        others
    }
}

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
        let row = [V::read(weights), V::read(weights.add(V::LANES))];
        for (totals, input) in totals.iter_mut().zip(inputs) {
            let value = V::splat(*input.add(at));
            *totals = [value.mul_add(row[0], totals[0]), value.mul_add(row[1], totals[1])];
        }
    }
}
