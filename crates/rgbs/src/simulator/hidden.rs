//! What is wrong with a rig that has just been built, for `rgbs calibrate` to find.

use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs_camera::import::{self, Imported};
use rgbs_core::HAND;
use rgbs_kinematics::{Pose, pose_from};
use rgbs_tactile::Scale;
use serde::Serialize;

use crate::builtin;
use crate::config::Rig;
use crate::daemon::calibration::protocol::Placement;

/// Each way, in metres and radians: a guess, and what a ruler is off by.
const CAMERA_ERROR: [f64; 2] = [0.15, 0.25];
const MOUNT_ERROR: [f64; 2] = [0.007, 0.05];
const FINGERTIP_BOARDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Flaw {
    /// A new folder gets wrong poses
    Cameras,
    /// A new folder gets a mount that is about a centimetre and a few degrees off
    Mount,
    /// The fingertips' cables and each board's channels are shuffled, and one count falls under load
    Map,
    /// The arm, the boards and the cameras are later than their stamps say
    Delays,
    /// One motor's horn is a quarter turn off
    Horn,
}

/// A board as it is wired.
#[derive(Clone, Serialize)]
pub struct Board {
    pub nodes: Vec<usize>,
    pub scale: Vec<f64>,
}

/// The truth, where the rig's files do not tell it. One seed always hides the same.
#[derive(Clone, Default, Serialize)]
pub struct Hidden {
    #[serde(skip)]
    flaws: Vec<Flaw>,
    #[serde(skip)]
    seed: u64,
    pub boards: Option<Vec<Board>>,
    /// In milliseconds. A device that is not listed has none.
    arm_delay_ms: u64,
    board_delays_ms: Vec<u64>,
    camera_delays_ms: Vec<u64>,
    pub horn: Option<usize>,
}

fn random(seed: u64, flaw: Flaw) -> Pcg64 {
    Pcg64::seed_from_u64(seed.wrapping_mul(8).wrapping_add(flaw as u64))
}

fn shuffle<T>(items: &mut [T], random: &mut Pcg64) {
    (1..items.len()).for_each(|last| items.swap(last, random.random_range(0..=last)));
}

/// At least half of `sizes` on every axis, so that it is never right by luck.
fn error([metres, radians]: [f64; 2], random: &mut Pcg64) -> Pose {
    let mut each =
        |size: f64| [(); 3].map(|()| random.random_range(size / 2.0..size) * if random.random() { 1.0 } else { -1.0 });
    pose_from(each(metres), each(radians))
}

impl Hidden {
    pub fn new(flaws: &[Flaw], seed: u64) -> Result<Self> {
        let (truth, drawn) = (builtin::rig()?, |flaw| flaws.contains(&flaw).then(|| random(seed, flaw)));
        let mut hidden = Self { flaws: flaws.into(), seed, ..Self::default() };
        if let Some(random) = &mut drawn(Flaw::Map) {
            let mut boards = Vec::new();
            for config in &truth.wiring()?.boards {
                let mut taps = config.taps().into_diagnostic()?;
                shuffle(&mut taps, random);
                let (nodes, scale) = taps.iter().map(|tap| (tap.node, tap.scale)).unzip();
                boards.push(Board { nodes, scale });
            }
            shuffle(&mut boards[..FINGERTIP_BOARDS], random);
            boards[FINGERTIP_BOARDS].scale[0] *= -1.0;
            hidden.boards = Some(boards);
        }
        if let Some(random) = &mut drawn(Flaw::Delays) {
            hidden.arm_delay_ms = random.random_range(20..=45);
            hidden.board_delays_ms = truth.ports.iter().map(|_| random.random_range(10..=40)).collect();
            hidden.camera_delays_ms = truth.cameras.iter().map(|_| random.random_range(60..=120)).collect();
        }
        hidden.horn = drawn(Flaw::Horn).map(|mut random| random.random_range(0..HAND));
        Ok(hidden)
    }

    pub(super) fn arm_delay(&self) -> Duration {
        Duration::from_millis(self.arm_delay_ms)
    }

    pub(super) fn board_delay(&self, board: usize) -> Duration {
        Duration::from_millis(self.board_delays_ms.get(board).copied().unwrap_or_default())
    }

    pub(super) fn camera_delay(&self, camera: usize) -> Duration {
        Duration::from_millis(self.camera_delays_ms.get(camera).copied().unwrap_or_default())
    }

    /// The board that is really there, where the rig file has `config`.
    pub(super) fn board(&self, board: usize, config: &rgbs_tactile::Config) -> Result<rgbs_tactile::Config> {
        let Some(boards) = &self.boards else { return Ok(config.clone()) };
        let Some(Board { nodes, scale }) =
            boards.get(board).filter(|ours| ours.nodes.len() == config.nodes.len()).cloned()
        else {
            bail!("`--hide map` needs the five boards that `rgbs sim` writes; give it a new folder");
        };
        Ok(rgbs_tactile::Config { nodes, scale: Scale::Each(scale), ..config.clone() })
    }

    /// What a new folder gets in place of the built-in file `name`. The world keeps the built-in values, so the
    /// demo's policy works once they have been recovered.
    pub(super) fn spoil(&self, name: &str, text: &str, truth: &Rig) -> Result<String> {
        if name == builtin::RIG && !self.flaws.is_empty() {
            let mut mount = truth.model.palm.body_from_frame;
            if self.flaws.contains(&Flaw::Mount) {
                mount *= error(MOUNT_ERROR, &mut random(self.seed, Flaw::Mount));
            }
            let Placement { xyz, rpy } = Placement::of(&mount);
            let text = text.replacen(
                "emulated = true\n",
                "emulated = true\n# As on hardware, nothing runs on examples.\nrehearsal = true\n",
                1,
            );
            let note = "# The palm's pose on the flange, as a ruler gives it. Remove `example` to accept it.";
            return Ok(format!(
                "{text}\n{note}\n[mount]\nexample = true\nxyz = {xyz:?}\nrpy = {rpy:?}\nerror = 0.03\n"
            ));
        }
        if std::path::Path::new(name) != truth.cameras_file().path || !self.flaws.contains(&Flaw::Cameras) {
            return Ok(text.into());
        }
        let (mut text, mut random) = (text.to_owned(), random(self.seed, Flaw::Cameras));
        for camera in truth.cameras.iter().map(|camera| &camera.calibration) {
            let camera_from_mount = error(CAMERA_ERROR, &mut random) * camera.camera_from_mount;
            let pose = Some(import::Pose { camera_from_mount, mount: Some(camera.mount), guess: false });
            (text, _) = rgbs_camera::update(&text, &camera.name, None, &Imported { pose, ..Imported::default() })
                .into_diagnostic()?;
        }
        // An update takes its pose for a measured one.
        Ok(text.replace("example = \"intrinsics\"", "example = true"))
    }
}
