//! `rgbs policy import`. Joint order and units come from the dataset or the user, never from a guess.

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs::config::{File, from_disk, replace};
use rgbs_core::{ImageSettings, JOINT_NAMES, Manifest, SaliencySettings};
use rgbs_policy::{Checkpoint, Options, Policy, Shape};
use serde::Serialize;
use serde_json::Value;

use super::usable;

#[derive(clap::Args)]
pub struct Args {
    /// The policy folder, such as LeRobot's checkpoints/last/pretrained_model
    #[arg(value_name = "CKPT")]
    checkpoint: PathBuf,
    /// The LeRobot dataset that it was trained on, for the rate and the joint names. The options below override it
    #[arg(long, value_name = "DIR")]
    dataset: Option<PathBuf>,
    /// The dataset's frames per second
    #[arg(long, value_name = "HZ")]
    rate: Option<u32>,
    /// The rig's name for each value of the state and of the action, in their order
    #[arg(long, value_name = "A,B,..", value_delimiter = ',')]
    joints: Option<Vec<String>>,
    /// Confirms that the joints are in radians, with the flat hand at zero. LeRobot does not record units
    #[arg(long, value_parser = ["rad"])]
    units: Option<String>,
    /// The side of the dataset's centre crop, as a fraction of the largest that fits [default: the whole frame]
    #[arg(long, value_name = "FRACTION")]
    crop: Option<f64>,
    /// For a policy that takes saliency: the gamma that the dataset's blobs were made with
    #[arg(long, requires = "sigma")]
    gamma: Option<f32>,
    /// For a policy that takes saliency: sigma at no force and at the limit, in pixels of a 480-row frame
    #[arg(long, num_args = 2, value_names = ["LOW", "HIGH"], requires = "gamma")]
    sigma: Option<Vec<f32>>,
    /// Replace the folder's manifest
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Report {
    path: String,
    manifest: Manifest,
    /// Joints that an xArm6 with a LEAP Hand does not have.
    unknown_joints: Vec<String>,
}

/// What a dataset says. One that `rgbs export` wrote has a whole manifest.
#[derive(Default)]
struct Dataset {
    info: Value,
    manifest: Option<Manifest>,
}

impl Dataset {
    fn read(folder: &Path) -> Result<Self> {
        let invalid = |file: &File| format!("{} is not valid", file.path.display());
        let info = File::read(from_disk, &folder.join("meta/info.json"))?;
        let manifest = info.beside(Manifest::FILE);
        let parse = |file: File| Manifest::from_json(&file.text).into_diagnostic().wrap_err_with(|| invalid(&file));
        Ok(Self {
            info: serde_json::from_str(&info.text).into_diagnostic().wrap_err_with(|| invalid(&info))?,
            manifest: manifest.exists().then(|| File::read(from_disk, &manifest).and_then(parse)).transpose()?,
        })
    }

    fn rate(&self) -> Result<u32> {
        match self.info["fps"].as_f64() {
            Some(fps) if fps.fract() == 0.0 => Ok(fps as u32),
            Some(fps) => bail!("the dataset's `fps` is {fps}, expected a whole number"),
            None => bail!("a checkpoint does not record its rate: pass --dataset, or --rate with the dataset's `fps`"),
        }
    }

    fn joints(&self) -> Result<Vec<String>> {
        let names = |feature: &str| {
            let names = &self.info["features"][feature]["names"];
            // Older datasets nest them.
            serde_json::from_value::<Vec<String>>(names.get("motors").unwrap_or(names).clone()).ok()
        };
        match (names("observation.state"), names("action")) {
            (Some(state), Some(action)) if state == action => Ok(state),
            (Some(state), Some(action)) => bail!(
                "the dataset's state is {state:?} and its action is {action:?}, expected the same joints in the same \
                 order; if only the spelling differs, pass --joints"
            ),
            _ => {
                bail!("the joints' order is unknown: pass --joints, or --dataset with named state and action features")
            }
        }
    }
}

fn manifest(args: &Args, shape: &Shape) -> Result<Manifest> {
    let dataset = args.dataset.as_deref().map(Dataset::read).transpose()?.unwrap_or_default();
    let recorded = dataset.manifest.as_ref();
    let rate_hz = args.rate.map_or_else(|| dataset.rate(), Ok)?;
    let joints = args.joints.clone().map_or_else(|| dataset.joints(), Ok)?;
    let units = args.units.clone().or(recorded.map(|recorded| recorded.units.clone())).ok_or_else(|| {
        miette!(
            "LeRobot does not record units: pass --units rad if the dataset is in radians, with the flat hand at zero"
        )
    })?;
    let saliency = match (args.gamma, args.sigma.as_deref(), recorded) {
        (Some(gamma), Some(&[low, high]), _) => SaliencySettings { gamma, sigma: [low, high] },
        (.., Some(recorded)) => recorded.saliency,
        _ if shape.saliency => bail!("this policy takes saliency: pass --gamma and --sigma as the dataset was made"),
        _ => SaliencySettings::default(),
    };
    let whole = ImageSettings { width: shape.image_width, height: shape.image_height, crop: None };
    let image = recorded.map_or(whole, |recorded| recorded.image);
    Ok(Manifest {
        format: Manifest::FORMAT,
        rate_hz,
        joints,
        units,
        cameras: shape.cameras.clone(),
        image: ImageSettings { crop: args.crop.or(image.crop), ..image },
        saliency,
        limits: recorded.and_then(|recorded| recorded.limits),
    })
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (folder, path) = (&args.checkpoint, args.checkpoint.join(Manifest::FILE));
    if path.exists() && !args.force {
        bail!("{} exists already; pass --force to replace it", path.display());
    }
    let checkpoint = usable(folder, Checkpoint::open_without_manifest(folder))?;
    let manifest = manifest(&args, checkpoint.shape())?;
    checkpoint
        .check_manifest(&manifest)
        .into_diagnostic()
        .wrap_err("the dataset or the options do not match this checkpoint")?;
    manifest.check().into_diagnostic().wrap_err("the manifest would not be valid")?;
    // Loading finds damaged weights now, and not at the robot.
    usable(folder, Policy::new(&checkpoint, Options::default()))?;

    replace(&path, manifest.to_json().as_bytes())?;

    let Manifest { rate_hz, joints, cameras, image: ImageSettings { width, height, crop }, .. } = &manifest;
    let source = crop.map_or("the whole frame".into(), |crop| format!("a centre crop of {crop}"));
    let mut text = format!(
        "Wrote {}\nrate     {rate_hz} Hz\njoints   {} (rad)\ncameras  {}, {width}x{height} from {source}",
        path.display(),
        joints.join(", "),
        cameras.join(", ")
    );
    let unknown_joints: Vec<_> =
        joints.iter().filter(|joint| !JOINT_NAMES.contains(&joint.as_str())).cloned().collect();
    if !unknown_joints.is_empty() {
        text += &format!(
            "\nThe rig has no joint named {}. To run on it, import again with --force and --joints, naming each value \
             as one of {}.",
            unknown_joints.join(", "),
            JOINT_NAMES.join(", ")
        );
    }
    crate::output::print(json, &Report { path: path.display().to_string(), manifest, unknown_joints }, &text);
    Ok(())
}
