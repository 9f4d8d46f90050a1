//! When a frame was exposed, on our clock.
//!
//! Arrival is late by a varying amount, and librealsense's global time is at times wrong by seconds. So the camera's
//! own clock gives the spacing of the frames, the promptest recent arrival ties that to our clock, and global time
//! only measures how long a prompt frame takes to arrive, in a median that leaves out the incredible.

use std::collections::VecDeque;
use std::time::Duration;

use rgbs_core::Time;

/// Frames to look back over: two seconds at 30 Hz, in which the clocks drift apart by under a millisecond.
const WINDOW: usize = 60;
/// Beyond the frame's own readout, no frame takes longer than this from the middle of its exposure to the host.
const MAX_TRANSIT: Duration = Duration::from_millis(100);
/// A clock that gains more than this on ours between two frames has jumped.
const MAX_GAIN: Duration = Duration::from_millis(500);

/// What librealsense tells of a frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub number: u64,
    /// The middle of the exposure on the camera's clock, which wraps every 72 minutes.
    pub camera_us: Option<u32>,
    /// Seconds from the middle of the exposure to the frame's arrival, by global time.
    pub global_age: Option<f64>,
}

pub struct Stamper {
    period: Duration,
    last: Option<Last>,
    /// The camera's clock, unwrapped.
    camera_ns: i64,
    /// Arrival less the camera's clock.
    offsets_ns: VecDeque<i64>,
    transits: VecDeque<Duration>,
    /// Frames for which a jump is still reported.
    jumped: usize,
}

#[derive(Clone, Copy)]
struct Last {
    timing: Timing,
    arrival: Time,
    stamp: Time,
}

impl Stamper {
    pub fn new(period: Duration) -> Self {
        Self { period, last: None, camera_ns: 0, offsets_ns: VecDeque::new(), transits: VecDeque::new(), jumped: 0 }
    }

    /// `None` for a frame that repeats the one before. Stamps rise, and are never later than `arrival`.
    pub fn stamp(&mut self, arrival: Time, timing: Timing) -> Option<Time> {
        if self.last.is_some_and(|last| last.timing.number == timing.number) {
            return None;
        }
        self.follow_camera(arrival, timing);
        let offset = arrival.0 as i64 - self.camera_ns;
        remember(&mut self.offsets_ns, offset);
        let queued = Duration::from_nanos(self.offsets_ns.iter().map(|other| offset - other).max()? as u64);

        let age = timing.global_age.and_then(|age| Duration::try_from_secs_f64(age).ok());
        if let Some(transit) = age.and_then(|age| age.checked_sub(queued)).filter(|t| *t < self.period + MAX_TRANSIT) {
            remember(&mut self.transits, transit);
        }
        let earliest = self.last.map_or(Time(0), |last| last.stamp + Duration::from_nanos(1));
        let stamp = (arrival - queued - self.transit()).max(earliest).min(arrival);
        self.last = Some(Last { timing, arrival, stamp });
        Some(stamp)
    }

    pub fn warning(&self) -> Option<&'static str> {
        if self.last?.timing.camera_us.is_none() {
            Some("its frames carry no timestamps, so they are stamped by arrival; the kernel may lack UVC metadata")
        } else if self.jumped > 0 {
            Some("its clock jumped, and was fitted again from the frames' arrival")
        } else if self.transits.is_empty() {
            Some("its global time is absent or not credible, so frames are taken to arrive one period after exposure")
        } else {
            None
        }
    }

    fn follow_camera(&mut self, arrival: Time, timing: Timing) {
        self.jumped = self.jumped.saturating_sub(1);
        let Some(last) = self.last else { return };
        // A step backwards wraps to a long one.
        let step = timing.camera_us.zip(last.timing.camera_us).map(|(now, before)| now.wrapping_sub(before));
        let step = step.map(|step| Duration::from_micros(step.into()));
        match step.filter(|step| (self.period / 2..arrival - last.arrival + MAX_GAIN).contains(step)) {
            Some(step) => self.camera_ns += step.as_nanos() as i64,
            None => {
                self.offsets_ns.clear();
                self.jumped = if step.is_some() { WINDOW } else { self.jumped };
            }
        }
    }

    fn transit(&self) -> Duration {
        let mut transits: Vec<_> = self.transits.iter().copied().collect();
        transits.sort();
        transits.get(transits.len() / 2).copied().unwrap_or(self.period)
    }
}

