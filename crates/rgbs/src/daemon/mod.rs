//! The service: connects to the rig, answers the control socket, and keeps systemd informed.

pub mod calibration;
mod chronicle;
mod life;
mod memory;
mod motion;
mod orders;
pub mod protocol;
pub mod recorder;
mod report;
mod service;
mod switching;
pub mod tasks;
pub mod teleop;
pub mod trials;
mod viewing;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, bail};
use rgbs_core::Clock;
use rgbs_pipeline::{Order, Pipeline};
use rustix::mm::{MlockAllFlags, mlockall};
use sd_notify::{NotifyState, notify};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::config::{Rig, from_disk};
use crate::devices::{self, Drivers};
use crate::socket::Server;
use memory::Memory;
pub use memory::state_folder;
use service::Service;

const POLL: Duration = Duration::from_millis(20);
const WATCH: Duration = Duration::from_millis(250);
/// Together under the two seconds that an exit may take.
const BRAKING_LIMIT: Duration = Duration::from_millis(900);
const PARTING_LIMIT: Duration = Duration::from_millis(600);

/// Runs until SIGTERM or SIGINT. It comes up observing: nothing moves until it is told to.
pub fn run(rig_path: &Path, without_real_time: bool) -> Result<()> {
    let signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).into_diagnostic()?;
    // Nobody outside the group may get in between the socket's creation and its permissions.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o027));
    let rig = Rig::load(from_disk, rig_path)?;
    let real_time = !without_real_time && rgbs_pipeline::has_real_time_priority();
    let slack = devices::slack(&rig, real_time);
    let (mut drivers, mut devices) = Drivers::new(&rig, slack)?;
    let mut notices = Vec::from_iter(priority_notice(&rig, real_time, without_real_time, slack)?);
    notices.extend(rig.uncalibrated().iter().map(ToString::to_string));
    let memory = Memory::open(&rig)?;
    let interrupted = memory.was_interrupted().then(|| memory.restore_baselines(&mut drivers.boards));

    let clock = Clock::start();
    let connected = drivers.spawn(&rig, &mut devices, &clock)?;
    let (pipeline, operator) = Pipeline::new(devices, &rig.robot(slack));
    let threads = pipeline.spawn(&clock);
    // Before any policy is loaded, so that the control path is pinned and the tensors are not.
    if let Err(error) = mlockall(MlockAllFlags::CURRENT | MlockAllFlags::ONFAULT) {
        notices.extend(
            (!rig.emulated)
                .then(|| format!("memory is not locked ({error}); raise the limit, as the systemd unit does")),
        );
    }
    let (log, entries) = chronicle::channel();
    let service = Arc::new(Service::new(rig, (operator, clock), connected.senses, memory, real_time, notices, log));
    service::lock(&service.books).interrupted = interrupted;
    viewing::start(&service);
    let (ending, ended) = mpsc::channel();
    spawn_with(&service, move |service| chronicle::keep(service, &entries));
    spawn_with(&service, move |service| answer_signals(signals, service, &ending));
    repeat(&service, recorder::WATCH, Service::keep_recording);
    repeat(&service, teleop::WATCH, Service::watch_teleop);
    repeat(&service, calibration::WATCH, Service::watch_calibration);
    repeat(&service, trials::WATCH, Service::watch_trials);
    let serving = service.clone();
    let server = Server::start(&protocol::socket_path(), move |request, process| serving.handle(request, process))?;
    // Meanwhile `release` must work: after a crash the hand may hold something.
    spawn_with(&service, |service| {
        service.load_first_task();
        let _ = notify(&[NotifyState::Ready]);
    });

    let has_failed = || threads.has_failed() || connected.threads.iter().any(thread::JoinHandle::is_finished);
    let restarts = || service.calibrating.restarts.load(SeqCst);
    feed_watchdog(&service, || has_failed() || restarts(), &ended);
    let failed = has_failed();
    service.send(Order::Shutdown);

    let _ = if restarts() { notify_reloading() } else { notify(&[NotifyState::Stopping]) };
    let status = service.wait_for(BRAKING_LIMIT, |status| !status.busy);
    drop((server, threads));
    let parting = Instant::now();
    service.close(&status);
    while parting.elapsed() < PARTING_LIMIT && !connected.threads.iter().all(thread::JoinHandle::is_finished) {
        thread::sleep(POLL);
    }
    if failed {
        bail!("a thread of the control path panicked; the arm has stopped and the hand keeps its grip");
    }
    if restarts() {
        // The process keeps its id, so systemd and a shell go on seeing the same service.
        let (_, mut words) = (notify(&[NotifyState::Watchdog]), std::env::args_os());
        let error = std::process::Command::new(words.next().unwrap_or_default()).args(words).exec();
        bail!("cannot start again on the new calibration: {error}");
    }
    Ok(())
}

/// systemd then waits to hear that the daemon is ready.
fn notify_reloading() -> std::io::Result<()> {
    NotifyState::monotonic_usec_now().and_then(|now| notify(&[NotifyState::Reloading, now]))
}

fn priority_notice(rig: &Rig, real_time: bool, allowed: bool, slack: u32) -> Result<Option<String>> {
    Ok(match (real_time, rig.emulated, allowed) {
        (true, ..) => None,
        (false, true, _) => {
            Some(format!("no real-time priority, so this emulated rig's deadlines are {slack} times as long"))
        }
        (false, false, true) => Some("no real-time priority: a busy machine will make the robot pause".into()),
        (false, false, false) => bail!(
            "this process may not use real-time priority, which a real rig needs; run it from the systemd unit, \
             raise `ulimit -r` to 49, or accept pauses with --without-real-time"
        ),
    })
}

fn spawn_with(service: &Arc<Service>, work: impl FnOnce(&Arc<Service>) + Send + 'static) {
    let service = service.clone();
    thread::spawn(move || work(&service));
}

/// On a thread of its own, since one chore may wait for seconds while another must stop the robot.
fn repeat(service: &Arc<Service>, pause: Duration, chore: fn(&Service)) {
    spawn_with(service, move |service| {
        loop {
            thread::sleep(pause);
            chore(service);
        }
    });
}

fn answer_signals(mut signals: Signals, service: &Arc<Service>, ending: &mpsc::Sender<()>) {
    let mut is_ending = false;
    for signal in &mut signals {
        if signal == SIGHUP {
            let _ = notify_reloading();
            spawn_with(service, |service| {
                service.started.wait();
                service.reload();
                let _ = notify(&[NotifyState::Ready]);
            });
        } else if std::mem::replace(&mut is_ending, true) {
            std::process::exit(128 + signal);
        } else {
            service.send(Order::Shutdown);
            service.calibrating.restarts.store(false, SeqCst);
            let _ = ending.send(());
        }
    }
}

/// systemd hears from us only while ticks advance, so a stuck control thread gets the process killed.
fn feed_watchdog(service: &Service, is_over: impl Fn() -> bool, ended: &mpsc::Receiver<()>) {
    let period = sd_notify::watchdog_enabled().map_or(WATCH, |limit| WATCH.min(limit / 4));
    let mut ticks = 0;
    while ended.recv_timeout(period) == Err(mpsc::RecvTimeoutError::Timeout) && !is_over() {
        let now = service.status().counts.ticks;
        if std::mem::replace(&mut ticks, now) != now {
            let _ = notify(&[NotifyState::Watchdog]);
        }
    }
}
