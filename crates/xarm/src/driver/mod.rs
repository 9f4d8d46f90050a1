//! The driver: connects and reconnects, and tells the control thread how the arm is.

mod exchange;
mod sensing;
mod session;
mod settings;
mod stamps;
mod stream;

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rgbs_core::device::{Phase, Port, Report, Request};
use rgbs_core::{ArmJoints, Time};
use rgbs_safety::{CheckedCommand, Limits};

use crate::codec::Channel;
use crate::{Config, Origins, XarmError};
use session::Session;

const RETRY_PERIOD: Duration = Duration::from_millis(500);
const REPORT_PERIOD: Duration = Duration::from_millis(100);
/// A longer time between two steps is the host's doing, and is not held against the arm.
const LONGEST_STEP: Duration = Duration::from_millis(10);

type ArmPort = Port<ArmJoints, CheckedCommand>;

/// The driver's connections. Nothing here blocks, and a failure to connect or send shows up in `receive`.
pub(crate) trait Wire {
    fn open(&mut self, channel: Channel);
    /// On the control port.
    fn send(&mut self, bytes: &[u8]);
    fn receive(&mut self, channel: Channel) -> io::Result<Vec<u8>>;
    /// Every channel, discarding what has not been sent.
    fn abort(&mut self);
}

#[derive(Clone, Copy, Debug, Default)]
struct Now {
    /// For stamps.
    clock: Time,
    /// For timeouts. It stands still while the driver is not being run.
    awake: Time,
}

fn receive(wire: &mut dyn Wire, channel: Channel) -> Result<Vec<u8>, XarmError> {
    wire.receive(channel).map_err(|error| XarmError::Socket { channel, cause: error.to_string() })
}

pub struct Driver {
    config: Config,
    limits: Limits,
    port: ArmPort,
    origins: Arc<OnceLock<Origins>>,
    now: Now,
    session: Option<Session>,
    retry_at: Time,
    report_at: Time,
    /// Why the last connection ended.
    offline: Option<XarmError>,
    /// Why a connection ended with the arm enabled. It outlasts the reconnection, so that the operator can read it.
    dropped: Option<XarmError>,
    /// The arm was enabled on an earlier connection, and has not confirmed a stop since.
    owes_stop: bool,
    /// Good and bad frames of earlier connections.
    frames: [u64; 2],
}

impl Driver {
    /// A `config` that fails its check leaves the driver offline, saying why.
    pub fn new(config: &Config, limits: &Limits, port: Port<ArmJoints, CheckedCommand>) -> Self {
        let offline = config.check().err();
        Self {
            config: *config,
            limits: *limits,
            port,
            origins: Arc::default(),
            now: Now::default(),
            session: None,
            retry_at: if offline.is_some() { Time(u64::MAX) } else { Time(0) },
            report_at: Time(0),
            offline,
            dropped: None,
            owes_stop: false,
            frames: [0; 2],
        }
    }

    /// The arm's factory joint origins. If it has any, they are here before the phase first leaves `Offline`.
    pub fn origins(&self) -> Arc<OnceLock<Origins>> {
        self.origins.clone()
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn port(&self) -> &ArmPort {
        &self.port
    }

    /// Whether the arm may still be ready to move because of this driver, and can be told to stop.
    pub(crate) fn is_stopping(&self) -> bool {
        self.session.as_ref().is_some_and(Session::is_armed)
    }

    pub(crate) fn step(&mut self, now: Time, wire: &mut dyn Wire) {
        self.now = Now { clock: now, awake: self.now.awake + (now - self.now.clock).min(LONGEST_STEP) };
        if self.session.is_none() && now >= self.retry_at && !self.port.is_abandoned() {
            self.session = Some(Session::open(&self.config, &self.limits, self.owes_stop, self.now, wire));
        }
        while let Some(request) = self.port.request() {
            if let Some(session) = self.session.as_mut().filter(|session| session.phase() != Phase::Offline) {
                session.request(request, self.now, wire);
                self.dropped.take_if(|_| matches!(request, Request::Enable | Request::Clear));
            }
        }
        if let Some(session) = &mut self.session
            && let Err(cause) = session.step(self.now, &mut self.port, wire)
        {
            session.halt(self.now, wire);
            wire.abort();
            self.port.monitor.set_unanswered(0);
            self.owes_stop = session.is_armed();
            if session.phase() == Phase::Enabled {
                self.dropped = Some(cause.clone());
            }
            self.frames = self.all_frames();
            (self.session, self.offline) = (None, Some(cause));
            (self.retry_at, self.report_at) = (now + RETRY_PERIOD, now);
        }
        self.publish();
    }

    fn all_frames(&self) -> [u64; 2] {
        let [good, bad] = self.session.as_ref().map_or([0; 2], Session::frames);
        [self.frames[0] + good, self.frames[1] + bad]
    }

    /// The words go out before the phase, so that whoever sees the phase finds them.
    fn publish(&mut self) {
        let phase = self.session.as_ref().map_or(Phase::Offline, Session::phase);
        let is_explaining = self.session.as_ref().is_some_and(|session| session.is_explaining(self.now));
        if is_explaining || (phase == self.port.monitor.phase() && self.now.clock < self.report_at) {
            return;
        }
        let mut report = match self.session.as_ref().filter(|_| phase != Phase::Offline) {
            Some(session) => self.describe(session),
            None => Report { fault: self.offline.as_ref().map(XarmError::to_string), ..Report::default() },
        };
        [report.good_frames, report.bad_frames] = self.all_frames();
        self.port.monitor.update(|old| *old = report);
        self.port.monitor.set_phase(phase);
        self.report_at = self.now.clock + REPORT_PERIOD;
    }

    fn describe(&self, session: &Session) -> Report {
        let mut report = session.report();
        if let Some(origins) = session.origins() {
            self.origins.get_or_init(|| *origins);
        }
        if self.origins.get() != session.origins() {
            report.warnings.push("this is not the arm whose calibration was loaded; restart the daemon".into());
        }
        report.warnings.extend(self.dropped.iter().map(|cause| format!("the connection was lost earlier: {cause}")));
        report
    }
}
