//! What stands on the table in each task, for the physics and the cameras alike. The paper gives no sizes.

use std::f64::consts::{FRAC_PI_2, PI};

use nalgebra::{Point3, Vector2, Vector3};
use rgbs_kinematics::{Pose, pose_from};

use crate::TaskKind;

pub type Colour = [u8; 3];

pub const GREEN: Colour = [40, 170, 90];
const RED: Colour = [225, 50, 40];
const VIOLET: Colour = [110, 60, 190];
const GREY: Colour = [110, 116, 128];

pub const CUBE_SIDE: f64 = 0.055;
/// The centre of pick-and-place's mark on the table, at least 16 cm from any start.
pub const TARGET: Vector2<f64> = Vector2::new(0.42, 0.22);
pub const TARGET_RADIUS: f64 = 0.03;

/// Where the centre of a cube is that has been pushed home. The slot opens away from the robot.
pub const SLOT: Vector2<f64> = Vector2::new(0.31, 0.08);
const SLOT_WIDTH: f64 = CUBE_SIDE + 0.016;
const FLARE_RAD: f64 = 0.55;

/// From the cross's axle to the end of an arm.
pub const ARM_LENGTH: f64 = 0.06;
pub const ARM_WIDTH: f64 = 0.01;
/// The heading of the red arm at which the cross meets its stop, turning anticlockwise.
pub const STOP_RAD: f64 = 0.75 * PI;

pub struct Block {
    pub pose: Pose,
    pub half: Vector3<f64>,
    pub colour: Colour,
}

/// A block that reaches `from` to `to` along a line through `origin` at `heading`, and from `bottom` to `top`.
fn bar(origin: Vector2<f64>, heading: f64, [from, to]: [f64; 2], width: f64, [bottom, top]: [f64; 2]) -> Block {
    let line = pose_from(origin.push(0.0).into(), [0.0, 0.0, heading]);
    let pose = line * Pose::translation((from + to) / 2.0, 0.0, (bottom + top) / 2.0);
    Block { pose, half: Vector3::new(to - from, width, top - bottom) / 2.0, colour: GREY }
}

impl TaskKind {
    /// What the hand must move, in its own frame. A cube's is at its centre, and the cross's on the table.
    pub(crate) fn object(self) -> Vec<Block> {
        let arm = |quarter: u8| Block {
            colour: if quarter == 0 { RED } else { VIOLET },
            ..bar(
                Vector2::zeros(),
                FRAC_PI_2 * f64::from(quarter),
                [ARM_WIDTH / 2.0, ARM_LENGTH],
                ARM_WIDTH,
                [0.012, 0.032],
            )
        };
        let hub = bar(Vector2::zeros(), 0.0, [-0.008, 0.008], 0.016, [0.001, 0.034]);
        match self {
            Self::RotateCross => (0..4).map(arm).chain([hub]).collect(),
            _ => vec![Block { pose: Pose::identity(), half: Vector3::repeat(CUBE_SIDE / 2.0), colour: RED }],
        }
    }

    /// The corners of the object's blocks, in its own frame.
    pub fn corners(self) -> Vec<Point3<f64>> {
        let corner = |block: &Block, bits: u8| {
            let signs = Vector3::new(1, 2, 4).map(|bit| if bits & bit == 0 { -1.0 } else { 1.0 });
            block.pose * Point3::from(block.half.component_mul(&signs))
        };
        self.object().iter().flat_map(|block| (0..8).map(move |bits| corner(block, bits))).collect()
    }

    /// What is fixed to the table, in the base's frame. The slot's sides are low enough for fingers to pass over.
    pub(crate) fn walls(self) -> Vec<Block> {
        const THICKNESS: f64 = 0.01;
        const LOW: [f64; 2] = [0.0, 0.006];
        let back = -CUBE_SIDE / 2.0;
        let side = |sign: f64| {
            let middle = SLOT + Vector2::y() * sign * (SLOT_WIDTH + THICKNESS) / 2.0;
            // The flare starts a little outside the side, so that no corner stands proud of it.
            let flare = middle + Vector2::new(0.012, sign * 0.0005);
            [
                bar(middle, 0.0, [back, 0.014], THICKNESS, LOW),
                bar(flare, sign * FLARE_RAD, [0.0, 0.045], THICKNESS, LOW),
            ]
        };
        let end = bar(SLOT, 0.0, [back - THICKNESS, back], SLOT_WIDTH + 2.0 * THICKNESS, [0.0, 0.03]);
        match self {
            Self::CubePush => [end].into_iter().chain(side(1.0)).chain(side(-1.0)).collect(),
            _ => Vec::new(),
        }
    }
}

/// The slot's green floor, in the base's frame.
pub fn slot_floor() -> Block {
    Block { colour: GREEN, ..bar(SLOT, 0.0, [-CUBE_SIDE / 2.0, CUBE_SIDE / 2.0], SLOT_WIDTH, [0.0, 0.0002]) }
}

/// The green line that the red arm must be turned to, about the cross's axle.
pub fn stop_line() -> Block {
    Block { colour: GREEN, ..bar(Vector2::zeros(), STOP_RAD, [0.0, ARM_LENGTH + 0.015], 0.025, [0.0, 0.0002]) }
}

/// How far the cross has still to turn.
pub fn to_the_stop(cross: &Pose) -> f64 {
    (Pose::rotation(Vector3::z() * STOP_RAD).rotation / cross.rotation).euler_angles().2
}
