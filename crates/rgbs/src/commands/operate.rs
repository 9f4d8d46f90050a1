//! The commands that operate a running daemon.

use std::time::Duration;

use miette::Result;
use rgbs::daemon::protocol::{Request, StatusReport, call};
use rgbs_pipeline::State;
use serde_json::json;

use crate::output;

const WATCH_PERIOD: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the state, the task and each device's health
    Status {
        /// Keep showing it
        #[arg(long)]
        watch: bool,
    },
    /// Get the arm and hand ready to move; nothing moves yet
    Enable,
    /// Move slowly to the task's start pose, then zero touch
    Home,
    /// Move one joint a little, slowly
    Jog {
        /// joint1 to joint6, or a motor of the hand, 0 to 15
        joint: String,
        /// In radians: up to 0.1 either way for the arm, and 0.3 for the hand
        #[arg(allow_negative_numbers = true)]
        by: f64,
    },
    /// Run the task's policy
    Start {
        /// A fraction of the policy's own pace
        #[arg(long, value_name = "0..1")]
        speed: Option<f64>,
        /// Run the policy, and send the robot nothing
        #[arg(long)]
        shadow: bool,
        /// Fix the policy's noise
        #[arg(long, value_name = "S")]
        seed: Option<u64>,
    },
    /// Brake and hold; the hand keeps its grip
    Stop,
    /// Lift a fault; nothing moves
    Clear,
    /// End any run and open the fingers slowly
    Release,
    /// Say what first caused the latest pause or fault, and what to do
    Why,
}

pub fn run(command: &Command, json: bool) -> Result<()> {
    let request = match *command {
        Command::Status { watch } => return status(watch, json),
        Command::Why => return why(json),
        Command::Enable => Request::Enable,
        Command::Home => Request::Home,
        Command::Jog { by, .. } if !by.is_finite() => miette::bail!("the step is {by}, expected a number of radians"),
        Command::Jog { ref joint, by } => Request::Jog { joint: joint.clone(), by },
        Command::Start { speed: Some(speed), .. } if speed.is_nan() => miette::bail!("--speed is not a number"),
        Command::Start { speed, shadow, seed } => {
            Request::Start { speed: speed.map(|speed| speed.clamp(f64::MIN, f64::MAX)), shadow, seed }
        }
        Command::Stop => Request::Stop,
        Command::Clear => Request::Clear,
        Command::Release => Request::Release,
    };
    let report: StatusReport = call(&request)?;
    // On a new rig, they say that nothing keeps the hand off the table.
    if matches!(command, Command::Enable | Command::Jog { .. }) && !json {
        eprint!("{}", problems(&report));
    }
    output::print(json, &report, &headline(&report));
    Ok(())
}

fn status(watch: bool, json: bool) -> Result<()> {
    loop {
        let report: StatusReport = call(&Request::Status)?;
        let clear_screen =
            if watch && std::io::IsTerminal::is_terminal(&std::io::stdout()) { "\x1b[H\x1b[2J" } else { "" };
        if !(output::try_print(json, &report, &format!("{clear_screen}{}", page(&report))) && watch) {
            return Ok(());
        }
        std::thread::sleep(WATCH_PERIOD);
    }
}

fn why(json: bool) -> Result<()> {
    let report: StatusReport = call(&Request::Status)?;
    let mut text = headline(&report) + "\n";
    match &report.cause {
        Some(cause) => {
            text += &format!("cause:    {}, {:.1} s ago\n", cause.what, cause.seconds_ago);
            text += &cause.evidence.as_ref().map_or(String::new(), |evidence| format!("evidence: {evidence}\n"));
            text += &format!("remedy:   {}", cause.remedy);
            text += if report.state == State::Faulted { " Then run `rgbs clear`.\n" } else { "\n" };
            text += &report.fault_recording.as_ref().map_or(String::new(), |saved| format!("record:   {saved}\n"));
        }
        None => text += "nothing has paused or faulted since the last start or clear\n",
    }
    output::print(
        json,
        &json!({ "state": report.state, "cause": report.cause, "fault_recording": report.fault_recording, "warnings": report.warnings }),
        &(text + &problems(&report)),
    );
    Ok(())
}

fn headline(report: &StatusReport) -> String {
    let task = report.task.as_ref().map_or("no task".into(), |task| format!("task {}", task.escape_debug()));
    let marks = [
        (report.shadow, ", in shadow"),
        (report.armed, ", teleoperation armed"),
        (report.holding, ", holding something"),
    ];
    format!(
        "{}, {task}{}",
        report.state,
        marks.iter().filter(|(is_on, _)| *is_on).map(|(_, mark)| *mark).collect::<String>()
    )
}

fn problems(report: &StatusReport) -> String {
    let faults = report.device_faults().map(|fault| fault + "\n");
    faults.chain(report.warnings.iter().map(|warning| format!("warning: {warning}\n"))).collect()
}

fn page(report: &StatusReport) -> String {
    let mut text = headline(report) + "\n";
    text += &report
        .cause
        .as_ref()
        .map_or(String::new(), |cause| format!("{}, {:.1} s ago\n", cause.what, cause.seconds_ago));
    text += &problems(report);
    text += &report.view.as_ref().map_or(String::new(), |url| format!("live page: {url}\n"));
    text += "\ndevice             phase       age ms   rate Hz   bad frames\n";
    for device in &report.devices {
        let (phase, age) =
            (format!("{:?}", device.phase).to_lowercase(), device.age_ms.map_or("-".into(), |age| format!("{age:.0}")));
        text += &format!(
            "{:<18} {phase:<10} {age:>7} {:>9.0} {:>12}\n",
            device.name, device.rate_hz, device.report.bad_frames
        );
    }
    text + "\n" + &output::stages(&report.stages)
}
