//! A picture of the flat hand from its palm's side, fingers up, in millimetres. It follows the rig's own nodes.

use std::f64::consts::FRAC_PI_2;

use nalgebra::{Point2, Point3, Rotation2, Vector2};
use rgbs_core::JOINTS;
use rgbs_kinematics::{Finger, Model, Nodes};
use serde::Serialize;

use crate::skeleton;

/// The flat hand's thumb has its pad edge on, so it is rolled to face the viewer.
const THUMB_ROLL_RAD: f64 = FRAC_PI_2;
/// It also sticks straight out, which takes room.
const THUMB_TILT_RAD: f64 = -0.5;
/// A fingertip's taxels are drawn this many times further apart across the finger, so that each can be read.
const TAXEL_SPREAD: f64 = 1.7;

#[derive(Serialize)]
pub(crate) struct Hand<'a> {
    fingers: Vec<Digit>,
    nodes: Vec<Spot<'a>>,
}

#[derive(Serialize)]
struct Digit {
    name: Finger,
    /// Its joints from the root on, and its end.
    points: Vec<[f32; 2]>,
}

#[derive(Serialize)]
struct Spot<'a> {
    name: &'a str,
    at: [f32; 2],
    limit: f32,
    /// `None` on the palm.
    finger: Option<Finger>,
    on_tip: bool,
}

pub(crate) fn picture<'a>(model: &Model, nodes: &'a Nodes) -> Hand<'a> {
    let mut joints = [0.0; JOINTS];
    joints[Finger::Thumb.joints().start + 1] = THUMB_ROLL_RAD;
    let poses = model.forward(&joints);
    let palm_from_base = poses.base_from(&model.palm).inverse();
    let flatten = |point: &Point3<f64>| {
        let point = palm_from_base * point * 1e3;
        Point2::new(point.y, -point.x)
    };
    let bones: [Vec<_>; 4] =
        Finger::ALL.map(|finger| skeleton::finger(model, &poses, finger).iter().map(flatten).collect());
    let place = |finger: Option<Finger>, point: Point2<f64>| -> [f32; 2] {
        let (root, is_thumb) = (bones[Finger::Thumb as usize][0], finger == Some(Finger::Thumb));
        (if is_thumb { root + Rotation2::new(THUMB_TILT_RAD) * (point - root) } else { point }).cast().into()
    };

    let spots = nodes.0.iter().zip(nodes.positions(&poses)).map(|(node, point)| {
        let finger = Finger::ALL.into_iter().find(|finger| finger.joints().any(|joint| joint + 1 == node.body));
        let tip = finger.filter(|finger| finger.tip_body() == node.body);
        let point = tip.map_or(flatten(&point), |finger| spread(flatten(&point), &bones[finger as usize]));
        Spot { name: &node.name, at: place(finger, point), limit: node.limit, finger, on_tip: tip.is_some() }
    });
    let digit =
        |name| Digit { name, points: bones[name as usize].iter().map(|&point| place(Some(name), point)).collect() };
    Hand { fingers: Finger::ALL.map(digit).into(), nodes: spots.collect() }
}

fn spread(point: Point2<f64>, bone: &[Point2<f64>]) -> Point2<f64> {
    let [.., joint, end] = bone else { return point };
    let along = (end - joint).try_normalize(1e-6).unwrap_or_default();
    let across = Vector2::new(-along.y, along.x);
    point + across * across.dot(&(point - end)) * (TAXEL_SPREAD - 1.0)
}
