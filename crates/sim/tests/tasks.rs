//! Each task and its demonstrator, with the plan sent straight to the motors.

use std::time::Duration;

use rgbs_core::{FingerDrive, JOINT_NAMES, NODES, Plant, lerp, split};
use rgbs_kinematics::{Model, NodeEntry, Nodes};
use rgbs_sim::{Demonstrator, STEP, Scene, TaskKind, World};

const PERIOD: Duration = Duration::from_millis(50);
const STEPS: u32 = 25;

fn robot() -> (Model, Nodes) {
    #[derive(serde::Deserialize)]
    struct File {
        nodes: Vec<NodeEntry>,
    }
    let model = Model::from_urdf(&[include_str!("../../../calibration/robot.urdf")], &JOINT_NAMES, None).unwrap();
    let file: File = toml::from_str(include_str!("../../../calibration/nodes.toml")).unwrap();
    let nodes = Nodes::new(&model, &file.nodes).unwrap();
    (model, nodes)
}

/// The world once the demonstrator has succeeded or had 10 s.
fn demonstrate(scene: &Scene, numb: bool, mut watch: impl FnMut(&World)) -> World {
    let (model, nodes) = robot();
    let (mut world, mut last) = (World::new(&model, &nodes, scene), scene.joints);
    let mut demonstrator = Demonstrator::new(scene.task, &model, PERIOD, scene.seed);
    let mut seconds = 0.0;
    while seconds < 10.0 && !world.score().success {
        let forces = if numb { [0.0; NODES] } else { world.forces() };
        let next = demonstrator.plan(&world.joints().position, &forces, &world.cube())[0];
        let velocity = std::array::from_fn(|j| (next[j] - last[j]) / PERIOD.as_secs_f64());
        for step in 1..=STEPS {
            let (arm, hand) = split(&lerp(&last, &next, f64::from(step) / f64::from(STEPS)));
            world.drive_arm(&arm, &velocity);
            for (motor, goal) in hand.into_iter().enumerate() {
                world.drive_finger(motor, Some(FingerDrive { goal, torque_limit: 0.4 }));
            }
            world.step();
        }
        (last, seconds) = (next, seconds + (STEP * STEPS).as_secs_f64());
        watch(&world);
    }
    world
}

const PUSHING: [TaskKind; 2] = [TaskKind::CubePush, TaskKind::RotateCross];

#[test]
fn a_pushing_demonstrator_keeps_in_touch_and_cannot_finish_without_it() {
    for task in PUSHING {
        let (scene, mut felt) = (Scene::of(task, 1), Duration::ZERO);
        let world = demonstrate(&scene, false, |world| {
            felt += PERIOD * u32::from(world.forces().iter().any(|force| *force > 0.1));
        });
        assert!(world.score().success && felt > Duration::from_secs(1), "{task:?}: {felt:?}");
        assert!(!demonstrate(&scene, true, |_| {}).score().success, "{task:?}");
    }
}

#[test]
fn a_demonstrator_that_takes_over_at_any_point_finishes_the_task() {
    let (model, _) = robot();
    for (task, seconds) in PUSHING.into_iter().flat_map(|task| [(task, 1), (task, 2)]) {
        let (mut later, mut elapsed) = (Scene::of(task, 3), Duration::ZERO);
        demonstrate(&Scene::of(task, 2).with_disturbances(&model), false, |world| {
            elapsed += PERIOD;
            if elapsed == Duration::from_secs(seconds) {
                (later.joints, later.cube) = (world.joints().position, world.cube());
            }
        });
        assert!(demonstrate(&later, false, |_| {}).score().success, "{task:?} after {seconds} s");
    }
}

#[test]
fn an_untouched_object_stays_where_a_reset_puts_it_and_is_no_success() {
    let (model, nodes) = robot();
    for task in TaskKind::ALL {
        let (mut world, scene) = (World::new(&model, &nodes, &Scene::of(task, 0)), Scene::of(task, 1));
        world.step();
        world.reset(&scene);
        (0..400).for_each(|_| world.step());
        let moved = scene.cube.inv_mul(&world.cube());
        assert!(moved.translation.vector.norm() < 0.001 && moved.rotation.angle() < 0.01, "{task:?}: {moved}");
        assert!(!world.score().success && !world.score().touched && world.score().distance_m > 0.05, "{task:?}");
    }
}
