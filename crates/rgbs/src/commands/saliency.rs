//! `rgbs saliency`

mod timing;

use std::error::Error;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use npyz::WriterBuilder;
use rgbs_core::{Blob, ImageSettings, JOINT_NAMES, JOINTS, SaliencySettings};
use rgbs_policy::Checkpoint;
use serde_json::json;

use rgbs::config::{Rig, Task, from_disk};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "FILE")]
    rig: PathBuf,
    #[arg(long, value_name = "NAME")]
    camera: String,
    /// 22 angles in radians: the arm's, then motors 0 to 15
    #[arg(long, value_name = "A,B,..", allow_hyphen_values = true)]
    joints: String,
    /// 44 readings, in the order of the nodes file
    #[arg(long, value_name = "A,B,..", allow_hyphen_values = true)]
    forces: String,
    /// A .npy (f32) or .png (8-bit grey) file
    #[arg(long, value_name = "MAP")]
    output: PathBuf,
    /// Draw the map as this task's policy sees it, not at 224x224
    #[arg(long, value_name = "NAME")]
    task: Option<String>,
    /// Also time kinematics, projection, drawing and resizing, for all of the rig's cameras
    #[arg(long)]
    time: bool,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let rig = Rig::load(from_disk, &args.rig)?;
    let (joints, forces) = (numbers("--joints", &args.joints)?, numbers("--forces", &args.forces)?.map(|f| f as f32));
    // A measured joint may be a little past its limit; one that is far past it is in degrees or out of order.
    let (clamped, limits) = (rig.limits.clamp(&joints), &rig.limits);
    if let Some(j) = (0..JOINTS).find(|&j| (joints[j] - clamped[j]).abs() > 0.5) {
        bail!(
            "joint `{}` is {}, expected {} to {} rad",
            JOINT_NAMES[j],
            joints[j],
            limits.lower()[j],
            limits.upper()[j]
        );
    }
    let (image, saliency) = args.task.as_ref().map_or(Ok(Default::default()), |task| settings(&rig, task))?;
    let blobs = rig.projector(rig.camera_index(&args.camera)?, &image, saliency).blobs(&joints, &forces);
    let mut canvas = rgbs_saliency::Canvas::new(image.width, image.height);
    write(&args.output, &image, canvas.draw(&blobs))
        .map_err(|error| miette!("cannot write {}: {error}", args.output.display()))?;

    let mut text = format!("wrote a {}x{} map to {}\n", image.width, image.height, args.output.display());
    let mut drawn = Vec::new();
    for (node, Blob { u, v, amplitude, sigma }) in
        blobs.into_iter().enumerate().filter(|(_, blob)| blob.amplitude > 0.0)
    {
        let name = &rig.nodes.0[node].name;
        text += &format!("{node:>2} {name:<12} u {u:>6.1}  v {v:>6.1}  amplitude {amplitude:.3}  sigma {sigma:.2}\n");
        drawn.push(json!({ "node": node, "name": name, "u": u, "v": v, "amplitude": amplitude, "sigma": sigma }));
    }
    let unseen = forces.iter().filter(|force| **force > 0.0).count().saturating_sub(drawn.len());
    if unseen > 0 {
        text += &format!("{unseen} pressed nodes lie outside the image\n");
    }
    let mut report = json!({ "width": image.width, "height": image.height, "blobs": drawn });
    if args.time {
        let times = timing::Times::measure(&rig, &image, saliency, &joints, &forces);
        text += &times.to_string();
        report["times_us"] = json!(times);
    }
    crate::output::print(json, &report, &text);
    Ok(())
}

fn settings(rig: &Rig, task: &str) -> Result<(ImageSettings, SaliencySettings)> {
    let task = Task::load(from_disk, rig, task)?;
    let Some(folder) = task.policy.map(toml::Spanned::into_inner) else {
        return Ok((task.manifest.image, task.manifest.saliency));
    };
    let context = || format!("cannot use the policy in {}", folder.display());
    let checkpoint = Checkpoint::open(&folder).into_diagnostic().wrap_err_with(context)?;
    rgbs::rig_policy::manifest(&checkpoint).map(|manifest| (manifest.image, manifest.saliency)).wrap_err_with(context)
}

fn numbers<const N: usize>(option: &str, list: &str) -> Result<[f64; N]> {
    let mut values = Vec::new();
    for (index, item) in list.split(',').enumerate() {
        match item.trim().parse::<f64>() {
            Ok(value) if value.is_finite() => values.push(value),
            _ => bail!("value {} of {option} is `{item}`, expected a finite number", index + 1),
        }
    }
    values.try_into().map_err(|values: Vec<_>| miette!("{option} has {} values, expected {N}", values.len()))
}

fn write(path: &Path, size: &ImageSettings, map: &[f32]) -> Result<(), Box<dyn Error>> {
    let mut bytes = Vec::new();
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => {
            let options = npyz::WriteOptions::new().default_dtype().shape(&[size.height as u64, size.width as u64]);
            let mut writer = options.writer(&mut bytes).begin_nd()?;
            writer.extend(map.iter().copied())?;
            writer.finish()?;
        }
        Some("png") => {
            let grey: Vec<u8> = map.iter().map(|value| (value * 255.0).round() as u8).collect();
            png::Encoder::new(&mut bytes, size.width as u32, size.height as u32)
                .write_header()?
                .write_image_data(&grey)?;
        }
        _ => return Err("its name must end in .npy or .png".into()),
    }
    Ok(std::fs::write(path, bytes)?)
}
