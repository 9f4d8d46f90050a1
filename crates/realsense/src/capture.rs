//! Keeps one camera delivering: stamps its frames, watches its worker, and replaces a worker that fails or hangs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_camera::Intrinsics;
use rgbs_core::device::{FrameInput, Monitor, Phase};
use rgbs_core::{Clock, Image, Stamped, Time};

use crate::stamp::{Stamper, Timing};
use crate::worker::{Event, Library, Worker};
use crate::{Config, Error};

/// The control stage reacts to stale frames long before these; they only decide when to reconnect.
const OPEN_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(5);
const FRAME_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(1);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// A camera that is not stopped cleanly may need replugging, so exit waits this long for it.
const EXIT_TIMEOUT: Duration = Duration::from_millis(700);
const NAP: Duration = Duration::from_millis(10);
/// Workers that may be left hanging at one time.
const MAX_HUNG: usize = 3;
/// After this many stalls in a row the camera is reset, once.
const STALLS_BEFORE_RESET: u32 = 2;
const RATE_WINDOW: Duration = Duration::from_secs(2);
const MIN_RATE_FRACTION: f64 = 0.8;

/// Capture ends when this is dropped, which takes 0.7 s at most.
pub struct Capture {
    pub monitor: Monitor,
    shared: Arc<Shared>,
    /// Never sent on. In a mutex so that threads can share a `Capture`.
    ended: Mutex<Receiver<()>>,
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    intrinsics: Mutex<Option<Intrinsics>>,
}

impl Capture {
    pub(crate) fn start(
        library: Arc<dyn Library>,
        config: &Config,
        clock: Clock,
        frames: FrameInput,
    ) -> Result<Self, Error> {
        config.check()?;
        let (monitor, shared, (running, ended)) = (Monitor::default(), Arc::<Shared>::default(), mpsc::channel());
        monitor.update(|report| report.fault = Some(format!("connecting to camera {}", config.serial)));
        let supervisor = Supervisor {
            config: config.clone(),
            clock,
            frames,
            monitor: monitor.clone(),
            shared: shared.clone(),
            stalls: 0,
        };
        thread::Builder::new().name("camera".into()).spawn(move || {
            supervisor.run(&library);
            drop(running);
        })?;
        Ok(Self { monitor, shared, ended: Mutex::new(ended) })
    }

    /// The device's own, for the configured size. They are there by the time that it is first `Observing`.
    pub fn intrinsics(&self) -> Option<Intrinsics> {
        *self.shared.intrinsics.lock().expect("no holder of this lock panics")
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        let _ = self.ended.get_mut().expect("it is never locked").recv_timeout(EXIT_TIMEOUT);
    }
}

struct Supervisor {
    config: Config,
    clock: Clock,
    frames: FrameInput,
    monitor: Monitor,
    shared: Arc<Shared>,
    /// Since the camera last delivered for a whole `RATE_WINDOW`.
    stalls: u32,
}

/// What is known of one connection.
struct Connection {
    stamper: Stamper,
    /// Those that last as long as the connection.
    warnings: Vec<String>,
    rate_warning: Option<String>,
    counted_since: Option<Time>,
    counted: u32,
}

impl Supervisor {
    fn run(mut self, library: &Arc<dyn Library>) {
        let (mut unfinished, mut was_reset): (Vec<JoinHandle<()>>, _) = (Vec::new(), false);
        while !self.stopped() {
            unfinished.retain(|thread| !thread.is_finished());
            if unfinished.len() >= MAX_HUNG {
                self.offline("librealsense hangs; replug the camera, and restart rgbs if it stays offline".into());
            } else {
                let due = self.stalls >= STALLS_BEFORE_RESET;
                let reset = due && !was_reset;
                was_reset = due;
                match Worker::start(library.clone(), self.config.clone(), self.clock.clone(), reset) {
                    Ok(Worker { events, images, thread }) => {
                        let cause = self.follow(&events, images);
                        self.offline(cause);
                        self.pause(CLOSE_TIMEOUT, || thread.is_finished());
                        unfinished.push(thread);
                    }
                    Err(error) => self.offline(Error::from(error).to_string()),
                }
            }
            self.pause(RETRY, || false);
        }
        for _ in 0..EXIT_TIMEOUT.div_duration_f32(NAP) as u32 {
            if !unfinished.iter().all(JoinHandle::is_finished) {
                thread::sleep(NAP);
            }
        }
    }

