//! The simulated task itself.

use std::cell::RefCell;
use std::path::Path;

use rgbs::builtin;
use rgbs::config::Rig;
use rgbs_pipeline::{Order, Start};
use rgbs_sim::{Scene, TARGET};

use crate::station::{START, Station, ms, small_rig};

/// The rig with another rig file, and the cameras of `like`.
pub fn rig_from(text: &str, like: &Rig) -> Rig {
    thread_local!(static TEXT: RefCell<String> = RefCell::default());
    TEXT.set(text.into());
    let read = |path: &Path| {
        if path == Path::new(builtin::RIG) { Ok(TEXT.with_borrow(String::clone)) } else { builtin::read(path) }
    };
    let mut rig = Rig::load(read, Path::new(builtin::RIG)).unwrap();
    rig.cameras = like.cameras.clone();
    rig
}

pub fn scene_without_the_cube() -> Scene {
    let mut scene = Scene::new(0);
    scene.cube.translation.y = -0.5;
    scene
}

#[test]
fn starts_span_six_centimetres_and_thirty_degrees_either_way_and_are_far_from_the_target() {
    let cubes: Vec<_> = (0..2000).map(|seed| Scene::new(seed).cube).collect();
    let span = |of: &dyn Fn(&rgbs_kinematics::Pose) -> f64| {
        cubes.iter().map(of).fold(f64::MIN, f64::max) - cubes.iter().map(of).fold(f64::MAX, f64::min)
    };
    assert!(span(&|cube| cube.translation.x) > 0.119 && span(&|cube| cube.translation.y) > 0.119);
    assert!(span(&|cube| cube.rotation.euler_angles().2.to_degrees()) > 59.5);
    assert!(cubes.iter().all(|cube| (cube.translation.vector.xy() - TARGET).norm() >= 0.15));
}

#[test]
fn the_demonstrator_recovers_from_disturbances_without_pressing_on_the_table_or_tripping_anything() {
    let mut regrasps = 0;
    // The last two knock the cube away as the hand closes.
    for seed in [0, 1, 2, 3, 1_000_021, 1_000_047] {
        let rig = small_rig();
        let mut station = Station::with(rig.clone(), &Scene::disturbed(seed, &rig.model)).enabled();
        station.order(Order::Start(Start { seed, speed: 1.0, shadow: false })).unwrap();
        let (mut closings, mut closed) = (0, false);
        station.until(ms(15_000), |station| {
            closings += usize::from(!std::mem::replace(&mut closed, station.bench.world.targets()[7] > 1.1) && closed);
            station.bench.world.score().success
        });
        regrasps += closings - 1;
        assert_eq!((station.bench.world.score().table_force_n, station.status().counts.pauses), (0.0, 0));
    }
    assert!(regrasps > 0);
}

#[test]
fn a_cube_that_was_never_lifted_or_is_still_held_is_no_success() {
    let mut scene = Scene::new(0);
    scene.cube.translation.vector = TARGET.push(scene.cube.translation.z);
    let mut station = Station::with(small_rig(), &scene);
    station.run(ms(1000));
    assert!(station.bench.world.score().distance_m < 0.001 && !station.bench.world.score().success);

    let mut station = Station::ready();
    station.order(START).unwrap();
    station.until(ms(8000), |station| station.bench.world.score().distance_m < 0.02);
    station.finish(Order::Stop).unwrap();
    station.run(ms(1000));
    assert!(station.bench.world.score().lifted && !station.bench.world.score().success);
}
