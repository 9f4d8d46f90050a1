//! Keeps the last seconds in memory for faults, and encodes takes.
//!
//! A take's bytes are fetched over the socket, and the client writes the file. So the daemon writes to no path that a
//! client names, the files are the user's own, and the user's disk can hold up nothing here. The only files that the
//! daemon writes are those of faults, in its own folder and on a thread of their own.

pub mod client;
mod faults;
mod health;
mod take;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, SystemTime};

use miette::{Result, bail, miette};
use rgbs_core::{Clock, Time};
use rgbs_pipeline::{Event, Operator, Order, Sensed, State};
use rgbs_record::{Entry, Header, SPEED_NOTE, Touch, WallClock};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use faults::FaultRecording;
pub use health::TakeReport;

use super::service::{Service, lock};
use crate::config::{Rig, Use};
use crate::recording::{self, DEVICES_NOTE};
use crate::socket::Answer;
use faults::{Recent, Saver};
use health::{Gauges, Health};
use take::Take;

pub(super) const WATCH: Duration = Duration::from_millis(20);
/// About half a minute of them.
const QUEUED_EVENTS: usize = 8192;
/// Often enough to show when the calendar's clock was set.
const WALL_CLOCK_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Teleoperation,
    Policy,
}

/// What the next take would be recorded under.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub task: String,
    pub manifest: rgbs_core::Manifest,
    /// The name and SHA-256 of each rig, task and calibration file.
    pub files: Vec<(String, String)>,
}

/// The reply to `record_begin`, `record_read` and `record_end`.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    /// So many bytes of the file follow the reply's line.
    pub bytes: usize,
    pub seconds: f64,
    /// The robot has been stopped, or has faulted, since the take began.
    pub interruption: Option<String>,
    pub report: Option<TakeReport>,
}

pub(super) struct Recorder {
    queue: SyncSender<Event>,
    overflowed: AtomicU64,
    /// Neither `stop` nor `status` ever waits for this.
    desk: Mutex<Desk>,
    pub saver: Saver,
    /// What each device should deliver, where the rig file says so.
    rates_hz: Vec<Option<u32>>,
}

struct Desk {
    events: Receiver<Event>,
    samples: Receiver<Sensed>,
    header: Header,
    recent: Recent,
    take: Option<Take>,
    wall_clock_due: Time,
    /// When the latest fault began, and its file's header until it has been handed to the saver.
    fault: Option<(Time, Option<Header>)>,
}

impl Recorder {
    pub fn new(rig: &Rig, operator: &Operator, senses: &crate::devices::Senses) -> Self {
        let (queue, events) = mpsc::sync_channel(QUEUED_EVENTS);
        let manifest = rig.manifest(20, Default::default(), Default::default());
        let desk = Desk {
            events,
            samples: operator.listen_without_frames(),
            header: recording::header(rig, None, &manifest, None),
            recent: Recent::default(),
            take: None,
            wall_clock_due: Time(0),
            fault: None,
        };
        let rate_hz = |(source, _): &(rgbs_safety::Source, _)| match *source {
            rgbs_safety::Source::Camera(camera) => Some(rig.cameras[camera].capture.rate_hz),
            rgbs_safety::Source::Hand => rig.wiring().ok().map(|wiring| wiring.hand.rate_hz),
            _ => None,
        };
        Self {
            queue,
            overflowed: AtomicU64::new(0),
            desk: Mutex::new(desk),
            saver: Saver::start(super::state_folder(rig).join("faults"), rig.fault_quota_mb.saturating_mul(1_000_000)),
            rates_hz: senses.monitors.iter().map(rate_hz).collect(),
        }
    }

    /// It never waits.
    pub fn offer(&self, event: Event) {
        self.overflowed.fetch_add(u64::from(self.queue.try_send(event).is_err()), Relaxed);
    }

    /// Refuses while a file is being made, which a restart would cut short.
    pub fn require_idle(&self) -> Result<()> {
        if let Some(take) = &lock(&self.desk).take {
            bail!("process {} is recording a take; end it first", take.process);
        }
        if self.saver.is_saving() {
            bail!("the seconds before the last fault are still being saved; try again in a moment");
        }
        Ok(())
    }

