//! The dataset's features: their names, order and values.

use rgbs_core::{JOINTS, Joints, Manifest, NODES};
use serde_json::{Map, Value, json};

use crate::messages::Observation;

/// LeRobot's own bookkeeping, beside `timestamp`.
pub const COUNTERS: [&str; 4] = ["frame_index", "episode_index", "index", "task_index"];

/// A feature that is a list of f32.
pub struct Vector {
    pub key: String,
    pub len: usize,
    names: Option<Vec<String>>,
}

pub fn vectors(manifest: &Manifest) -> Vec<Vector> {
    let joints = |key: &str| Vector { key: key.into(), len: JOINTS, names: Some(manifest.joints.clone()) };
    let unnamed = |key: String, len| Vector { key, len, names: None };
    let blobs = manifest.cameras.iter().map(|camera| unnamed(format!("observation.blobs.{camera}"), NODES * 4));
    let touch = unnamed("observation.touch".into(), NODES);
    [joints("observation.state"), joints("action"), touch].into_iter().chain(blobs).collect()
}

/// One frame's values, in the order of [`vectors`].
pub fn values(observation: &Observation, action: &Joints) -> Vec<Vec<f32>> {
    let narrow = |joints: &Joints| joints.map(|angle| angle as f32).to_vec();
    let blobs = observation.views.iter().map(|view| view.blobs.as_flattened().to_vec());
    [narrow(&observation.joints), narrow(action), observation.forces.to_vec()].into_iter().chain(blobs).collect()
}

/// A policy takes its camera order from these.
pub fn image_keys(manifest: &Manifest) -> impl Iterator<Item = String> {
    manifest.cameras.iter().map(|camera| format!("observation.images.{camera}"))
}

/// The `features` of `meta/info.json`, in the order of the columns.
pub fn describe(manifest: &Manifest) -> Map<String, Value> {
    let image = json!({
        "dtype": "image",
        "shape": [manifest.image.height, manifest.image.width, 3],
        "names": ["height", "width", "channels"],
    });
    let scalar = |key: &str, dtype| (key.to_owned(), json!({ "dtype": dtype, "shape": [1], "names": null }));
    vectors(manifest)
        .into_iter()
        .map(|Vector { key, len, names }| (key, json!({ "dtype": "float32", "shape": [len], "names": names })))
        .chain(image_keys(manifest).map(|key| (key, image.clone())))
        // LeRobot's own name and type for the frames in which an operator corrects a policy.
        .chain([scalar("intervention", "bool"), scalar("timestamp", "float32")])
        .chain(COUNTERS.map(|key| scalar(key, "int64")))
        .collect()
}
