//! Flattens URDF files into a [`Model`].

use std::collections::HashMap;
use std::f64::consts::TAU;

use nalgebra::{Translation3, Unit, UnitQuaternion, Vector3};
use rgbs_core::{ARM, JOINTS};
use urdf_rs::{Geometry, Joint, JointType, Link};

use crate::{BASE, Body, FLANGE, Frame, KinematicsError, Model, Pose, Shape, Solid, xml};

/// The index finger's first joint, which hangs from the palm.
const KNUCKLE: usize = ARM + 1;
/// Twice an arm, an adapter, a hand and its pads.
pub const MAX_URDFS: usize = 8;
/// The guard keeps each one off the table in every tick.
const MAX_SOLIDS: usize = 1000;
/// In a message.
const MAX_LISTED: usize = 64;

/// A pose as URDF writes it: a translation, and roll, pitch and yaw about fixed axes.
pub fn pose_from(xyz: [f64; 3], [roll, pitch, yaw]: [f64; 3]) -> Pose {
    Pose::from_parts(Translation3::from(xyz), UnitQuaternion::from_euler_angles(roll, pitch, yaw))
}

/// The one name that is `wanted`, or failing that has it after a prefix, as xacro writes them.
pub(crate) fn find<'a>(
    kind: &'static str,
    wanted: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<usize, KinematicsError> {
    let names: Vec<&str> = names.collect();
    let those = |test: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&i| test(names[i])).collect::<Vec<_>>();
    let mut matches = those(&|name| name == wanted);
    if matches.is_empty() {
        matches = those(&|name| name.strip_suffix(wanted).is_some_and(|prefix| prefix.ends_with(['_', '/'])));
    }
    let list = |indices: Vec<usize>| {
        let listed: Vec<_> = indices.iter().take(MAX_LISTED).map(|&i| names[i]).collect();
        format!("{listed:?}{}", if indices.len() > MAX_LISTED { " and more" } else { "" })
    };
    let name = wanted.to_owned();
    match matches[..] {
        [index] => Ok(index),
        [] => Err(KinematicsError::Missing { kind, name, found: list(those(&|_| true)) }),
        _ => Err(KinematicsError::Ambiguous { kind, name, found: list(matches) }),
    }
}

impl Model {
    /// Reads the whole robot from one URDF, or the arm and the hand from one each. `names` are the joints' names
    /// there. `flange_from_palm` mounts the hand, in place of whatever joins it to the arm in the files.
    pub fn from_urdf(
        texts: &[&str],
        names: &[&str; JOINTS],
        flange_from_palm: Option<Pose>,
    ) -> Result<Self, KinematicsError> {
        at_most(MAX_URDFS, "URDF files", texts.len())?;
        let (mut links, mut joints) = (Vec::new(), Vec::new());
        for (index, text) in texts.iter().enumerate() {
            let unreadable = |cause| KinematicsError::Parse { index: index + 1, cause };
            xml::check_size(text).map_err(unreadable)?;
            let robot = urdf_rs::read_from_string(text).map_err(|error| unreadable(error.to_string()))?;
            links.extend(robot.links);
            joints.extend(robot.joints);
        }
        let (fixed, movable): (Vec<&Joint>, Vec<&Joint>) =
            joints.iter().partition(|joint| joint.joint_type == JointType::Fixed);
        let mut driven = Vec::new();
        for name in names {
            driven.push(movable[find("joint", name, movable.iter().map(|joint| joint.name.as_str()))?]);
        }

        let palm = driven[KNUCKLE].parent.link.as_str();
        let frames = link_frames(&driven, &fixed, flange_from_palm.map(|pose| (palm, pose)));
        let palm = *frames.get(palm).filter(|palm| palm.body == FLANGE).ok_or(KinematicsError::NoMount)?;
        let bodies: Vec<Body> = driven.iter().map(|joint| body(joint, &frames)).collect::<Result<_, _>>()?;
        let order = parents_first(&bodies, &driven)?;

        let placed = || links.iter().filter_map(|link| Some((link, *frames.get(link.name.as_str())?)));
        let solids: Vec<_> = placed().flat_map(|(link, frame)| solids(link, frame)).collect::<Result<_, _>>()?;
        at_most(MAX_SOLIDS, "collision shapes in the URDF", solids.len())?;
        Ok(Self {
            bodies: bodies.try_into().expect("one body per name"),
            order,
            solids,
            palm,
            links: placed().map(|(link, frame)| (link.name.clone(), frame)).collect(),
        })
    }
}

fn at_most(most: usize, what: &'static str, found: usize) -> Result<(), KinematicsError> {
    if found <= most { Ok(()) } else { Err(KinematicsError::TooMany { what, found, most }) }
}

fn origin(pose: &urdf_rs::Pose) -> Pose {
    pose_from(pose.xyz.0, pose.rpy.0)
}

