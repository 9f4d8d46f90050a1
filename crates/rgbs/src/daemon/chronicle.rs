//! The one thread that logs. That can block, and nothing else waits for it.

use std::collections::HashSet;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use rgbs_pipeline::State;
use sd_notify::{NotifyState, notify};
use tracing::{error, info, warn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::protocol::StatusReport;
use super::service::Service;

const POLL: Duration = Duration::from_millis(100);

pub(super) enum Entry {
    Info(String),
    Warning(String),
    Request { request: String, process: i32, refusal: Option<String> },
}

/// Drops an entry rather than wait.
pub(super) struct Log(SyncSender<Entry>);

pub(super) fn channel() -> (Log, Receiver<Entry>) {
    let (log, entries) = mpsc::sync_channel(256);
    (Log(log), entries)
}

impl Log {
    pub fn info(&self, text: String) {
        let _ = self.0.try_send(Entry::Info(text));
    }

    pub fn warn(&self, text: String) {
        let _ = self.0.try_send(Entry::Warning(text));
    }

    pub fn request(&self, request: String, process: i32, refusal: Option<String>) {
        let _ = self.0.try_send(Entry::Request { request, process, refusal });
    }
}

pub(super) fn keep(service: &Service, entries: &Receiver<Entry>) {
    // systemd sets this when standard error goes to the journal, which can then have fields instead.
    let journal = std::env::var_os("JOURNAL_STREAM").and_then(|_| tracing_journald::layer().ok());
    let terminal =
        journal.is_none().then(|| tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr));
    tracing_subscriber::registry()
        .with(journal.map(|journal| journal.with_field_prefix(Some("RGBS".into()))))
        .with(terminal)
        .init();

    let mut said = Said::default();
    loop {
        match entries.recv_timeout(POLL) {
            Ok(Entry::Info(text)) => info!("{text}"),
            Ok(Entry::Warning(text)) => warn!("{text}"),
            Ok(Entry::Request { request, process, refusal: None }) => info!(process, "{request}"),
            Ok(Entry::Request { request, process, refusal: Some(refusal) }) => {
                warn!(process, "{request} failed: {refusal}")
            }
            Err(_) => {}
        }
        said.update(&service.report());
    }
}

/// So that each thing is logged when it changes.
#[derive(Default)]
struct Said {
    state: Option<(State, Option<String>)>,
    pauses: u64,
    problems: HashSet<String>,
}

impl Said {
    fn update(&mut self, report: &StatusReport) {
        let (state, task) = (report.state, report.task.as_deref().unwrap_or("none"));
        let cause = report.cause.as_ref().map(|cause| cause.sentence()).unwrap_or_default();
        if std::mem::replace(&mut self.pauses, report.counts.pauses) != report.counts.pauses {
            warn!(%state, task, "paused: {cause}");
        }
        if self.state.replace((state, report.task.clone())) != self.state {
            let _ = notify(&[NotifyState::Status(&format!("{state}, task {}", task.escape_debug()))]);
            if state == State::Faulted { error!(%state, task, "{cause}") } else { info!(%state, task, "now {state}") }
        }
        let mut problems = HashSet::new();
        for problem in report.device_faults().chain(report.warnings.iter().cloned()) {
            // A figure that changes, such as a temperature, does not make it news.
            let kind = problem
                .split_once(": ")
                .map_or(problem.clone(), |(who, what)| format!("{who}{}", what.replace(char::is_numeric, "")));
            if !self.problems.contains(&kind) {
                warn!(%state, task, "{problem}");
            }
            problems.insert(kind);
        }
        self.problems = problems;
    }
}
