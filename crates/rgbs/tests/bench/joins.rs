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
    assert!(speeds.iter().all(|speed| *speed > -0.025 && *speed < 1.5 * SPEED));
    assert!(speeds.iter().any(|speed| *speed < 0.1 * SPEED) && speeds.iter().any(|speed| *speed > 0.8 * SPEED));
}

#[test]
fn a_lower_speed_slows_the_plan_in_proportion() {
    let mean =
        |speed| speeds(0.0, 20..21, Order::Start(Start { seed: 0, speed, shadow: false })).iter().sum::<f64>() / 1249.0;
    assert!((mean(0.5) / mean(1.0) - 0.5).abs() < 0.08);
}
