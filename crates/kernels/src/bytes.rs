//! The int8 micro-kernel: some rows of quantised input times a panel of quantised weights.
#![allow(unsafe_code)]

use crate::packed::{STREAMS, Weights};
use crate::product::{Ahead, BLOCK_DEPTH, Row, Tile, for_each_tile};
use crate::quantise::{BLOCK_WORDS, INPUT_WORDS};
use crate::simd::{Kernel, PANEL_VECTORS, Vector, prefetch};

/// Blocks whose weights stay in the first-level cache while every tile passes over them.
const RUN_BLOCKS: usize = BLOCK_DEPTH / BLOCK_WORDS;
const ROUNDS: usize = BLOCK_WORDS / STREAMS;

/// Adds to `sums`.
pub struct ByteProduct<'a> {
    pub input: &'a [f32],
    pub rows: &'a [Row],
    /// In a row.
    pub blocks: usize,
    pub weights: Weights<'a>,
    pub scales: &'a [f32],
    pub sums: &'a mut [f32],
}

impl Kernel for ByteProduct<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { input, rows, blocks, weights, scales, sums } = self;
        let width = V::LANES * PANEL_VECTORS;
        for start in (0..blocks).step_by(RUN_BLOCKS) {
            let blocks = RUN_BLOCKS.min(blocks - start);
            let share = blocks * ROUNDS * width;
            let values = &weights.values[start * ROUNDS * width..][..(STREAMS - 1) * weights.stream + share];
            let mut run = Run {
                input: &input[start * INPUT_WORDS..],
                blocks,
                weights: Weights { values, ..weights },
                scales: &scales[start * V::LANES..][..blocks * V::LANES],
                ahead: Ahead::new(values, width, rows.len()),
            };
            for_each_tile::<V>(&mut run, rows, sums);
        }
    }
}

struct Run<'a> {
    input: &'a [f32],
    blocks: usize,
    /// Both are long enough for every block.
    weights: Weights<'a>,
    scales: &'a [f32],
    ahead: Ahead,
}

impl Tile for Run<'_> {
    #[inline(always)]
    fn tile<V: Vector, const ROWS: usize>(&mut self, rows: &[Row; ROWS], sums: &mut [f32]) {
        let width = V::LANES * PANEL_VECTORS;
        let (mut inputs, mut outputs) = ([std::ptr::null(); ROWS], [std::ptr::null_mut(); ROWS]);
        let (first_sum, sums_end) = (sums.as_mut_ptr(), sums.len().saturating_sub(width - 1));
        let inputs_end = self.input.len().saturating_sub(self.blocks * INPUT_WORDS - 1);
        for ((input, output), row) in inputs.iter_mut().zip(&mut outputs).zip(rows) {
            assert!(row.input < inputs_end && row.sums < sums_end);
            (*input, *output) = (self.input.as_ptr().wrapping_add(row.input), first_sum.wrapping_add(row.sums));
        }
        let (mut weights, stream, mut ahead) = (self.weights.values.as_ptr(), self.weights.stream, self.ahead);
        let mut at = 0;
        for scales in self.scales.chunks_exact(V::LANES) {
            prefetch(scales.as_ptr().wrapping_add(RUN_BLOCKS * V::LANES).cast());
            // SAFETY: the inputs and sums were checked above, and `run` sliced the weights to hold a row in every
            // stream for every round of every block.
            unsafe {
                let mut totals = [[V::splat(0.0); PANEL_VECTORS]; ROWS];
                for (totals, input) in totals.iter_mut().zip(&inputs) {
                    *totals = [V::splat(*input.add(at + BLOCK_WORDS)); PANEL_VECTORS];
                }
                for _ in 0..ROUNDS {
                    for turn in 0..STREAMS {
                        ahead.fetch(turn * stream, width);
                        let row = [V::read(weights.add(turn * stream)), V::read(weights.add(turn * stream + V::LANES))];
                        for (totals, input) in totals.iter_mut().zip(&inputs) {
                            *totals = V::dot_byte_row(*totals, row, V::splat(*input.add(at + turn)));
                        }
                    }
                    (at, weights) = (at + STREAMS, weights.wrapping_add(width));
                    ahead.advance();
                }
                let scales = V::load(scales, 0).halves();
                for ((totals, input), output) in totals.iter().zip(&inputs).zip(outputs) {
                    let scale = V::splat(*input.add(at + 1));
                    for vector in 0..PANEL_VECTORS {
                        let sum = output.add(vector * V::LANES);
                        totals[vector].byte_totals().mul(scales[vector]).mul_add(scale, V::read(sum)).write(sum);
                    }
                }
                at += INPUT_WORDS - BLOCK_WORDS;
            }
        }
        self.ahead = ahead;
    }
}
