//! Motion stays smooth where chunks join.

use rand::{RngExt, SeedableRng};
use rgbs_pipeline::{Order, Start, State};

use crate::station::{START, Station, ms, ramp};

const WRIST: usize = 5;
const SPEED: f64 = 0.3;

/// The wrist's speed on the wire at each tick, once it is under way. The policy plans from a reading that is `lag`
/// seconds behind, with noise of its own, and takes a random time within `inference_ms`.
fn speeds(lag: f64, inference_ms: std::ops::Range<u64>, start: Order) -> Vec<f64> {
    let mut station = Station::ready();
    let [mut noise, mut timing] = [1, 2].map(rand_pcg::Pcg64::seed_from_u64);
    let rest = station.bench.world.targets();
    station.script(move |seen, _| {
        let mut from = rest;
        from[WRIST] = (seen.joints[WRIST] - SPEED * lag + noise.random_range(-0.004..0.004)).max(rest[WRIST]);
        Ok(ramp(&from, WRIST, SPEED))
    });
    station.order(start).unwrap();
    station.run(ms(1000));
    let (sent, began, mut plans) = (station.wire.len(), station.bench.now, 0);
    while station.bench.now - began < ms(5000) {
        if std::mem::replace(&mut plans, station.status().counts.plans) != plans {
            station.bench.inference = ms(timing.random_range(inference_ms.clone()));
        }
        station.step();
    }
    assert_eq!((station.state(), station.status().counts.pauses), (State::Running, 0));
    assert_eq!(station.wire.len() - sent, 1250, "a command tick was lost");
    station.wire[sent..].windows(2).map(|pair| (pair[1].1[WRIST] - pair[0].1[WRIST]) / 0.004).collect()
}

#[test]
fn no_pause_reversal_or_twitch_whatever_the_inference_time_or_the_arms_lag() {
    for lag in [0.0, 0.04, 0.15] {
        for inference in [2..10, 50..300, 290..300] {
            let speeds = speeds(lag, inference.clone(), START);
            let (least, most) =
                speeds.iter().fold((f64::MAX, 0.0_f64), |(least, most), speed| (least.min(*speed), most.max(*speed)));
            assert!(
                least > 0.4 * SPEED && most < 1.3 * SPEED,
                "{least} to {most} rad/s with lag {lag} and {inference:?} ms"
            );
            let roughest = speeds.windows(2).map(|pair| (pair[1] - pair[0]).abs() / 0.004).fold(0.0, f64::max);
            assert!(roughest < 3.0, "{roughest} rad/s² with lag {lag} and {inference:?} ms");
        }
    }
}

#[test]
fn a_plan_that_runs_out_slows_down_and_the_next_goes_on_without_reversing() {
    let speeds = speeds(0.0, 500..900, START);
    assert!(speeds.iter().all(|speed| (-0.025..1.5 * SPEED).contains(speed)), "{speeds:.2?}");
    assert!(speeds.iter().any(|speed| *speed < 0.1 * SPEED) && speeds.iter().any(|speed| *speed > 0.8 * SPEED));
}

#[test]
fn a_lower_speed_slows_the_plan_in_proportion() {
    let mean =
        |speed| speeds(0.0, 20..21, Order::Start(Start { seed: 0, speed, shadow: false })).iter().sum::<f64>() / 1249.0;
    assert!((mean(0.5) / mean(1.0) - 0.5).abs() < 0.08);
}

#[test]
fn no_command_tick_is_lost_over_a_thousand_chunks_and_the_planner_sees_every_slot() {
    let mut station = Station::ready();
    station.adopt(|rules| rules.time_limit = ms(400_000));
    let (rest, mut timing) = (station.bench.world.targets(), rand_pcg::Pcg64::seed_from_u64(4));
    station.script(move |seen, _| {
        let swing = |slot: u64| 0.3 * (slot as f64 * 0.05).sin();
        Ok((1..=16)
            .map(|step| std::array::from_fn(|j| rest[j] + if j == WRIST { swing(seen.index + step) } else { 0.0 }))
            .collect())
    });
    station.order(START).unwrap();
    let (sent, mut seen) = (station.wire.len(), Vec::new());
    for plans in 1..=1000 {
        station.bench.inference = ms(timing.random_range(50..300));
        station.until(ms(400), |station| station.status().counts.plans >= plans);
        seen.extend(station.observations().iter().map(|observation| (observation.index, observation.time)));
    }
    assert!(station.wire[sent..].windows(2).all(|pair| pair[1].0 - pair[0].0 == ms(4)));
    assert!(seen.windows(2).all(|pair| pair[1] == (pair[0].0 + 1, pair[0].1 + ms(50))));
    assert_eq!((station.state(), station.status().counts.pauses), (State::Running, 0));
}

#[test]
fn a_policy_that_repeats_one_plan_does_not_carry_the_arm_beyond_it() {
    let mut station = Station::ready();
    let rest = station.bench.world.targets();
    station.script(move |_, _| Ok(ramp(&rest, WRIST, SPEED)));
    station.order(START).unwrap();
    station.run(ms(5000));
    assert_eq!(station.state(), State::Running);
    assert!(station.joints()[WRIST] - rest[WRIST] < 0.8 * SPEED && station.arm_speed() < 0.05);
}
