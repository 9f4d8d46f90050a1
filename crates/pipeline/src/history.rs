//! The recent past of a signal.

use std::collections::VecDeque;

use rgbs_core::{Stamped, Time, lerp};

/// Four seconds at the control rate.
const CAPACITY: usize = 1024;

/// Never allocates after it is made.
pub struct History<const N: usize>(VecDeque<Stamped<[f64; N]>>);

impl<const N: usize> Default for History<N> {
    fn default() -> Self {
        Self(VecDeque::with_capacity(CAPACITY))
    }
}

impl<const N: usize> History<N> {
    /// A sample replaces any that claim to be as new, so that times always rise.
    pub fn push(&mut self, time: Time, value: [f64; N]) {
        while self.0.back().is_some_and(|last| last.time >= time) {
            self.0.pop_back();
        }
        if self.0.len() == CAPACITY {
            self.0.pop_front();
        }
        self.0.push_back(Stamped { time, value });
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The component of `value` that lies furthest outside the range that the signal has covered since `since`,
    /// and by how much. The sample before `since` counts, as it still held then.
    pub fn furthest_outside(&self, value: &[f64; N], since: Time) -> Option<(usize, f64)> {
        let recent = self.0.range(self.0.partition_point(|sample| sample.time <= since).saturating_sub(1)..);
        let outside = |i: usize| {
            let low = recent.clone().map(|sample| sample.value[i]).reduce(f64::min)?;
            let high = recent.clone().map(|sample| sample.value[i]).reduce(f64::max)?;
            Some((i, (low - value[i]).max(value[i] - high)))
        };
        (0..N).filter_map(outside).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Interpolates, and never extrapolates. The result is stamped with the time of the nearest sample.
    pub fn at(&self, time: Time) -> Option<Stamped<[f64; N]>> {
        let next = self.0.partition_point(|sample| sample.time <= time);
        let (Some(before), Some(after)) = (self.0.get(next.wrapping_sub(1)), self.0.get(next)) else {
            return self.0.get(next.saturating_sub(1)).copied();
        };
        let fraction = (time - before.time).div_duration_f64(after.time - before.time);
        let nearest = if fraction < 0.5 { before.time } else { after.time };
        Some(Stamped { time: nearest, value: lerp(&before.value, &after.value, fraction) })
    }
}
