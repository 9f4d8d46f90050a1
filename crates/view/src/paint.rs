//! From a moment to one message, with the projection and the saliency that the policy uses.
//!
//! A message is the length of some JSON as four little-endian bytes, that JSON, and then image files.
//! page/message.js describes the JSON.

use std::borrow::Cow;

use nalgebra::Point3;
use rgbs_camera::{Calibration, Window};
use rgbs_core::{Blob, Forces, Image, ImageSettings, JOINT_NAMES, Joints, NODES};
use rgbs_kinematics::{FLANGE, Finger};
use rgbs_pipeline::Projector;
use rgbs_saliency::Canvas;
use serde_json::{Value, json};

use crate::interview::Notice;
use crate::skeleton;
use crate::{Moment, Setup, Shot, hand, images};

/// Wider frames are shrunk to this, so that a picture costs the same whatever the camera.
const MAX_WIDTH: usize = 640;

/// A message's image files.
#[derive(Default)]
struct Files(Vec<u8>);

impl Files {
    /// Where it starts and ends among them.
    fn add(&mut self, file: &[u8]) -> [usize; 2] {
        let start = self.0.len();
        self.0.extend_from_slice(file);
        [start, self.0.len()]
    }
}

/// During an interview it holds nothing projected, since seeing a prediction would bias a click.
pub(crate) fn message(moment: &Moment, interview: Option<Notice>) -> Vec<u8> {
    let (setup, mut files) = (&moment.setup, Files::default());
    let camera = |(calibration, shot): (&Calibration, &Option<Shot>)| {
        let (camera, shot) = (Camera { setup, calibration }, shot.as_ref());
        let projects = interview.is_none();
        json!({
            "name": calibration.name,
            "width": calibration.intrinsics.width,
            "height": calibration.intrinsics.height,
            "age_ms": shot.map(|shot| (moment.time - shot.time).as_millis() as u64),
            "picture": shot.and_then(|shot| camera.picture(shot, &mut files)),
            "overlay": shot.and_then(|shot| shot.body).filter(|_| projects).map(|body| camera.overlay(&body, &mut files)),
            "input": projects.then(|| camera.input(moment, shot, &mut files)).flatten(),
        })
    };
    let cameras: Vec<_> = setup.cameras.iter().zip(&moment.shots).map(camera).collect();
    let json = json!({
        "time": moment.time.seconds(),
        "report": moment.report,
        "joints": { "names": JOINT_NAMES, "measured": moment.measured, "planned": moment.planned },
        "hand": hand::picture(&setup.model, &setup.nodes),
        "forces": moment.forces.as_ref().map(Forces::as_slice),
        "cameras": cameras,
        "interview": interview,
    });
    let json = json.to_string();
    [&(json.len() as u32).to_le_bytes(), json.as_bytes(), &files.0].concat()
}

struct Camera<'a> {
    setup: &'a Setup,
    calibration: &'a Calibration,
}

impl Camera<'_> {
    fn projector(&self, image: &ImageSettings) -> Projector {
        Projector::new(&self.setup.model, &self.setup.nodes, self.calibration, image, self.setup.saliency)
    }

    /// The whole frame, at the size at which it is sent.
    fn shown(&self) -> ImageSettings {
        let frame = &self.calibration.intrinsics;
        let width = frame.width.min(MAX_WIDTH);
        ImageSettings { width, height: (frame.height * width).div_ceil(frame.width), crop: None }
    }

    fn picture(&self, shot: &Shot, files: &mut Files) -> Option<[usize; 2]> {
        Some(files.add(&images::jpeg(&self.projector(&self.shown()).image(&shot.image).ok()?)))
    }

    /// In the pixels of the full-size frame.
    fn overlay(&self, (joints, forces): &(Joints, Forces), files: &mut Files) -> Value {
        let (Setup { model, nodes, image, .. }, frame) = (self.setup, &self.calibration.intrinsics);
        let poses = model.forward(joints);
        let camera_from_base = self.calibration.camera_from_base(&poses.0[FLANGE]);
        let project = |points: &[Point3<f64>]| -> Vec<_> {
            points.iter().map(|point| frame.project(&(camera_from_base * point))).collect()
        };
        let (shown, crop) = (self.shown(), Window::new(frame, image));
        let blobs = self.projector(&shown).blobs(joints, forces);
        let glow = images::glow([shown.width, shown.height], Canvas::new(shown.width, shown.height).draw(&blobs));
        json!({
            "arm": project(&skeleton::arm(&poses)),
            "fingers": Finger::ALL.map(|finger| project(&skeleton::finger(model, &poses, finger))),
            "nodes": project(&nodes.positions(&poses)),
            "saliency": files.add(&glow),
            "crop": self.place().map(|_| [crop.left, crop.top, crop.width, crop.height]),
        })
    }

    /// Among an observation's views.
    fn place(&self) -> Option<usize> {
        self.setup.observed.iter().position(|name| *name == self.calibration.name)
    }

    /// The run's own observation, or outside a run the one that the newest frame would give.
    fn input(&self, moment: &Moment, shot: Option<&Shot>, files: &mut Files) -> Option<Value> {
        let place = self.place()?;
        let (image, blobs): (Cow<Image>, [Blob; NODES]) = match &moment.observation {
            Some(observation) => observation.views.get(place).map(|view| (Cow::Borrowed(&view.image), view.blobs))?,
            None => {
                let (shot, mut projector) = (shot?, self.projector(&self.setup.image));
                let (joints, forces) = shot.body?;
                (Cow::Owned(projector.image(&shot.image).ok()?), projector.blobs(&joints, &forces))
            }
        };
        let map = images::channel([image.width, image.height], Canvas::new(image.width, image.height).draw(&blobs));
        Some(json!({
            "observation": moment.observation.as_ref().map(|observation| observation.index),
            "rgb": files.add(&images::lossless(&image)),
            "s": files.add(&map),
        }))
    }
}
