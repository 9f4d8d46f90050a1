//! `rgbs record`

mod folder;
mod input;
mod session;

use std::path::PathBuf;
use std::time::Duration;

use miette::Result;
use rgbs::options::{seconds, within};

use input::{Input, Wish};
use session::Session;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of episodes, which is made or added to
    dir: PathBuf,
    /// Record runs of the task's policy: starting a take starts the policy
    #[arg(long)]
    policy: bool,
    /// Arm teleoperation too, so that an operator can correct the policy
    #[arg(long, requires = "policy")]
    takeover: bool,
    /// Run the policy, and send the robot nothing
    #[arg(long, requires = "policy", conflicts_with = "takeover")]
    shadow: bool,
    /// A fraction of the policy's own pace
    #[arg(long, value_name = "0..1", requires = "policy", value_parser = within(0.001..=1.0))]
    speed: Option<f64>,
    /// The policy's noise in the first take; each later one takes the next
    #[arg(long, value_name = "S", requires = "policy")]
    seed: Option<u64>,
    /// Start one take at once, save it after this long, and end
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    // Nobody has judged such a run of a policy, and only successes are exported.
    let verdict = if args.policy { Wish::Fail } else { Wish::Keep };
    let script = args.seconds.map(|span| vec![Wish::Start, Wish::Wait(span), verdict, Wish::Quit]);
    let input = Input::open(script, !args.policy || args.takeover)?;
    Session::open(args, json)?.run(&input)
}
