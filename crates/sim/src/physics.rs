//! The robot, the table and a task's props as Rapier bodies.

use nalgebra::{Point3, Quaternion, Translation3, UnitQuaternion, Vector3};
use rapier3d::prelude as rapier;
use rapier3d::prelude::{ColliderBuilder, Group, InteractionGroups, JointAxis, RigidBodyBuilder, Vector};
use rgbs_core::{ARM, JOINTS, JointStates, Joints};
use rgbs_kinematics::{BASE, BODIES, FLANGE, Model, Pose, Shape};

use crate::props::{Block, STOP_RAD};
use crate::task::Shove;
use crate::{CUBE_SIDE, STEP, Scene, TaskKind};

/// The axle's dry friction: about 0.9 N at the fingertip.
const AXLE_FRICTION_NM: f32 = 0.04;
/// How far the cross can turn back from its stop.
const AXLE_TRAVEL_RAD: f32 = 2.8;
const DT: f32 = STEP.as_nanos() as f32 * 1e-9;

/// A position servo and the rotor behind it, in SI units.
struct Servo {
    stiffness: f64,
    damping: f64,
    armature: f32,
    friction: f32,
}

const ARM_SERVO: Servo = Servo { stiffness: 20_000.0, damping: 500.0, armature: 0.5, friction: 0.1 };
const FINGER_SERVO: Servo = Servo { stiffness: 3.0, damping: 0.08, armature: 0.002, friction: 0.02 };

fn servo(joint: usize) -> &'static Servo {
    if joint < ARM { &ARM_SERVO } else { &FINGER_SERVO }
}

/// The summed normal force between one of the robot's shapes and one other thing.
#[derive(Clone, Copy, Debug)]
pub struct Contact {
    pub body: usize,
    /// In the body's frame.
    pub point: Point3<f64>,
    pub newtons: f64,
    pub with_object: bool,
}

pub struct Physics {
    world: rapier::PhysicsWorld,
    bodies: [rapier::RigidBodyHandle; BODIES],
    joints: [rapier::MultibodyJointHandle; JOINTS],
    object: rapier::RigidBodyHandle,
    /// What the cross turns on.
    axle: Option<rapier::RigidBodyHandle>,
}

impl Physics {
    pub fn new(model: &Model, scene: &Scene) -> Self {
        let mut world = rapier::PhysicsWorld::new();
        world.gravity = Vector::new(0.0, 0.0, -9.81);
        tune(&mut world.integration_parameters);

        let table = ColliderBuilder::cuboid(2.0, 2.0, 0.1).translation(Vector::new(0.0, 0.0, -0.1));
        world.insert_collider(table.friction(0.5).friction_combine_rule(rapier::CoefficientCombineRule::Min), None);
        for wall in scene.task.walls() {
            let wall = collider(&wall).friction(0.1).friction_combine_rule(rapier::CoefficientCombineRule::Min);
            world.insert_collider(wall, None);
        }
        let object = add_object(&mut world, scene);
        let axle = (scene.task == TaskKind::RotateCross).then(|| add_axle(&mut world, object, &scene.cube));

        let poses = model.forward(&scene.joints);
        let bodies = std::array::from_fn(|body| {
            let builder = if body == BASE { RigidBodyBuilder::fixed() } else { RigidBodyBuilder::dynamic() };
            world.insert_body(builder.pose(to_rapier(&poses.0[body])).can_sleep(false))
        });
        add_shapes(&mut world, model, &bodies);
        let joints = add_joints(&mut world, model, &bodies, &scene.joints);
        Self { world, bodies, joints, object, axle }
    }

    pub fn step(&mut self) {
        self.world.step();
    }

    /// A `torque_limit` of zero lets the joint swing.
    pub fn drive(&mut self, joint: usize, position: f64, velocity: f64, torque_limit: f64) {
        let (robot, link) = self.world.multibody_joints.get_mut(self.joints[joint]).expect("joints are never removed");
        let data = &mut robot.link_mut(link).expect("the link came with the robot").joint.data;
        let Servo { stiffness, damping, .. } = *servo(joint);
        data.set_motor(JointAxis::AngX, position as f32, velocity as f32, stiffness as f32, damping as f32);
        data.set_motor_max_force(JointAxis::AngX, torque_limit as f32);
    }

