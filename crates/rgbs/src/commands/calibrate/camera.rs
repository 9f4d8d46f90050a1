//! `rgbs calibrate camera` and `rgbs calibrate verify`

use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs::config::{File, Rig, from_disk, replace};
use rgbs::daemon::calibration::MOST_LOOKS;
use rgbs::daemon::calibration::protocol::Placement;
use rgbs_calibrate::camera::{self, Check, FAIL_PX, FEWEST_CHECKS, Fit, Solution, Verdict, WARN_PX};
use rgbs_calibrate::{Geometry, POSES, Sighting};
use rgbs_camera::edit::set;
use rgbs_camera::import::{self, Imported};
use rgbs_camera::{Calibration, Intrinsics, Mount};
use rgbs_core::Manifest;
use rgbs_kinematics::Pose;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::clicks::{self, Click};
use super::files::{self, Written};
use super::{session, word};

/// A free mount that brings the scatter down to this share of what it was is worth suggesting.
const BETTER: f64 = 0.8;
const MOST_CLICKS: usize = 400;

#[derive(clap::Args)]
pub struct Args {
    /// How many poses; each takes three clicks in each camera
    #[arg(long, value_name = "N", default_value_t = POSES, value_parser = clap::value_parser!(u8).range(3..=MOST_LOOKS as i64))]
    poses: u8,
    /// Also correct the hand's `[mount]` in the rig file, by which the guard keeps the hand off the table
    #[arg(long, conflicts_with = "camera")]
    refine_mount: bool,
    /// What the camera is fixed to, if not what its calibration says: base or flange
    #[arg(long, value_parser = word::<Mount>, requires = "camera")]
    mount: Option<Mount>,
    /// Solve again from the clicks that an earlier run saved; nothing moves
    #[arg(long, value_name = "FILE", conflicts_with_all = ["camera", "poses"])]
    clicks: Option<PathBuf>,
    /// Print the result, and change nothing. It needs no daemon
    #[arg(long, requires = "clicks")]
    dry_run: bool,
    #[command(flatten)]
    gathering: clicks::Args,
}

#[derive(clap::Args)]
pub struct VerifyArgs {
    /// How many poses; each takes three clicks in each camera
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(2..=MOST_LOOKS as i64))]
    poses: u8,
    #[command(flatten)]
    gathering: clicks::Args,
}

/// All that the solver needs, so that a refusal costs no clicks.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct ClicksFile {
    format: i64,
    mount: Placement,
    camera: Vec<Clicked>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Clicked {
    name: String,
    serial: Option<String>,
    mount: Mount,
    intrinsics: Intrinsics,
    click: Vec<Click>,
}

impl ClicksFile {
    fn gather(rig: &Rig, args: &Args) -> Result<Self> {
        let clicked = |(index, click): (usize, Vec<Click>)| {
            let Calibration { name, mount, intrinsics, .. } = rig.cameras[index].calibration.clone();
            let serial = Some(rig.cameras[index].capture.serial.clone()).filter(|serial| !serial.is_empty());
            Clicked { name, serial, mount: args.mount.unwrap_or(mount), intrinsics, click }
        };
        let camera = clicks::gather(rig, &args.gathering, args.poses.into())?.into_iter().map(clicked).collect();
        Ok(Self { format: 1, mount: Placement::of(&rig.model.palm.body_from_frame), camera })
    }

    fn read(path: &Path) -> Result<Self> {
        let (file, name) = (File::read(from_disk, path)?.parse::<Self>()?, path.display());
        let most = Manifest::MAX_CAMERAS;
        if !(1..=most).contains(&file.camera.len()) || file.camera.iter().any(|at| at.click.len() > MOST_CLICKS) {
            bail!("{name} must hold 1 to {most} cameras, with {MOST_CLICKS} clicks each at most");
        }
        if !file.mount.is_finite() || !file.camera.iter().flat_map(|camera| &camera.click).all(Click::is_finite) {
            bail!("{name} holds `nan` or `inf`, expected a number; remove that click");
        }
        file.camera
            .iter()
            .try_for_each(|camera| camera.intrinsics.check())
            .map_err(|error| miette!("{name}: {error}"))?;
        Ok(file)
    }

    fn sightings(&self) -> Vec<Sighting> {
        let cameras = self.camera.iter().enumerate();
        cameras.flat_map(|(index, camera)| camera.click.iter().map(move |click| click.sighting(index))).collect()
    }

