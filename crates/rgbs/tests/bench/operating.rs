//! What each order does, and what it leaves alone.

use rgbs_core::ARM;
use rgbs_core::device::Phase;
use rgbs_pipeline::{Order, Refusal, Start, State};
use rgbs_safety::Tighter;

use crate::station::{START, Station, furthest, ms};

#[test]
fn connecting_sends_no_target_and_enabling_moves_nothing() {
    let mut station = Station::observing();
    station.holds_still();
    assert!(station.wire.is_empty() && !station.bench.arm.snapshot().motors_on);
    assert_eq!(station.order(START), Err(Refusal::State(State::Observing)));
    assert_eq!(station.order(Order::Home), Err(Refusal::State(State::Observing)));
    let before = station.joints();
    let mut station = station.enabled();
    station.holds_still();
    assert!(furthest(&before, &station.joints()) < 0.003);
}

#[test]
fn stop_brakes_within_a_tick_and_keeps_the_grip() {
    let mut station = Station::carrying();
    station.operator.order(Order::Stop);
    station.reacts_within(State::Ready, ms(4));
    station.holds_the_cube();
    assert!(station.status().holding);
    station.never_jumped();
}

#[test]
fn shutting_down_brakes_stops_the_arm_and_obeys_nothing_more() {
    let mut station = Station::carrying();
    station.order(Order::Shutdown).unwrap();
    assert_ne!(station.state(), State::Running);
    assert_eq!(station.order(Order::Enable), Err(Refusal::ShuttingDown));
    station.until(ms(400), |station| station.bench.arm.snapshot().state == 4);
    station.holds_the_cube();
}

#[test]
fn a_run_that_nobody_stops_ends_at_its_time_limit() {
    let mut station = Station::ready();
    station.adopt(|rules| rules.time_limit = ms(2800));
    let began = station.bench.now;
    let mut station = station.lift();
    station.reacts(State::Ready, |_| began, ms(2800 + 8));
    station.holds_the_cube();
}

#[test]
fn there_is_one_run_at_a_time_and_its_task_cannot_change_under_it() {
    let mut station = Station::carrying();
    for order in [START, Order::Home, Order::Enable, Order::Adopt(station.rules)] {
        assert_eq!(station.order(order), Err(Refusal::State(State::Running)));
    }
    station.succeeds();
}

#[test]
fn home_refuses_to_open_a_loaded_hand_until_it_is_released() {
    let mut station = Station::carrying();
    station.finish(Order::Stop).unwrap();
    assert_eq!(station.order(Order::Home), Err(Refusal::Holding));
    station.finish(Order::Release).unwrap();
    station.finish(Order::Home).unwrap();
    assert!(station.status().completed && station.state() == State::Ready);
    assert!(furthest(&station.bench.world.targets(), &station.rules.start) < 0.002);
}

#[test]
fn home_refuses_a_way_that_is_not_clear_and_can_be_stopped() {
    let mut station = Station::ready();
    station.adopt(|rules| rules.start[0] = 3.0);
    assert!(matches!(station.order(Order::Home), Err(Refusal::Path(_))));
    station.adopt(|rules| rules.start[0] = 0.5);
    station.order(Order::Home).unwrap();
    station.run(ms(500));
    station.finish(Order::Stop).unwrap();
    station.holds_still();
    assert!(!station.status().completed && (0.05..0.25).contains(&station.joints()[0]));
}

#[test]
fn release_works_in_every_state_and_moves_only_fingers() {
    let into: [fn(&mut Station); 5] = [
        |_| {},
        |station| station.finish(Order::Stop).unwrap(),
        |station| station.bench.arm.cue(rgbs_xarm::Cue::Fault { code: 1 }),
        |station| station.bench.arm.cue(rgbs_xarm::Cue::Vanish),
        |station| station.bench.hand.cue(rgbs_serial::Cue::Fault(rgbs_leap::Fault::Overload { motor: 10 })),
    ];
    for (case, into) in into.into_iter().enumerate() {
        let mut station = Station::carrying();
        into(&mut station);
        station.run(ms(if case == 0 { 0 } else { 400 }));
        station.order(Order::Release).unwrap();
        station.run(ms(300));
        let arm = station.joints();
        station.until(ms(6000), |station| !station.status().busy);
        assert!(station.status().completed, "case {case}: {:?}", station.reports());
        assert!(station.bench.world.cube().translation.z < 0.04, "case {case}");
        assert!(furthest(&arm[..ARM], &station.joints()) < 0.003);
        assert_eq!(station.state(), if case < 2 { State::Ready } else { State::Faulted });
    }
}

#[test]
fn a_hot_servo_does_not_keep_the_hand_from_letting_go() {
    let mut station = Station::carrying();
    station.bench.hand.cue(rgbs_serial::Cue::Fault(rgbs_leap::Fault::Heat { motor: 14, celsius: 66 }));
    station.reacts_within(State::Faulted, ms(1000));
    station.finish(Order::Release).unwrap();
    assert!(station.status().completed && station.bench.world.cube().translation.z < 0.04);
}

#[test]
fn a_shadow_run_plans_and_sends_nothing() {
    for mut station in [Station::observing(), Station::ready()] {
        let before = station.state();
        station.order(Order::Start(Start { seed: 0, speed: 1.0, shadow: true })).unwrap();
        station.run(ms(4));
        let sent = station.wire.len();
        station.script(|seen, _| Ok(crate::station::ramp(&seen.joints, 0, 0.5)));
        station.holds_still();
        assert!(station.status().counts.plans > 10 && station.status().shadow);
        assert_eq!(station.wire.len(), sent);
        station.finish(Order::Stop).unwrap();
        assert_eq!(station.state(), before);
    }
}

#[test]
fn a_stop_takes_back_an_enable_that_is_under_way() {
    let mut station = Station::observing();
    station.order(Order::Enable).unwrap();
    station.order(Order::Stop).unwrap();
    station.run(ms(1000));
    assert_eq!((station.state(), station.bench.monitors[0].phase()), (State::Observing, Phase::Observing));
}

#[test]
fn a_task_may_only_tighten_the_limits_and_a_speed_only_lower_the_pace() {
    let mut station = Station::ready();
    assert!(station.rules.limits.tightened(&Tighter { arm_speed: Some(1.5), ..Tighter::default() }).is_err());
    for speed in [0.0, -1.0, 1.01, f64::NAN] {
        assert!(matches!(station.order(Order::Start(Start { seed: 0, speed, shadow: false })), Err(Refusal::Speed(_))));
    }
}

#[test]
fn release_needs_no_arm_even_if_a_joints_range_leaves_out_zero() {
    let mut station = Station::observing();
    station.adopt(|rules| {
        let mut lower = *rules.limits.lower();
        lower[4] = 0.3;
        rules.limits = rgbs_safety::Limits::new(lower, *rules.limits.upper(), *rules.limits.settings()).unwrap();
    });
    station.finish(Order::Release).unwrap();
    assert!(station.status().completed && station.joints()[ARM + 1] < 0.2 && station.wire.is_empty());
    station.run(ms(20));
    assert_eq!((station.state(), station.bench.monitors[1].phase()), (State::Observing, Phase::Observing));
}
