//! Makes a rig's drivers, and gives each its thread.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::JoinHandle;

use miette::{IntoDiagnostic, Result};
use rgbs_camera::Intrinsics;
use rgbs_core::Clock;
use rgbs_core::device::{self, Monitor};
use rgbs_kinematics::pose_from;
use rgbs_pipeline::{Devices, raise_priority};
use rgbs_realsense::Capture;
use rgbs_safety::Source;
use serde::{Deserialize, Serialize};

use crate::config::Rig;
use crate::simulator;

/// How many times longer the deadlines of an emulated rig are on a host that cannot be relied on to keep time.
pub const WIDE_SLACK: u32 = 5;

pub fn slack(rig: &Rig, real_time: bool) -> u32 {
    if rig.emulated && !real_time { WIDE_SLACK } else { 1 }
}

/// The machines at the far ends of [`Devices`]' links, cameras aside.
pub struct Drivers {
    pub arm: rgbs_xarm::Driver,
    pub hand: rgbs_leap::Driver,
    pub boards: Vec<rgbs_tactile::Driver>,
}

impl Drivers {
    pub fn new(rig: &Rig, slack: u32) -> Result<(Self, Devices)> {
        let mut wiring = rig.wiring()?.clone();
        wiring.arm.timeout = (wiring.arm.timeout * f64::from(slack)).min(10.0);
        wiring.hand.timeout = (wiring.hand.timeout * f64::from(slack)).min(5.0);
        let ((arm, arm_port), (hand, hand_port)) = (device::link(), device::link());
        let mut devices = Devices { arm, hand, boards: Vec::new(), cameras: Vec::new() };
        let mut boards = Vec::new();
        for config in &wiring.boards {
            let (board, port) = device::link();
            boards.push(rgbs_tactile::Driver::new(config, port).into_diagnostic()?);
            devices.boards.push(board);
        }
        let hand = rgbs_leap::Driver::new(&wiring.hand, &rig.limits, hand_port).into_diagnostic()?;
        Ok((Self { arm: rgbs_xarm::Driver::new(&wiring.arm, &rig.limits, arm_port), hand, boards }, devices))
    }

    /// Connects to everything, which moves nothing. Adds the cameras to `devices`.
    pub fn spawn(self, rig: &Rig, devices: &mut Devices, clock: &Clock) -> Result<Connected> {
        let (mut captures, mut feeds) = (Vec::new(), Vec::new());
        for camera in &rig.cameras {
            let (frames, output) = device::frames();
            let monitor = if rig.emulated {
                feeds.push_mut(simulator::Feed::spawn(rig.simulator_socket(), camera, clock, frames)).monitor.clone()
            } else {
                captures
                    .push_mut(rgbs_realsense::spawn(&camera.capture, clock.clone(), frames).into_diagnostic()?)
                    .monitor
                    .clone()
            };
            devices.cameras.push((output, monitor));
        }
        let motors = [(Source::Arm, &devices.arm.monitor), (Source::Hand, &devices.hand.monitor)];
        let boards = devices.boards.iter().enumerate().map(|(index, board)| (Source::Board(index), &board.monitor));
        let cameras = devices.cameras.iter().enumerate().map(|(index, (_, monitor))| (Source::Camera(index), monitor));
        let monitors = motors
            .into_iter()
            .chain(boards)
            .chain(cameras)
            .map(|(source, monitor)| (source, monitor.clone()))
            .collect();

        let (origins, baselines) =
            (self.arm.origins(), self.boards.iter().map(rgbs_tactile::Driver::baseline).collect());
        let may_open = simulator::port_check(rig);
        let mut threads = vec![
            rgbs_xarm::spawn(self.arm, clock.clone(), raise_priority),
            rgbs_leap::spawn(self.hand, clock.clone(), raise_priority, may_open.clone()),
        ];
        for board in self.boards {
            threads.push(rgbs_tactile::spawn(board, clock.clone(), raise_priority, may_open.clone()));
        }
        let camera_names = rig.camera_names();
        Ok(Connected {
            senses: Senses {
                monitors,
                baselines,
                origins,
                camera_names,
                captures: Mutex::new(captures),
                _feeds: feeds,
            },
            threads,
        })
    }
}

pub struct Connected {
    pub senses: Senses,
    /// They end once the pipeline is gone, after leaving their devices safe.
    pub threads: Vec<JoinHandle<()>>,
}

/// What devices know of themselves. It overrules the rig's files, so a recording holds it too.
#[derive(Default, Serialize, Deserialize)]
pub struct Reported {
    /// The factory's xyz and rpy of each joint.
    arm: Vec<[[f64; 3]; 2]>,
    cameras: BTreeMap<String, Intrinsics>,
}

impl Reported {
    /// Returns whether it changed where a node appears.
    pub fn apply(&self, rig: &mut Rig) -> Result<bool> {
        let mut changed = false;
        for (body, &[xyz, rpy]) in rig.model.bodies.iter_mut().zip(&self.arm) {
            let pose = pose_from(xyz, rpy);
            if (pose.to_homogeneous() - body.parent_from_body.to_homogeneous()).amax() > 1e-5 {
                (body.parent_from_body, changed) = (pose, true);
            }
        }
        for camera in &mut rig.cameras {
            changed |= self.cameras.get(&camera.calibration.name).map_or(Ok(false), |found| camera.adopt(found))?;
        }
        Ok(changed)
    }
}

/// What can be asked of running drivers. The cameras stop when this is dropped.
pub struct Senses {
    pub monitors: Vec<(Source, Monitor)>,
    pub baselines: Vec<rgbs_tactile::Baseline>,
    origins: Arc<OnceLock<rgbs_xarm::Origins>>,
    camera_names: Vec<String>,
    captures: Mutex<Vec<Capture>>,
    _feeds: Vec<simulator::Feed>,
}

impl Senses {
    /// Brings what the devices know of themselves into `rig`. Returns whether that changed where a node appears.
    pub fn refine(&self, rig: &mut Rig) -> Result<bool> {
        self.reported().apply(rig)
    }

    pub fn reported(&self) -> Reported {
        let intrinsics: Vec<_> = self.captures().iter().map(Capture::intrinsics).collect();
        let cameras = self.camera_names.iter().zip(intrinsics).filter_map(|(name, found)| Some((name.clone(), found?)));
        let arm = self.origins.get().into_iter().flatten().map(|origin| [origin.xyz, origin.rpy]);
        Reported { arm: arm.collect(), cameras: cameras.collect() }
    }

    /// A camera that is not stopped cleanly may need replugging. They stop together, as each may take a while.
    pub fn stop_cameras(&self) {
        std::thread::scope(|scope| self.captures().drain(..).for_each(|capture| _ = scope.spawn(|| drop(capture))));
    }

    fn captures(&self) -> MutexGuard<'_, Vec<Capture>> {
        self.captures.lock().expect("no holder of this lock panics")
    }
}
