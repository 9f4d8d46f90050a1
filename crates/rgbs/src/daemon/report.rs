//! From the control stage's figures and the devices' reports to words.

use rgbs_core::Manifest;
use rgbs_pipeline::{Counts, Event, State, Status, Timings};

use super::protocol::{Cause, StatusReport};
use super::service::{Service, lock};
use crate::config::Rig;
use crate::devices::Senses;
use crate::vitals::Vitals;

/// What the daemon keeps track of, off the control thread.
pub(super) struct Books {
    pub task: Option<String>,
    pub manifest: Option<Manifest>,
    /// What the live page says of the policy's fusion.
    pub remark: Option<String>,
    pub has_policy: bool,
    pub ensembles: bool,
    pub limits: rgbs_safety::Limits,
    pub task_error: Option<String>,
    rig: String,
    pub rig_changed: bool,
    /// That the hand may hold something from before a crash, until it has been released or gone home.
    pub interrupted: Option<String>,
    /// The policy's own error.
    pub failure: Option<String>,
    pub notices: Vec<String>,
    pub trials: Option<super::trials::Trials>,
    node_names: Vec<String>,
    vitals: Vitals,
    timings: Timings,
    repeated: u64,
}

impl Books {
    pub fn new(rig: &Rig, senses: &Senses, notices: Vec<String>) -> Self {
        Self {
            task: None,
            manifest: None,
            remark: None,
            has_policy: false,
            ensembles: false,
            limits: rig.limits,
            task_error: None,
            rig: rig.real_path(),
            rig_changed: false,
            interrupted: None,
            failure: None,
            notices,
            trials: None,
            node_names: rig.nodes.0.iter().map(|node| node.name.clone()).collect(),
            vitals: Vitals::new(rig, &senses.monitors),
            timings: Timings::default(),
            repeated: 0,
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
        if books.trials.is_some() {
            operator.discard_timings();
        } else {
            operator.collect_timings(&mut books.timings);
        }
        while let Some(event) = operator.event() {
            match &event {
                Event::Failure(failure) => books.failure = Some(failure.clone()),
                Event::Observation(observation) => {
                    books.repeated += u64::from(observation.repeated && books.trials.is_none())
                }
                Event::Tick(_) | Event::Chunk { .. } => {}
            }
            self.recorder.offer(event);
        }
        books.vitals.count_rates(status.time);
        status
    }

    pub fn cause(&self, status: &Status) -> Option<Cause> {
        let books = &mut *lock(&self.books);
        books.vitals.cause(status, books.failure.clone())
    }

    pub fn report(&self) -> StatusReport {
        let status = self.keep_books();
        let (cause, books) = (self.cause(&status), lock(&self.books));
        let devices = books.vitals.devices(status.time);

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
        let (touch, grip) = (status.hardest_touch, books.limits.settings().grip);
        warnings.extend(
            (f64::from(touch) > grip).then(|| format!("a node reads {touch:.1}, over the grip limit of {grip}")),
        );
        // Scripts wait for `observing`, and then expect the task to be there.
        let is_starting = self.started.get().is_none() && status.state == State::Observing;
        warnings.extend(is_starting.then(|| "the task is still loading".into()));
        for device in &devices {
            warnings.extend(device.report.warnings.iter().map(|warning| format!("{}: {warning}", device.name)));
        }
        let blind = books.trials.is_some();
        StatusReport {
            state: if is_starting { State::Offline } else { status.state },
            rig: books.rig.clone(),
            state_folder: self.memory.folder.display().to_string(),
            task: books.task.clone(),
            busy: status.busy,
            shadow: status.shadow,
            stops: self.stops(),
            blind,
            armed: status.armed,
            pilot: status.pilot,
            holding: status.holding,
            real_time: self.real_time,
            view: self.view.get().map(|view| view.url().into()),
            cause,
            fault_recording: self.recorder.saver.recording(&status),
            warnings,
            joints: status.measured,
            devices,
            counts: if blind {
                Counts { plans: 0, clamped_rows: 0, lifted_rows: 0, ..status.counts }
            } else {
                status.counts
            },
            repeated_observations: books.repeated,
            stages: if blind { Vec::new() } else { books.timings.summary() },
        }
    }
}
