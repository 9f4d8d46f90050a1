//! Any convolution, tap by tap. A tap that falls on padding is skipped, which saves a fifth or more of the
//! arithmetic on the U-Net's short sequences.

use std::ops::Range;

use crate::operation::Maps;
use crate::packed::Packed;
use crate::product::{BLOCK_DEPTH, Pieces, Product, Row, TILE_ROWS};
use crate::simd::{Kernel, MAX_LANES, PANEL_VECTORS, Vector};
use crate::sink::{Epilogue, Sink};
use crate::{Engine, Window};

/// Output pixels in a task. Their sums stay in the first-level cache.
const BLOCK_PIXELS: usize = 18 * TILE_ROWS;
/// With this few input channels a tap is too short to pay for loading and storing its sums.
const THIN_CHANNELS: usize = 8;

pub struct Direct {
    weights: Packed,
    window: Window,
    /// The input is padded, and the whole window is one row in several pieces.
    thin: bool,
}

#[repr(align(64))]
struct Sums([f32; BLOCK_PIXELS * MAX_LANES * PANEL_VECTORS]);

impl Direct {
    /// `filter(output, weights)` writes one output channel's weights as `[tap][input]`.
    pub fn new(
        engine: &Engine,
        window: Window,
        [inputs, outputs]: [usize; 2],
        filter: &(dyn Fn(usize, &mut [f32]) + Sync),
    ) -> std::io::Result<Self> {
        let thin = inputs <= THIN_CHANNELS && window.kernel[1] * inputs <= BLOCK_DEPTH && !window.transposed;
        let pieces = if thin { [window.kernel[0], window.kernel[1] * inputs] } else { [window.taps(), inputs] };
        Ok(Self { weights: Packed::new(engine, outputs, pieces, filter)?, window, thin })
    }

    pub fn run(&self, engine: &Engine, input: Maps, epilogue: Epilogue) -> Vec<f32> {
        let output = self.window.output_size(input.size);
        if !self.thin {
            return self.multiply(engine, input, self.window, Pieces::one(input.channels), output, epilogue);
        }
        let Window { kernel, padding, .. } = self.window;
        let size = [0, 1].map(|axis| input.size[axis] + 2 * padding[axis]);
        let (row, padded_row) = (input.size[1] * input.channels, size[1] * input.channels);
        let mut values = vec![0.0; input.batch * size[0] * padded_row];
        for (from, to) in input.values.chunks(input.size[0] * row).zip(values.chunks_mut(size[0] * padded_row)) {
            for (from, to) in from.chunks(row).zip(to.chunks_mut(padded_row).skip(padding[0])) {
                to[padding[1] * input.channels..][..row].copy_from_slice(from);
            }
        }
        let corner = Window { kernel: [1, 1], padding: [0, 0], ..self.window };
        let pieces = Pieces { count: kernel[0], length: kernel[1] * input.channels, stride: padded_row };
        self.multiply(engine, Maps { values: &values, size, ..input }, corner, pieces, output, epilogue)
    }

    fn multiply(
        &self,
        engine: &Engine,
        input: Maps,
        window: Window,
        pieces: Pieces,
        output: [usize; 2],
        epilogue: Epilogue,
    ) -> Vec<f32> {
        let Packed { width, panels, .. } = self.weights;
        let pixels = input.batch * output[0] * output[1];
        let block_pixels = pixels.div_ceil(pixels.div_ceil(BLOCK_PIXELS)).next_multiple_of(TILE_ROWS);
        let sink = Sink::new(pixels, epilogue);
        engine.pool.run(pixels.div_ceil(block_pixels) * panels, &|tasks| {
            let mut sums = Sums([0.0; _]);
            let mut taps = Taps::default();
            for task in tasks {
                let (first, panel) = (task / panels * block_pixels, task % panels);
                let block = first..pixels.min(first + block_pixels);
                if taps.block != block {
                    taps.list(block.clone(), input, window, output, width);
                }
                let sums = &mut sums.0[..block.len() * width];
                // A lone tap that reaches every pixel needs no cleared sums.
                let add = window.taps() > 1 || taps.rows.len() < block.len();
                if add {
                    sums.fill(0.0);
                }
                for (tap, span) in taps.spans.iter().enumerate() {
                    let (rows, weights) = (&taps.rows[span.clone()], self.weights.at(panel, tap));
                    engine.isa.run(Product { input: input.values, rows, pieces, weights, sums, add });
                }
                engine.isa.run(Store { sink: &sink, sums, first, channel: panel * width });
            }
        });
        // SAFETY: the tasks cover every pixel and every panel.
        #[allow(unsafe_code)]
        unsafe {
            sink.into_values()
        }
    }
}

/// For each tap, the pixels of a block that it reaches.
#[derive(Default)]
struct Taps {
    block: Range<usize>,
    rows: Vec<Row>,
    spans: Vec<Range<usize>>,
}

impl Taps {
    fn list(&mut self, block: Range<usize>, input: Maps, window: Window, output: [usize; 2], width: usize) {
        self.rows.clear();
        self.rows.reserve(block.len() * window.taps());
        self.spans.clear();
        for tap in 0..window.taps() {
            let (tap_y, tap_x, start) = (tap / window.kernel[1], tap % window.kernel[1], self.rows.len());
            for line in block.start / output[1]..block.end.div_ceil(output[1]) {
                let Some(y) = window.source(0, line % output[0], tap_y, input.size[0]) else { continue };
                let (from, to) = ((line / output[0] * input.size[0] + y) * input.size[1], line * output[1]);
                for pixel in block.start.max(to)..block.end.min(to + output[1]) {
                    if let Some(x) = window.source(1, pixel - to, tap_x, input.size[1]) {
                        self.rows.push(Row { input: (from + x) * input.channels, sums: (pixel - block.start) * width });
                    }
                }
            }
            self.spans.push(start..self.rows.len());
        }
        self.block = block;
    }
}

struct Store<'a> {
    sink: &'a Sink<'a>,
    sums: &'a [f32],
    first: usize,
    channel: usize,
}

impl Kernel for Store<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        for (pixel, sums) in (self.first..).zip(self.sums.chunks_exact(V::LANES * PANEL_VECTORS)) {
            for lane in [0, V::LANES] {
                // SAFETY: one task has this block of pixels and this panel.
                #[allow(unsafe_code)]
                unsafe {
                    self.sink.store(pixel, self.channel + lane, V::load(sums, lane))
                };
            }
        }
    }
}
