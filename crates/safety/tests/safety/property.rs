//! Whatever the guard is asked for, its commands keep every limit.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs_core::{ARM, JOINTS, Joints, RateLimits, join, split};
use rgbs_kinematics::FLANGE;
use rgbs_safety::{DT, Guard, Settings, Workspace};

use crate::robot::{MODEL, OPEN, SETTINGS, START, STILL, extremes, guard};

const TICKS: usize = 600;
const WILD: [f64; 6] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 1e-320];

/// Twelve, unless `RGBS_SEEDS` asks for a longer search. With 191, a braking path ends clear of the arm but cuts it.
fn seeds() -> impl Iterator<Item = u64> {
    (0..std::env::var("RGBS_SEEDS").map_or(12, |count| count.parse().unwrap())).chain([191])
}

/// Every third is the shipped rig's. The others go up to the hardware's own limits.
fn settings(seed: u64, rng: &mut Pcg64) -> Settings {
    let mut rates = |speed: f64, most: f64| {
        let acceleration = rng.random_range(most / 10.0..most);
        let jerk = acceleration * rng.random_range(15.0..25.0);
        RateLimits { speed: rng.random_range(0.3..speed), acceleration, jerk }
    };
    let (arm, hand) = (rates(3.1, 20.0), rates(8.4, 200.0));
    if seed.is_multiple_of(3) {
        SETTINGS
    } else {
        Settings { arm, hand, tool_speed: rng.random_range(0.1..0.9), ..SETTINGS }
    }
}

/// The commands, from rest to rest, while targets jump about within `spread` of the start, or are no numbers at all.
fn ride(guard: &mut Guard, rng: &mut Pcg64, spread: &Joints) -> Vec<Joints> {
    let start = *guard.position();
    let mut commands = vec![start; 3];
    while commands.len() < TICKS {
        let mut draw = |j: usize| spread[j] * rng.random_range(-1.0..1.0);
        let mut target: Joints = std::array::from_fn(|j| start[j] + draw(j));
        let mut velocity: Joints = std::array::from_fn(|j| 3.0 * draw(j));
        let (joint, wild) = (rng.random_range(0..ARM), WILD[rng.random_range(0..WILD.len())]);
        let kind = rng.random_range(0..12);
        match kind {
            0 => target[joint] = wild,
            1 => velocity[joint] = wild,
            2..8 => velocity = STILL,
            _ => {}
        }
        let longest = if rng.random_bool(0.5) { 10 } else { 150 };
        for _ in 0..rng.random_range(1..longest) {
            let command = match kind {
                2 => guard.brake(),
                3 => guard.follow_with_hand(&target, &velocity),
                _ => guard.follow(&target, &velocity),
            };
            commands.push(*command.joints());
        }
    }
    let hand = guard.limits().settings().hand;
    let ticks = (guard.limits().braking_time() + hand.speed / hand.acceleration) / DT;
    commands.extend((0..ticks as usize + 3).map(|_| *guard.brake().joints()));
    assert!(guard.is_at_rest());
    commands
}

/// Only the arm moves, since the fingers are free to go anywhere.
fn arm_ride(
    seed: u64,
    room: impl Fn(&mut Pcg64) -> Workspace,
    spread: [f64; ARM],
    start: &Joints,
) -> (Guard, Vec<Joints>) {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut guard = guard(Settings { workspace: room(&mut rng), ..settings(seed, &mut rng) }, start);
    let commands = ride(&mut guard, &mut rng, &join(&spread, &split(&STILL).1));
    (guard, commands)
}

