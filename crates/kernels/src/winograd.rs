//! Winograd's F(4x4, 3x3): a 3x3 convolution in a quarter of the multiplications, for four times the weights.
//!
//! A 6x6 patch becomes 36 values, each is multiplied across channels by its own matrix, and the 36 sums become
//! 4x4 outputs.

use std::cell::RefCell;
use std::ops::Range;

use candle_core::Result;

use crate::operation::Maps;
use crate::packed::{Column, Packed, flush};
use crate::product::{FLOATS, Pieces, Product, Row, TILE_ROWS};
use crate::simd::{Kernel, MAX_LANES, Vector};
use crate::sink::{Epilogue, Sink};
use crate::{ConvSpec, Engine, Window};

const TILE: usize = 4;
const PATCH: usize = 6;
pub const POINTS: usize = PATCH * PATCH;
/// The polynomials are evaluated at 0, ±A, ±B and infinity. These round less than the textbook's 1 and 2,
/// and their powers are exact in f32.
const A: f32 = 0.625;
const B: f32 = 1.5;
/// Tiles in a task: enough to hide the reading of the weights, and few enough to stay in the second-level cache.
const BLOCK_TILES: usize = 6 * TILE_ROWS;

thread_local! {
    static SCRATCH: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

pub struct Winograd {
    pub weights: Packed,
}

impl Winograd {
    pub fn fits(window: Window, inputs: usize) -> bool {
        window == Window::square(3, 1, 1) && inputs.is_multiple_of(MAX_LANES)
    }

    pub fn tiles([batch, height, width]: [usize; 3]) -> usize {
        batch * height.div_ceil(TILE) * width.div_ceil(TILE)
    }

    pub fn new(engine: &Engine, spec: &ConvSpec, gains: &[f32]) -> Result<Self> {
        let inputs = spec.inputs;
        let column = Column { pieces: POINTS, rows: inputs, scales: 0, halved: false };
        let weights = Packed::new(engine, spec, gains, column, &|taps, points| {
            for input in 0..inputs {
                let rows = [0, 3, 6].map(|row| spread([0, 1, 2].map(|x| f64::from(taps[(row + x) * inputs + input]))));
                for x in 0..PATCH {
                    for (y, value) in spread(rows.map(|row| row[x])).into_iter().enumerate() {
                        points[(y * PATCH + x) * inputs + input] = flush(value as f32);
                    }
                }
            }
        })?;
        Ok(Self { weights })
    }

    pub fn run(&self, engine: &Engine, input: Maps, epilogue: Epilogue) -> Vec<f32> {
        let Packed { width, panels, .. } = self.weights;
        let Maps { batch, size, channels, .. } = input;
        let tiles = Self::tiles([batch, size[0], size[1]]);
        let block_tiles = tiles.div_ceil(tiles.div_ceil(BLOCK_TILES)).next_multiple_of(TILE_ROWS);
        let rows: Vec<_> = (0..block_tiles).map(|tile| Row { input: tile * channels, sums: tile * width }).collect();
        // The odd cache line keeps the 36 planes out of each other's cache sets.
        let (patch_plane, sum_plane) = (block_tiles * channels + MAX_LANES, block_tiles * width + MAX_LANES);
        let zeros = vec![0.0; channels];
        let sink = Sink::new(batch * size[0] * size[1], epilogue);
        engine.pool.run(tiles.div_ceil(block_tiles) * panels, &|tasks| {
            SCRATCH.with_borrow_mut(|scratch| {
                scratch.resize(scratch.len().max(POINTS * (patch_plane + sum_plane) + MAX_LANES), 0.0);
                let aligned = scratch.as_ptr().align_offset(MAX_LANES * size_of::<f32>());
                let (patches, sums) = scratch[aligned..].split_at_mut(POINTS * patch_plane);
                let mut ready = 0..0;
                for task in tasks {
                    let (first, panel) = (task / panels * block_tiles, task % panels);
                    let tiles = first..tiles.min(first + block_tiles);
                    if ready != tiles {
                        ready = tiles.clone();
                        engine.isa.run(Patches {
                            input,
                            zeros: &zeros,
                            tiles: tiles.clone(),
                            patches,
                            plane: patch_plane,
                        });
                    }
                    for point in 0..POINTS {
                        engine.isa.run(Product::<FLOATS> {
                            input: &patches[point * patch_plane..],
                            rows: &rows[..tiles.len()],
                            pieces: Pieces::one(channels),
                            weights: self.weights.at(panel, point),
                            sums: &mut sums[point * sum_plane..],
                            add: false,
                        });
                    }
                    engine.isa.run(Outputs { sink: &sink, size, tiles, sums, plane: sum_plane, width, panel });
                }
            })
        });
        // SAFETY: the tasks cover every tile and every panel, and the tiles cover every pixel.
        #[allow(unsafe_code)]
        unsafe {
            sink.into_values()
        }
    }
}

/// A tile's image and its top left pixel.
fn corner(tile: usize, size: [usize; 2]) -> [usize; 3] {
    let (down, across) = (size[0].div_ceil(TILE), size[1].div_ceil(TILE));
    [tile / across / down, tile / across % down * TILE, tile % across * TILE]
}

/// Three weights to six points.
fn spread([w0, w1, w2]: [f64; 3]) -> [f64; PATCH] {
    let (a, b) = (f64::from(A), f64::from(B));
    let at = |p: f64, other: f64| (w0 + p * w1 + p * p * w2) * (0.5 / (p * p * (p * p - other * other)));
    [w0 / (a * a * b * b), at(a, b), at(-a, b), at(b, a), at(-b, a), w2]
}

/// Six inputs to six points.
#[inline(always)]
fn evaluate<V: Vector>(d: [V; PATCH]) -> [V; PATCH] {
    let (product, sum) = (V::splat(A * A * B * B), V::splat(-(A * A + B * B)));
    let (even_a, odd_a) = (d[2].mul_add(V::splat(-B * B), d[4]), d[1].mul_add(V::splat(-B * B), d[3]));
    let (even_b, odd_b) = (d[2].mul_add(V::splat(-A * A), d[4]), d[1].mul_add(V::splat(-A * A), d[3]));
    [
        d[0].mul_add(product, d[2].mul_add(sum, d[4])),
        odd_a.mul_add(V::splat(A), even_a),
        odd_a.mul_add(V::splat(-A), even_a),
        odd_b.mul_add(V::splat(B), even_b),
        odd_b.mul_add(V::splat(-B), even_b),
        d[1].mul_add(product, d[3].mul_add(sum, d[5])),
    ]
}

/// Six points to four outputs.
#[inline(always)]
fn interpolate<V: Vector>(m: [V; PATCH]) -> [V; TILE] {
    let (even_a, odd_a, even_b, odd_b) = (m[1].add(m[2]), m[1].sub(m[2]), m[3].add(m[4]), m[3].sub(m[4]));
    let zero = V::splat(0.0);
    [
        m[0].add(even_a).add(even_b),
        odd_a.mul_add(V::splat(A), odd_b.mul_add(V::splat(B), zero)),
        even_a.mul_add(V::splat(A * A), even_b.mul_add(V::splat(B * B), zero)),
        odd_a.mul_add(V::splat(A * A * A), odd_b.mul_add(V::splat(B * B * B), m[5])),
    ]
}

#[inline(always)]
fn column<V: Vector, const N: usize>(rows: &[[V; N]; PATCH], x: usize) -> [V; PATCH] {
    [rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]]
}

