//! What the page is given to show.

use std::sync::Arc;

use rgbs_camera::Calibration;
use rgbs_core::{Forces, Image, ImageSettings, Joints, Observation, SaliencySettings, Time};
use rgbs_kinematics::{Model, Nodes};

/// The rig, and how its policy looks at it.
#[derive(Clone)]
pub struct Setup {
    pub model: Model,
    pub nodes: Nodes,
    pub cameras: Vec<Calibration>,
    /// The cameras that the policy uses, in the order of an observation's views.
    pub observed: Vec<String>,
    pub image: ImageSettings,
    pub saliency: SaliencySettings,
}

/// A camera's frame at its full size.
#[derive(Clone)]
pub struct Shot {
    /// When it was exposed.
    pub time: Time,
    pub image: Arc<Image>,
    /// At that time, if every device was sending data.
    pub body: Option<(Joints, Forces)>,
}

#[derive(Clone)]
pub struct Moment {
    pub setup: Setup,
    pub time: Time,
    /// The state, the devices and the stages, in the form that page/message.js describes.
    pub report: serde_json::Value,
    pub measured: Option<Joints>,
    pub planned: Option<Joints>,
    pub forces: Option<Forces>,
    /// The newest of each of the setup's cameras.
    pub shots: Vec<Option<Shot>>,
    /// The newest of the run that is under way.
    pub observation: Option<Arc<Observation>>,
}
