//! An operator in the policy's place.

use std::time::Duration;

use rgbs_core::{ARM, Joints, Pilot, join, split};
use rgbs_pipeline::{Event, Order, Refusal, Sensed, State, Steer};
use rgbs_safety::Fault;
use rgbs_serial::Cue;

use crate::station::{START, Station, furthest, ms, ramp};

impl Station {
    fn armed() -> Self {
        let mut station = Self::ready();
        station.order(Order::Arm).unwrap();
        station
    }

    /// The present goals, with one joint moved.
    fn moved(&mut self, joint: usize, by: f64) -> Joints {
        let mut target = self.status().commanded;
        target[joint] += by;
        target
    }

    fn send(&mut self, clutch: u64, target: Joints) {
        self.operator.steering().send(Steer { time: self.bench.now, clutch, target });
    }

    /// At about a headset's rate.
    fn steer(&mut self, clutch: u64, target: Joints, span: Duration) {
        for _ in 0..span.as_millis() / 14 {
            self.send(clutch, target);
            self.run(ms(14));
        }
    }

    #[track_caller]
    fn ignores(&mut self, clutch: u64) {
        self.run(ms(400));
        let (before, target) = (self.bench.world.targets(), self.moved(0, 0.2));
        self.steer(clutch, target, ms(500));
        assert!(furthest(&before, &self.bench.world.targets()) < 1e-4, "it moved: {:?}", self.status());
    }
}

#[test]
fn the_robot_follows_a_closed_clutch_within_its_limits_and_is_observed_meanwhile() {
    let mut station = Station::armed();
    assert_eq!((station.state(), station.status().pilot), (State::Running, Pilot::Waiting));
    let mut target = station.moved(0, 0.5);
    target[ARM + 1] -= 0.5;
    station.steer(1, target, ms(1500));
    assert_eq!(station.status().pilot, Pilot::Operator);
    assert!(furthest(&station.joints(), &target) < 0.03);
    station.never_jumped();

    let (mut indices, mut steered) = (Vec::new(), Vec::new());
    while let Some(event) = station.operator.event() {
        match event {
            Event::Observation(observation) => indices.push(observation.index),
            Event::Tick(tick) if tick.pilot == Pilot::Operator => steered.push(tick.requested),
            Event::Tick(_) => {}
            _ => panic!("nothing plans"),
        }
    }
    assert!(indices.len() > 25 && indices == Vec::from_iter(0..indices.len() as u64));
    assert!(steered.windows(2).all(|pair| (pair[1][0] - pair[0][0]).abs() <= 0.004 + 1e-9));
}

#[test]
fn input_moves_nothing_unless_armed_and_a_clutch_that_was_closed_before_is_ignored() {
    let mut station = Station::ready();
    station.ignores(1);
    station.order(Order::Arm).unwrap();
    station.ignores(1);
    for order in [Order::Stop, Order::Disarm] {
        station.order(Order::Arm).unwrap();
        station.order(order).unwrap();
        let next = station.operator.steering().view().spent + 1;
        station.ignores(next);
        assert_eq!((station.state(), station.status().armed), (State::Ready, false));
    }
    assert_eq!(Station::observing().order(Order::Arm), Err(Refusal::State(State::Observing)));
}

#[test]
fn lost_input_brakes_within_204_ms_and_the_clutch_must_be_closed_again() {
    let mut station = Station::armed();
    let target = station.moved(0, 0.7);
    station.steer(1, target, ms(200));
    station.send(1, target);
    assert!(station.until(ms(300), |station| station.status().pilot == Pilot::Waiting) <= ms(204));
    station.ignores(1);
    station.send(2, [f64::NAN; 22]);
    station.ignores(2);

    station.steer(3, target, ms(100));
    assert!(station.arm_speed() > 0.1);
    station.operator.steering().open();
    assert!(station.until(ms(300), |station| station.status().pilot == Pilot::Waiting) <= ms(4));
    station.ignores(3);
    station.never_jumped();
}