    /// Takes up another task, whose observations cannot share a file with the last one's.
    pub fn describe(&self, header: Header) {
        let mut desk = lock(&self.desk);
        desk.save_fault(&self.saver);
        desk.events.try_iter().for_each(drop);
        desk.take.iter_mut().for_each(|take| take.spoil("the task was switched"));
        (desk.header, desk.recent) = (header, Recent::default());
    }
}

impl Desk {
    fn catch_up(&mut self, clock: &Clock) {
        let now = clock.now();
        let touch = self.samples.try_iter().filter_map(|sensed| match sensed {
            Sensed::Touch { board, forces } => {
                Some(Entry::Touch(Box::new(Touch { time: forces.time, board: board as u32, forces: forces.value })))
            }
            _ => None,
        });
        let wall_clock = (now >= self.wall_clock_due).then(|| {
            self.wall_clock_due = now + WALL_CLOCK_PERIOD;
            let unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
            Entry::WallClock(WallClock { time: clock.now(), unix_ns })
        });
        for entry in wall_clock.into_iter().chain(touch).chain(self.events.try_iter().filter_map(recording::entry)) {
            self.take.iter_mut().for_each(|take| take.write(&entry));
            self.recent.push(now, entry);
        }
    }

    fn save_fault(&mut self, saver: &Saver) {
        if let Some((began, header)) = self.fault.as_mut().and_then(|(began, header)| Some((*began, header.take()?))) {
            saver.save(began, header, &self.recent);
        }
    }

    fn take_of(&mut self, process: i32) -> Result<&mut Take> {
        let take = self.take.as_mut().filter(|take| take.process == process);
        take.ok_or_else(|| miette!("process {process} has no take under way"))
    }
}

impl Service {
    pub fn keep_recording(&self) {
        let status = self.keep_books();
        let dropped = self.dropped_events();
        let mut desk = lock(&self.recorder.desk);
        self.drop_abandoned(&mut desk);
        desk.catch_up(&self.clock);
        desk.recent.note_dropped(status.time, dropped);
        let latest = desk.fault.as_ref().map(|(began, _)| *began);
        let began = status.cause.filter(|_| status.state == State::Faulted).map(|cause| cause.time);
        if let Some(began) = began.filter(|began| Some(*began) != latest) {
            desk.save_fault(&self.recorder.saver);
            let (mut header, cause) = (self.header(&desk, "fault", 0), self.cause(&status).map(|c| c.sentence()));
            header.notes.extend(cause.clone().map(|cause| (recording::FAULT_NOTE.into(), cause)));
            desk.take.iter_mut().for_each(|take| take.fault = take.fault.take().or(cause.clone()));
            desk.fault = Some((began, Some(header)));
        }
        // With the braking that followed.
        if !status.busy || began.is_none_or(|began| status.time - began >= faults::AFTERMATH) {
            desk.save_fault(&self.recorder.saver);
        }
    }

    pub fn record_settings(&self, process: i32) -> Result<Settings> {
        let mut rig = self.exclusively(process)?;
        rig.require(Use::Run)?;
        self.match_devices(&mut rig)?;
        let Header { task, manifest, files, .. } = lock(&self.recorder.desk).header.clone();
        if task.is_empty() {
            bail!("{}", rgbs_pipeline::Refusal::NoTask);
        }
        let digest = |(name, text): (String, String)| (name, crate::provenance::sha256(text.as_bytes()));
        Ok(Settings { task, manifest, files: files.into_iter().map(digest).collect() })
    }

