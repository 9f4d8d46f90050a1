//! From the control stage's figures and the devices' reports to words.

use std::time::Duration;

use rgbs_core::device::Monitor;
use rgbs_core::{Manifest, Time};
use rgbs_pipeline::{Event, State, Status, Timings};
use rgbs_safety::{Fault, Source};

use super::protocol::{Cause, DeviceReport, StatusReport};
use super::service::{Service, lock};
use crate::config::Rig;
use crate::devices::Senses;

const RATE_WINDOW: Duration = Duration::from_secs(1);

struct Named {
    source: Source,
    name: String,
    monitor: Monitor,
    counted: u64,
    rate_hz: f64,
}

/// What the daemon keeps track of, off the control thread.
pub(super) struct Books {
    pub task: Option<String>,
    pub manifest: Option<Manifest>,
    pub has_policy: bool,
    pub grip: f64,
    pub task_error: Option<String>,
    pub rig_changed: bool,
    /// That the hand may hold something from before a crash, until it has been released or gone home.
    pub interrupted: Option<String>,
    /// The policy's own error.
    pub failure: Option<String>,
    /// What the device said of the fault that began at this time. A device forgets it when it recovers.
    evidence: Option<(Time, String)>,
    notices: Vec<String>,
    node_names: Vec<String>,
    devices: Vec<Named>,
    counted_at: Time,
    timings: Timings,
    repeated: u64,
}

impl Books {
    pub fn new(rig: &Rig, senses: &Senses, notices: Vec<String>) -> Self {
        let named = |(source, monitor): &(Source, Monitor)| {
            let name = match *source {
                Source::Arm => "arm".into(),
                Source::Hand => "hand".into(),
                Source::Board(_) => source.to_string(),
                Source::Camera(index) => format!("{source} ({})", rig.cameras[index].calibration.name),
            };
            Named { source: *source, name, monitor: monitor.clone(), counted: 0, rate_hz: 0.0 }
        };
        Self {
            task: None,
            manifest: None,
            has_policy: false,
            grip: rig.limits.settings().grip,
            task_error: None,
            rig_changed: false,
            interrupted: None,
            failure: None,
            evidence: None,
            notices,
            node_names: rig.nodes.0.iter().map(|node| node.name.clone()).collect(),
            devices: senses.monitors.iter().map(named).collect(),
            counted_at: Time(0),
            timings: Timings::default(),
            repeated: 0,
        }
    }

    fn count_rates(&mut self, now: Time) {
        let span = now - self.counted_at;
        if span >= RATE_WINDOW {
            self.counted_at = now;
            for device in &mut self.devices {
                let before = std::mem::replace(&mut device.counted, device.monitor.samples());
                device.rate_hz = (device.counted - before) as f64 / span.as_secs_f64();
            }
        }
    }
}

impl Cause {
    pub fn sentence(&self) -> String {
        let evidence = self.evidence.as_ref().map_or(String::new(), |evidence| format!(": {evidence}"));
        format!("{}{evidence}. {}", self.what, self.remedy)
    }
}

impl Service {
    /// Takes what the pipeline has queued. Call it often.
    pub fn keep_books(&self) -> Status {
        let mut books = lock(&self.books);
        let mut operator = self.operator();
        let status = operator.status();
        operator.collect_timings(&mut books.timings);
        while let Some(event) = operator.event() {
            match event {
                Event::Failure(failure) => books.failure = Some(failure),
                Event::Observation(observation) => books.repeated += u64::from(observation.repeated),
                Event::Tick(_) | Event::Chunk { .. } => {}
            }
        }
        books.count_rates(status.time);
        status
    }

    pub fn cause(&self, status: &Status) -> Option<Cause> {
        let (cause, mut books) = (status.cause?, lock(&self.books));
        let device = books.devices.iter().find(|device| Some(device.source) == cause.value.device());
        let said = if cause.value == Fault::PolicyFailed {
            books.failure.clone()
        } else {
            device.and_then(|device| device.monitor.report().fault)
        };
        books.evidence.take_if(|(time, _)| *time != cause.time);
        books.evidence = books.evidence.take().or(said.map(|said| (cause.time, said)));
        Some(Cause {
            what: cause.value.to_string(),
            seconds_ago: (status.time - cause.time).as_secs_f64(),
            evidence: books.evidence.as_ref().map(|(_, said)| said.clone()),
            remedy: cause.value.remedy().into(),
        })
    }

    pub fn report(&self) -> StatusReport {
        let status = self.keep_books();
        let (cause, books) = (self.cause(&status), lock(&self.books));
        let device = |Named { name, monitor, rate_hz, .. }: &Named| DeviceReport {
            name: name.clone(),
            phase: monitor.phase(),
            age_ms: monitor.newest().map(|newest| (status.time - newest).as_secs_f64() * 1e3),
            rate_hz: *rate_hz,
            report: monitor.report(),
        };
        let devices: Vec<_> = books.devices.iter().map(device).collect();

        let mut warnings = books.notices.clone();
        warnings.extend(books.interrupted.iter().chain(&books.task_error).cloned());
        warnings.extend(
            books
                .rig_changed
                .then(|| "the rig or its calibration has been edited; restart the daemon to use it".into()),
        );
        let suspect = |node: usize| {
            format!("tactile node {node} ({}) is stuck, or reads a load with the hand open", books.node_names[node])
        };
        warnings.extend(status.suspect_node.map(suspect));
        let (touch, grip) = (status.hardest_touch, books.grip);
        warnings.extend(
            (f64::from(touch) > grip).then(|| format!("a node reads {touch:.1}, over the grip limit of {grip}")),
        );
        // Scripts wait for `observing`, and then expect the task to be there.
        let is_starting = self.started.get().is_none() && status.state == State::Observing;
        warnings.extend(is_starting.then(|| "the task is still loading".into()));
        for device in &devices {
            warnings.extend(device.report.warnings.iter().map(|warning| format!("{}: {warning}", device.name)));
        }
        StatusReport {
            state: if is_starting { State::Offline } else { status.state },
            task: books.task.clone(),
            busy: status.busy,
            shadow: status.shadow,
            armed: status.armed,
            pilot: status.pilot,
            holding: status.holding,
            real_time: self.real_time,
            cause,
            warnings,
            joints: status.measured,
            devices,
            counts: status.counts,
            repeated_observations: books.repeated,
            stages: books.timings.summary(),
        }
    }
}
