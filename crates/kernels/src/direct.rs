//! Any convolution, tap by tap. A tap that falls on padding is skipped, which saves a fifth or more of the
//! arithmetic on the U-Net's short sequences.

use std::ops::Range;

use candle_core::Result;

use crate::bytes::ByteProduct;
use crate::method::Format;
use crate::operation::Maps;
use crate::packed::{Column, Packed};
use crate::product::{BLOCK_DEPTH, FLOATS, HALVES, PAIRS, Pieces, Product, Row, TILE_ROWS};
use crate::quantise::{BLOCK_CHANNELS, BLOCK_WORDS, INPUT_WORDS, InputBytes, ToPairs, WeightBytes};
use crate::simd::{Kernel, MAX_LANES, PANEL_VECTORS, Vector};
use crate::sink::{Epilogue, Sink};
use crate::{ConvSpec, Engine, Window};

/// Output pixels in a task. Their sums stay in the first-level cache.
const BLOCK_PIXELS: usize = 18 * TILE_ROWS;
/// With this few input channels a tap is too short to pay for loading and storing its sums.
const THIN_CHANNELS: usize = 8;
/// Inputs that a task rounds. Fewer are done sooner than another core could fetch them.
const ROUNDING_VALUES: usize = 4096;

pub struct Direct {
    pub weights: Packed,
    format: Format,
    window: Window,
    /// The input is padded, and the whole window is one row in several pieces.
    thin: bool,
}

#[repr(align(64))]
struct Sums([f32; BLOCK_PIXELS * MAX_LANES * PANEL_VECTORS]);

impl Direct {
    pub fn new(engine: &Engine, spec: &ConvSpec, gains: &[f32], format: Format) -> Result<Self> {
        let (inputs, window, taps) = (spec.inputs, spec.window, spec.window.taps());
        let (words, scales) = match format {
            Format::Floats | Format::Halves => (inputs, 0),
            Format::Pairs => (inputs.div_ceil(2), 0),
            Format::Bytes => (inputs.div_ceil(BLOCK_CHANNELS) * BLOCK_WORDS, inputs.div_ceil(BLOCK_CHANNELS)),
        };
        let thin = words <= THIN_CHANNELS && window.kernel[1] * words <= BLOCK_DEPTH && !window.transposed;
        let [pieces, rows] = if thin { [window.kernel[0], window.kernel[1] * words] } else { [taps, words] };
        let column = Column { pieces, rows, scales, halved: format == Format::Halves };
        let weights = Packed::new(engine, spec, gains, column, &|values, column| {
            let (words, scales) = column.split_at_mut(taps * words);
            match format {
                Format::Floats | Format::Halves => words.copy_from_slice(values),
                Format::Pairs => engine.isa.run(ToPairs { values, channels: inputs, words }),
                Format::Bytes => engine.isa.run(WeightBytes { values, channels: inputs, words, scales }),
            }
        })?;
        Ok(Self { weights, format, window, thin })
    }

    pub fn run(&self, engine: &Engine, input: Maps, epilogue: Epilogue) -> Vec<f32> {
        let words = match self.format {
            Format::Floats | Format::Halves => return self.convolve(engine, input, epilogue),
            Format::Pairs => input.channels.div_ceil(2),
            Format::Bytes => input.channels.div_ceil(BLOCK_CHANNELS) * INPUT_WORDS,
        };
        let (channels, pixels) = (input.channels, ROUNDING_VALUES.div_ceil(input.channels));
        let mut values = vec![0.0; input.values.len() / channels * words];
        engine.pool.for_each_chunk(&mut values, pixels * words, &|task, chunk| {
            let values = &input.values[task * pixels * channels..][..chunk.len() / words * channels];
            match self.format {
                Format::Pairs => engine.isa.run(ToPairs { values, channels, words: chunk }),
                _ => engine.isa.run_dots(InputBytes { values, channels, words: chunk }),
            }
        });
        self.convolve(engine, Maps { values: &values, channels: words, ..input }, epilogue)
    }

    /// The input's channels are words in the kernel's format.
    fn convolve(&self, engine: &Engine, input: Maps, epilogue: Epilogue) -> Vec<f32> {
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
                // In floating point, a lone tap that reaches every pixel needs no cleared sums.
                let add = window.taps() > 1 || taps.rows.len() < block.len() || self.format == Format::Bytes;
                if add {
                    sums.fill(0.0);
                }
                for (tap, span) in taps.spans.iter().enumerate() {
                    let (rows, weights) = (&taps.rows[span.clone()], self.weights.at(panel, tap));
                    let (isa, input) = (engine.isa, input.values);
                    match self.format {
                        Format::Floats => isa.run(Product::<FLOATS> { input, rows, pieces, weights, sums, add }),
                        Format::Halves => isa.run(Product::<HALVES> { input, rows, pieces, weights, sums, add }),
                        Format::Pairs => isa.run_dots(Product::<PAIRS> { input, rows, pieces, weights, sums, add }),
                        Format::Bytes => {
                            let (blocks, scales) = (pieces.length / INPUT_WORDS, self.weights.scales(panel, tap));
                            isa.run_dots(ByteProduct { input, rows, blocks, weights, scales, sums })
                        }
                    }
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
        let lines = block.start / output[1]..block.end.div_ceil(output[1]);
        let [per_output, per_input] = window.steps(1);
        for (tap_y, tap_x) in (0..window.kernel[0]).flat_map(|y| (0..window.kernel[1]).map(move |x| (y, x))) {
            let start = self.rows.len();
            for line in lines.clone() {
                let Some(y) = window.source(0, line % output[0], tap_y, input.size[0]) else { continue };
                let (from, to) = ((line / output[0] * input.size[0] + y) * input.size[1], line * output[1]);
                let end = block.end.min(to + output[1]);
                let reached = |pixel| Some((pixel, window.source(1, pixel - to, tap_x, input.size[1])?));
                let Some((pixel, x)) = (block.start.max(to)..end).find_map(reached) else { continue };
                let count = (end - pixel).div_ceil(per_output).min((input.size[1] - x).div_ceil(per_input));
                self.rows.extend((0..count).map(|index| Row {
                    input: (from + x + index * per_input) * input.channels,
                    sums: (pixel - block.start + index * per_output) * width,
                }));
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
        let writer = self.sink.writer();
        for (pixel, sums) in (self.first..).zip(self.sums.chunks_exact(V::LANES * PANEL_VECTORS)) {
            for lane in [0, V::LANES] {
                // SAFETY: one task has this block of pixels and this panel.
                #[allow(unsafe_code)]
                unsafe {
                    writer.store(pixel, self.channel + lane, V::load(sums, lane))
                };
            }
        }
    }
}
