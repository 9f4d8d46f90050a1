//! The supervisor, against a library that misbehaves as librealsense does in the field.

use std::sync::atomic::AtomicU32;
use std::time::Instant;

use rgbs_core::device::{FrameOutput, frames};

use super::*;
use crate::worker::{Opened, Stream};
use crate::{Mode, Offer};

const LENS: Intrinsics = Intrinsics { width: 4, height: 2, fx: 5.0, fy: 5.0, cx: 2.0, cy: 1.0, distortion: None };

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Healthy,
    Unplugged,
    Frozen,
    Slow,
    Hung,
    Panicking,
}

#[derive(Clone, Default)]
struct Fake {
    mood: Arc<Mutex<Mood>>,
    resets: Arc<AtomicU32>,
    open_streams: Arc<()>,
    number: u64,
}

impl Fake {
    fn mood(&self) -> Mood {
        *self.mood.lock().unwrap()
    }

    fn set(&self, mood: Mood) {
        *self.mood.lock().unwrap() = mood;
    }

    fn start(&self, config: &Config) -> (Capture, FrameOutput) {
        let (input, output) = frames();
        (Capture::start(Arc::new(self.clone()), config, Clock::start(), input).unwrap(), output)
    }
}

impl Library for Fake {
    fn offers(&self) -> Result<Vec<Offer>, String> {
        let modes = [15, 30].map(|rate_hz| Mode { width: 4, height: 2, rate_hz }).into();
        let offer = Offer { name: "D435".into(), serial: "123".into(), firmware: "5".into(), usb: "2.1".into(), modes };
        Ok((self.mood() != Mood::Unplugged).then_some(offer).into_iter().collect())
    }

    fn open(&self, _: &Config) -> Result<(Opened, Box<dyn Stream>), String> {
        Ok((Opened { intrinsics: LENS, warnings: Vec::new() }, Box::new(self.clone())))
    }

    fn reset(&self, _: &str) {
        self.resets.fetch_add(1, Relaxed);
    }
}

impl Stream for Fake {
    fn poll(&mut self, image: &mut Image) -> Result<Option<Timing>, String> {
        thread::sleep(Duration::from_millis(if self.mood() == Mood::Slow { 100 } else { 10 }));
        match self.mood() {
            Mood::Healthy | Mood::Slow => self.number += 1,
            Mood::Frozen => {}
            Mood::Unplugged => return Ok(None),
            Mood::Panicking => panic!("an unknown enum value"),
            Mood::Hung => loop {
                thread::park();
            },
        }
        *image = Image { width: 4, height: 2, rgb: vec![7; 24] };
        Ok(Some(Timing { number: self.number, ..Timing::default() }))
    }
}

fn config() -> Config {
    Config::new("123", 4, 2, 30)
}

#[track_caller]
fn eventually(capture: &Capture, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "{:?}", capture.monitor.report());
        thread::sleep(NAP);
    }
}

#[track_caller]
fn observing(capture: &Capture) {
    eventually(capture, || capture.monitor.phase() == Phase::Observing);
}

#[track_caller]
fn offline_because(capture: &Capture, cause: &str) {
    let named = || capture.monitor.report().fault.is_some_and(|fault| fault.contains(cause));
    eventually(capture, || named() && capture.monitor.phase() == Phase::Offline);
}

#[test]
fn a_healthy_camera_gives_frames_and_intrinsics_and_is_closed_at_the_end() {
    let fake = Fake::default();
    let (capture, mut output) = fake.start(&config());
    observing(&capture);
    assert_eq!(output.read().as_ref().unwrap().value.rgb, [7; 24]);
    assert_eq!(capture.intrinsics(), Some(LENS));
    let report = capture.monitor.report();
    assert_eq!(report.identity, "D435 123, firmware 5, USB 2.1");
    assert!(report.warnings[0].contains("USB 3 cable"));
    capture.shared.stop.store(true, Relaxed);
    eventually(&capture, || Arc::strong_count(&fake.open_streams) == 1);
}

#[test]
fn a_wrong_serial_or_mode_is_named_with_what_is_on_offer() {
    let (capture, _) = Fake::default().start(&Config { serial: "999".into(), ..config() });
    offline_because(&capture, "no camera has the serial 999; connected: 123 (D435)");
    let (capture, _) = Fake::default().start(&Config { rate_hz: 60, ..config() });
    offline_because(&capture, "no colour mode 4x2 at 60 Hz; it offers 4x2 at 15/30 Hz; it is on USB 2.1");
}

fn recovers_from(mood: Mood, cause: &str) {
    let fake = Fake::default();
    let (capture, mut output) = fake.start(&config());
    observing(&capture);
    fake.set(mood);
    offline_because(&capture, cause);
    let before = output.read().as_ref().unwrap().time;
    fake.set(Mood::Healthy);
    observing(&capture);
    assert!(output.read().as_ref().unwrap().time > before);
}

#[test]
fn an_unplugged_camera_reconnects() {
    recovers_from(Mood::Unplugged, "connected: none");
}

#[test]
fn a_hung_call_is_left_behind() {
    recovers_from(Mood::Hung, "sent no new frame for 1s");
}

#[test]
fn a_panic_in_the_wrapper_is_survived() {
    recovers_from(Mood::Panicking, "panicked");
}

#[test]
fn a_frozen_camera_is_reopened_then_reset_once_then_left_to_the_operator() {
    let fake = Fake::default();
    fake.set(Mood::Frozen);
    let (capture, _) = fake.start(&config());
    offline_because(&capture, "replug");
    assert_eq!(fake.resets.load(Relaxed), 1);
    assert!(capture.monitor.report().bad_frames > 0);
}

#[test]
fn a_low_rate_is_reported() {
    let fake = Fake::default();
    fake.set(Mood::Slow);
    let (capture, _) = fake.start(&config());
    eventually(&capture, || capture.monitor.report().warnings.iter().any(|warning| warning.contains("expected 30")));
}

#[test]
fn dropping_does_not_wait_for_a_hung_call() {
    let fake = Fake::default();
    fake.set(Mood::Hung);
    let (capture, _) = fake.start(&config());
    eventually(&capture, || capture.intrinsics().is_some());
    thread::sleep(5 * NAP);
    drop(capture);
    assert!(Arc::strong_count(&fake.open_streams) > 1, "the worker still hangs");
}

#[test]
fn bad_settings_are_named() {
    let bad = [
        (Config { serial: String::new(), ..config() }, "`serial`"),
        (Config { width: 8193, ..config() }, "`width` is 8193, expected 1 to 8192"),
        (Config { rate_hz: 301, ..config() }, "`rate_hz` is 301, expected 1 to 300"),
        (Config { rate_hz: 0, ..config() }, "`rate_hz` is 0"),
        (Config { exposure: Some(156.0), ..config() }, "`exposure` is 156.0, expected seconds"),
        (Config { exposure: Some(f64::NAN), ..config() }, "`exposure`"),
        (Config { gain: Some(64), ..config() }, "together with `exposure`"),
        (Config { mains_hz: Some(55), ..config() }, "50 or 60"),
    ];
    for (config, named) in bad {
        assert!(config.check().unwrap_err().to_string().contains(named), "{named}");
    }
    Config { exposure: Some(0.01), gain: Some(64), white_balance: Some(4600), ..config() }.check().unwrap();
}

#[cfg(not(feature = "realsense"))]
#[test]
fn a_build_without_the_feature_says_how_to_get_it() {
    let error = crate::spawn(&config(), Clock::start(), frames().0).err().unwrap();
    assert!(error.to_string().contains("--features realsense"));
}
