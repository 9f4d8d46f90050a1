//! Weights in the order in which a kernel reads them.

use std::sync::Mutex;

use candle_core::Result;

use crate::arena::Words;
use crate::quantise::pair;
use crate::simd::PANEL_VECTORS;
use crate::{ConvSpec, Engine};

/// Rows are dealt out in turn to this many distant regions. A core's prefetchers follow each one, and so draw
/// half as much again from memory as they do from a single region.
pub const STREAMS: usize = 4;
const PAGE_WORDS: usize = 4096 / size_of::<f32>();

/// One output channel's words: `pieces` runs of `rows`, and then `pieces` runs of `scales`. A piece is what meets
/// one run of inputs, such as a tap's.
#[derive(Clone, Copy)]
pub struct Column {
    pub pieces: usize,
    pub rows: usize,
    pub scales: usize,
    /// A row is stored as one vector, with the panel's two as its bf16 halves. Scales always are.
    pub halved: bool,
}

/// `[stream][panel][piece][row][column]`, then the scales as `[panel][piece][scale][lane]`. A panel holds a few
/// output channels, one to a column, and is zero past the last.
pub struct Packed {
    words: Words,
    /// Columns in a panel.
    pub width: usize,
    pub panels: usize,
    pieces: usize,
    /// What a piece has in each stream, and among the scales.
    piece_words: usize,
    scale_words: usize,
    stream_words: usize,
}

/// The weights from some piece on. Row `r` is row `r / STREAMS` of the stream at `r % STREAMS * stream`.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    pub values: &'a [f32],
    pub stream: usize,
}

impl Packed {
    /// `encode(filter, words)` turns one output channel's weights, as `[tap][input]` times its gain, into a column.
    pub fn new(
        engine: &Engine,
        spec: &ConvSpec,
        gains: &[f32],
        column: Column,
        encode: &(dyn Fn(&[f32], &mut [f32]) + Sync),
    ) -> Result<Self> {
        let (Column { pieces, rows, scales, halved }, lanes) = (column, engine.isa.traits().lanes);
        let (width, row_words) = (lanes * PANEL_VECTORS, if halved { lanes } else { lanes * PANEL_VECTORS });
        let (panels, piece_words, scale_words) =
            (spec.outputs.div_ceil(width), rows.div_ceil(STREAMS) * row_words, scales * lanes);
        // The extra part of a page keeps the streams in different cache sets.
        let stream_words = (panels * pieces * piece_words).next_multiple_of(PAGE_WORDS) + PAGE_WORDS / STREAMS;
        let mut words = engine.arena.zeroed(STREAMS * stream_words + panels * pieces * scale_words)?;

        let (streams, all_scales) = words.split_at_mut(STREAMS * stream_words);
        let mut streams: Vec<_> =
            streams.chunks_mut(stream_words).map(|s| s.chunks_mut(pieces * piece_words)).collect();
        let mut all_scales = all_scales.chunks_mut((pieces * scale_words).max(1));
        let mut share = || {
            let rows: [_; STREAMS] = std::array::from_fn(|index| streams[index].next().unwrap_or_default());
            Mutex::new((rows, all_scales.next().unwrap_or_default()))
        };
        let shares: Vec<_> = (0..panels).map(|_| share()).collect();
        let (length, failure) = (spec.inputs * spec.window.taps(), Mutex::new(Ok(())));
        // The odd cache line keeps the columns out of each other's cache sets.
        let stride = (pieces * (rows + scales)).next_multiple_of(32) + 16;
        engine.pool.run(panels, &|tasks| {
            let (mut sources, mut filter) = (vec![0.0; width * length], vec![0.0; length]);
            let mut columns = vec![0.0; width * stride];
            for panel in tasks {
                let (first, used) = (panel * width, width.min(spec.outputs - panel * width));
                if let Err(error) = (spec.filters)(first, &mut sources[..used * length]) {
                    *failure.lock().expect("nothing panics with it") = Err(error);
                    continue;
                }
                for (index, column) in columns.chunks_mut(stride).take(used).enumerate() {
                    by_tap(
                        engine,
                        &sources[index * length..][..length],
                        spec.inputs,
                        gains[first + index],
                        &mut filter,
                    );
                    encode(&filter, &mut column[..pieces * (rows + scales)]);
                }
                columns[used * stride..].fill(0.0);
                let (streams, to_scales) = &mut *shares[panel].lock().expect("one task has each panel");
                for piece in 0..pieces {
                    for row in 0..rows {
                        let to = &mut streams[row % STREAMS][piece * piece_words + row / STREAMS * row_words..];
                        gather(&columns[piece * rows + row..], stride, halved, &mut to[..row_words]);
                    }
                }
                for (index, to) in to_scales.chunks_mut(lanes).enumerate() {
                    gather(&columns[pieces * rows + index..], stride, true, to);
                }
            }
        });
        drop(shares);
        failure.into_inner().expect("nothing panics with it")?;
        Ok(Self { words, width, panels, pieces, piece_words, scale_words, stream_words })
    }

    pub fn at(&self, panel: usize, piece: usize) -> Weights<'_> {
        Weights { values: &self.words[(panel * self.pieces + piece) * self.piece_words..], stream: self.stream_words }
    }

    pub fn scales(&self, panel: usize, piece: usize) -> &[f32] {
        &self.words[STREAMS * self.stream_words + (panel * self.pieces + piece) * self.scale_words..]
    }

    /// What one pass reads.
    pub fn bytes(&self) -> usize {
        self.panels * self.pieces * (STREAMS * self.piece_words + self.scale_words) * size_of::<f32>()
    }
}

/// From `[input][tap]` to `[tap][input]`.
fn by_tap(engine: &Engine, source: &[f32], inputs: usize, gain: f32, filter: &mut [f32]) {
    let taps = source.len() / inputs;
    for (tap, to) in filter.chunks_mut(inputs).enumerate() {
        for (to, from) in to.iter_mut().zip(source.chunks_exact(taps)) {
            *to = from[tap];
        }
    }
    engine.isa.vectorise(
        #[inline(always)]
        || filter.iter_mut().for_each(|weight| *weight = flush(*weight * gain)),
    );
}

/// Trained networks hold some subnormal weights, which many processors multiply very slowly.
#[inline(always)]
pub fn flush(weight: f32) -> f32 {
    if weight.abs() < f32::MIN_POSITIVE { 0.0 } else { weight }
}

/// The first word of each column.
#[inline(always)]
fn gather(columns: &[f32], stride: usize, halved: bool, row: &mut [f32]) {
    let second = row.len() * stride;
    for (index, word) in row.iter_mut().enumerate() {
        let at = index * stride;
        *word = if halved { pair(columns[at], columns[second + at]) } else { columns[at] };
    }
}
