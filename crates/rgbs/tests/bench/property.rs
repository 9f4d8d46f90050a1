//! Whatever the policy, the operator and the devices do, what is sent stays within the limits.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rgbs::simulator::CameraCue;
use rgbs_core::{ARM, JOINTS, Joints};
use rgbs_pipeline::{Order, Start, State};
use rgbs_serial::Cue as Line;
use rgbs_xarm::Cue as Arm;

use crate::station::{START, Station, furthest, ms};

fn wild_plan(random: &mut Pcg64, from: &Joints) -> Vec<Joints> {
    let size = [0.002, 0.02, 0.05, 0.05, 0.1, 0.28][random.random_range(0..6)];
    let mut row = *from;
    let mut rows: Vec<Joints> = (0..random.random_range(1..20))
        .map(|_| {
            row = row.map(|angle| angle + random.random_range(-size..size) / 3.0);
            row
        })
        .collect();
    if random.random_bool(0.02) {
        rows[0][random.random_range(0..JOINTS)] = [f64::NAN, f64::INFINITY, 1e300, -7.0][random.random_range(0..4)];
    }
    rows
}

fn upset(station: &mut Station, random: &mut Pcg64) {
    let bench = &mut station.bench;
    match random.random_range(0..48) {
        0 => bench.arm.cue(Arm::StallControl { seconds: random.random_range(0.0..0.3) }),
        1 => bench.arm.cue(Arm::Fault { code: 31 }),
        2 => bench.arm.cue(Arm::Vanish),
        3 => bench.arm.cue(Arm::TakeOver),
        4 => bench.hand.cue(Line::Stall { seconds: random.random_range(0.0..0.2) }),
        5 => bench.hand.cue(Line::Corrupt { fraction: 0.05, seed: random.random() }),
        6 => bench.boards[random.random_range(0..5)].cue(Line::Stall { seconds: random.random_range(0.0..0.3) }),
        7 => bench.cameras[0].cue(CameraCue::Vanish),
        8 => bench.inference = ms(random.random_range(2..400)),
        9 => (0..random.random_range(0..80)).for_each(|_| station.step_rig()),
        _ => {
            bench.arm.cue(Arm::Healthy);
            bench.hand.cue(Line::Healthy);
            bench.cameras[0].cue(CameraCue::Healthy);
        }
    }
}

/// Mostly the order that leads towards running, so that much of the time is spent moving.
fn next_order(state: State, random: &mut Pcg64) -> Order {
    let shadow = Order::Start(Start { seed: 0, speed: 0.5, shadow: true });
    match state {
        _ if random.random_bool(0.15) => {
            [Order::Enable, Order::Home, START, shadow, Order::Stop, Order::Clear, Order::Release]
                [random.random_range(0..7)]
        }
        State::Faulted => Order::Clear,
        State::Observing => Order::Enable,
        _ => START,
    }
}

#[test]
fn under_any_policy_orders_and_faults_the_bytes_stay_in_bounds_and_nothing_moves_unasked() {
    let mut moving_ticks = 0;
    for seed in 0..12 {
        let (mut random, mut policy) = (Pcg64::seed_from_u64(seed), Pcg64::seed_from_u64(!seed));
        let mut station = Station::observing();
        station.script(move |seen, _| Ok(wild_plan(&mut policy, &seen.joints)));
        let (limits, mut asked, mut released) = (station.rig.limits, None, None);
        let (mut hand, mut hand_changed) = (station.bench.world.targets(), station.bench.now);
        for step in 0..6000 {
            if step % 50 == 0 {
                upset(&mut station, &mut random);
                let order = next_order(station.state(), &mut random);
                if matches!(order, Order::Release) {
                    released = Some(station.bench.now);
                }
                station.operator.order(order);
            }
            let sent = station.wire.len();
            station.step();
            let (now, status) = (station.bench.now, station.status());
            asked = (status.state == State::Running && !status.shadow).then_some(now).or(asked);
            released = released.map(|at| if status.busy && now - at < ms(100) { now } else { at });
            // Braking takes a quarter of a second at most, and a stalled line may deliver its end late.
            let since = |time: Option<rgbs_core::Time>| time.map_or(ms(u64::MAX), |time| now - time);
            if let [.., (then, before), (_, after)] = station.wire[sent.saturating_sub(1)..]
                && now - then < ms(100)
                && furthest(&before, &after) > 1e-4
            {
                moving_ticks += 1;
                assert!(
                    since(asked) < ms(400),
                    "seed {seed}: the arm moved {} while {}",
                    furthest(&before, &after),
                    status.state
                );
            }
            let targets = station.bench.world.targets();
            if targets[ARM..] != hand[ARM..] {
                assert!(
                    since(asked).min(since(released)) < ms(600),
                    "seed {seed}: the hand moved while {}",
                    status.state
                );
                assert!(furthest(&targets[ARM..], &limits.clamp(&targets)[ARM..]) < 0.001, "seed {seed}");
                // A servo count, and a write that waits for its cycle.
                let most = limits.motion().hand.speed * (now - hand_changed + ms(14)).as_secs_f64() + 0.002;
                assert!(furthest(&targets[ARM..], &hand[ARM..]) <= most, "seed {seed}");
                (hand, hand_changed) = (targets, now);
            }
        }
        let arm = limits.motion().arm;
        for (_, target) in &station.wire {
            assert!((0..ARM).all(|j| (limits.lower()[j]..=limits.upper()[j]).contains(&target[j])), "seed {seed}");
        }
        // Across a gap in the stream the arm has stopped by itself, and is seated afresh.
        for run in station.wire.chunk_by(|a, b| b.0 - a.0 == ms(4)) {
            assert!(run.windows(2).all(|w| furthest(&w[0].1, &w[1].1) <= arm.speed * 0.004 + 1e-6), "seed {seed}");
            let bend = |w: &[(_, [f64; ARM])], j: usize| (w[0].1[j] - 2.0 * w[1].1[j] + w[2].1[j]).abs();
            let most = run.windows(3).flat_map(|w| (0..ARM).map(move |j| bend(w, j))).fold(0.0, f64::max);
            assert!(most <= arm.acceleration * 16e-6 + 1e-6, "seed {seed}: {} rad/s²", most / 16e-6);
        }
    }
    assert!(moving_ticks > 5000, "only {moving_ticks} ticks moved");
}
