//! Turns the controller's timestamps into the rig's time, so that a report that was held up is known to be old.

use std::collections::VecDeque;

use rgbs_core::Time;

/// About 50 ms of arrivals.
const WINDOW: usize = 12;

#[derive(Default)]
pub(super) struct Stamps {
    /// Our clock minus the controller's, in nanoseconds. The report that came fastest gives the best estimate.
    offset: Option<i128>,
    recent: VecDeque<i128>,
    newest: Option<u64>,
    pub resets: u64,
}

impl Stamps {
    /// Takes the newest of the reports that arrived together. A delay that lasts looks the same as drift between the
    /// clocks, so the offset may rise only while the network `is_prompt`.
    pub fn fit(&mut self, microseconds: u64, arrival: Time, is_prompt: bool) {
        if self.newest.replace(microseconds).is_some_and(|before| microseconds <= before) {
            *self = Self { newest: self.newest, resets: self.resets + 1, ..Self::default() };
        }
        let seen = i128::from(arrival.0) - i128::from(microseconds) * 1000;
        if self.recent.len() == WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(seen);
        let floor = self.offset.filter(|_| !is_prompt);
        self.offset = self.recent.iter().copied().chain(floor).min();
    }

    /// `None` for a report from before the controller's clock was reset.
    pub fn stamp(&self, microseconds: u64) -> Option<Time> {
        let nanoseconds = i128::from(microseconds) * 1000 + self.offset?;
        nanoseconds.try_into().ok().filter(|_| Some(microseconds) <= self.newest).map(Time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_controller_clock_does_not_make_reports_look_old() {
        let mut stamps = Stamps::default();
        for report in 0..100_000 {
            let (microseconds, arrival) = (3996 * report, Time(4_000_000 * report));
            stamps.fit(microseconds, arrival, true);
            assert!((arrival - stamps.stamp(microseconds).unwrap()).as_micros() < 50);
        }
    }
}
