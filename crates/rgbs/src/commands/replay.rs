//! `rgbs replay`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use rgbs::replay::{Changes, Reference, Replay, Replayed};
use rgbs_record::{Episode, RecordError, Skipped};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of recordings, or one of them
    dir: PathBuf,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Serialize)]
struct Report {
    /// Every plan of every recording that was replayed, bit for bit.
    identical: bool,
    episodes: Vec<Replayed>,
    skipped: Vec<Skipped>,
}

pub fn run(Args { dir, changes }: &Args, json: bool) -> Result<()> {
    let paths = if dir.is_file() { vec![dir.clone()] } else { rgbs_record::recordings(dir).into_diagnostic()? };
    let (mut replay, mut episodes, mut skipped) = (Replay::new(changes), Vec::new(), Vec::new());
    for (done, path) in paths.iter().enumerate() {
        let replayed = match Episode::read(path) {
            Err(RecordError::Damaged { cause, .. }) => Err(format!("damaged: {cause}")),
            episode => replay
                .run(path, episode.into_diagnostic()?)
                .wrap_err_with(|| format!("cannot replay {}", path.display()))?,
        };
        let file = path.file_name().unwrap_or_default().display().to_string();
        match replayed {
            Ok(replayed) => {
                eprintln!("replayed {} of {}: {file}", done + 1, paths.len());
                episodes.push(replayed);
            }
            Err(reason) => skipped.push(Skipped { file, reason }),
        }
    }
    match (&episodes[..], &skipped[..]) {
        ([], []) => bail!("{} holds no recording; expected files named episode-NNNNNN.mcap", dir.display()),
        ([], [Skipped { file, reason }, ..]) => bail!("nothing in {} can be replayed. {file}: {reason}", dir.display()),
        _ => {}
    }
    let report = Report { identical: episodes.iter().all(|episode| episode.identical), episodes, skipped };
    crate::output::print(json, &report, &page(&report));
    if !report.identical && changes.are_none() {
        bail!("the actions are not the recorded ones");
    }
    Ok(())
}

fn page(report: &Report) -> String {
    let mut text = String::new();
    for Replayed { file, against, identical, difference, causes } in &report.episodes {
        let (plans, differing) = (difference.plans, difference.plans - difference.identical_plans);
        if *identical {
            text += &format!("{file}: all {plans} plans are identical\n");
            continue;
        }
        let from = if *against == Reference::Plans { "the recorded ones" } else { "the demonstration" };
        let first = difference.first_difference_s.unwrap_or_default();
        text += &format!("{file}: {differing} of {plans} plans differ from {from}, the first at {first:.2} s\n");
        text += &format!("  arm:   by {}\n  hand:  by {}\n", difference.arm, difference.hand);
        causes.iter().for_each(|cause| text += &format!("  cause: {cause}\n"));
        if causes.is_empty() && *against == Reference::Plans {
            text += "  cause: not the policy or the build; another kind of CPU or GPU rounds differently\n";
        }
    }
    for Skipped { file, reason } in &report.skipped {
        text += &format!("skipped {file}: {reason}\n");
    }
    text + if report.identical { "identical" } else { "not identical" }
}
