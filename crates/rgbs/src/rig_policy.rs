//! A trained policy, matched to a rig and put in the pipeline.

use miette::{IntoDiagnostic, Result, bail, miette};
use rgbs_core::{Blob, Image, JOINT_NAMES, JOINTS, Joints, Manifest, NODES, Observation, Time, View};
use rgbs_pipeline::{Planner, PlannerError};
use rgbs_policy::{Checkpoint, Frame, Fusion, Options, Policy, Readings};
use rgbs_saliency::Canvas;

use crate::config::Rig;

pub struct RigPolicy {
    /// With the cameras in the network's order.
    pub manifest: Manifest,
    pub policy: Policy,
    /// The rig's index of each of the policy's joints.
    joints: Vec<usize>,
    canvases: Vec<Canvas>,
}

pub fn manifest(checkpoint: &Checkpoint) -> Result<&Manifest> {
    checkpoint.manifest().ok_or_else(|| miette!("it has no {}; write one with `rgbs policy import`", Manifest::FILE))
}

/// For the live page, which shows R, G, B and S: how this fusion differs from taking those.
pub fn remark(fusion: Fusion) -> Option<String> {
    let difference = match fusion {
        Fusion::Rgbs | Fusion::NoZeroInit => return None,
        Fusion::VisionOnly => "the policy gets no S and no touch",
        Fusion::Concat | Fusion::Film | Fusion::Clip | Fusion::CrossAttention => "the policy gets the nodes, not S",
        Fusion::Overlay => "the policy gets S painted on the colours",
        Fusion::Binary => "the policy gets S as 0 or 1",
        Fusion::Late | Fusion::Intermediate => "S has an encoder of its own",
    };
    Some(format!("{fusion}: {difference}"))
}

/// Black frames and no touch.
pub fn blank_observation(manifest: &Manifest, &joints: &Joints) -> Observation {
    let (time, forces, image) = (Time(0), [0.0; NODES], Image::black(manifest.image.width, manifest.image.height));
    let views = vec![View { time, image, joints, forces, blobs: [Blob::default(); NODES] }; manifest.cameras.len()];
    Observation { index: 0, time, repeated: false, joints, forces, views }
}

impl RigPolicy {
    pub fn new(checkpoint: &Checkpoint, options: Options, rig: &Rig) -> Result<Self> {
        let manifest = manifest(checkpoint)?;
        checkpoint.check_manifest(manifest).into_diagnostic()?;
        let manifest = Manifest { cameras: checkpoint.shape().cameras.clone(), ..manifest.clone() };
        for camera in &manifest.cameras {
            rig.camera_index(camera)?;
        }
        if let Some(missing) = JOINT_NAMES.iter().find(|name| !manifest.joints.iter().any(|joint| joint == *name)) {
            bail!("it does not drive the rig's joint `{missing}`; its joints are {:?}", manifest.joints);
        }
        let index = |name: &String| {
            let found = JOINT_NAMES.iter().position(|joint| joint == name);
            found.ok_or_else(|| miette!("it drives a joint `{name}`, but the rig's joints are {JOINT_NAMES:?}"))
        };
        let joints = manifest.joints.iter().map(index).collect::<Result<_>>()?;
        let canvases = vec![Canvas::new(manifest.image.width, manifest.image.height); manifest.cameras.len()];
        Ok(Self { policy: Policy::new(checkpoint, options).into_diagnostic()?, manifest, joints, canvases })
    }
}

impl Planner for RigPolicy {
    fn reset(&mut self, _seed: u64) {
        self.policy.reset();
    }

    fn observe(&mut self, observation: &Observation) -> Result<(), PlannerError> {
        let state: Vec<f32> = self.joints.iter().map(|&j| observation.joints[j] as f32).collect();
        let draws = self.policy.shape().saliency;
        let frames = observation.views.iter().zip(&mut self.canvases);
        let frames = frames
            .map(|(view, canvas)| Frame { rgb: &view.image.rgb, saliency: draws.then(|| canvas.draw(&view.blobs)) });
        let readings = Readings { state: &state, environment: &[], touch: &observation.forces };
        Ok(self.policy.observe(readings, &frames.collect::<Vec<_>>())?)
    }

    fn plan(&mut self, seed: u64) -> Result<Vec<Joints>, PlannerError> {
        let in_rig_order = |row: &[f32]| {
            let mut joints = [0.0; JOINTS];
            self.joints.iter().zip(row).for_each(|(&j, &value)| joints[j] = value.into());
            joints
        };
        Ok(self.policy.plan(seed)?.chunks_exact(JOINTS).map(in_rig_order).collect())
    }
}