    fn geometry(&self, flange_from_palm: Pose) -> Geometry {
        let unplaced = |Clicked { name, serial, mount, intrinsics, .. }: &Clicked| Calibration {
            name: name.clone(),
            serial: serial.clone(),
            example: false,
            mount: *mount,
            intrinsics: *intrinsics,
            camera_from_mount: Pose::identity(),
        };
        Geometry { cameras: self.camera.iter().map(unplaced).collect(), flange_from_palm }
    }
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let rig = (!args.dry_run).then(session::connect).transpose()?;
    if let Some(rig) = &rig {
        files::require_writable(&[&*rig.cameras_file().path, &rig.file.path][..1 + usize::from(args.refine_mount)])?;
    }
    let (clicks, path) = match (&args.clicks, &rig) {
        (Some(path), _) => (ClicksFile::read(path)?, path.clone()),
        (None, rig) => {
            let rig = rig.as_ref().expect("a dry run has its clicks");
            let (clicks, path) = (ClicksFile::gather(rig, args)?, files::resolve(&rig.cameras_file().path)?);
            let (text, path) = (toml::to_string(&clicks).into_diagnostic()?, path.with_file_name("clicks.toml"));
            if path.exists() { files::update(&path, |_| Ok(text)).map(drop) } else { replace(&path, text.as_bytes()) }?;
            (clicks, path)
        }
    };
    let known = clicks.geometry(rig.as_ref().map_or(clicks.mount.pose(), |rig| rig.model.palm.body_from_frame));
    let (sightings, has_all) = (clicks.sightings(), rig.as_ref().is_none_or(|rig| has_every_camera(rig, &known)));
    if args.refine_mount && !has_all {
        bail!("{} lacks some of the rig's cameras, whose poses a new mount would put out", path.display());
    }
    let solved = camera::solve(&known, &sightings, args.refine_mount);
    let scatter = |solution: &Solution| solution.fits.iter().map(|fit| fit.scatter_px).sum::<f64>();
    let is_better = |free: &Solution| solved.as_ref().ok().is_none_or(|kept| scatter(free) < BETTER * scatter(kept));
    let free = (has_all && !args.refine_mount).then(|| camera::solve(&known, &sightings, true).ok()).flatten();
    let advice = free.filter(is_better).map(|free| {
        format!(
            "the clicks fit better with the hand's mount {}; to take that, run `rgbs calibrate camera --refine-mount --clicks {}`",
            difference(&known.flange_from_palm, &free.geometry.flange_from_palm),
            path.display()
        )
    });
    let kept = format!("the clicks are kept in {}", path.display());
    let solution = solved.map_err(|error| miette!(help = advice.clone().unwrap_or(kept), "{error}"))?;

    let (mut report, mut text) = describe(&solution);
    let mount_error = solution.mount_error_m.map(|metres| (metres * 1e3).ceil() / 1e3);
    if let Some(error) = mount_error {
        let mount = &solution.geometry.flange_from_palm;
        (report["mount"], report["mount_error"]) = (json!(Placement::of(mount)), error.into());
        text += &format!(
            "the hand's mount is {}, and good to {:.0} mm, which the guard adds to its distance from the table\n",
            difference(&known.flange_from_palm, mount),
            error * 1e3
        );
    }
    text.extend(advice.iter().map(|advice| format!("note: {advice}\n")));
    (report["clicks"], report["notes"]) = (path.display().to_string().into(), json!(advice.as_slice()));
    let written = rig.map_or(Ok(Written::default()), |rig| save(&rig, &solution.geometry, mount_error))?;
    written.conclude(json, report, text)
}

fn has_every_camera(rig: &Rig, known: &Geometry) -> bool {
    rig.cameras.iter().all(|ours| known.cameras.iter().any(|camera| camera.name == ours.calibration.name))
}

fn difference(from: &Pose, to: &Pose) -> String {
    let change = from.inv_mul(to);
    let (millimetres, degrees) = (change.translation.vector.norm() * 1e3, change.rotation.angle().to_degrees());
    format!("moved by {millimetres:.1} mm and {degrees:.1} degrees")
}

fn as_imported(camera: &Calibration) -> import::Pose {
    import::Pose { camera_from_mount: camera.camera_from_mount, mount: Some(camera.mount), guess: false }
}