/// Each link that is fixed to a body. The base is the link that the first joint stands on, wherever a world frame
/// may put it, because cameras are calibrated against the arm.
fn link_frames<'a>(
    driven: &[&'a Joint],
    fixed: &[&'a Joint],
    mount: Option<(&'a str, Pose)>,
) -> HashMap<&'a str, Frame> {
    let on = |body, body_from_frame| Frame { body, body_from_frame };
    let mut frames = HashMap::from([(driven[0].parent.link.as_str(), on(BASE, Pose::identity()))]);
    frames.extend(driven.iter().enumerate().map(|(j, joint)| (joint.child.link.as_str(), on(j + 1, Pose::identity()))));
    frames.extend(mount.map(|(palm, pose)| (palm, on(FLANGE, pose))));
    let mut children: HashMap<&str, Vec<&Joint>> = HashMap::new();
    for joint in fixed {
        children.entry(&joint.parent.link).or_default().push(joint);
    }
    let mut open: Vec<&str> = frames.keys().copied().collect();
    while let Some(parent) = open.pop() {
        let Frame { body, body_from_frame } = frames[parent];
        for joint in children.remove(parent).unwrap_or_default() {
            frames.entry(&joint.child.link).or_insert(on(body, body_from_frame * origin(&joint.origin)));
            open.push(&joint.child.link);
        }
    }
    frames
}

fn body(joint: &Joint, frames: &HashMap<&str, Frame>) -> Result<Body, KinematicsError> {
    let bad = |problem| KinematicsError::Joint { joint: joint.name.clone(), problem };
    let parent = frames
        .get(joint.parent.link.as_str())
        .ok_or_else(|| bad("hangs from a link that is not fixed to the arm or the hand"))?;
    let (lower, upper) = match joint.joint_type {
        JointType::Revolute => (joint.limit.lower, joint.limit.upper),
        JointType::Continuous => (-TAU, TAU),
        _ => return Err(bad("does not turn, expected type `revolute`")),
    };
    let parent_from_body = parent.body_from_frame * origin(&joint.origin);
    let numbers = parent_from_body.to_homogeneous().sum() + joint.axis.xyz.0.iter().sum::<f64>() + lower + upper;
    if !numbers.is_finite() {
        return Err(bad("has an origin, axis or limit that is not a finite number"));
    }
    if parent_from_body.translation.vector.norm() > 2.0 {
        return Err(bad("is over 2 m from its parent, expected lengths in metres"));
    }
    if lower >= upper || upper - lower > 2.0 * TAU + 0.01 {
        return Err(bad("has no usable range, expected `lower` below `upper`, in radians"));
    }
    let axis = Unit::try_new(Vector3::from(joint.axis.xyz.0), 1e-6).ok_or_else(|| bad("has a zero axis"))?;
    Ok(Body { parent: parent.body, parent_from_body, axis, lower, upper, effort: joint.limit.effort })
}

fn parents_first(bodies: &[Body], driven: &[&Joint]) -> Result<[usize; JOINTS], KinematicsError> {
    let mut depths = [0; JOINTS];
    for (j, body) in bodies.iter().enumerate() {
        let ancestors = std::iter::successors(Some(j + 1), |&body| body.checked_sub(1).map(|j| bodies[j].parent));
        depths[j] = ancestors.take(JOINTS + 1).count();
        let in_place = if j < ARM { body.parent == j } else { body.parent >= FLANGE };
        if !in_place || depths[j] > JOINTS {
            let problem = "is out of place, expected the arm's six joints in a row and the hand's beyond them";
            return Err(KinematicsError::Joint { joint: driven[j].name.clone(), problem });
        }
    }
    let mut order = std::array::from_fn(|j| j);
    order.sort_by_key(|&j| depths[j]);
    Ok(order)
}

fn solids(link: &Link, frame: Frame) -> impl Iterator<Item = Result<Solid, KinematicsError>> {
    let mass = link.inertial.mass.value / link.collision.len() as f64;
    link.collision.iter().filter_map(move |collision| {
        let shape = match collision.geometry {
            Geometry::Box { ref size } => Shape::Box { half: Vector3::from(size.0) / 2.0 },
            Geometry::Cylinder { radius, length } | Geometry::Capsule { radius, length } => {
                Shape::Capsule { radius, half_length: length / 2.0 }
            }
            Geometry::Sphere { radius } => Shape::Capsule { radius, half_length: 0.0 },
            Geometry::Mesh { .. } => return None,
        };
        let body_from_frame = frame.body_from_frame * origin(&collision.origin);
        let sizes = match shape {
            Shape::Box { half } => half.into(),
            Shape::Capsule { radius, half_length } => [radius, half_length, 0.0],
        };
        // The guard keeps these shapes off the table, and would pass over one that is not a number.
        let lengths =
            sizes.into_iter().chain([body_from_frame.translation.vector.norm(), body_from_frame.rotation.norm()]);
        let solid = Solid { frame: Frame { body: frame.body, body_from_frame }, shape, mass };
        let is_sound = lengths.into_iter().all(|length| (0.0..=2.0).contains(&length));
        Some(is_sound.then_some(solid).ok_or_else(|| KinematicsError::Shape(link.name.clone())))
    })
}
