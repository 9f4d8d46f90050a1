//! Faults of the policy, and the limits on what it may ask for.

use nalgebra::Vector3;
use rgbs_core::{ARM, Joints};
use rgbs_kinematics::Model;
use rgbs_pipeline::{Event, Order, State};
use rgbs_safety::{Envelope, Fault, Obstacle, Rejection, Tighter, Workspace};

use crate::station::{START, Station, furthest, ms, ramp};

fn moved(model: &Model, joints: &Joints, by: [f64; 3]) -> Joints {
    let mut palm = model.forward(joints).base_from(&model.palm);
    palm.translation.vector += Vector3::from(by);
    model.reach(&palm, joints)
}

fn clearance(station: &Station, joints: &Joints) -> rgbs_safety::Clearance {
    Envelope::new(&station.rig.model, &station.rig.nodes.0)
        .clearance(joints, &station.rules.limits.settings().workspace)
}

/// A script that heads for `goal` in a straight line of joints, over `seconds`.
fn head_for(station: &mut Station, goal: Joints, seconds: f64) {
    let start = station.bench.world.targets();
    station.script(move |seen, _| {
        let row = |step: u64| rgbs_core::lerp(&start, &goal, ((seen.index + step) as f64 * 0.05 / seconds).min(1.0));
        Ok((1..=16).map(row).collect())
    });
}

#[test]
fn a_chunk_with_one_bad_row_is_rejected_whole_with_its_joint_and_step() {
    type Spoil = fn(&Model, &mut [Joints]);
    let spoilers: [(Spoil, &str); 5] = [
        (|_, rows| rows[9][2] = f64::NAN, "step 9 has NaN on joint `joint3`"),
        (|_, rows| rows[9][20] = f64::INFINITY, "step 9 has inf on joint `14`"),
        (|_, rows| rows[9][0] += 1.0, "step 9 jumps"),
        (|_, rows| rows[9][ARM] = 1.2, "step 9 has 1.200 rad on joint `0`"),
        (
            |model, rows| (0..9).for_each(|step| rows[4 + step] = moved(model, &rows[3 + step], [0.0, 0.0, -0.02])),
            "from the table",
        ),
    ];
    for (spoil, words) in spoilers {
        let mut station = Station::carrying();
        let (model, plans) = (station.rig.model.clone(), station.status().counts.plans);
        station.script(move |_, mut rows| {
            spoil(&model, &mut rows);
            Ok(rows)
        });
        station.reacts_within(State::Faulted, ms(50 + 20 + 4));
        assert!(station.cause().to_string().contains(words), "{}", station.cause());
        assert!(station.status().counts.plans <= plans + 1);
        station.is_on_hold();
    }
}

#[test]
fn a_small_excess_is_clamped_and_counted() {
    let mut station = Station::ready();
    let (mut goal, upper) = (station.bench.world.targets(), station.rig.limits.upper()[ARM + 8]);
    goal[ARM + 8] = upper + 0.08;
    head_for(&mut station, goal, 0.5);
    station.order(START).unwrap();
    station.run(ms(1500));
    assert!(station.status().counts.clamped_rows > 0 && station.state() == State::Running);
    assert!((station.bench.world.targets()[ARM + 8] - upper).abs() < 0.002);
}

#[test]
fn a_policy_that_fails_or_panics_holds_and_says_why() {
    for (panics, words) in [(false, "the card fell out"), (true, "panicked")] {
        let mut station = Station::carrying();
        station.script(move |_, _| if panics { panic!("on purpose") } else { Err("the card fell out".into()) });
        station.reacts_within(State::Faulted, ms(54));
        assert_eq!(station.cause(), Fault::PolicyFailed);
        assert!(
            std::iter::from_fn(|| station.operator.event())
                .any(|event| matches!(event, Event::Failure(text) if text.contains(words)))
        );
        station.is_on_hold();
    }
}

#[test]
fn hung_inference_slows_along_the_plan_and_holds_after_a_second() {
    let mut station = Station::ready();
    station.script(|seen, _| Ok(ramp(&seen.joints, 0, 0.5)));
    station.order(START).unwrap();
    station.until(ms(1000), |station| station.status().counts.plans == 5);
    station.bench.inference = ms(60_000);
    let planned = station.bench.now;
    let chunks = std::iter::from_fn(|| station.operator.event())
        .filter_map(|event| if let Event::Chunk { chunk, .. } = event { Some(chunk) } else { None });
    let end = chunks.last().unwrap().rows()[15][0];
    station.run(ms(980));
    assert_eq!((station.state(), station.status().counts.pauses), (State::Running, 0));
    assert!(station.arm_speed() < 0.05, "it had not braked by the plan's end");
    station.reacts(State::Faulted, |_| planned, ms(1000));
    assert!(matches!(station.cause(), Fault::NoPlan { .. }));
    assert!(station.wire.iter().all(|(_, target)| target[0] <= end + 1e-3), "it went past the plan's end");
}

#[test]
fn slack_lengthens_the_wait_for_a_plan() {
    let mut station = Station::with_slack(crate::station::small_rig(), &rgbs_sim::Scene::new(0), 2).enabled();
    station.bench.inference = ms(60_000);
    station.order(START).unwrap();
    station.run(ms(1900));
    assert_eq!(station.state(), State::Running);
    station.reacts_within(State::Faulted, ms(104));
    assert!(matches!(station.cause(), Fault::NoPlan { .. }));
}

