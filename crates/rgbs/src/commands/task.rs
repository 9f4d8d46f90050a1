//! `rgbs task`

use std::path::PathBuf;

use miette::Result;
use rgbs::config::{Rig, Task, from_disk};
use rgbs::daemon::protocol::{Request, TaskFit, TaskList, call};

use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Name the tasks beside the rig file
    List {
        /// Read this rig's, with no daemon
        #[arg(long, value_name = "FILE")]
        rig: Option<PathBuf>,
    },
    /// Load a task and time its policy, without switching to it
    Check {
        name: String,
        /// Check it against this rig, with no daemon
        #[arg(long, value_name = "FILE")]
        rig: Option<PathBuf>,
    },
    /// Load a task in place of the active one; nothing moves
    Switch { name: String },
}

pub fn run(command: Command, json: bool) -> Result<()> {
    match command {
        Command::List { rig } => {
            let list = match rig {
                Some(path) => {
                    TaskList { tasks: Task::names(&Rig::load(from_disk, &path)?.tasks_folder())?, active: None }
                }
                None => call(&Request::TaskList)?,
            };
            let line = |name: &String| {
                format!("{} {}\n", if Some(name) == list.active.as_ref() { "*" } else { " " }, name.escape_debug())
            };
            output::print(json, &list, &list.tasks.iter().map(line).collect::<String>());
        }
        Command::Check { name, rig: Some(path) } => {
            let rig = Rig::load(from_disk, &path)?;
            let fit = rgbs::daemon::tasks::check(&rig, &name, rgbs_pipeline::has_real_time_priority())?;
            print_fit(json, "fits", &fit);
        }
        Command::Check { name, rig: None } => print_fit(json, "fits", &call(&Request::TaskCheck { name })?),
        Command::Switch { name } => print_fit(json, "is loaded", &call(&Request::TaskSwitch { name })?),
    }
    Ok(())
}

fn print_fit(json: bool, verdict: &str, fit: &TaskFit) {
    output::print(json, fit, &sentence(fit, verdict));
}

pub fn sentence(TaskFit { task, inference_ms, needed_ms, plan_ms, notes }: &TaskFit, verdict: &str) -> String {
    let timing =
        format!(": inference takes up to {inference_ms} ms, so {needed_ms} ms of each {plan_ms} ms plan are needed");
    let notes: String = notes.iter().map(|note| format!("\n{note}")).collect();
    format!("{task} {verdict}{}{notes}", if *plan_ms > 0.0 { &timing } else { "" })
}
