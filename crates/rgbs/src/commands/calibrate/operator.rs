//! Whoever agrees, presses and clicks: a person, or on a simulated rig a script.

use std::io::{BufRead, Read};
use std::path::PathBuf;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail, miette};
use rgbs::config::Rig;
use rgbs::simulator::{Act, Request};
use rgbs::socket::Connection;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const SIMULATOR_LIMIT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 200;

#[derive(clap::Args)]
pub struct Args {
    /// Agree at once to whatever the command says that it will do
    #[arg(long)]
    yes: bool,
    /// On `rgbs sim` only: a scripted operator agrees, holds, presses and clicks
    #[arg(long)]
    scripted: bool,
}

pub struct Operator {
    agrees: bool,
    /// The scripted one's hands and eyes.
    simulator: Option<PathBuf>,
}

impl Operator {
    pub fn new(&Args { yes, scripted }: &Args, rig: &Rig) -> Result<Self> {
        if scripted && !rig.emulated {
            bail!("{} describes a real rig, and `--scripted` is for `rgbs sim`", rig.file.path.display());
        }
        Ok(Self { agrees: yes || scripted, simulator: scripted.then(|| rig.simulator_socket()) })
    }

    pub fn is_scripted(&self) -> bool {
        self.simulator.is_some()
    }

    /// The line that is typed, unless the operator has agreed to everything.
    pub fn wait_for(&self, statement: &str, prompt: &str) -> Result<Option<String>> {
        eprintln!("{statement}");
        if self.agrees {
            return Ok(None);
        }
        eprint!("{prompt}");
        std::io::stdin()
            .lock()
            .take(MAX_ANSWER_BYTES)
            .lines()
            .next()
            .or(Some(Ok(String::new())))
            .transpose()
            .into_diagnostic()
    }

    /// A stray Enter is no agreement.
    pub fn agree(&self, statement: &str) -> Result<()> {
        match self.wait_for(statement, "Type y and Enter to go on: ")?.as_deref().map(str::trim) {
            Some(answer) if !["y", "yes"].contains(&&*answer.to_lowercase()) => {
                bail!("the answer was {answer:?}, so nothing was done; a script agrees with `--yes`")
            }
            _ => Ok(()),
        }
    }

    pub fn agree_to_motion(&self, what: &str) -> Result<()> {
        self.agree(&format!(
            "The robot will be enabled, and WILL MOVE slowly: {what}\nIt ends where it is now. Keep the emergency stop \
             within reach; Ctrl-C or `rgbs stop` brakes it."
        ))
    }

    /// A person has been told what to do, and does it unaided.
    pub fn act(&self, act: Act) -> Result<()> {
        self.ask::<Value>(&Request::Cue { device: "operator".into(), cue: json!(act) }).map(drop)
    }

    /// `None` for a person.
    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<T>> {
        let Some(socket) = &self.simulator else { return Ok(None) };
        let reply = Connection::open(socket, Some(SIMULATOR_LIMIT)).and_then(|mut simulator| simulator.call(request));
        let reply = reply.map_err(|error| miette!("no answer from the simulator at {}: {error}", socket.display()))?;
        reply.map(Some).map_err(|refusal| miette!("{refusal}"))
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        let _ = self.act(Act::Away);
    }
}