#[test]
fn a_plan_from_before_a_stop_is_discarded_and_the_history_begins_again() {
    let mut station = Station::ready();
    station.bench.inference = ms(300);
    station.script(|seen, _| Ok(ramp(&seen.joints, 0, 0.5)));
    station.order(START).unwrap();
    station.run(ms(100));
    station.finish(Order::Stop).unwrap();
    station.observations();
    station.script(|seen, _| Ok(vec![seen.joints; 16]));
    station.order(START).unwrap();
    station.run(ms(900));
    assert!(station.status().counts.plans > 0 && station.joints()[0].abs() < 0.005);
    assert!(station.observations().iter().any(|seen| seen.index == 0));
}

#[test]
fn a_slow_first_inference_skips_nothing_so_the_arm_does_not_lunge() {
    let mut station = Station::ready();
    station.bench.inference = ms(600);
    station.script(|seen, _| Ok(ramp(&seen.joints, 0, 0.3)));
    let start = station.joints()[0];
    station.order(START).unwrap();
    station.until(ms(700), |station| station.status().counts.plans == 1);
    assert!((station.joints()[0] - start).abs() < 1e-3);
    station.bench.inference = ms(60);
    station.run(ms(600));
    assert!(station.wire.windows(2).all(|pair| (pair[1].1[0] - pair[0].1[0]) / 0.004 < 0.3 * 1.6));
}

#[test]
fn targets_a_little_under_the_table_are_lifted_and_the_landing_is_slow() {
    let mut station = Station::with(crate::station::small_rig(), &crate::task::scene_without_the_cube()).enabled();
    let start = station.bench.world.targets();
    let goal = moved(&station.rig.model, &start, [0.0, 0.0, -clearance(&station, &start).table - 0.015]);
    head_for(&mut station, goal, 0.8);
    station.order(START).unwrap();
    let mut before = clearance(&station, &station.joints()).table;
    for _ in 0..150 {
        station.run(ms(20));
        let height = clearance(&station, &station.joints()).table;
        assert!(height > 0.05 || (before - height) / 0.02 < 0.11, "{} m/s at {height} m", (before - height) / 0.02);
        before = height;
    }
    assert!((0.0..0.01).contains(&before), "{before}");
    assert!(station.status().counts.lifted_rows > 0 && station.state() == State::Running);
    assert_eq!(station.bench.world.score().table_force_n, 0.0);
}

#[test]
fn the_fingertips_stop_short_of_a_wall_and_a_plan_far_through_it_is_rejected() {
    for (beyond, state) in [(0.015, State::Running), (0.05, State::Faulted)] {
        let mut station = Station::ready();
        let workspace = Workspace { max: [0.75, 0.15, 0.6], ..station.rules.limits.settings().workspace };
        station.adopt(|rules| {
            rules.limits =
                rules.limits.tightened(&Tighter { workspace: Some(workspace), ..Tighter::default() }).unwrap()
        });
        let start = station.bench.world.targets();
        let goal = moved(&station.rig.model, &start, [0.0, clearance(&station, &start).wall + beyond, 0.0]);
        head_for(&mut station, goal, 0.3);
        station.order(START).unwrap();
        station.run(ms(1500));
        assert_eq!(station.state(), state);
        let least = station
            .wire
            .iter()
            .map(|(_, arm)| clearance(&station, &rgbs_core::join(arm, &rgbs_core::split(&start).1)).wall)
            .fold(1.0, f64::min);
        assert!(least > 0.002 && (state == State::Faulted || least < 0.006), "{least}");
    }
}

#[test]
fn a_plan_that_folds_the_hand_into_the_arm_is_rejected() {
    let mut station = Station::ready();
    let mut goal = station.bench.world.targets();
    (goal[1], goal[2], goal[4]) = (-0.6, -0.5, 2.6);
    station.adopt(|rules| {
        let open = Workspace { min: [-2.0; 3], max: [2.0; 3] };
        let settings = rgbs_safety::Settings { workspace: open, ..*rules.limits.settings() };
        rules.limits = rgbs_safety::Limits::new(*rules.limits.lower(), *rules.limits.upper(), settings).unwrap();
    });
    head_for(&mut station, goal, 3.0);
    station.order(START).unwrap();
    station.until(ms(5000), |station| station.state() == State::Faulted);
    assert!(
        matches!(station.cause(), Fault::Rejected(Rejection::Collision { obstacle: Obstacle::Arm, .. })),
        "{}",
        station.cause()
    );
    station.holds_still();
    assert!(clearance(&station, &station.joints()).arm > 0.0);
}

#[test]
fn a_binding_limit_slows_every_joint_alike_and_keeps_the_tool_speed() {
    let mut station = Station::ready();
    let start = station.bench.world.targets();
    station.script(move |seen, _| {
        let along = |step: u8| (seen.joints[0] + 0.1 * f64::from(step)).min(0.6);
        Ok((1..=16)
            .map(|step| {
                std::array::from_fn(|j| if j == 0 || j == ARM + 13 { start[j] + along(step) } else { start[j] })
            })
            .collect())
    });
    station.order(START).unwrap();
    let tip = station.rig.model.link("ring_tip_head").unwrap();
    let mut fastest: f64 = 0.0;
    for _ in 0..100 {
        let at = |station: &Station| {
            let arm = station.wire.last().unwrap().1;
            station
                .rig
                .model
                .forward(&rgbs_core::join(&arm, &rgbs_core::split(&start).1))
                .base_from(&tip)
                .translation
                .vector
        };
        let before = at(&station);
        station.run(ms(20));
        fastest = fastest.max((at(&station) - before).norm() / 0.02);
        let (targets, finger) = (station.bench.world.targets(), ARM + 13);
        assert!((targets[finger] - start[finger] - targets[0]).abs() < 0.06, "the finger got ahead of the arm");
    }
    assert!((0.35..0.41).contains(&fastest), "{fastest}");
    assert!(furthest(&station.joints()[..1], &[0.6]) < 0.01);
    station.never_jumped();
}
