//! Poses to click in, spread around the one that the operator chose.

use nalgebra::{SVector, Translation3, UnitQuaternion, Vector3};
use rgbs_core::{ARM, HandJoints, Joints, join, split};
use rgbs_kinematics::{Fingertips, Model};

use crate::CalibrateError;

/// With eight, the worst of eight rigs is half as far off again on average. Wider turns make that worse.
pub const POSES: u8 = 12;
/// The most that the fingertips' centre is moved along each axis, and that the hand is turned about each.
pub const REACH_M: f64 = 0.1;
pub const TURN_RAD: f64 = 0.4;
/// Near a singularity of the wrist, a small turn of the hand would take a large one of two joints.
const MOST_JOINT_RAD: f64 = 0.9;
const REACHED_M: f64 = 0.005;
const CANDIDATES: u32 = 400;
/// The fingers range from flat to this, so that a wrist camera sees them move. The thumb stays well out to the side.
const CURLED: HandJoints = [0.0, 0.7, 0.5, 0.3, 0.0, 0.7, 0.5, 0.3, 0.0, 0.7, 0.5, 0.3, 0.7, 0.0, 0.2, 0.2];
/// The multiples of their square roots, without their whole parts, fill a cube evenly.
const PRIMES: [f64; 7] = [2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0];

/// Three shifts, three turns and the curl, each from -1 to 1.
type Offset = SVector<f64, 7>;

/// `count` poses, in a short order from `from`. The straight way between any two of them, and between each and
/// `from`, is clear. Each `seed` gives other poses.
pub fn tour(
    model: &Model,
    from: &Joints,
    count: usize,
    seed: u16,
    is_clear: impl Fn(&Joints, &Joints) -> bool,
) -> Result<Vec<Joints>, CalibrateError> {
    let mut candidates = candidates(model, from, seed);
    let mut chosen = vec![(Offset::zeros(), *from)];
    while chosen.len() <= count {
        let room = |offset: &Offset| chosen.iter().map(|(other, _)| (offset - other).norm()).fold(f64::MAX, f64::min);
        let furthest = (0..candidates.len()).max_by(|&a, &b| room(&candidates[a].0).total_cmp(&room(&candidates[b].0)));
        let furthest = furthest.ok_or(CalibrateError::NoRoom { found: chosen.len() - 1, wanted: count })?;
        let (offset, joints) = candidates.swap_remove(furthest);
        if chosen.iter().all(|(_, other)| is_clear(other, &joints)) {
            chosen.push((offset, joints));
        }
    }
    let mut order: Vec<Joints> = chosen.into_iter().map(|(_, joints)| joints).collect();
    for next in 1..order.len() {
        let last = order[next - 1];
        order[next..].sort_by(|a, b| arm_travel(&last, a).total_cmp(&arm_travel(&last, b)));
    }
    Ok(order.split_off(1))
}

fn candidates(model: &Model, from: &Joints, seed: u16) -> Vec<(Offset, Joints)> {
    let poses = model.forward(from);
    let centre = Fingertips::new(model).positions(&poses).iter().map(|tip| tip.coords).sum::<Vector3<f64>>() / 4.0;
    let candidate = |number: u32| {
        let number = f64::from(u32::from(seed) * CANDIDATES + number);
        let offset = Offset::from(PRIMES).map(|prime| 2.0 * (number * prime.sqrt()).fract() - 1.0);
        let mut palm = poses.base_from(&model.palm);
        let turn = UnitQuaternion::from_scaled_axis(offset.fixed_rows::<3>(3) * TURN_RAD);
        palm.append_rotation_wrt_point_mut(&turn, &centre.into());
        palm.append_translation_mut(&Translation3::from(offset.fixed_rows::<3>(0) * REACH_M));
        let hand = CURLED.map(|angle| angle * (offset[6] + 1.0) / 2.0);
        let joints = join(&split(&model.reach(&palm, from)).0, &hand);
        let miss = model.forward(&joints).base_from(&model.palm).translation.vector - palm.translation.vector;
        (miss.norm() < REACHED_M && arm_travel(from, &joints) <= MOST_JOINT_RAD).then_some((offset, joints))
    };
    (1..=CANDIDATES).filter_map(candidate).collect()
}

/// Of the joint that has furthest to go, which sets the time that a move takes.
fn arm_travel(from: &Joints, to: &Joints) -> f64 {
    (0..ARM).map(|j| (to[j] - from[j]).abs()).fold(0.0, f64::max)
}