    /// It moves nothing.
    pub fn record_begin(&self, source: Source, seed: u64, speed: Option<f64>, process: i32) -> Result<Answer> {
        self.record_settings(process)?;
        let gauges = self.gauges();
        let mut desk = lock(&self.recorder.desk);
        self.drop_abandoned(&mut desk);
        desk.wall_clock_due = Time(u64::MAX);
        desk.catch_up(&self.clock);
        desk.wall_clock_due = Time(0);
        if let Some(other) = desk.take.as_ref().filter(|take| take.process != process) {
            bail!("process {} is recording a take; wait for it to end", other.process);
        }
        let mut header = self.header(&desk, json!(source).as_str().unwrap_or_default(), seed);
        if let Some(speed) = speed.filter(|speed| *speed < 1.0) {
            recording::set_note(&mut header, SPEED_NOTE, &speed);
        }
        let health = Health::new(gauges, &header.manifest, source);
        let take = Take::begin(process, &header, health, self.stops())?;
        self.piece(desk.take.insert(take))
    }

    /// A take that is dropped as abandoned ends its run only once that has started, so it is looked for again then.
    pub fn record_start(&self, start: impl FnOnce() -> Result<()>, process: i32) -> Result<()> {
        let require_take = || match lock(&self.recorder.desk).take_of(process)?.health.source {
            Source::Policy => Ok(()),
            _ => Err(miette!("the take of process {process} is not of a policy's run")),
        };
        require_take()?;
        start()?;
        require_take().inspect_err(|_| self.send(Order::EndRun))
    }

    pub fn record_read(&self, process: i32) -> Result<Answer> {
        self.piece(lock(&self.recorder.desk).take_of(process)?)
    }

    /// A policy's run ends with its take.
    pub fn record_end(&self, success: bool, process: i32) -> Result<Answer> {
        let source = lock(&self.recorder.desk).take_of(process)?.health.source;
        if source == Source::Policy && self.was_started_by(process) {
            // It is refused only when the daemon is shutting down, which ends the run too.
            let _ = self.order(Order::EndRun);
            self.wait_for(faults::AFTERMATH, |status| !status.busy);
        }
        let gauges = self.gauges();
        let mut desk = lock(&self.recorder.desk);
        desk.catch_up(&self.clock);
        let interruption = self.interruption(desk.take_of(process)?);
        // An operator's take that was interrupted is set aside instead, where it can be looked at and brought back.
        let success = success && (interruption.is_none() || source == Source::Teleoperation);
        let (report, bytes) = desk.take.take().expect("it was just found").finish(success, &gauges)?;
        Ok((json!(Piece { bytes: bytes.len(), seconds: report.seconds, interruption, report: Some(report) }), bytes))
    }

    /// A run must not outlive the process that records it, whose keys were the way to end it.
    fn drop_abandoned(&self, desk: &mut Desk) {
        let abandoned = desk.take.take_if(|take| take.is_abandoned());
        if abandoned.is_some_and(|take| take.health.source == Source::Policy && self.was_started_by(take.process)) {
            self.send(Order::EndRun);
        }
    }

    fn piece(&self, take: &mut Take) -> Result<Answer> {
        let (bytes, seconds) = (take.bytes()?, (self.clock.now() - take.health.began()).as_secs_f64());
        Ok((json!(Piece { bytes: bytes.len(), seconds, interruption: self.interruption(take), report: None }), bytes))
    }

    fn interruption(&self, take: &Take) -> Option<String> {
        take.fault.clone().or((self.stops() != take.stops).then(|| "the robot was stopped".into()))
    }

    fn header(&self, desk: &Desk, source: &str, seed: u64) -> Header {
        let mut header = Header { source: source.into(), seed, ..desk.header.clone() };
        recording::set_note(&mut header, DEVICES_NOTE, &self.senses.reported());
        header
    }

    fn dropped_events(&self) -> u64 {
        self.operator().dropped() + self.recorder.overflowed.load(Relaxed)
    }

    fn gauges(&self) -> Gauges {
        let report = self.report();
        let devices = report.devices.into_iter().zip(&self.senses.monitors).zip(&self.recorder.rates_hz);
        let devices = devices.map(|((device, (source, monitor)), &rate_hz)| health::Gauge {
            name: device.name,
            is_camera: matches!(source, rgbs_safety::Source::Camera(_)),
            rate_hz,
            samples: monitor.samples(),
            bad_frames: device.report.bad_frames,
        });
        Gauges {
            time: self.clock.now(),
            devices: devices.collect(),
            counts: report.counts,
            dropped: self.dropped_events(),
        }
    }
}
