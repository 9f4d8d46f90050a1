//! Forward and inverse kinematics, without allocation.

use nalgebra::{Isometry3, Matrix6, Unit, UnitQuaternion, Vector3, Vector6};
use rgbs_core::{ARM, JOINTS, Joints};

use crate::KinematicsError;
use crate::urdf::find;

/// Links that are fixed to each other count as one body. Joint `j` moves body `j + 1`.
pub const BODIES: usize = JOINTS + 1;
pub const BASE: usize = 0;
pub const FLANGE: usize = ARM;

pub type Pose = Isometry3<f64>;

/// What a joint moves.
#[derive(Clone, Debug)]
pub struct Body {
    pub parent: usize,
    /// At a joint angle of zero.
    pub parent_from_body: Pose,
    pub axis: Unit<Vector3<f64>>,
    pub lower: f64,
    pub upper: f64,
    /// The motor's largest torque, in N m.
    pub effort: f64,
}

/// A frame that is fixed to a body, such as a URDF link's.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub body: usize,
    pub body_from_frame: Pose,
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Box {
        half: Vector3<f64>,
    },
    /// Along z.
    Capsule {
        radius: f64,
        half_length: f64,
    },
}

/// A collision shape with its share of its link's mass. Meshes are left out.
#[derive(Clone, Copy, Debug)]
pub struct Solid {
    pub frame: Frame,
    pub shape: Shape,
    pub mass: f64,
}

#[derive(Clone, Debug)]
pub struct Model {
    /// By joint.
    pub bodies: [Body; JOINTS],
    /// Joints, each after its parent's.
    pub order: [usize; JOINTS],
    pub solids: Vec<Solid>,
    pub palm: Frame,
    pub(crate) links: Vec<(String, Frame)>,
}

/// Every body in the base's frame.
#[derive(Clone, Debug)]
pub struct Poses(pub [Pose; BODIES]);

impl Poses {
    pub fn base_from(&self, frame: &Frame) -> Pose {
        self.0[frame.body] * frame.body_from_frame
    }
}

impl Model {
    pub fn link(&self, name: &str) -> Result<Frame, KinematicsError> {
        Ok(self.links[find("link", name, self.links.iter().map(|(name, _)| name.as_str()))?].1)
    }

    pub fn lower(&self) -> Joints {
        self.bodies.each_ref().map(|body| body.lower)
    }

    pub fn upper(&self) -> Joints {
        self.bodies.each_ref().map(|body| body.upper)
    }

    pub fn forward(&self, joints: &Joints) -> Poses {
        let mut poses = [Pose::identity(); BODIES];
        for j in self.order {
            let body = &self.bodies[j];
            let turn = UnitQuaternion::from_axis_angle(&body.axis, joints[j]);
            poses[j + 1] = poses[body.parent] * body.parent_from_body * turn;
        }
        Poses(poses)
    }

    /// The palm's linear and angular velocity, in the base's frame, for each of the arm's joints.
    pub fn arm_jacobian(&self, poses: &Poses) -> Matrix6<f64> {
        let palm = poses.base_from(&self.palm);
        Matrix6::from_columns(&std::array::from_fn::<_, ARM, _>(|j| {
            let axis = poses.0[j + 1].rotation * self.bodies[j].axis.into_inner();
            stack(&axis.cross(&(palm.translation.vector - poses.0[j + 1].translation.vector)), &axis)
        }))
    }

    /// Moves the arm's joints from `near` until the palm is at `goal`, or as close as they get.
    pub fn reach(&self, goal: &Pose, near: &Joints) -> Joints {
        /// Damped least squares keeps steps small at a singularity.
        const DAMPING: f64 = 0.02;
        let mut joints = *near;
        for _ in 0..32 {
            let poses = self.forward(&joints);
            let palm = poses.base_from(&self.palm);
            let turn = (goal.rotation * palm.rotation.inverse()).scaled_axis();
            let error = stack(&(goal.translation.vector - palm.translation.vector), &turn);
            if error.norm() < 1e-5 {
                break;
            }
            let jacobian = self.arm_jacobian(&poses);
            let damped = jacobian * jacobian.transpose() + Matrix6::identity() * DAMPING.powi(2);
            let Some(factors) = damped.cholesky() else { break };
            let step = jacobian.transpose() * factors.solve(&error);
            for (j, body) in self.bodies[..ARM].iter().enumerate() {
                joints[j] = (joints[j] + step[j]).clamp(body.lower, body.upper);
            }
        }
        joints
    }
}

fn stack(linear: &Vector3<f64>, angular: &Vector3<f64>) -> Vector6<f64> {
    Vector6::from_iterator(linear.iter().chain(angular).copied())
}