    pub fn joints(&self) -> JointStates {
        let mut states = JointStates::default();
        for j in 0..JOINTS {
            let (robot, link) = self.link(j);
            let (position, velocity) = (link.joint.coords()[JointAxis::AngX as usize], robot.joint_velocity(link)[0]);
            let motor = &link.joint.data.motors[JointAxis::AngX as usize];
            let torque =
                motor.stiffness * (motor.target_pos - position) + motor.damping * (motor.target_vel - velocity);
            states.position[j] = position.into();
            states.velocity[j] = velocity.into();
            states.torque[j] = torque.clamp(-motor.max_force, motor.max_force).into();
        }
        states
    }

    pub fn targets(&self) -> Joints {
        std::array::from_fn(|j| self.link(j).1.joint.data.motors[JointAxis::AngX as usize].target_pos.into())
    }

    fn link(&self, joint: usize) -> (&rapier::Multibody, &rapier::MultibodyLink) {
        let (robot, link) = self.world.multibody_joints.get(self.joints[joint]).expect("joints are never removed");
        (robot, robot.link(link).expect("the link came with the robot"))
    }

    pub fn object(&self) -> Pose {
        let pose = self.world.bodies[self.object].position();
        let [x, y, z, w] = pose.rotation.to_array().map(f64::from);
        let translation = Translation3::from(pose.translation.to_array().map(f64::from));
        Pose::from_parts(translation, UnitQuaternion::new_normalize(Quaternion::new(w, x, y, z)))
    }

    /// The speed of the object's fastest point, roughly.
    pub fn object_speed(&self) -> f64 {
        let object = &self.world.bodies[self.object];
        f64::from(object.linvel().length()) + f64::from(object.angvel().length()) * CUBE_SIDE
    }

    /// Sends a cube sliding over the table, or the cross spinning either way.
    pub fn shove(&mut self, Shove { speed, heading, .. }: Shove) {
        let (object, x, y) = (&mut self.world.bodies[self.object], speed * heading.cos(), speed * heading.sin());
        match self.axle {
            Some(_) => object.set_angvel(Vector::Z * speed.copysign(x) as f32, true),
            None => object.set_linvel(Vector::new(x as f32, y as f32, 0.0), true),
        }
    }

    pub fn place_object(&mut self, pose: &Pose) {
        let object = &mut self.world.bodies[self.object];
        object.set_position(to_rapier(pose), true);
        object.set_linvel(Vector::ZERO, true);
        object.set_angvel(Vector::ZERO, true);
        if let Some(axle) = self.axle {
            self.world.bodies[axle].set_position(axle_under(pose), true);
        }
    }

    /// One per pair of shapes: Rapier can report a single point twice, each with half the load.
    pub fn contacts(&self) -> impl Iterator<Item = Contact> {
        self.world.contact_pairs().filter_map(|pair| {
            let colliders = [pair.collider1, pair.collider2].map(|handle| &self.world.colliders[handle]);
            let body_of = |side: usize| self.bodies.iter().position(|body| Some(*body) == colliders[side].parent());
            let (side, body) = (0..2).find_map(|side| Some((side, body_of(side)?)))?;
            let (mut impulse, mut moment) = (0.0, Vector::ZERO);
            for point in pair.solver_manifolds().iter().flat_map(|manifold| &manifold.points) {
                impulse += point.data.impulse;
                moment += point.data.impulse * [point.local_p1, point.local_p2][side];
            }
            let point = *colliders[side].position_wrt_parent()? * (moment / impulse);
            (impulse > 0.0).then(|| Contact {
                body,
                point: Point3::from(point.to_array().map(f64::from)),
                newtons: (impulse / DT).into(),
                with_object: colliders[1 - side].parent() == Some(self.object),
            })
        })
    }
}

/// With Rapier's defaults a held cube sinks into the fingers, creeps and turns.
fn tune(solver: &mut rapier::IntegrationParameters) {
    let softness = rapier::SpringCoefficients { natural_frequency: 120.0, damping_ratio: 10.0 };
    solver.dt = DT;
    solver.num_solver_iterations = 1;
    solver.num_internal_pgs_iterations = 8;
    solver.num_internal_stabilization_iterations = 2;
    solver.contact_softness = softness;
    solver.static_contact_softness = softness;
    solver.normalized_allowed_linear_error = 0.0002;
    solver.normalized_prediction_distance = 0.003;
    solver.warmstart_coefficient = 1.0;
    solver.friction_model = rapier::FrictionModel::Coulomb;
    solver.friction_in_bias_pass = false;
    solver.contact_recycling = false;
    solver.max_ccd_substeps = 0;
}

fn collider(Block { pose, half, .. }: &Block) -> ColliderBuilder {
    ColliderBuilder::cuboid(half.x as f32, half.y as f32, half.z as f32).position(to_rapier(pose))
}