fn remember<T>(window: &mut VecDeque<T>, value: T) {
    if window.len() == WINDOW {
        window.pop_front();
    }
    window.push_back(value);
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_micros(33_333);
    const TRANSIT_US: u64 = 45_000;

    /// The error of each stamp in milliseconds, and the warning after it. Exposure `n` is at `n` periods, and two
    /// frames in three wait up to 12 ms more. `spoil` may change what is said of a frame, and its arrival.
    fn errors(frames: u64, spoil: impl Fn(u64, &mut Timing, &mut u64)) -> Vec<(f64, Option<&'static str>)> {
        let (mut stamper, mut previous) = (Stamper::new(PERIOD), (Time(0), 0));
        let stamp = |n: u64| {
            let exposed_us = 1_000_000 + n * 33_333;
            let delay_us = TRANSIT_US + n % 3 * (n * 7919 % 6000);
            let mut arrival_us = exposed_us + delay_us;
            // The camera's clock runs 100 ppm fast, and wraps at about frame 100.
            let camera_us = Some((exposed_us + exposed_us / 10_000 + u64::from(u32::MAX) - 4_333_000) as u32);
            let mut timing = Timing { number: n, camera_us, global_age: Some(delay_us as f64 / 1e6) };
            spoil(n, &mut timing, &mut arrival_us);
            let arrival_us = arrival_us.max(previous.1 + 1);
            let stamp = stamper.stamp(Time(arrival_us * 1000), timing).unwrap();
            assert!(previous.0 < stamp && stamp.0 <= arrival_us * 1000, "frame {n}");
            previous = (stamp, arrival_us);
            ((stamp.0 as f64 / 1e3 - exposed_us as f64) / 1e3, stamper.warning())
        };
        (0..frames).map(stamp).collect()
    }

    fn worst(errors: &[(f64, Option<&str>)]) -> f64 {
        errors.iter().map(|(error, _)| error.abs()).fold(0.0, f64::max)
    }

    #[test]
    fn jitter_drift_and_the_wrap_of_the_clock_do_not_show() {
        let errors = errors(10_000, |_, _, _| {});
        assert!(worst(&errors) < 0.5, "{}", worst(&errors));
        assert!(errors.iter().all(|(_, warning)| warning.is_none()));
    }

    #[test]
    fn global_time_that_jumps_is_ignored() {
        for jump in [3.7, -0.8, f64::NAN, 4294.967] {
            let errors = errors(400, |n, timing, _| {
                timing.global_age = timing.global_age.map(|age| if n > 50 { age + jump } else { age })
            });
            assert!(worst(&errors) < 0.5, "{jump}: {}", worst(&errors));
        }
    }

    #[test]
    fn frames_that_were_held_up_are_not_passed_as_fresh() {
        let errors = errors(200, |n, timing, arrival_us| {
            if (80..90).contains(&n) {
                *arrival_us = 1_000_000 + 90 * 33_333 + TRANSIT_US;
                timing.global_age = None;
            }
        });
        assert!(worst(&errors) < 0.5, "{}", worst(&errors));
    }

    #[test]
    fn a_clock_that_jumps_is_fitted_again_and_reported() {
        for jump_us in [-5_000_000, -40_000, 2_000_000] {
            let errors = errors(200, |n, timing, _| {
                timing.camera_us = timing.camera_us.map(|us| us.wrapping_add_signed(if n >= 70 { jump_us } else { 0 }));
            });
            assert!(worst(&errors) < 12.0 && worst(&errors[72..]) < 0.5, "{jump_us}: {}", worst(&errors));
            assert!(errors[70].1.unwrap().contains("jumped") && errors[199].1.is_none());
        }
    }

    #[test]
    fn a_clock_that_stands_still_gives_way_to_arrival() {
        let errors = errors(200, |_, timing, _| timing.camera_us = Some(7));
        assert!(worst(&errors) < 12.0, "{}", worst(&errors));
    }

    #[test]
    fn with_no_timestamps_a_frame_is_a_period_older_than_its_arrival() {
        let mut stamper = Stamper::new(PERIOD);
        let arrival = Time(1_000_000_000);
        assert_eq!(stamper.stamp(arrival, Timing::default()), Some(arrival - PERIOD));
        assert!(stamper.warning().unwrap().contains("UVC metadata"));
        assert_eq!(stamper.stamp(arrival + PERIOD, Timing::default()), None, "the same frame again");
    }
}
