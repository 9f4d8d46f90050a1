//! `rgbs doctor`: whether this machine and rig are fit to run, and what to do where they are not.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{Result, bail};
use rgbs::config::{Rig, Wiring, from_disk};
use rgbs::daemon::protocol::{Request, StatusReport, TaskFit, call, socket_path};
use rgbs::daemon::state_folder;
use rgbs::socket::describe;
use rgbs_core::device::Phase;
use rgbs_pipeline::State;
use rustix::fs::{Access, access, statvfs};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use serde_json::json;

/// About an hour of recording with two 224x224 cameras.
const ENOUGH_DISK_BYTES: u64 = 16_000_000_000;
const LEAST_DISK_BYTES: u64 = 1_000_000_000;
/// What the daemon has mapped before it loads a policy, with room to spare.
const LOCKED_BYTES: u64 = 2 << 30;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "FILE")]
    rig: PathBuf,
    /// Time this task's policy, in place of the active task's
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    verdict: Verdict,
    /// What was found, and the fix unless all is well.
    detail: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    /// `severity` is the verdict on an error.
    fn add(&mut self, name: &str, severity: Verdict, outcome: Result<String, String>) {
        let (verdict, detail) = outcome.map_or_else(|problem| (severity, problem), |found| (Verdict::Ok, found));
        self.0.push(Check { name: name.into(), verdict, detail });
    }
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let (rig, mut checks) = (Rig::load(from_disk, &args.rig)?, Checks::default());
    // A running daemon has the devices, and its own rights: it is asked instead.
    let daemon: Option<StatusReport> = call(&Request::Status).ok();
    checks.add("socket", Verdict::Failed, socket(daemon.as_ref(), &rig));
    let daemon = daemon.filter(|daemon| daemon.rig == rig.real_path());
    let real_time = daemon.as_ref().map_or_else(rgbs_pipeline::has_real_time_priority, |daemon| daemon.real_time);
    checks.add(
        "real-time priority",
        if rig.emulated { Verdict::Warning } else { Verdict::Failed },
        priority(real_time),
    );
    match (&daemon, rig.wiring()) {
        (Some(daemon), _) => ask_daemon(daemon, &mut checks),
        (None, Ok(wiring)) => {
            checks.add("locked memory", Verdict::Warning, locked_memory());
            devices(&rig, wiring, &mut checks);
        }
        (None, Err(error)) => {
            checks.add("devices", Verdict::Failed, Err(describe(&error) + "; `rgbs devices` finds them"))
        }
    }
    calibration(&rig, &mut checks);
    // Under systemd the daemon has a folder that this process is not told of.
    disk(&daemon.as_ref().map_or(state_folder(&rig), |daemon| daemon.state_folder.clone().into()), &mut checks);
    let task = args.task.clone().or(daemon.as_ref().map_or(rig.task.clone(), |daemon| daemon.task.clone()));
    match task {
        _ if daemon.as_ref().is_some_and(|daemon| matches!(daemon.state, State::Running | State::Paused)) => checks
            .add("policy speed", Verdict::Warning, Err("it is not timed during a run; run `rgbs stop` first".into())),
        Some(name) => checks.add("policy speed", Verdict::Failed, speed(&rig, name, daemon.is_some(), real_time)),
        None => checks.add("policy speed", Verdict::Warning, Err("no task is chosen; name one with `--task`".into())),
    }

    let line = |Check { name, verdict, detail }: &Check| {
        let mark = ["ok", "warning", "FAILED"][*verdict as usize];
        format!("{mark:<8} {name}: {detail}").replace(char::is_control, " ") + "\n"
    };
    let failures = checks.0.iter().filter(|check| check.verdict == Verdict::Failed).count();
    crate::output::print(
        json,
        &json!({ "failures": failures, "checks": checks.0 }),
        &checks.0.iter().map(line).collect::<String>(),
    );
    if failures > 0 {
        bail!("{failures} of {} checks failed", checks.0.len());
    }
    Ok(())
}

fn socket(daemon: Option<&StatusReport>, rig: &Rig) -> Result<String, String> {
    let path = socket_path();
    match (daemon, access(&path, Access::WRITE_OK)) {
        (Some(daemon), _) if daemon.rig != rig.real_path() => {
            Err(format!("the daemon there runs {}; name that rig, or set RGBS_SOCKET to this one's", daemon.rig))
        }
        (Some(daemon), _) => Ok(format!("the daemon is {}", daemon.state)),
        (None, Err(rustix::io::Errno::ACCESS)) => {
            Err(format!("this user may not use {}; run `sudo usermod -aG rgbs $USER` and log in again", path.display()))
        }
        (None, _) => Ok(format!("no daemon answers at {}, so the checks are made as this user", path.display())),
    }
}

fn priority(real_time: bool) -> Result<String, String> {
    let fix = "not available, so a busy machine makes the robot pause; run the daemon from the systemd unit, or put \
               `@rgbs - rtprio 49` in /etc/security/limits.d/rgbs.conf and log in again";
    if real_time { Ok("available".into()) } else { Err(fix.into()) }
}