/// Writes `patches` as `[point][tile][channel]`.
struct Patches<'a> {
    input: Maps<'a>,
    zeros: &'a [f32],
    tiles: Range<usize>,
    patches: &'a mut [f32],
    plane: usize,
}

impl Kernel for Patches<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Maps { values, size, channels, .. } = self.input;
        for (index, tile) in self.tiles.enumerate() {
            let [image, top, left] = corner(tile, size);
            let mut pixels = [[self.zeros; PATCH]; PATCH];
            for y in top.saturating_sub(1)..size[0].min(top + PATCH - 1) {
                for x in left.saturating_sub(1)..size[1].min(left + PATCH - 1) {
                    pixels[y + 1 - top][x + 1 - left] = &values[((image * size[0] + y) * size[1] + x) * channels..];
                }
            }
            let mut rows = [[V::splat(0.0); PATCH]; PATCH];
            for channel in (0..channels).step_by(V::LANES) {
                for (row, pixels) in rows.iter_mut().zip(&pixels) {
                    let mut line = [V::splat(0.0); PATCH];
                    for (value, pixel) in line.iter_mut().zip(pixels) {
                        *value = V::load(pixel, channel);
                    }
                    *row = evaluate(line);
                }
                for x in 0..PATCH {
                    for (y, point) in evaluate(column(&rows, x)).iter().enumerate() {
                        point.store(self.patches, (y * PATCH + x) * self.plane + index * channels + channel);
                    }
                }
            }
        }
    }
}

/// Reads `sums` as `[point][tile][channel of the panel]`.
struct Outputs<'a> {
    sink: &'a Sink<'a>,
    size: [usize; 2],
    tiles: Range<usize>,
    sums: &'a [f32],
    plane: usize,
    width: usize,
    panel: usize,
}

impl Kernel for Outputs<'_> {
    #[inline(always)]
    fn run<V: Vector>(self) {
        let Self { sink, size, tiles, sums, plane, width, panel } = self;
        let (writer, mut rows) = (sink.writer(), [[V::splat(0.0); TILE]; PATCH]);
        for (index, tile) in tiles.enumerate() {
            let [image, top, left] = corner(tile, size);
            for lane in (0..width).step_by(V::LANES) {
                for (y, row) in rows.iter_mut().enumerate() {
                    let mut line = [V::splat(0.0); PATCH];
                    for (x, value) in line.iter_mut().enumerate() {
                        *value = V::load(sums, (y * PATCH + x) * plane + index * width + lane);
                    }
                    *row = interpolate(line);
                }
                for x in 0..TILE.min(size[1] - left) {
                    for (y, value) in interpolate(column(&rows, x)).iter().enumerate() {
                        if top + y < size[0] {
                            let pixel = (image * size[0] + top + y) * size[1] + left + x;
                            // SAFETY: tiles do not overlap, and one task has this tile and this panel.
                            #[allow(unsafe_code)]
                            unsafe {
                                writer.store(pixel, panel * width + lane, *value)
                            };
                        }
                    }
                }
            }
        }
    }
}
