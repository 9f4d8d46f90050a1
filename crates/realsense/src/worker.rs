//! The thread that calls librealsense. Any of its calls can hang or panic, so it holds nothing that others wait for.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_camera::Intrinsics;
use rgbs_core::{Clock, Image, Time};

use crate::stamp::Timing;
use crate::{Config, Offer};

/// Polling, because librealsense's wait restarts a silent camera inside the call, for up to 15 s.
const POLL: Duration = Duration::from_millis(2);

/// Errors are sentences for the report.
pub trait Library: Send + Sync {
    fn offers(&self) -> Result<Vec<Offer>, String>;
    fn open(&self, config: &Config) -> Result<(Opened, Box<dyn Stream>), String>;
    /// As if it were unplugged and plugged in.
    fn reset(&self, serial: &str);
}

pub trait Stream {
    /// Fills `image` if a frame has come.
    fn poll(&mut self, image: &mut Image) -> Result<Option<Timing>, String>;
}

pub struct Opened {
    pub intrinsics: Intrinsics,
    /// Settings that did not take.
    pub warnings: Vec<String>,
}

pub enum Event {
    Opened(Offer, Opened),
    Frame(Time, Timing, Image),
    Failed(String),
}

pub struct Worker {
    pub events: Receiver<Event>,
    /// The worker reads a frame only into an image that it is lent, so no backlog forms. It ends when this is dropped.
    pub images: Sender<Image>,
    pub thread: JoinHandle<()>,
}

impl Worker {
    pub fn start(library: Arc<dyn Library>, config: Config, clock: Clock, reset: bool) -> std::io::Result<Self> {
        let ((report, events), (images, lent)) = (mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new().name("realsense".into()).spawn(move || {
            if reset {
                library.reset(&config.serial);
            }
            if let Err(cause) = work(&*library, &config, &clock, &report, &lent) {
                let _ = report.send(Event::Failed(cause));
            }
        })?;
        Ok(Self { events, images, thread })
    }
}

fn work(
    library: &dyn Library,
    config: &Config,
    clock: &Clock,
    report: &Sender<Event>,
    lent: &Receiver<Image>,
) -> Result<(), String> {
    let offer = crate::offer::choose(config, &library.offers()?)?.clone();
    let (opened, mut stream) = library.open(config)?;
    let _ = report.send(Event::Opened(offer, opened));
    while let Ok(mut image) = lent.recv() {
        let timing = loop {
            match stream.poll(&mut image)? {
                Some(timing) => break timing,
                None if lent.try_recv() == Err(TryRecvError::Disconnected) => return Ok(()),
                None => thread::sleep(POLL),
            }
        };
        let _ = report.send(Event::Frame(clock.now(), timing, image));
    }
    Ok(())
}