fn locked_memory() -> Result<String, String> {
    match getrlimit(Resource::Memlock).current {
        Some(bytes) if bytes < LOCKED_BYTES => Err(format!(
            "the limit is {} MiB, so the control path may be swapped out; run the daemon from the systemd unit, or put \
             `@rgbs - memlock unlimited` in /etc/security/limits.d/rgbs.conf and log in again",
            bytes >> 20
        )),
        _ => Ok("the limit is high enough".into()),
    }
}

fn ask_daemon(daemon: &StatusReport, checks: &mut Checks) {
    for device in &daemon.devices {
        let outcome = match device.phase {
            Phase::Offline | Phase::Faulted => {
                Err(device.report.fault.clone().unwrap_or("it sends no data yet".into()))
            }
            _ => Ok(format!("{}, at {:.0} Hz", device.report.identity, device.rate_hz)),
        };
        checks.add(&device.name, Verdict::Failed, outcome);
    }
    // USB speed, the latency timer and locked memory are among these.
    daemon.warnings.iter().for_each(|warning| checks.add("daemon", Verdict::Warning, Err(warning.clone())));
}

fn devices(rig: &Rig, Wiring { arm, hand, boards }: &Wiring, checks: &mut Checks) {
    // It is sent nothing.
    let address = (arm.host, arm.port).into();
    let fix = "switch the control box on, and give this machine's wired port an address on the same subnet";
    let answer = TcpStream::connect_timeout(&address, Duration::from_secs(1));
    checks.add(
        "arm",
        Verdict::Failed,
        answer.map(|_| format!("{address} answers")).map_err(|error| format!("{address}: {error}; {fix}")),
    );

    let boards = (1..).zip(boards).map(|(number, board)| (format!("tactile board {number}"), &board.port));
    for (name, port) in [("hand".into(), &hand.port)].into_iter().chain(boards) {
        checks.add(&name, Verdict::Failed, permission(port));
        if let Some(outcome) = rgbs_serial::check_latency_timer(port) {
            checks.add(&format!("{name}'s latency timer"), Verdict::Failed, outcome.map(|ms| format!("{ms} ms")));
        }
    }
    if rig.emulated {
        let served = std::os::unix::net::UnixStream::connect(rig.simulator_socket());
        let outcome =
            served.map(|_| "simulated".into()).map_err(|error| format!("no simulator: {error}; start `rgbs sim`"));
        return checks.add("cameras", Verdict::Failed, outcome);
    }
    let offers = rgbs_realsense::connected().map_err(|error| error.to_string());
    for camera in &rig.cameras {
        let offer =
            offers.as_deref().map_err(String::clone).and_then(|offers| rgbs_realsense::choose(&camera.capture, offers));
        let outcome = offer.and_then(|offer| offer.usb_warning().map_or(Ok(offer.to_string()), Err));
        checks.add(&format!("camera {}", camera.calibration.name), Verdict::Failed, outcome);
    }
}

/// Without opening it, which would restart some boards.
fn permission(port: &Path) -> Result<String, String> {
    let name = port.display();
    match access(port, Access::READ_OK | Access::WRITE_OK) {
        Ok(()) => Ok(format!("{name} may be read and written")),
        Err(rustix::io::Errno::ACCESS) => Err(format!(
            "this user may not open {name}; install 70-rgbs.rules and replug, run `sudo usermod -aG rgbs $USER`, and log in again"
        )),
        Err(error) => Err(format!("{name}: {error}; plug it in, or correct `port` with what `rgbs devices` prints")),
    }
}

fn calibration(rig: &Rig, checks: &mut Checks) {
    let gaps = rig.uncalibrated();
    // The daemon warns of them too.
    checks.0.retain(|check| gaps.iter().all(|gap| gap.to_string() != check.detail));
    for gap in &gaps {
        checks.add("calibration", gap.blocks.map_or(Verdict::Warning, |_| Verdict::Failed), Err(gap.to_string()));
    }
    if gaps.is_empty() {
        checks.add(
            "calibration",
            Verdict::Ok,
            Ok("nothing is missing; `rgbs calibrate verify` checks the cameras".into()),
        );
    }
}

fn disk(folder: &Path, checks: &mut Checks) {
    let free =
        folder.ancestors().find_map(|folder| statvfs(folder).ok()).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
    let found = format!("{:.1} GB free at {}", free as f64 / 1e9, folder.display());
    let outcome = if free >= ENOUGH_DISK_BYTES {
        Ok(found)
    } else {
        Err(found + "; make room, as an hour's recording takes about 16 GB")
    };
    checks.add("disk", if free < LEAST_DISK_BYTES { Verdict::Failed } else { Verdict::Warning }, outcome);
}

fn speed(rig: &Rig, name: String, by_daemon: bool, real_time: bool) -> Result<String, String> {
    let fit: Result<TaskFit> = if by_daemon {
        call(&Request::TaskCheck { name })
    } else {
        rgbs::daemon::tasks::prepare(rig, &name, real_time).map(|prepared| prepared.fit)
    };
    fit.map(|fit| super::task::sentence(&fit, "fits").replace('\n', "; ")).map_err(|error| describe(&error))
}
