//! How late a signal is against a joint that moves to and fro.
//!
//! A pixel's brightness, the force on a soft pad and a following joint's angle each depend on that joint's angle
//! alone, in whatever way. So the delay is the shift in time at which they are most nearly a function of it: at any
//! other, the way out and the way back disagree.

use std::ops::RangeInclusive;

use nalgebra::DMatrix;
use rgbs_core::{Image, Stamped};

/// The shifts that are tried. A signal is early if its delay was overestimated before.
const SEARCH_MS: RangeInclusive<i32> = -300..=400;
const COARSE_MS: i32 = 10;
/// Of the polynomial that stands for the function. It must follow an edge that passes over a pixel.
const DEGREE: usize = 4;
/// The share of a channel's variance that the joint must explain, for the channel to count.
const FOLLOWS: f64 = 0.75;
/// In each half.
const FEWEST_SAMPLES: usize = 20;
/// The two halves of a recording must give delays this close.
const AGREEMENT_S: f64 = 0.012;
const LEAST_TRAVEL_RAD: f64 = 0.02;
const THUMBNAIL_WIDTH: usize = 80;

/// Seconds by which the stamps of `signal`, whose samples all have the same channels, are later than those of
/// `angle` for the same event. `None` unless at least `fewest` channels clearly follow the angle.
pub fn delay<T: Copy + Into<f64>>(
    angle: &[Stamped<f64>],
    signal: &[Stamped<impl AsRef<[T]>>],
    fewest: usize,
) -> Option<f64> {
    let rows: Vec<&[T]> = signal.iter().map(|sample| sample.value.as_ref()).collect();
    let channels = rows.first()?.len();
    if angle.is_empty() || rows.len() < 2 * FEWEST_SAMPLES || rows.iter().any(|row| row.len() != channels) {
        return None;
    }
    let times: Vec<f64> = signal.iter().map(|sample| sample.time.seconds()).collect();
    let values = rows.iter().flat_map(|row| row.iter().map(|&value| value.into())).collect();
    estimate(angle, &times, values, fewest)
}

/// `values` holds one sample after another.
fn estimate(angle: &[Stamped<f64>], times: &[f64], values: Vec<f64>, fewest: usize) -> Option<f64> {
    let values = DMatrix::from_vec(values.len() / times.len(), times.len(), values).transpose();
    let varying: Vec<usize> =
        (0..values.ncols()).filter(|&at| values.column(at).min() < values.column(at).max()).collect();
    let all = Recording::new(angle, times, values.select_columns(&varying));

    // Most of an image is noise, or somebody walking past.
    let rough = all.best(SEARCH_MS.step_by(COARSE_MS as usize), |explained, own| (explained / own).powi(4))?;
    let shares = all.explained(rough)?.into_iter().zip(all.variances()).map(|(explained, own)| explained / own);
    let following: Vec<usize> = shares.enumerate().filter(|(_, share)| *share >= FOLLOWS).map(|(at, _)| at).collect();
    if following.len() < fewest.max(1) || rough == *SEARCH_MS.start() || rough == *SEARCH_MS.end() {
        return None;
    }
    let values = all.values.select_columns(&following);
    let fine = |from: usize, count: usize| {
        let part = Recording::new(angle, &times[from..from + count], values.rows(from, count).into());
        part.best(rough - 3 * COARSE_MS..=rough + 3 * COARSE_MS, |explained, _| explained).map(seconds)
    };
    let half = times.len() / 2;
    fine(0, times.len())
        .filter(|_| fine(0, half).zip(fine(half, half)).is_some_and(|(a, b)| (a - b).abs() <= AGREEMENT_S))
}

fn seconds(milliseconds: i32) -> f64 {
    f64::from(milliseconds) / 1e3
}

struct Recording<'a> {
    angle: &'a [Stamped<f64>],
    times: &'a [f64],
    /// A column for each channel, without its mean.
    values: DMatrix<f64>,
}

impl<'a> Recording<'a> {
    fn new(angle: &'a [Stamped<f64>], times: &'a [f64], mut values: DMatrix<f64>) -> Self {
        values.column_iter_mut().for_each(|mut column| column.add_scalar_mut(-column.mean()));
        Self { angle, times, values }
    }

    fn variances(&self) -> Vec<f64> {
        self.values.column_iter().map(|column| column.norm_squared()).collect()
    }

    /// The shift with the highest total of `score`, which gets each channel's explained and whole variance.
    fn best(&self, shifts: impl Iterator<Item = i32>, score: impl Fn(f64, f64) -> f64) -> Option<i32> {
        let variances = self.variances();
        let total = |explained: Vec<f64>| explained.iter().zip(&variances).map(|(a, b)| score(*a, *b)).sum::<f64>();
        let scores = shifts.filter_map(|shift| Some((shift, total(self.explained(shift)?))));
        scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(shift, _)| shift)
    }

    /// By channel. `None` if the joint hardly moved.
    fn explained(&self, shift_ms: i32) -> Option<Vec<f64>> {
        let angles: Vec<f64> = self.times.iter().map(|time| self.angle_at(time - seconds(shift_ms))).collect();
        let (low, high) = angles.iter().fold((f64::MAX, f64::MIN), |(low, high), at| (low.min(*at), high.max(*at)));
        let power = |row: usize, power: usize| (2.0 * (angles[row] - low) / (high - low) - 1.0).powi(power as i32);
        (high - low >= LEAST_TRAVEL_RAD).then(|| {
            let basis = DMatrix::from_fn(angles.len(), DEGREE + 1, power).qr().q();
            basis.tr_mul(&self.values).column_iter().map(|column| column.norm_squared()).collect()
        })
    }

    fn angle_at(&self, time: f64) -> f64 {
        let next = self.angle.partition_point(|sample| sample.time.seconds() <= time);
        let (before, after) = (self.angle[next.saturating_sub(1)], self.angle[next.min(self.angle.len() - 1)]);
        let span = (after.time - before.time).as_secs_f64();
        let fraction = if span > 0.0 { (time - before.time.seconds()) / span } else { 0.0 };
        before.value + (after.value - before.value) * fraction
    }
}

/// The mean brightness of each of the frame's squares, about eighty to a row.
pub fn thumbnail(frame: &Image) -> Vec<u8> {
    let side = frame.width.div_ceil(THUMBNAIL_WIDTH).max(1);
    let (mut cells, mut sums) = (Vec::new(), vec![0; frame.width / side]);
    for band in frame.rgb.chunks_exact((3 * frame.width * side).max(1)) {
        sums.fill(0);
        for row in band.chunks_exact(3 * frame.width) {
            for (sum, pixels) in sums.iter_mut().zip(row.chunks_exact(3 * side)) {
                *sum += pixels.iter().map(|&value| usize::from(value)).sum::<usize>();
            }
        }
        cells.extend(sums.iter().map(|sum| (sum / (3 * side * side)) as u8));
    }
    cells
}
