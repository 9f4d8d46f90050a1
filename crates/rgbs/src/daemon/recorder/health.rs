//! How well the sensors did during a take, so that a bad one can be redone at once.

use rgbs_core::{Manifest, Pilot, TICK, Time};
use rgbs_pipeline::Counts;
use rgbs_record::Entry;
use serde::{Deserialize, Serialize};

use super::Source;

/// A sensor is slow under this part of its rate, as in openpilot's check of its inputs.
const SLOW: f64 = 0.8;
/// A camera's own clock, and where the take's ends fall between frames, explain this much of a shortfall.
const FRAME_TOLERANCE: (f64, f64) = (0.005, 2.0);

/// The running counts at one time.
pub(super) struct Gauges {
    pub time: Time,
    pub devices: Vec<Gauge>,
    pub counts: Counts,
    pub dropped: u64,
}

pub(super) struct Gauge {
    pub name: String,
    pub is_camera: bool,
    pub rate_hz: Option<u32>,
    pub samples: u64,
    pub bad_frames: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TakeReport {
    pub seconds: f64,
    /// With the clutch closed.
    pub steered_seconds: f64,
    pub observations: u64,
    pub repeated_observations: u64,
    /// Lost between the pipeline and the recorder. Export skips a take that has any.
    pub dropped_messages: u64,
    pub pauses: u64,
    pub sensors: Vec<SensorReport>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SensorReport {
    pub name: String,
    pub rate_hz: f64,
    /// The rig file's rate, or else the mean before the take; and never less than the policy's.
    pub expected_hz: f64,
    /// Only a camera has these.
    pub dropped_frames: u64,
    pub bad_frames: u64,
}

pub(super) struct Health {
    pub source: Source,
    first: Gauges,
    policy_hz: f64,
    tally: TakeReport,
}

impl Health {
    pub fn new(first: Gauges, manifest: &Manifest, source: Source) -> Self {
        Self { source, first, policy_hz: manifest.rate_hz.into(), tally: TakeReport::default() }
    }

    pub fn began(&self) -> Time {
        self.first.time
    }

    pub fn count(&mut self, entry: &Entry) {
        match entry {
            Entry::Tick(tick) if tick.pilot == Pilot::Operator => self.tally.steered_seconds += TICK.as_secs_f64(),
            Entry::Observation(observation) => {
                self.tally.observations += 1;
                self.tally.repeated_observations += u64::from(observation.repeated);
            }
            _ => {}
        }
    }

    pub fn report(&self, last: &Gauges) -> TakeReport {
        let first = &self.first;
        let seconds = (last.time - first.time).as_secs_f64().max(1e-3);
        let (dropped_messages, pauses) = (last.dropped - first.dropped, last.counts.pauses - first.counts.pauses);
        let mut report = TakeReport { seconds, dropped_messages, pauses, ..self.tally.clone() };
        let (repeated, observations) = (report.repeated_observations, report.observations);
        let idle = self.source == Source::Teleoperation && report.steered_seconds == 0.0;
        let warnings = [
            (idle, "the clutch was never closed, so it holds nothing to learn from".into()),
            (dropped_messages > 0, format!("{dropped_messages} messages were lost, so export will skip it")),
            (pauses > 0, format!("the robot paused {pauses} times, and export will cut it there")),
            (repeated > 0, format!("{repeated} of {observations} observations repeat the one before")),
        ];
        report.warnings.extend(warnings.into_iter().filter_map(|(holds, warning)| holds.then_some(warning)));
        for (before, after) in first.devices.iter().zip(&last.devices) {
            let (name, samples) = (after.name.clone(), (after.samples - before.samples) as f64);
            let usual = before.rate_hz.map_or(before.samples as f64 / first.time.seconds().max(1.0), f64::from);
            let (rate_hz, expected_hz) = (samples / seconds, usual.max(self.policy_hz));
            let missing = (usual * seconds - samples).max(0.0);
            let is_dropping = after.is_camera && missing > FRAME_TOLERANCE.0 * usual * seconds + FRAME_TOLERANCE.1;
            let dropped_frames = if is_dropping { missing.round() as u64 } else { 0 };
            if samples + FRAME_TOLERANCE.1 < SLOW * expected_hz * seconds {
                report.warnings.push(format!("{name} was slow: {rate_hz:.0} Hz, expected {expected_hz:.0}"));
            }
            if is_dropping {
                report.warnings.push(format!("{name} dropped {dropped_frames} of {:.0} frames", usual * seconds));
            }
            let bad_frames = after.bad_frames.saturating_sub(before.bad_frames);
            report.sensors.push(SensorReport { name, rate_hz, expected_hz, dropped_frames, bad_frames });
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// After ten seconds at 30 and 100 Hz, and ten more with these samples.
    fn warnings(camera: u64, board: u64) -> Vec<String> {
        let gauges = |seconds, [camera, board]: [u64; 2]| Gauges {
            time: Time(0) + Duration::from_secs(seconds),
            devices: vec![
                Gauge { name: "camera".into(), is_camera: true, rate_hz: Some(30), samples: camera, bad_frames: 0 },
                Gauge { name: "board".into(), is_camera: false, rate_hz: None, samples: board, bad_frames: 0 },
            ],
            counts: Counts::default(),
            dropped: 0,
        };
        let manifest = crate::demo::demonstration_manifest(&crate::builtin::rig().unwrap());
        let health = Health::new(gauges(10, [300, 1000]), &manifest, Source::Policy);
        health.report(&gauges(20, [300 + camera, 1000 + board])).warnings
    }

    #[test]
    fn only_a_real_shortfall_is_reported() {
        assert_eq!(warnings(298, 950), [""; 0]);
        assert_eq!(warnings(290, 1000), ["camera dropped 10 of 300 frames"]);
        assert_eq!(warnings(300, 500), ["board was slow: 50 Hz, expected 100"]);
        assert_eq!(warnings(150, 1000), ["camera was slow: 15 Hz, expected 30", "camera dropped 150 of 300 frames"]);
    }
}
