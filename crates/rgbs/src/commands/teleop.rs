//! `rgbs teleop`

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use miette::{IntoDiagnostic, Result};
use rgbs::daemon::protocol::{Request, StatusReport, call};
use rgbs::daemon::teleop::{Arming, Button, TeleopReport};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::output;

const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    /// Give the robot back to the policy that the operator has taken it from, and end
    #[arg(long)]
    hand_back: bool,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    if args.hand_back {
        let report: StatusReport = call(&Request::TeleopHandBack)?;
        output::print(json, &report, "the policy has the robot again");
        return Ok(());
    }
    let is_ending = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, is_ending.clone()).into_diagnostic()?;
    }
    let arming = Arming::begin()?;
    output::print(json, &arming.invitation, &(arming.instructions() + "Ctrl-C ends it."));

    let mut shown: Option<TeleopReport> = None;
    let mut homing = None;
    let mut text = None;
    while !is_ending.load(Relaxed) {
        let report = arming.poll(text.take().as_deref())?;
        if report.pressed.contains(&Button::Home) && homing.is_none() {
            // On a thread of its own, so that Ctrl-C is heard on the way.
            homing = Some(std::thread::spawn(|| call::<StatusReport>(&Request::Home)));
            text = Some("Going home".into());
        }
        if let Some(Ok(outcome)) = homing.take_if(|thread| thread.is_finished()).map(|thread| thread.join()) {
            let refusal = outcome.err().map(|error| format!("Not home: {error}"));
            refusal.iter().for_each(|refusal| eprintln!("{refusal}"));
            text = Some(refusal.unwrap_or_default().chars().take(rgbs_teleop::MAX_TEXT_CHARS).collect::<String>());
        }
        if shown.as_ref().is_none_or(|shown| if json { *shown != report } else { shown.hint != report.hint }) {
            output::print(json, &report, &report.hint);
        }
        shown = Some(report);
        std::thread::sleep(POLL);
    }
    if homing.is_some() {
        call::<StatusReport>(&Request::Stop)?;
    }
    Ok(())
}
