//! The robot as a flat chain, and where its fingertips and tactile nodes are.

mod fingers;
mod model;
mod nodes;
mod urdf;
mod xml;

pub use fingers::{Finger, Fingertips};
pub use model::{BASE, BODIES, Body, FLANGE, Frame, Model, Pose, Poses, Shape, Solid};
pub use nodes::{Node, NodeEntry, Nodes};
pub use urdf::{MAX_URDFS, pose_from};
pub use xml::MAX_URDF_MIB;

#[derive(Debug, thiserror::Error)]
pub enum KinematicsError {
    #[error("URDF {index} cannot be read: {cause}")]
    Parse { index: usize, cause: String },
    #[error("there are {found} {what}, expected at most {most}")]
    TooMany { what: &'static str, found: usize, most: usize },
    #[error("the URDF has no {kind} named `{name}` or ending in `_{name}`; its {kind}s are {found}")]
    Missing { kind: &'static str, name: String, found: String },
    #[error("the URDF has several {kind}s that could be `{name}`: {found}; give the whole name")]
    Ambiguous { kind: &'static str, name: String, found: String },
    #[error("URDF joint `{joint}` {problem}")]
    Joint { joint: String, problem: &'static str },
    #[error("URDF link `{0}` has a collision shape of no usable size or place, expected finite metres from 0 to 2")]
    Shape(String),
    #[error("no URDF joins the hand to the arm; give the hand's `mount` in the rig file")]
    NoMount,
    #[error("there are {0} tactile nodes, expected {expected}", expected = rgbs_core::NODES)]
    NodeCount(usize),
    #[error("tactile node `{name}` {problem}")]
    Node { name: String, problem: String },
}