    /// Publishes one worker's frames. Returns why they ended.
    fn follow(&mut self, events: &Receiver<Event>, images: mpsc::Sender<Image>) -> String {
        let stamper = Stamper::new(self.config.period());
        let mut connection =
            Connection { stamper, warnings: Vec::new(), rate_warning: None, counted_since: None, counted: 0 };
        let (mut since, mut patience) = (self.clock.now(), OPEN_TIMEOUT);
        while !self.stopped() {
            match events.recv_timeout(NAP) {
                Ok(Event::Opened(offer, opened)) => {
                    *self.shared.intrinsics.lock().expect("no holder of this lock panics") = Some(opened.intrinsics);
                    connection.warnings = offer.usb_warning().into_iter().chain(opened.warnings).collect();
                    self.monitor.update(|report| report.identity = offer.to_string());
                    (since, patience) = (self.clock.now(), FIRST_FRAME_TIMEOUT);
                    let _ = images.send(Image::default());
                }
                Ok(Event::Frame(arrival, timing, mut image)) => {
                    if self.publish(&mut connection, arrival, timing, &mut image) {
                        (since, patience) = (arrival, FRAME_TIMEOUT.max(3 * self.config.period()));
                    }
                    let _ = images.send(image);
                }
                Ok(Event::Failed(cause)) => return cause,
                Err(RecvTimeoutError::Disconnected) => return "librealsense's wrapper panicked; reconnecting".into(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if self.clock.now() - since > patience {
                self.stalls += 1;
                let remedy = if self.stalls > STALLS_BEFORE_RESET {
                    "a reset did not help, so replug it"
                } else {
                    "reconnecting"
                };
                return format!("camera {} sent no new frame for {patience:.0?}; {remedy}", self.config.serial);
            }
        }
        "capture has ended".into()
    }

    /// Whether the frame was new and whole. If so, `image` is left with an older frame's buffer.
    fn publish(&mut self, connection: &mut Connection, arrival: Time, timing: Timing, image: &mut Image) -> bool {
        let Config { width, height, rate_hz, .. } = self.config;
        let whole = (image.width, image.height, image.rgb.len()) == (width, height, width * height * 3);
        let Some(time) = whole.then(|| connection.stamper.stamp(arrival, timing)).flatten() else {
            self.monitor.update(|report| report.bad_frames += 1);
            return false;
        };
        let slot = self.frames.input_buffer_mut().get_or_insert_with(Stamped::default);
        slot.time = time;
        std::mem::swap(&mut slot.value, image);
        self.frames.publish();

        let span = arrival - *connection.counted_since.get_or_insert(arrival);
        if span >= RATE_WINDOW {
            let rate = f64::from(connection.counted) / span.as_secs_f64();
            connection.rate_warning = (rate < MIN_RATE_FRACTION * f64::from(rate_hz)).then(|| {
                format!("it delivers {rate:.0} frames a second, expected {rate_hz}; give it its own USB 3 controller")
            });
            (connection.counted_since, connection.counted, self.stalls) = (Some(arrival), 0, 0);
        }
        connection.counted += 1;
        self.monitor.update(|report| {
            report.good_frames += 1;
            report.fault = None;
            report.warnings.clone_from(&connection.warnings);
            report.warnings.extend(connection.rate_warning.clone());
            report.warnings.extend(connection.stamper.warning().map(String::from));
        });
        self.monitor.set_phase(Phase::Observing);
        true
    }

    fn offline(&self, cause: String) {
        self.monitor.update(|report| report.fault = Some(cause));
        self.monitor.set_phase(Phase::Offline);
    }

    fn pause(&self, span: Duration, done: impl Fn() -> bool) {
        let end = self.clock.now() + span;
        while !self.stopped() && !done() && self.clock.now() < end {
            thread::sleep(NAP);
        }
    }

    fn stopped(&self) -> bool {
        self.shared.stop.load(Relaxed)
    }
}

#[cfg(test)]
mod tests;