fn add_object(world: &mut rapier::PhysicsWorld, scene: &Scene) -> rapier::RigidBodyHandle {
    let (object, blocks) = (RigidBodyBuilder::dynamic().pose(to_rapier(&scene.cube)), scene.task.object());
    let object = world.insert_body(object.can_sleep(false));
    // A pushed cube is heavier, so that the fingers feel it slide.
    let kilograms = if scene.task == TaskKind::CubePush { 0.2 } else { 0.075 };
    for block in &blocks {
        world.insert_collider(collider(block).mass(kilograms / blocks.len() as f32).friction(1.0), Some(object));
    }
    object
}

/// Its x axis points at the stop.
fn axle_under(cross: &Pose) -> rapier::Pose {
    to_rapier(&Pose::new(cross.translation.vector, Vector3::z() * STOP_RAD))
}

fn add_axle(world: &mut rapier::PhysicsWorld, cross: rapier::RigidBodyHandle, at: &Pose) -> rapier::RigidBodyHandle {
    let axle = world.insert_body(RigidBodyBuilder::fixed().pose(axle_under(at)));
    // A motor that holds still with little torque is dry friction.
    let joint = rapier::RevoluteJointBuilder::new(Vector::Z)
        .limits([-AXLE_TRAVEL_RAD, 0.0])
        .motor_model(rapier::MotorModel::ForceBased)
        .motor_velocity(0.0, 100.0)
        .motor_max_force(AXLE_FRICTION_NM);
    world.impulse_joints.insert(axle, cross, joint, true);
    axle
}

fn add_shapes(world: &mut rapier::PhysicsWorld, model: &Model, bodies: &[rapier::RigidBodyHandle; BODIES]) {
    for solid in &model.solids {
        let shape = match solid.shape {
            Shape::Box { half } => ColliderBuilder::cuboid(half.x as f32, half.y as f32, half.z as f32),
            Shape::Capsule { radius, half_length } => ColliderBuilder::capsule_z(half_length as f32, radius as f32),
        };
        // Neighbouring boxes overlap, so the robot does not meet itself. Only its forearm and hand reach the table.
        let meets = if solid.frame.body + 3 >= FLANGE { !Group::GROUP_1 } else { Group::NONE };
        let groups = InteractionGroups::new(Group::GROUP_1, meets, rapier::InteractionTestMode::And);
        let shape = shape.position(to_rapier(&solid.frame.body_from_frame)).mass(solid.mass as f32);
        world.insert_collider(shape.friction(1.0).collision_groups(groups), Some(bodies[solid.frame.body]));
    }
}

fn add_joints(
    world: &mut rapier::PhysicsWorld,
    model: &Model,
    bodies: &[rapier::RigidBodyHandle; BODIES],
    start: &Joints,
) -> [rapier::MultibodyJointHandle; JOINTS] {
    let mut handles = [rapier::MultibodyJointHandle::invalid(); JOINTS];
    for j in model.order {
        let body = &model.bodies[j];
        // Rapier's hinges turn about x.
        let axis = Vector::from_array(body.axis.into_inner().cast::<f32>().into());
        let hinge = rapier::Pose::from_rotation(rapier::Rotation::from_rotation_arc(Vector::X, axis));
        let mut joint = rapier::GenericJointBuilder::new(rapier::JointAxesMask::LOCKED_REVOLUTE_AXES)
            .local_frame1(to_rapier(&body.parent_from_body) * hinge)
            .local_frame2(hinge)
            .motor_model(JointAxis::AngX, rapier::MotorModel::ForceBased);
        if j >= ARM {
            joint = joint.limits(JointAxis::AngX, [body.lower as f32, body.upper as f32]);
        }
        handles[j] =
            world.insert_multibody_joint(bodies[body.parent], bodies[j + 1], joint).expect("the model is a tree");
    }
    for (j, handle) in handles.iter().enumerate() {
        let (robot, link) = world.multibody_joints.get_mut(*handle).expect("it was just inserted");
        // Fixes the root, which renumbers the degrees of freedom.
        robot.forward_kinematics(&world.bodies, true);
        let link = robot.link_mut(link).expect("the link came with the robot");
        link.joint.apply_displacement(&[start[j] as f32]);
        let dof = link.assembly_id();
        robot.armature_mut()[dof] = servo(j).armature;
        robot.damping_mut()[dof] = servo(j).friction;
    }
    handles
}

fn to_rapier(pose: &Pose) -> rapier::Pose {
    let pose = pose.cast::<f32>();
    let rotation = rapier::Rotation::from_array(pose.rotation.coords.into());
    rapier::Pose::from_parts(Vector::from_array(pose.translation.vector.into()), rotation)
}
