//! `rgbs calibrate import`

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use rgbs::config::{File, from_disk, read_at_most};
use rgbs_camera::import::{self, Axes, Direction, Imported, Lens, Options, Unit};
use rgbs_camera::{Example, LensModel, Mount};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{files, word};

#[derive(clap::Args)]
pub struct ImportArgs {
    /// As the tool wrote it, under the name that the tool gave it
    file: PathBuf,
    /// Print what the file holds, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The rig whose cameras file is updated
    #[arg(long, value_name = "FILE", required_unless_present = "dry_run")]
    rig: Option<PathBuf>,
    /// Which of the rig's cameras
    #[arg(long, value_name = "NAME", required_unless_present = "dry_run")]
    camera: Option<String>,
    /// Record which camera was calibrated
    #[arg(long)]
    serial: Option<String>,
    /// Rescale the intrinsics to this mode of the camera
    #[arg(long, value_name = "WxH", value_parser = size)]
    size: Option<[usize; 2]>,
    /// The size of the images from which the file was made
    #[arg(long, value_name = "WxH", value_parser = size, help_heading = OPEN)]
    calibrated_at: Option<[usize; 2]>,
    /// camera-from-mount (takes points to the camera) or mount-from-camera (the camera's pose)
    #[arg(long, value_parser = word::<Direction>, help_heading = OPEN)]
    direction: Option<Direction>,
    /// optical (z forward), body (x forward), or at a D435's depth imager: depth-optical, camera-link
    #[arg(long, value_parser = word::<Axes>, help_heading = OPEN)]
    axes: Option<Axes>,
    /// base or flange
    #[arg(long, value_parser = word::<Mount>, help_heading = OPEN)]
    mount: Option<Mount>,
    /// m, cm or mm [default: m]
    #[arg(long, value_parser = word::<Unit>, help_heading = OPEN)]
    unit: Option<Unit>,
    /// brown-conrady, modified-brown-conrady or inverse-brown-conrady
    #[arg(long, value_name = "MODEL", value_parser = |text: &str| word::<LensModel>(&text.replace('-', "_")))]
    #[arg(help_heading = OPEN)]
    lens: Option<LensModel>,
    /// Which camera of a file that has several, such as Kalibr's cam1
    #[arg(long, value_name = "NAME", help_heading = OPEN)]
    entry: Option<String>,
}

const OPEN: &str = "What the file leaves open";

fn size(text: &str) -> Result<[usize; 2], &'static str> {
    let sides =
        text.split_once(['x', 'X']).and_then(|(width, height)| Some([width.parse().ok()?, height.parse().ok()?]));
    sides.filter(|sides| !sides.contains(&0)).ok_or("expected a width and a height in pixels, such as 640x480")
}

pub fn run(args: &ImportArgs, json: bool) -> Result<()> {
    let failed = || format!("cannot import {}", args.file.display());
    let imported = read(args).wrap_err_with(failed)?;
    let (mut report, mut text) = describe(&imported);
    if let (false, Some(rig), Some(camera)) = (args.dry_run, &args.rig, &args.camera) {
        let path = cameras_file(rig, camera)?;
        let (previous, example) = save(&path, camera, args.serial.as_deref(), &imported)
            .wrap_err_with(|| format!("{} into {}", failed(), path.display()))?;
        text += &format!("updated `{camera}` in {}; the previous file is {}\n", path.display(), previous.display());
        text += "a daemon that is running uses it once it is restarted\n";
        if example.pose() {
            text += "its pose is still an example: import one, or run `rgbs calibrate camera`\n";
        }
        if example.intrinsics() {
            text += "its intrinsics are still examples, so on hardware the camera's own are used\n";
        }
        report["written"] = path.display().to_string().into();
        report["previous"] = previous.display().to_string().into();
        report["example"] = json!(example);
    }
    crate::output::print(json, &report, &text);
    Ok(())
}

fn read(args: &ImportArgs) -> Result<Imported> {
    let ImportArgs { direction, axes, mount, unit, lens, calibrated_at, size, .. } = *args;
    let options = Options { direction, axes, mount, unit, lens, calibrated_at, size, entry: args.entry.clone() };
    let bytes = read_at_most(&args.file, import::MAX_MIB).into_diagnostic()?;
    import::import(&args.file.file_name().unwrap_or_default().to_string_lossy(), &bytes, &options).into_diagnostic()
}

fn describe(imported: &Imported) -> (Value, String) {
    let (mut report, mut text) = (json!({ "source": imported.source }), format!("read as {}\n", imported.source));
    if let Some(Lens { size, fx, fy, cx, cy, distortion }) = imported.lens {
        if let Some([width, height]) = size {
            (report["width"], report["height"]) = (width.into(), height.into());
            text += &format!("size {width}x{height}\n");
        }
        [report["fx"], report["fy"], report["cx"], report["cy"]] = [fx, fy, cx, cy].map(Value::from);
        text += &format!("fx {fx:.3}  fy {fy:.3}  cx {cx:.3}  cy {cy:.3}\n");
        if let Some(lens) = distortion {
            (report["distortion"], report["distortion_model"]) = (json!(lens.coefficients), json!(lens.model));
            text += &format!("distortion {} with k1, k2, p1, p2, k3 {:.6?}\n", json!(lens.model), lens.coefficients);
        }
    }
    if let Some(pose) = &imported.pose {
        (report["camera_from_mount"], report["position"]) = (json!(pose.rows()), json!(pose.position()));
        text += "camera_from_mount\n";
        for [a, b, c, d] in pose.rows() {
            text += &format!("  {a:>9.6} {b:>9.6} {c:>9.6} {d:>9.6}\n");
        }
        let mut frame = "mount";
        if let Some(mount) = pose.mount {
            report["mount"] = json!(mount);
            frame = if mount == Mount::Base { "base" } else { "flange" };
        }
        text += &format!("the camera is at {:.3?} metres in the {frame}'s frame\n", pose.position());
    }
    report["notes"] = json!(imported.notes);
    text.extend(imported.notes.iter().map(|note| format!("note: {note}\n")));
    (report, text)
}

/// Reads only what it needs of the rig, since a rig whose calibration is missing or wrong does not load.
fn cameras_file(path: &Path, camera: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Rig {
        calibration: Paths,
        camera: Vec<Camera>,
    }
    #[derive(Deserialize)]
    struct Paths {
        cameras: toml::Spanned<PathBuf>,
    }
    #[derive(Deserialize)]
    struct Camera {
        name: String,
    }
    let file = File::read(from_disk, path)?;
    let rig: Rig = file.parse()?;
    let names: Vec<_> = rig.camera.iter().map(|camera| camera.name.as_str()).collect();
    if !names.contains(&camera) {
        bail!("{} has no camera named `{camera}`; it has {names:?}", path.display());
    }
    files::resolve(&file.named(&rig.calibration.cameras)?)
}

/// Where the previous file is kept, and what is still an example.
fn save(path: &Path, camera: &str, serial: Option<&str>, imported: &Imported) -> Result<(PathBuf, Example)> {
    let mut example = Example::default();
    let previous = files::update(path, |old| {
        let new;
        (new, example) = rgbs_camera::update(old, camera, serial, imported).into_diagnostic()?;
        Ok(new)
    })?;
    Ok((previous, example))
}
