//! Forces to blobs to the S channel.
//!
//! `S(u, v)` is the maximum over nodes of `a * exp(-((u - u_i)² + (v - v_i)²) / (2 sigma²))`,
//! with `a = tanh(gamma * force / limit)`.

use std::ops::Range;

use rgbs_core::{Blob, SaliencySettings};

/// A Gaussian is drawn only where it exceeds this.
const CUTOFF: f32 = 1e-5;
/// Columns drawn at once: two AVX2 registers.
const STRIP: usize = 16;
/// Sigma is given in pixels of a frame with this many rows.
pub const SIGMA_ROWS: f32 = 480.0;

/// The blob of a node that projects to `(u, v)` and reads `force` of its `limit`.
/// `scale` is the map's pixels per pixel of a 480-row frame.
pub fn blob(settings: &SaliencySettings, [u, v]: [f32; 2], force: f32, limit: f32, scale: f32) -> Blob {
    let load = if force < 0.0 { 0.0 } else { force / limit };
    let [low, high] = settings.sigma;
    // A narrower Gaussian would flicker as it crosses between pixel centres.
    let sigma = ((low + (high - low) * load.min(1.0)) * scale).max(1.0);
    Blob { u, v, amplitude: (settings.gamma * load).tanh(), sigma }
}

/// Draws maps of one size without allocating.
#[derive(Clone, Debug)]
pub struct Canvas {
    width: usize,
    height: usize,
    /// The map, and room to start it on a cache line.
    buffer: Vec<f32>,
    /// One blob's values down its window.
    peaks: Vec<[f32; STRIP]>,
}

impl Canvas {
    pub fn new(width: usize, height: usize) -> Self {
        let (buffer, peaks) = (vec![0.0; width * height + STRIP], vec![[0.0; STRIP]; height.div_ceil(STRIP)]);
        Self { width, height, buffer, peaks }
    }

    /// The map of these blobs, row by row. Every instruction set gives the same bits.
    pub fn draw(&mut self, blobs: &[Blob]) -> &[f32] {
        self.buffer.fill(0.0);
        for blob in blobs.iter().filter(|blob| blob.amplitude > CUTOFF && blob.sigma > 0.0) {
            if self.width < STRIP {
                self.add::<1>(blob);
            } else {
                widest(
                    #[inline(always)]
                    || self.add::<STRIP>(blob),
                );
            }
        }
        &self.buffer[self.start()..][..self.width * self.height]
    }

    #[inline(always)]
    fn start(&self) -> usize {
        self.buffer.as_ptr().align_offset(size_of::<[f32; STRIP]>()).min(STRIP)
    }

    /// A Gaussian is a row times a column. `N` columns of the row stay in registers while they go down the map.
    #[inline(always)]
    fn add<const N: usize>(&mut self, &Blob { u, v, amplitude, sigma }: &Blob) {
        let reach = sigma * (2.0 * (amplitude / CUTOFF).ln()).sqrt();
        let rows = window(v, reach, self.height);
        for (peaks, top) in self.peaks.iter_mut().zip(rows.clone().step_by(STRIP)) {
            *peaks = bell(top, v, sigma, amplitude);
        }
        let (start, columns) = (self.start(), window(u, reach, self.width));
        let map = &mut self.buffer[start..][rows.start * self.width..rows.end * self.width];
        // Stores that straddle two vectors take twice as long.
        for left in (columns.start - columns.start % (STRIP / 2)..columns.end).step_by(N) {
            // The last strip slides into the map. A maximum is the same when it is taken twice.
            let left = left.min(self.width - N);
            let across = bell::<N>(left, u, sigma, 1.0);
            for (row, &peak) in map.chunks_exact_mut(self.width).zip(self.peaks.as_flattened()) {
                for (pixel, value) in row[left..left + N].iter_mut().zip(&across) {
                    // Positive numbers sort as their bits do. A comparison of floats would become a slow masked store.
                    *pixel = f32::from_bits(pixel.to_bits().max((peak * value).to_bits()));
                }
            }
        }
    }
}

#[inline(always)]
fn window(centre: f32, reach: f32, size: usize) -> Range<usize> {
    ((centre - reach).ceil() as usize).min(size)..((centre + reach + 1.0) as usize).min(size)
}

/// A Gaussian at `N` pixels from `first` on, and zero where it is under the cutoff.
#[inline(always)]
fn bell<const N: usize>(first: usize, centre: f32, sigma: f32, peak: f32) -> [f32; N] {
    let mut values = [0.0; N];
    for (offset, value) in (0_i32..).zip(&mut values) {
        let distance = (first as f32 + offset as f32 - centre) * (1.0 / sigma);
        let height = peak * decay(0.5 * distance * distance);
        // The far tails would be denormal numbers, which slow a CPU's convolutions.
        *value = if height > CUTOFF { height } else { 0.0 };
    }
    values
}

/// `exp(-x)` for x >= 0, within 1e-6. It vectorises, which a call to the C library does not.
#[inline(always)]
fn decay(x: f32) -> f32 {
    // The series of exp(x / 4), grouped so that few of its operations wait for each other.
    let y = x / 4.0;
    let (y2, y4) = (y * y, (y * y) * (y * y));
    let low = (1.0 + y) + y2 * (1.0 / 2.0 + y * (1.0 / 6.0));
    let high = (1.0 / 24.0 + y * (1.0 / 120.0)) + y2 * (1.0 / 720.0 + y * (1.0 / 5040.0));
    let quarter = low + y4 * (high + y4 * (1.0 / 40320.0));
    let half = quarter * quarter;
    1.0 / (half * half)
}

/// Runs `loops` compiled for AVX2 where there is any.
#[inline(always)]
fn widest(loops: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        return avx2.vectorize(loops);
    }
    loops();
}