#[test]
fn joints_keep_their_range_speed_acceleration_and_jerk() {
    for seed in seeds() {
        let mut rng = Pcg64::seed_from_u64(seed);
        let (lower, upper) = (MODEL.lower(), MODEL.upper());
        // Each joint starts near one end of its range, or it might never get there.
        let start: Joints = std::array::from_fn(|j| if rng.random() { lower[j] + 0.05 } else { upper[j] - 0.05 });
        let mut guard = guard(Settings { workspace: OPEN, ..settings(seed, &mut rng) }, &start);
        let motion = guard.limits().motion();
        for q in ride(&mut guard, &mut rng, &[1.0; JOINTS]).windows(4) {
            for j in 0..JOINTS {
                let (most, [a, b, c, d]) = (motion.of(j), [0, 1, 2, 3].map(|i| q[i][j]));
                assert!(lower[j] - 1e-12 <= d && d <= upper[j] + 1e-12, "seed {seed}: joint {j} at {d}");
                let shares = [
                    (d - c) / DT / most.speed,
                    (d - 2.0 * c + b) / DT.powi(2) / most.acceleration,
                    (d - 3.0 * c + 3.0 * b - a) / DT.powi(3) / most.jerk,
                ];
                assert!(shares.iter().all(|share| share.abs() <= 1.0 + 1e-6), "seed {seed}: joint {j}, {shares:?}");
            }
        }
    }
}

#[test]
fn the_hand_keeps_the_tool_speed_and_lands_slowly() {
    let mut worst = Vec::new();
    for seed in seeds() {
        let table = |rng: &mut Pcg64| Workspace { min: [-5.0, -5.0, rng.random_range(-0.15..0.0)], ..OPEN };
        let (guard, commands) = arm_ride(seed, table, [1.0; ARM], &START);
        let Settings { tool_speed, workspace, .. } = *guard.limits().settings();
        let (mut before, mut fastest, mut landing) = (extremes(&START, FLANGE), 0.0f64, 0.0f64);
        for command in &commands {
            let here = extremes(command, FLANGE);
            for ((at, radius), (was, _)) in here.iter().zip(&before) {
                fastest = fastest.max((at - was).norm() / DT);
                if at.z - radius - workspace.min[2] < 0.05 {
                    landing = landing.max((was.z - at.z) / DT);
                }
            }
            before = here;
        }
        worst.push((seed, fastest / tool_speed, landing));
    }
    for (seed, share, landing) in &worst {
        assert!(*share < 1.01 && *landing < 0.101, "seed {seed}: {share} of the tool speed, landing at {landing} m/s");
    }
    assert!(worst.iter().any(|(_, share, _)| *share > 0.98), "no ride reached the tool speed");
    assert!(worst.iter().any(|(_, _, landing)| *landing > 0.09), "no ride landed");
}

#[test]
fn the_robot_stays_clear_of_the_table_the_walls_and_its_arm() {
    let tight = |rng: &mut Pcg64| {
        let (hand, gap) = (extremes(&START, FLANGE), rng.random_range(0.02..0.1));
        let along = |i: usize| hand.iter().map(move |(at, _)| at[i]);
        let min = [0, 1, 2].map(|i| along(i).fold(f64::MAX, f64::min) - gap);
        Workspace { min, max: [0, 1, 2].map(|i| along(i).fold(f64::MIN, f64::max) + gap) }
    };
    let folded = join(&[0.0, -0.45, -0.55, 0.0, 1.5, 0.0], &split(&START).1);
    let mut least = [f64::MAX; 3];
    for seed in seeds() {
        for (guard, commands) in [
            arm_ride(seed, tight, [0.6; ARM], &START),
            arm_ride(seed, |_| OPEN, [0.2, 0.5, 0.5, 0.5, 1.5, 1.0], &folded),
        ] {
            for clearance in commands.iter().map(|command| guard.clearance(command)) {
                // Smoothing cuts corners, and the braking path is tested at intervals. The 3 mm margin is for that.
                assert!(clearance.nearest().1 > 0.002, "seed {seed}: {clearance:?}");
                least = [least[0].min(clearance.table), least[1].min(clearance.wall), least[2].min(clearance.arm)];
            }
        }
    }
    assert!(least.iter().all(|least| *least < 0.004), "no ride came nearer to table, wall and arm than {least:?}");
}
