//! How each device is doing, and what one said of a fault.

use std::time::Duration;

use rgbs_core::Time;
use rgbs_core::device::Monitor;
use rgbs_pipeline::Status;
use rgbs_safety::{Fault, Source};

use crate::config::Rig;
use crate::daemon::protocol::{Cause, DeviceReport};

const RATE_WINDOW: Duration = Duration::from_secs(1);

struct Named {
    source: Source,
    name: String,
    monitor: Monitor,
    counted: u64,
    rate_hz: f64,
}

pub struct Vitals {
    devices: Vec<Named>,
    counted_at: Time,
    /// What the device said of the fault that began at this time. A device forgets it when it recovers.
    evidence: Option<(Time, String)>,
}

impl Vitals {
    pub fn new(rig: &Rig, monitors: &[(Source, Monitor)]) -> Self {
        let named = |(source, monitor): &(Source, Monitor)| {
            let name = match *source {
                Source::Arm => "arm".into(),
                Source::Hand => "hand".into(),
                Source::Board(_) => source.to_string(),
                Source::Camera(index) => format!("{source} ({})", rig.cameras[index].calibration.name),
            };
            Named { source: *source, name, monitor: monitor.clone(), counted: 0, rate_hz: 0.0 }
        };
        Self { devices: monitors.iter().map(named).collect(), counted_at: Time(0), evidence: None }
    }

    /// Call it often.
    pub fn count_rates(&mut self, now: Time) {
        let span = now - self.counted_at;
        if span >= RATE_WINDOW {
            self.counted_at = now;
            for device in &mut self.devices {
                let before = std::mem::replace(&mut device.counted, device.monitor.samples());
                device.rate_hz = (device.counted - before) as f64 / span.as_secs_f64();
            }
        }
    }

    pub fn devices(&self, now: Time) -> Vec<DeviceReport> {
        let device = |Named { name, monitor, rate_hz, .. }: &Named| DeviceReport {
            name: name.clone(),
            phase: monitor.phase(),
            age_ms: monitor.newest().map(|newest| (now - newest).as_secs_f64() * 1e3),
            rate_hz: *rate_hz,
            report: monitor.report(),
        };
        self.devices.iter().map(device).collect()
    }

    /// `failure` is the policy's own error.
    pub fn cause(&mut self, status: &Status, failure: Option<String>) -> Option<Cause> {
        let cause = status.cause?;
        let device = self.devices.iter().find(|device| Some(device.source) == cause.value.device());
        let said = if cause.value == Fault::PolicyFailed {
            failure
        } else {
            device.and_then(|device| device.monitor.report().fault)
        };
        self.evidence.take_if(|(time, _)| *time != cause.time);
        self.evidence = self.evidence.take().or(said.map(|said| (cause.time, said)));
        Some(Cause {
            what: cause.value.to_string(),
            seconds_ago: (status.time - cause.time).as_secs_f64(),
            evidence: self.evidence.as_ref().map(|(_, said)| said.clone()),
            remedy: cause.value.remedy().into(),
        })
    }
}
