//! The statistics that LeRobot normalises with, gathered in bounded memory.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;
use rgbs_core::{Image, JOINTS, Manifest};
use serde_json::{Map, Value, json};

use super::features;
use super::rows::Row;

const QUANTILES: [(&str, f64); 5] = [("q01", 0.01), ("q10", 0.1), ("q50", 0.5), ("q90", 0.9), ("q99", 0.99)];
/// The quantiles of a state or an action are exact up to this many rows. Past it, their rank has a standard error of
/// at most 0.4%. Longer vectors, which training does not normalise, get fewer rows in the same memory.
const SAMPLE_ROWS: usize = 16_384;

/// Of one episode or of the whole dataset.
pub struct Stats {
    vectors: Vec<(String, VectorStats)>,
    images: Vec<(String, ImageStats)>,
}

impl Stats {
    pub fn new(manifest: &Manifest) -> Self {
        let vectors = features::vectors(manifest).into_iter().map(|vector| (vector.key, VectorStats::new(vector.len)));
        let images = features::image_keys(manifest).map(|key| (key, ImageStats::new()));
        Self { vectors: vectors.collect(), images: images.collect() }
    }

    pub fn add(&mut self, rows: &[Row]) {
        for row in rows {
            self.vectors.iter_mut().zip(&row.vectors).for_each(|((_, stats), vector)| stats.add(vector));
            self.images.iter_mut().zip(&row.images).for_each(|((_, stats), image)| stats.add(image));
        }
    }

    /// Each feature's key with its figures by name.
    pub fn figures(&self) -> impl Iterator<Item = (&str, Map<String, Value>)> {
        let vectors = self.vectors.iter().map(|(key, stats)| (key.as_str(), stats.figures()));
        vectors.chain(self.images.iter().map(|(key, stats)| (key.as_str(), stats.figures())))
    }
}

/// The exact range, mean and variance of one element, by Welford's method.
#[derive(Clone, Copy)]
struct Moments {
    count: f64,
    min: f64,
    max: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    const EMPTY: Self = Self { count: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY, mean: 0.0, squares: 0.0 };

    fn add(&mut self, value: f64, times: f64) {
        self.count += times;
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
        let step = value - self.mean;
        self.mean += step * (times / self.count);
        self.squares += times * step * (value - self.mean);
    }
}

/// One feature's entry in `meta/stats.json`. `shape` nests each element's figure as the feature needs.
fn entry(elements: &[(Moments, [f64; QUANTILES.len()])], count: usize, shape: fn(f64) -> Value) -> Map<String, Value> {
    let mut entry = Map::new();
    let mut put = |key: &str, figure: &dyn Fn(&Moments, &[f64]) -> f64| {
        let figures = elements.iter().map(|(moments, quantiles)| shape(figure(moments, quantiles)));
        entry.insert(key.into(), figures.collect());
    };
    put("min", &|moments, _| moments.min);
    put("max", &|moments, _| moments.max);
    put("mean", &|moments, _| moments.mean);
    put("std", &|moments, _| (moments.squares / moments.count).sqrt());
    for (i, (key, _)) in QUANTILES.into_iter().enumerate() {
        put(key, &|_, quantiles| quantiles[i]);
    }
    entry.insert("count".into(), json!([count]));
    entry
}

struct VectorStats {
    moments: Vec<Moments>,
    rows: usize,
    /// A uniform sample of the rows so far, end to end.
    sample: Vec<f32>,
    rng: Pcg32,
}

impl VectorStats {
    fn new(len: usize) -> Self {
        Self { moments: vec![Moments::EMPTY; len], rows: 0, sample: Vec::new(), rng: Pcg32::seed_from_u64(0) }
    }

    fn add(&mut self, row: &[f32]) {
        for (moments, &value) in self.moments.iter_mut().zip(row) {
            moments.add(value.into(), 1.0);
        }
        self.rows += 1;
        if self.rows <= SAMPLE_ROWS * JOINTS / row.len().max(JOINTS) {
            self.sample.extend(row);
        } else if let Some(replaced) = self.sample.chunks_mut(row.len()).nth(self.rng.random_range(0..self.rows)) {
            replaced.copy_from_slice(row);
        }
    }

    fn figures(&self) -> Map<String, Value> {
        let elements = self.moments.iter().enumerate().map(|(element, &moments)| {
            let mut sorted: Vec<f64> = self.sample.chunks(self.moments.len()).map(|row| row[element].into()).collect();
            sorted.sort_unstable_by(f64::total_cmp);
            let quantiles = QUANTILES.map(|(_, fraction)| {
                let rank = fraction * (sorted.len() - 1) as f64;
                let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
                low + (high - low) * rank.fract()
            });
            (moments, quantiles)
        });
        entry(&elements.collect::<Vec<_>>(), self.rows, Value::from)
    }
}

struct ImageStats {
    histograms: [[u64; 256]; 3],
    images: usize,
}

impl ImageStats {
    fn new() -> Self {
        Self { histograms: [[0; 256]; 3], images: 0 }
    }

    fn add(&mut self, image: &Image) {
        self.images += 1;
        for pixel in image.rgb.as_chunks::<3>().0 {
            for (histogram, &level) in self.histograms.iter_mut().zip(pixel) {
                histogram[usize::from(level)] += 1;
            }
        }
    }

    /// Per channel, on a scale of 0 to 1.
    fn figures(&self) -> Map<String, Value> {
        let channels = self.histograms.map(|histogram| {
            let mut moments = Moments::EMPTY;
            let mut running = Vec::new();
            for (level, &pixels) in histogram.iter().enumerate().filter(|&(_, &pixels)| pixels > 0) {
                moments.add(level as f64 / 255.0, pixels as f64);
                running.push(moments);
            }
            let quantile = |fraction| running[running.partition_point(|m| m.count < fraction * moments.count)].max;
            (moments, QUANTILES.map(|(_, fraction)| quantile(fraction)))
        });
        entry(&channels, self.images, |figure| json!([[figure]]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_ramp_has_exact_moments_and_close_quantiles_in_bounded_memory() {
        let rows = 10 * SAMPLE_ROWS;
        let mut stats = VectorStats::new(2);
        (0..rows).for_each(|row| stats.add(&[row as f32, 0.1]));
        assert_eq!(stats.sample.len(), 2 * SAMPLE_ROWS);
        let (json, n) = (stats.figures(), rows as f64);
        let ramp = |key: &str| json[key][0].as_f64().unwrap();
        assert_eq!([ramp("min"), ramp("max"), ramp("count")], [0.0, n - 1.0, n]);
        assert!((ramp("mean") - (n - 1.0) / 2.0).abs() < 1e-6);
        assert!((ramp("std") - ((n * n - 1.0) / 12.0).sqrt()).abs() < 1e-6);
        for (key, fraction) in QUANTILES {
            assert!((ramp(key) / n - fraction).abs() < 0.012, "{key}");
        }
        assert_eq!(json["std"][1], 0.0);
    }
}
