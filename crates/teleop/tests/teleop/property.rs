//! Whatever comes in, what goes out is finite, in range, continuous, and asked for.

use std::time::Duration;

use nalgebra::{UnitQuaternion, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs_core::{ARM, JOINTS, join, split};
use rgbs_teleop::{Action, Config, Event, Input};

use crate::bench::{Bench, MODEL, OPEN_ROOM, SETTINGS, clearance};

const POISON: [f64; 6] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e300, -1e300, 0.0];

fn vector(random: &mut Pcg64, most: f64) -> Vector3<f64> {
    Vector3::from_fn(|_, _| random.random_range(-most..most))
}

fn poisoned(random: &mut Pcg64, mut input: Input) -> Input {
    let (value, wrist) = (POISON[random.random_range(0..POISON.len())], input.wrist.as_mut().unwrap());
    match random.random_range(0..1200) {
        0 => wrist.position[1] = value,
        1 => wrist.orientation = [value; 4],
        2 => input.facing = value,
        3 => input.hand_length = Some(value),
        4 => (input.fingertips, input.angles) = (Some([[value; 3]; 4]), None),
        5 => (input.fingertips, input.angles) = (None, Some([value; 16])),
        6 => input.wrist = None,
        7 => input.tracked = false,
        8 => wrist.position[2] += 0.3,
        9 => input.sequence = 0,
        _ => {}
    }
    input
}

#[test]
fn no_input_gives_a_target_that_is_not_finite_or_jumps() {
    let (mut steps, mut at_the_table) = (0, 0);
    for seed in 0..12 {
        let mut random = Pcg64::seed_from_u64(seed);
        let (config, is_walled) = (Config { scale: random.random_range(0.1..2.0), ..Config::default() }, seed % 3 != 0);
        let mut bench = Bench::new(&config, if is_walled { SETTINGS } else { OPEN_ROOM });
        let determinant = |joints: &_| MODEL.arm_jacobian(&MODEL.forward(joints)).determinant();
        let (mut velocity, mut spin, mut heard) = (Vector3::zeros(), Vector3::zeros(), bench.now);
        for _ in 0..1500 {
            if random.random_bool(0.02) {
                (velocity, spin) = (vector(&mut random, 0.8), vector(&mut random, 2.0));
                let kind = random.random_range(0..3);
                bench.input.fingertips = (kind == 0).then(|| [(); 4].map(|()| vector(&mut random, 0.2).into()));
                bench.input.angles = (kind == 1).then(|| std::array::from_fn(|_| random.random_range(-3.0..3.0)));
                bench.robot.holding = random.random();
            }
            let most_ms = if random.random_bool(0.01) { 400 } else { 25 };
            let gap = Duration::from_millis(random.random_range(0..most_ms));
            let dt = gap.as_secs_f64();
            bench.now += gap;
            bench.wrist.translation.vector += velocity * dt;
            bench.wrist.rotation = UnitQuaternion::new(spin * dt) * bench.wrist.rotation;
            (bench.input.sequence, bench.input.clutch) = (bench.input.sequence + 1, random.random_bool(0.97));
            let input = poisoned(&mut random, Input { wrist: Some(bench.wrist.into()), ..bench.input.clone() });

            // A message that is refused leaves its time to the next.
            let (before, dt) = (bench.robot.commanded, (bench.now - heard).as_secs_f64());
            heard = if input.check().is_ok() && input.sequence > 0 { bench.now } else { heard };
            let Some(Action::Steer { target, .. }) = bench.event(Event::Message(&input)) else { continue };
            assert!(input.clutch && input.tracked, "seed {seed}");
            for j in 0..JOINTS {
                let speed = if j < ARM { SETTINGS.arm.speed } else { SETTINGS.hand.speed };
                assert!((target[j] - before[j]).abs() <= speed * dt.min(0.1) + 1e-9, "seed {seed}, joint {j}");
                assert!((MODEL.lower()[j]..=MODEL.upper()[j]).contains(&target[j]), "seed {seed}, joint {j}");
            }
            assert!(determinant(&target) * determinant(&before) > 0.0, "seed {seed} crossed a singularity");
            if is_walled {
                // Fingers may reach for the table, as the guard allows. The arm may not take them further.
                let unmoved = clearance(&join(&split(&before).0, &split(&target).1));
                assert_eq!(clearance(&target).closing_on(&unmoved, 0.003), None, "seed {seed}");
                at_the_table += u32::from(unmoved.table < 0.01);
            }
            steps += 1;
        }
    }
    assert!(steps > 10_000 && at_the_table > 100, "{steps} steps, {at_the_table} at the table");
}
