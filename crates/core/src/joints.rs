//! The rig's joints and tactile nodes, and their order.

pub const ARM: usize = 6;
pub const HAND: usize = 16;
pub const JOINTS: usize = ARM + HAND;
/// Four TwinTac fingertips of eight taxels, then twelve FSRs.
pub const NODES: usize = 44;

pub type ArmJoints = [f64; ARM];
/// In motor order. The flat hand is all zeros, and positive curls a finger.
pub type HandJoints = [f64; HAND];
/// The arm's joints, then the hand's.
pub type Joints = [f64; JOINTS];
/// One tared reading per tactile node.
pub type Forces = [f32; NODES];

/// The names that the vendors' URDFs use: the hand's are its motor IDs.
pub const JOINT_NAMES: [&str; JOINTS] = [
    "joint1", "joint2", "joint3", "joint4", "joint5", "joint6", "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10",
    "11", "12", "13", "14", "15",
];

pub fn join(arm: &ArmJoints, hand: &HandJoints) -> Joints {
    std::array::from_fn(|j| if j < ARM { arm[j] } else { hand[j - ARM] })
}

pub fn split(joints: &Joints) -> (ArmJoints, HandJoints) {
    (std::array::from_fn(|j| joints[j]), std::array::from_fn(|j| joints[ARM + j]))
}

/// `from` at 0, `to` at 1.
pub fn lerp<const N: usize>(from: &[f64; N], to: &[f64; N], fraction: f64) -> [f64; N] {
    std::array::from_fn(|i| from[i] + (to[i] - from[i]) * fraction)
}