#[test]
fn closing_the_clutch_moves_no_finger_that_had_to_brake_when_it_opened() {
    let mut station = Station::armed();
    let target = station.moved(ARM + 1, -0.9);
    station.steer(1, target, ms(42));
    station.operator.steering().open();
    station.run(ms(400));
    let (before, goals) = (station.status().sent, station.status().commanded);
    station.steer(2, goals, ms(400));
    assert_eq!(station.status().pilot, Pilot::Operator);
    let moved = furthest(&before, &station.status().sent);
    assert!(moved < 1e-6, "it moved by {moved} rad");
}

#[test]
fn a_target_under_the_table_slides_the_hand_along_it() {
    let mut station = Station::armed();
    let (model, mut target) = (station.rig.model.clone(), station.moved(0, 0.55));
    station.steer(1, target, ms(1500));
    let mut palm = model.forward(&target).base_from(&model.palm);
    for shift in [[0.0, 0.0, -0.3], [-0.06, 0.0, 0.0]] {
        palm.translation.vector += nalgebra::Vector3::from(shift);
        target = model.reach(&palm, &target);
        station.steer(1, target, ms(3500));
    }
    let here = model.forward(&station.joints()).base_from(&model.palm).translation;
    assert!((here.x - palm.translation.x).abs() < 0.01 && here.z < 0.2, "{here:?} {palm:?}");
    assert_eq!((station.state(), station.bench.world.score().table_force_n), (State::Running, 0.0));
}

#[test]
fn a_takeover_keeps_the_grip_and_only_handing_back_resumes_the_policy() {
    let mut station = Station::carrying();
    station.order(Order::Arm).unwrap();
    assert_eq!((station.status().pilot, station.order(Order::HandBack)), (Pilot::Policy, Err(Refusal::NoTakeover)));
    let target = station.moved(0, 0.03);
    station.steer(1, target, ms(600));
    station.run(ms(1000));
    station.holds_the_cube();
    assert_eq!(station.status().pilot, Pilot::Waiting);
    // The demonstrator goes on from its own last target, where a policy goes on from what it sees.
    let goals = station.status().commanded;
    station.script(move |seen, _| Ok(ramp(&join(&split(&seen.joints).0, &split(&goals).1), 0, 0.2)));
    station.order(Order::HandBack).unwrap();
    station.until(ms(1500), |station| station.joints()[0] > goals[0] + 0.1);
    assert!(station.bench.world.cube().translation.z > 0.06);
    assert_eq!(station.status().pilot, Pilot::Policy);
    station.never_jumped();
    let indices: Vec<_> = station.observations().iter().map(|observation| observation.index).collect();
    assert_eq!(indices, Vec::from_iter(0..indices.len() as u64));
}

#[test]
fn too_hard_a_grip_is_eased_while_the_clutch_is_open() {
    const THUMB: usize = 3;
    let mut station = Station::carrying();
    station.order(Order::Arm).unwrap();
    let target = station.moved(0, 0.0);
    station.steer(1, target, ms(600));
    station.run(ms(1000));
    let before = station.status().sent;
    station.bench.boards[THUMB].cue(Cue::Fault(rgbs_tactile::Fault::Stuck { node: 24, count: 600 }));
    station.run(ms(200));
    station.bench.boards[THUMB].cue(Cue::Healthy);
    station.holds_the_cube();
    let after = station.status().sent;
    assert!(after[ARM + 14] < before[ARM + 14] - 0.005, "{before:?} {after:?}");
    assert_eq!((&after[..ARM + 12], station.status().pilot), (&before[..ARM + 12], Pilot::Waiting));

    // Closing the clutch neither takes the easing back nor repeats it.
    let goals = station.status().commanded;
    station.steer(2, goals, ms(400));
    assert!(furthest(&after, &station.status().sent) < 1e-6);
    station.run(ms(400));
    station.bench.boards[THUMB].cue(Cue::Fault(rgbs_tactile::Fault::Stuck { node: 24, count: 600 }));
    station.reacts_within(State::Faulted, ms(1064));
    assert!(matches!(station.cause(), Fault::GripTooHard { finger: THUMB, .. }));

    // Arming again, as for a rescue, gives up no more of the grip.
    station.run(ms(500));
    let left = station.status().sent;
    station.finish(Order::Clear).unwrap();
    station.order(Order::Arm).unwrap();
    station.run(ms(600));
    assert_eq!((station.status().pilot, station.status().sent), (Pilot::Waiting, left));
}

