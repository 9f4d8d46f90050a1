//! `rgbs replay`

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use rgbs::replay::{Changes, Reference, Replay, Replayed};
use rgbs_record::{Episode, RecordError, Skipped};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::Serialize;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of recordings, or one of them
    dir: PathBuf,
    #[command(flatten)]
    changes: Changes,
    /// Instead, write the images that the network is given for one frame of one recording, as safetensors
    #[arg(long, value_name = "OUT", requires = "frame")]
    inputs: Option<PathBuf>,
    /// That frame's place in the recording, from 0
    #[arg(long, value_name = "N", requires = "inputs")]
    frame: Option<usize>,
}

#[derive(Serialize)]
struct Report {
    /// Every plan of every recording that was replayed, bit for bit.
    identical: bool,
    episodes: Vec<Replayed>,
    skipped: Vec<Skipped>,
}

pub fn run(Args { dir, changes, inputs, frame }: &Args, json: bool) -> Result<()> {
    if let Some((output, frame)) = inputs.as_ref().zip(*frame) {
        return write_inputs(dir, changes, frame, output, json);
    }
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

fn write_inputs(path: &Path, changes: &Changes, frame: usize, output: &Path, json: bool) -> Result<()> {
    if path.is_dir() {
        bail!("{} is a folder; --inputs needs one recording", path.display());
    }
    if output.extension().is_none_or(|extension| extension != "safetensors") {
        bail!("--inputs is {}, expected a name that ends in .safetensors", output.display());
    }
    let inputs = Replay::new(changes).inputs(Episode::read(path).into_diagnostic()?, frame);
    let inputs = inputs.wrap_err_with(|| format!("cannot replay {}", path.display()))?;
    let bytes = |(.., values): &(_, _, Vec<f32>)| values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let bytes: Vec<Vec<u8>> = inputs.iter().map(bytes).collect();
    let tensors = inputs.iter().zip(&bytes);
    let tensors =
        tensors.map(|((name, shape, _), bytes)| Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytes)?)));
    let file = tensors.collect::<Result<Vec<_>, _>>().and_then(|tensors| safetensors::serialize(tensors, None));
    rgbs::config::replace(output, &file.into_diagnostic()?)?;
    let output = output.display().to_string();
    crate::output::print(json, &serde_json::json!({ "output": output }), &format!("wrote {output}"));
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
