//! The tactile nodes: points fixed to the hand's links.

use nalgebra::Point3;
use rgbs_core::NODES;
use serde::Deserialize;

use crate::{KinematicsError, Model, Poses};

/// No link of the hand is this long, so a larger offset is in another unit.
const MAX_OFFSET_M: f64 = 0.3;

/// A node as the calibration file gives it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NodeEntry {
    pub name: String,
    pub link: String,
    pub offset: [f64; 3],
    pub limit: f32,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    pub body: usize,
    /// In the body's frame.
    pub point: Point3<f64>,
    /// The reading at which the node saturates.
    pub limit: f32,
}

#[derive(Clone, Debug)]
pub struct Nodes(pub [Node; NODES]);

impl Nodes {
    pub fn new(model: &Model, entries: &[NodeEntry]) -> Result<Self, KinematicsError> {
        let entries: &[NodeEntry; NODES] = entries.try_into().map_err(|_| KinematicsError::NodeCount(entries.len()))?;
        let mut nodes: Vec<Node> = Vec::new();
        for NodeEntry { name, link, offset, limit } in entries {
            let bad = |problem: String| KinematicsError::Node { name: name.clone(), problem };
            let frame = model.link(link).map_err(|error| bad(format!("is on an unknown link: {error}")))?;
            if !offset.iter().all(|x| x.abs() <= MAX_OFFSET_M) {
                return Err(bad(format!("has the offset {offset:?}, expected metres, {MAX_OFFSET_M} at most")));
            }
            if !(limit.is_finite() && *limit > 0.0) {
                return Err(bad(format!("has the limit {limit}, expected a positive number")));
            }
            if nodes.iter().any(|node| node.name == *name) {
                return Err(bad("is listed twice".into()));
            }
            let point = frame.body_from_frame * Point3::from(*offset);
            nodes.push(Node { name: name.clone(), body: frame.body, point, limit: *limit });
        }
        Ok(Self(nodes.try_into().expect("one node per entry")))
    }

    /// In the base's frame.
    pub fn positions(&self, poses: &Poses) -> [Point3<f64>; NODES] {
        self.0.each_ref().map(|node| poses.0[node.body] * node.point)
    }
}