#[test]
fn disarming_during_a_takeover_does_not_resume_the_policy() {
    let mut station = Station::carrying();
    station.order(Order::Arm).unwrap();
    let target = station.moved(0, 0.0);
    station.steer(1, target, ms(100));
    station.order(Order::Disarm).unwrap();
    station.holds_the_cube();
    assert_eq!(station.state(), State::Ready);
}

#[test]
fn a_pause_opens_the_clutch_and_a_fault_disarms() {
    let mut station = Station::armed();
    let target = station.moved(0, 0.0);
    station.bench.boards[0].cue(Cue::Stall { seconds: 0.2 });
    station.steer(1, target, ms(600));
    assert_eq!((station.status().counts.pauses, station.status().pilot), (1, Pilot::Waiting));
    station.ignores(1);

    station.bench.boards[0].cue(Cue::Stall { seconds: 0.8 });
    station.run(ms(1200));
    assert_eq!(station.state(), State::Faulted);
    station.finish(Order::Clear).unwrap();
    station.ignores(2);
    assert!(!station.status().armed);
}

#[test]
fn going_home_and_a_policy_come_back_to_waiting_and_steering_allocates_nothing() {
    let mut station = Station::ready();
    station.adopt(|rules| rules.time_limit = ms(500));
    station.order(Order::Arm).unwrap();
    let target = station.moved(0, 0.2);
    for _ in 0..150 {
        station.send(1, target);
        station.step_rig();
        station.step_rig();
        let (now, pipeline) = (station.bench.now, &mut station.bench.pipeline);
        assert_eq!(allocation_counter::measure(|| pipeline.control.step(now)).count_total, 0);
        pipeline.step(now, ms(20));
    }
    assert!(station.order(Order::Home).is_err());
    station.operator.steering().open();
    station.run(ms(300));
    for order in [Order::Home, START] {
        station.order(order).unwrap();
        assert_ne!(station.status().pilot, Pilot::Waiting);
        station.until(ms(3000), |station| station.status().pilot == Pilot::Waiting);
    }
}

#[test]
fn a_move_goes_to_its_pose_unless_that_is_out_of_range_or_through_the_table() {
    let mut station = Station::ready();
    let goal = station.moved(2, -0.1);
    station.finish(Order::Move(goal)).unwrap();
    assert!(station.status().completed && furthest(&station.joints()[..ARM], &goal[..ARM]) < 0.005);
    let [low, far] = [station.moved(1, 0.9), station.moved(ARM, 2.0)];
    assert!(matches!(station.order(Order::Move(low)), Err(Refusal::Way(_))));
    assert!(matches!(station.order(Order::Move(far)), Err(Refusal::Range { name: "0", .. })));
    assert!(station.order(Order::Move([f64::NAN; 22])).is_err());
    station.holds_still();
}

#[test]
fn a_listener_that_never_reads_costs_a_run_nothing() {
    let mut station = Station::ready();
    let (all, samples) = (station.operator.listen(), station.operator.listen_without_frames());
    station.order(START).unwrap();
    station.succeeds();
    let is_frame = |sensed: &Sensed| matches!(sensed, Sensed::Frame { body: Some(_), .. });
    let (all, samples): (Vec<_>, Vec<_>) = (all.try_iter().collect(), samples.try_iter().collect());
    assert!(all.len() == 1024 && all.iter().any(is_frame) && !samples.iter().any(is_frame));
    assert!(samples.iter().any(|sensed| matches!(sensed, Sensed::Observation(_))));
}