fn describe(solution: &Solution) -> (Value, String) {
    let (mut cameras, mut text) = (json!({}), String::new());
    for (camera, fit) in solution.geometry.cameras.iter().zip(&solution.fits) {
        let (pose, name, Fit { clicks, wild, scatter_px, doubt_px }) = (as_imported(camera), &camera.name, fit);
        cameras[name] = json!(fit);
        (cameras[name]["camera_from_mount"], cameras[name]["position"]) = (json!(pose.rows()), json!(pose.position()));
        text += &format!(
            "`{name}` is at {:.3?} metres in the {}'s frame, good to about {doubt_px:.1} pixels\n  \
             {} of its {clicks} clicks were left out, and the rest scatter by {scatter_px:.1} pixels\n",
            pose.position(),
            if camera.mount == Mount::Base { "base" } else { "flange" },
            wild.len()
        );
    }
    (json!({ "cameras": cameras }), text)
}

/// The mount is saved too if it has a `mount_error`.
fn save(rig: &Rig, found: &Geometry, mount_error: Option<f64>) -> Result<Written> {
    for Calibration { name, serial, .. } in &found.cameras {
        let ours = &rig.cameras[rig.camera_index(name)?].capture.serial;
        if let Some(theirs) = serial.as_ref().filter(|theirs| *theirs != ours) {
            bail!("the clicks are from the camera {theirs}, but `{name}` is now {ours:?}; click again");
        }
    }
    let mut written = Written::default();
    written.update(&rig.cameras_file().path, |old| {
        found.cameras.iter().try_fold(old.to_owned(), |text, camera| {
            let imported = Imported { pose: Some(as_imported(camera)), ..Imported::default() };
            let updated = rgbs_camera::update(&text, &camera.name, camera.serial.as_deref(), &imported);
            updated.map(|(text, _)| text).into_diagnostic()
        })
    })?;
    if let Some(error) = mount_error {
        let Placement { xyz, rpy } = Placement::of(&found.flange_from_palm);
        let edited = written.edit(&rig.file.path, |file| {
            let mount = files::table(file, "mount")?.as_table_like_mut()?;
            files::set_list(mount, "xyz", &xyz);
            files::set_list(mount, "rpy", &rpy);
            set(mount, "error", error);
            Some(())
        });
        edited.wrap_err_with(|| {
            format!("the cameras' new poses need `[mount]` to have xyz = {xyz:?} and rpy = {rpy:?}")
        })?;
    }
    Ok(written)
}

pub fn verify(args: &VerifyArgs, json: bool) -> Result<()> {
    let rig = session::connect()?;
    let cameras = rig.cameras.iter().map(|camera| camera.calibration.clone()).collect();
    let geometry = Geometry { cameras, flange_from_palm: rig.model.palm.body_from_frame };
    let (mut report, mut text, mut problems) = (json!({}), String::new(), Vec::new());
    for (index, clicks) in clicks::gather(&rig, &args.gathering, args.poses.into())? {
        let sightings: Vec<_> = clicks.iter().map(|click| click.sighting(index)).collect();
        let (name, check) = (&geometry.cameras[index].name, camera::verify(&geometry, index, &sightings));
        let (Check { clicks, verdict, .. }, error) = (&check, check.error_px.unwrap_or_default());
        let again = format!("run `rgbs calibrate camera --camera {name}`");
        let line = match verdict {
            Verdict::Good => format!("camera `{name}` is good: {error:.1} pixels off at 640x480, over {clicks} clicks"),
            Verdict::Warning => format!("warning: camera `{name}` is {error:.1} pixels off, over {WARN_PX}; {again}"),
            Verdict::Failed => {
                format!("camera `{name}` is {error:.1} pixels off, over {FAIL_PX}, so it has moved; {again}")
            }
            Verdict::Unseen => format!(
                "camera `{name}` has {clicks} clicks, expected {FEWEST_CHECKS} or more; put the hand where it sees it"
            ),
        };
        text += &format!("{line}\n");
        problems.extend((*verdict >= Verdict::Failed).then_some(name.as_str()));
        report[name] = json!(check);
    }
    crate::output::print(json, &json!({ "cameras": report }), &text);
    if !problems.is_empty() {
        bail!("the check failed for {problems:?}; do not run a policy until it passes");
    }
    Ok(())
}
