//! Scaled dot-product attention, on the micro-kernel that the layers use.

use candle_core::{Result, Tensor, bail};

use crate::activation::exp;
use crate::finish::combine;
use crate::operation::{Maps, apply, with_values};
use crate::packed::{STREAMS, Weights};
use crate::pool::Parts;
use crate::product::{FLOATS, Pieces, Product, Row, TILE_ROWS};
use crate::simd::{PANEL_VECTORS, larger};
use crate::{Backend, Engine, plain};

/// Queries in a task. Their scores, and their head's keys and values, stay in the second-level cache.
const BLOCK_QUERIES: usize = 6 * TILE_ROWS;
/// The narrowest panel, so that a row of scores holds a whole number of these.
const SUM_LANES: usize = 8;

impl Engine {
    /// All are `[1, 1, rows, channels]`, and each of the `heads` has an equal run of the channels.
    /// It is f32 in every precision.
    pub fn attention(&self, queries: &Tensor, keys: &Tensor, values: &Tensor, heads: usize) -> Result<Tensor> {
        let (&[1, 1, count, channels], &[1, 1, items @ (1..), _]) = (queries.dims(), keys.dims()) else {
            bail!("queries of {:?} and keys of {:?} are not sequences", queries.dims(), keys.dims());
        };
        if keys.dims() != values.dims() || keys.dim(3)? != channels || !channels.is_multiple_of(heads) {
            bail!("{:?}, {:?} and {:?} do not fit {heads} heads", queries.dims(), keys.dims(), values.dims());
        }
        if self.backend != Backend::Cpu {
            return plain::attention(queries, keys, values, heads);
        }
        with_values(Some(keys), |keys| {
            with_values(Some(values), |values| {
                apply("attention", queries, &|Maps { values: queries, .. }| {
                    let (keys, values) = (keys.unwrap_or_default(), values.unwrap_or_default());
                    let depth = channels / heads;
                    let keys = Panels::new(self, keys, heads, [depth, items], [depth, 1, channels]);
                    let values = Panels::new(self, values, heads, [items, depth], [depth, channels, 1]);
                    Ok((attend(self, queries, &keys, &values, heads), (1, 1, count, channels).into()))
                })
            })
        })
    }
}

/// A matrix for each head, laid out as packed weights are.
struct Panels {
    words: Vec<f32>,
    rows: usize,
    /// Columns in a panel, and panels in a head.
    width: usize,
    count: usize,
    stream: usize,
}

impl Panels {
    /// `strides` lead through `source` from head to head, row to row and column to column.
    fn new(engine: &Engine, source: &[f32], heads: usize, [rows, columns]: [usize; 2], strides: [usize; 3]) -> Self {
        let width = engine.isa.traits().lanes * PANEL_VECTORS;
        let (count, stream) = (columns.div_ceil(width), rows.div_ceil(STREAMS) * width);
        let mut words = vec![0.0; heads * count * STREAMS * stream];
        engine.pool.for_each_chunk(&mut words, STREAMS * stream, &|panel, words| {
            let first = panel % count * width;
            let source = &source[panel / count * strides[0] + first * strides[2]..];
            for row in 0..rows {
                let to = &mut words[row % STREAMS * stream + row / STREAMS * width..][..width.min(columns - first)];
                for (column, to) in to.iter_mut().enumerate() {
                    *to = source[row * strides[1] + column * strides[2]];
                }
            }
        });
        Self { words, rows, width, count, stream }
    }

    /// Each of `rows` of `input` times a head's matrix, into `sums`.
    fn multiply(&self, engine: &Engine, head: usize, input: &[f32], rows: &[Row], sums: &mut [f32]) {
        for panel in 0..self.count {
            let values = &self.words[(head * self.count + panel) * STREAMS * self.stream..];
            let (weights, sums) = (Weights { values, stream: self.stream }, &mut sums[panel * self.width..]);
            engine.isa.run(Product::<FLOATS> {
                input,
                rows,
                pieces: Pieces::one(self.rows),
                weights,
                sums,
                add: false,
            });
        }
    }
}

fn attend(engine: &Engine, queries: &[f32], keys: &Panels, values: &Panels, heads: usize) -> Vec<f32> {
    let (depth, items) = (keys.rows, values.rows);
    let (channels, scale) = (heads * depth, (depth as f32).sqrt().recip());
    let (count, [padded_items, padded_depth]) = (queries.len() / channels, [keys, values].map(|m| m.count * m.width));
    let rows = |from: usize, to: usize| -> [Row; BLOCK_QUERIES] {
        std::array::from_fn(|row| Row { input: row * from, sums: row * to })
    };
    let (to_scores, to_sums) = (rows(channels, padded_items), rows(padded_items, padded_depth));
    let (blocks, mut output) = (count.div_ceil(BLOCK_QUERIES), vec![0.0; queries.len()]);
    let parts = Parts::new(&mut output);
    engine.pool.run(heads * blocks, &|tasks| {
        let [mut scores, mut sums] = [padded_items, padded_depth].map(|length| vec![0.0; BLOCK_QUERIES * length]);
        let mut totals = [0.0; BLOCK_QUERIES];
        for task in tasks {
            let (head, first) = (task / blocks, task % blocks * BLOCK_QUERIES);
            let (used, start) = (BLOCK_QUERIES.min(count - first), first * channels + head * depth);
            keys.multiply(engine, head, &queries[start..], &to_scores[..used], &mut scores);
            engine.isa.vectorise(
                #[inline(always)]
                || {
                    for (scores, total) in scores.chunks_exact_mut(padded_items).zip(&mut totals[..used]) {
                        scores[items..].fill(f32::NEG_INFINITY);
                        *total = exponentiate(scores, scale);
                    }
                },
            );
            values.multiply(engine, head, &scores, &to_sums[..used], &mut sums);
            for (row, (sums, total)) in sums.chunks_exact(padded_depth).zip(&totals[..used]).enumerate() {
                let at = start + row * channels;
                // SAFETY: one task has this head of this query.
                #[allow(unsafe_code)]
                combine(unsafe { parts.take(at..at + depth) }, sums, |_, sum| sum / total);
            }
        }
    });
    output
}

/// A softmax, but for the division by the total that it returns.
#[inline(always)]
fn exponentiate(scores: &mut [f32], scale: f32) -> f32 {
    let (mut peaks, mut totals) = ([f32::NEG_INFINITY; SUM_LANES], [0.0; SUM_LANES]);
    for scores in scores.as_chunks::<SUM_LANES>().0 {
        combine(&mut peaks, scores, larger);
    }
    let peak = peaks.into_iter().fold(f32::NEG_INFINITY, larger);
    for score in scores.iter_mut() {
        *score = exp((*score - peak) * scale);
    }
    for scores in scores.as_chunks::<SUM_LANES>().0 {
        combine(&mut totals, scores, |total: f32, score| total + score);
    }
    totals.iter().sum()
}
