//! `rgbs export`

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, bail};
use rgbs_record::ExportOptions;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of recordings
    dir: PathBuf,
    /// The dataset's folder, which must not exist yet
    #[arg(long, value_name = "DATASET")]
    out: PathBuf,
    /// Keep the episodes that failed
    #[arg(long)]
    include_failures: bool,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    if args.dir.is_file() {
        bail!("{} is a file, expected the folder that holds the recordings", args.dir.display());
    }
    let mut progress = |done: usize, total: usize| {
        if done.is_multiple_of(50) || done == total {
            eprintln!("read {done} of {total} recordings");
        }
    };
    let options = ExportOptions { include_failures: args.include_failures };
    let summary = rgbs_record::export(&args.dir, &args.out, options, &mut progress).into_diagnostic()?;
    let mut text =
        format!("wrote {} episodes, {} frames, to {}\n", summary.episodes, summary.frames, args.out.display());
    for skipped in &summary.skipped {
        text += &format!("skipped {}: {}\n", skipped.file, skipped.reason);
    }
    crate::output::print(json, &summary, &text);
    Ok(())
}
