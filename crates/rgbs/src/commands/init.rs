//! `rgbs init`

use std::path::PathBuf;

use miette::Result;
use rgbs::builtin;
use rgbs::config::write_new;
use serde_json::json;

const RIG: &str = include_str!("../../../../config/rig.toml");
const TASK: &str = include_str!("../builtin/tasks/first.toml");

#[derive(clap::Args)]
pub struct Args {
    /// The rig's folder. Files that are there already are kept
    dir: PathBuf,
}

pub fn run(Args { dir }: &Args, json: bool) -> Result<()> {
    let rig =
        RIG.replace("\"../calibration/", "\"calibration/").replace("# task = \"pick-and-place\"", "task = \"first\"");
    let calibration = builtin::TEXTS.into_iter().filter(|(name, _)| name.starts_with("calibration/"));
    let (mut written, mut kept, mut text) = (Vec::new(), Vec::new(), String::new());
    for (name, content) in [(builtin::RIG, &*rig), ("tasks/first.toml", TASK)].into_iter().chain(calibration) {
        let path = dir.join(name);
        let is_new = write_new(&path, content.as_bytes())?;
        text += &format!("{} {}\n", if is_new { "wrote" } else { "kept " }, path.display());
        if is_new { &mut written } else { &mut kept }.push(path.display().to_string());
    }
    let rig = dir.join(builtin::RIG);
    text += &format!("\nNext, `rgbs devices` prints the tables to put in {}.", rig.display());
    crate::output::print(json, &json!({ "rig": rig.display().to_string(), "written": written, "kept": kept }), &text);
    Ok(())
}
