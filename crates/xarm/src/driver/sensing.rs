//! What the arm reports of itself: measured joints, state and settings.

use std::time::Duration;

use rgbs_core::{ArmJoints, Stamped, Time};

use super::stamps::Stamps;
use super::{Now, Wire, receive};
use crate::XarmError;
use crate::codec::{Channel, Condition, Decoder, Frame, MotionReport, StatusReport};
use crate::geometry::{MAX_SPEED_RAD_S, widest_gap};

/// Four reports' worth, on top of the timeout.
const STATUS_SILENCE: Duration = Duration::from_millis(800);
/// For a port to connect and send its first report.
const OPENING_LIMIT: Duration = Duration::from_secs(2);
/// What stamps that are a few milliseconds out can add to the distance between two samples.
const JUMP_ALLOWANCE_RAD: f64 = 0.05;

struct Feed<F> {
    channel: Channel,
    decoder: Decoder<F>,
    last_heard: Time,
    reports: u64,
}

impl<F: Frame> Feed<F> {
    fn open(channel: Channel, now: Now, wire: &mut dyn Wire) -> Self {
        wire.open(channel);
        Self { channel, decoder: Decoder::default(), last_heard: now.awake, reports: 0 }
    }

    fn read(&mut self, now: Now, limit: Duration, wire: &mut dyn Wire) -> Result<Vec<F>, XarmError> {
        self.decoder.push(&receive(wire, self.channel)?);
        let reports: Vec<F> = std::iter::from_fn(|| self.decoder.pop()).collect();
        if !reports.is_empty() {
            self.last_heard = now.awake;
            self.reports += reports.len() as u64;
        }
        let limit = if self.reports == 0 { limit.max(OPENING_LIMIT) } else { limit };
        if now.awake - self.last_heard > limit {
            Err(XarmError::Silent { channel: self.channel, limit })
        } else {
            Ok(reports)
        }
    }

    fn frames(&self) -> [u64; 2] {
        [self.reports, self.decoder.malformed()]
    }
}

#[derive(Default)]
pub(super) struct Sensing {
    status_feed: Option<Feed<StatusReport>>,
    motion_feed: Option<Feed<MotionReport>>,
    stamps: Stamps,
    pub status: Option<StatusReport>,
    /// Always from one port, because reports on two can overtake each other.
    pub condition: Option<Condition>,
    pub measured: Option<Stamped<ArmJoints>>,
    /// Samples that are yet to be published.
    pub fresh: Vec<Stamped<ArmJoints>>,
    /// Since when the servos are known to be readable.
    readable: Option<Time>,
    impossible: u64,
}

impl Sensing {
    pub fn open(&mut self, has_motion_port: bool, now: Now, wire: &mut dyn Wire) {
        self.status_feed = Some(Feed::open(Channel::Status, now, wire));
        self.motion_feed = has_motion_port.then(|| Feed::open(Channel::Motion, now, wire));
    }

    /// Whether measured joints have to be asked for.
    pub fn needs_polling(&self) -> bool {
        self.status_feed.is_some() && self.motion_feed.is_none()
    }

    pub fn read(&mut self, now: Now, limit: Duration, is_prompt: bool, wire: &mut dyn Wire) -> Result<(), XarmError> {
        if let Some(feed) = &mut self.status_feed
            && let Some(status) = feed.read(now, limit + STATUS_SILENCE, wire)?.pop()
        {
            self.status = Some(status);
            if self.motion_feed.is_none() {
                self.condition = Some(status.condition);
            }
        }
        let Some(feed) = &mut self.motion_feed else { return Ok(()) };
        let reports = match feed.read(now, limit, wire) {
            // The maker's pages disagree on which firmware first had this port.
            Err(_) if feed.reports == 0 => {
                self.motion_feed = None;
                return Ok(());
            }
            reports => reports?,
        };
        if let Some(newest) = reports.last() {
            self.stamps.fit(newest.microseconds, now.clock, is_prompt);
            self.condition = Some(newest.condition);
        }
        for report in reports {
            if let Some(time) = self.stamps.stamp(report.microseconds) {
                self.accept(time, report.measured);
            }
        }
        Ok(())
    }

    pub fn set_readable(&mut self, is_readable: bool, now: Now) {
        self.readable = is_readable.then(|| self.readable.unwrap_or(now.clock));
        self.measured = self.measured.filter(|_| is_readable);
    }

    /// There is no checksum, so a sample must at least be one that the arm could have reached.
    pub fn accept(&mut self, time: Time, joints: Option<ArmJoints>) {
        if self.readable.is_none_or(|since| time < since) {
            return;
        }
        let is_reachable = |joints: &ArmJoints| {
            self.measured.is_none_or(|last| {
                widest_gap(&last.value, joints).1
                    <= JUMP_ALLOWANCE_RAD + MAX_SPEED_RAD_S * (time - last.time).as_secs_f64()
            })
        };
        match joints.filter(is_reachable) {
            Some(value) => {
                self.measured = Some(Stamped { time, value });
                self.fresh.extend(self.measured);
            }
            None => self.impossible += 1,
        }
    }

    pub fn clock_was_reset(&self) -> bool {
        self.stamps.resets > 0
    }

    /// Good, then bad.
    pub fn frames(&self) -> [u64; 2] {
        let feeds = [self.status_feed.as_ref().map(Feed::frames), self.motion_feed.as_ref().map(Feed::frames)];
        feeds.into_iter().flatten().fold([0, self.impossible], |sum, [good, bad]| [sum[0] + good, sum[1] + bad])
    }
}
