//! Forces to blobs to the S channel.
//!
//! `S(u, v)` is the maximum over nodes of `a * exp(-((u - u_i)² + (v - v_i)²) / (2 sigma²))`,
//! with `a = tanh(gamma * force / limit)`.

use rgbs_core::{Blob, SaliencySettings};

/// A Gaussian is drawn only where it exceeds this.
const CUTOFF: f32 = 1e-5;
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
    map: Vec<f32>,
    profile: Vec<f32>,
}

impl Canvas {
    pub fn new(width: usize, height: usize) -> Self {
        Self { width, height, map: vec![0.0; width * height], profile: vec![0.0; width] }
    }

    /// The map of these blobs, row by row.
    pub fn draw(&mut self, blobs: &[Blob]) -> &[f32] {
        self.map.fill(0.0);
        for blob in blobs.iter().filter(|blob| blob.amplitude > CUTOFF && blob.sigma > 0.0) {
            self.add(blob);
        }
        &self.map
    }

    /// A Gaussian is a row times a column, so a window needs one exponential per row and per column.
    fn add(&mut self, blob: &Blob) {
        let reach = blob.sigma * (2.0 * (blob.amplitude / CUTOFF).ln()).sqrt();
        let window = |centre: f32, size: usize| {
            ((centre - reach).ceil() as usize).min(size)..((centre + reach + 1.0) as usize).min(size)
        };
        let bell = |pixel: usize, centre: f32| (-0.5 * ((pixel as f32 - centre) / blob.sigma).powi(2)).exp();
        let columns = window(blob.u, self.width);
        let profile = &mut self.profile[columns.clone()];
        for (value, x) in profile.iter_mut().zip(columns.clone()) {
            *value = bell(x, blob.u);
        }
        for y in window(blob.v, self.height) {
            let peak = blob.amplitude * bell(y, blob.v);
            for (pixel, value) in self.map[y * self.width..][columns.clone()].iter_mut().zip(&*profile) {
                // One vector instruction, which `f32::max` is not.
                *pixel = if peak * value > *pixel { peak * value } else { *pixel };
            }
        }
    }
}
