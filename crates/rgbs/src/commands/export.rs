//! `rgbs export`

use std::path::PathBuf;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, bail};
use rgbs::config::{Rig, from_disk};
use rgbs::options::seconds;
use rgbs::{recording, socket};
use rgbs_record::{ExportOptions, Header, Painter, Redraw};

const PROGRESS_PERIOD: Duration = Duration::from_secs(1);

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
    /// Cut an episode where the clutch is open for longer than this [default: 1]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    max_wait: Option<Duration>,
    /// Draw the blobs again with this rig's calibration
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Draw the blobs again with this sigma, in pixels of a 480-row frame: constant, or at no force and at the limit
    #[arg(long, value_name = "S[,S]", value_parser = sigma)]
    sigma: Option<[f32; 2]>,
    /// Draw the blobs again with this gamma
    #[arg(long, value_name = "G")]
    gamma: Option<f32>,
}

fn sigma(text: &str) -> Result<[f32; 2], std::num::ParseFloatError> {
    let (low, high) = text.split_once(',').unwrap_or((text, text));
    Ok([low.trim().parse()?, high.trim().parse()?])
}

impl Args {
    fn painter(&self, header: &mut Header, rig: Option<&Rig>) -> Result<Painter> {
        let saliency = &mut header.manifest.saliency;
        (saliency.sigma, saliency.gamma) = (self.sigma.unwrap_or(saliency.sigma), self.gamma.unwrap_or(saliency.gamma));
        header.manifest.check().into_diagnostic()?;
        let rig = recording::rig(header, rig)?;
        // Another size is another crop of the sensor, so the blobs would not lie on the recorded images.
        for camera in recording::rig(header, None).iter().flat_map(|recorded| &recorded.cameras) {
            let (name, then) = (&camera.calibration.name, [camera.capture.width, camera.capture.height]);
            let Ok(now) = rig.camera_index(name).map(|at| &rig.cameras[at].capture) else { continue };
            if [now.width, now.height] != then {
                let ([width, height], now) = (then, format!("{}x{}", now.width, now.height));
                bail!(
                    "camera `{name}` ran at {width}x{height}, but the rig file says {now}; give it the recorded size"
                );
            }
        }
        recording::painter(&rig, &header.manifest)
    }
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    if args.dir.is_file() {
        bail!("{} is a file, expected the folder that holds the recordings", args.dir.display());
    }
    let rig = args.rig.as_ref().map(|path| Rig::load(from_disk, path)).transpose()?;
    let redraw: Redraw = &|header| args.painter(header, rig.as_ref()).map_err(|error| socket::describe(&error));
    let options = ExportOptions {
        include_failures: args.include_failures,
        max_wait: args.max_wait.unwrap_or(ExportOptions::default().max_wait),
        redraw: (rig.is_some() || args.sigma.is_some() || args.gamma.is_some()).then_some(redraw),
    };
    let mut shown = Instant::now();
    let mut progress = |done: usize, total: usize| {
        if shown.elapsed() >= PROGRESS_PERIOD || done == total {
            shown = Instant::now();
            eprintln!("read {done} of {total} recordings");
        }
    };
    let summary = rgbs_record::export(&args.dir, &args.out, options, &mut progress).into_diagnostic()?;
    let mut text =
        format!("wrote {} episodes, {} frames, to {}\n", summary.episodes, summary.frames, args.out.display());
    if summary.intervention_frames > 0 {
        text += &format!("an operator had taken over in {} frames\n", summary.intervention_frames);
    }
    for skipped in &summary.skipped {
        text += &format!("skipped {}: {}\n", skipped.file, skipped.reason);
    }
    crate::output::print(json, &summary, &text);
    Ok(())
}
