//! Faults of the devices and of the host: the reaction, its deadline, and that the cube stays in the hand.

use rgbs::simulator::CameraCue;
use rgbs_core::device::Phase;
use rgbs_core::{ARM, Plant};
use rgbs_pipeline::{Order, Refusal, State};
use rgbs_safety::{Fault, Source, Tighter};
use rgbs_serial::Cue as Line;
use rgbs_xarm::Cue as Arm;

use crate::station::{START, Station, furthest, ms};

const THUMB: usize = 3;

fn newest(device: usize) -> impl Fn(&Station) -> rgbs_core::Time {
    move |station| station.bench.monitors[device].newest().unwrap()
}

#[test]
fn a_late_arm_reply_pauses_and_sends_no_backlog() {
    let mut station = Station::carrying();
    let sent = station.wire.len();
    station.bench.arm.cue(Arm::StallControl { seconds: 0.2 });
    station.reacts_within(State::Paused, ms(16));
    assert!(matches!(station.cause(), Fault::ArmLate { .. }));
    station.run(ms(170));
    assert!(station.wire.len() - sent <= 10);
    station.until(ms(500), |station| station.state() == State::Running);
    station.succeeds();
    station.never_jumped();
}

#[test]
fn a_stale_arm_state_pauses() {
    let mut station = Station::carrying();
    station.bench.arm.cue(Arm::StallReports { seconds: 0.15 });
    station.reacts(State::Paused, newest(0), ms(54));
    assert!(matches!(station.cause(), Fault::Stale { device: Source::Arm, .. }));
    station.succeeds();
}

#[test]
fn a_pulled_arm_cable_halts_and_reconnects_as_observing() {
    for (cue, deadline) in [(Arm::Vanish, 8), (Arm::Stall { seconds: 0.6 }, 254)] {
        let mut station = Station::carrying();
        station.bench.arm.cue(cue);
        station.reacts(State::Faulted, newest(0), ms(deadline + 4));
        station.run(ms(600));
        station.bench.arm.cue(Arm::Healthy);
        station.until(ms(3000), |station| station.bench.monitors[0].phase() == Phase::Observing);
        station.is_halted();
        station.finish(Order::Clear).unwrap();
        assert_eq!(station.state(), State::Observing);
    }
}

#[test]
fn the_controllers_own_faults_halt_and_are_never_cleared_unasked() {
    for (cue, words) in [
        (Arm::Fault { code: 1 }, "stop"),
        (Arm::Fault { code: 31 }, "ollision"),
        (Arm::Fault { code: 24 }, "speed"),
        (Arm::TakeOver, "client"),
    ] {
        let mut station = Station::carrying();
        station.bench.arm.cue(cue);
        // One report, the question that fetches its code, and one tick.
        station.reacts_within(State::Faulted, ms(12));
        assert_eq!(station.cause(), Fault::Reported(Source::Arm));
        assert!(station.reports()[0].fault.as_ref().unwrap().contains(words), "{:?}", station.reports()[0]);
        station.bench.arm.cue(Arm::Healthy);
        station.is_halted();
        assert_eq!(station.order(START), Err(Refusal::State(State::Faulted)));
        station.finish(Order::Clear).unwrap();
        station.run(ms(100));
        station.enabled().holds_the_cube();
    }
}

#[test]
fn an_arm_that_does_not_follow_is_halted_and_resumes_from_where_it_is() {
    let mut station = Station::carrying();
    station.bench.arm.cue(Arm::Ignore { register: 29 });
    station.until(ms(1000), |station| {
        let delayed = station.wire.iter().rfind(|(time, _)| *time + ms(100) <= station.bench.now).unwrap().1;
        station.wire.last().unwrap().0 > station.wire[0].0
            && furthest(&delayed, &station.joints()) > 0.02
            && station.arm_speed() < 0.01
    });
    station.reacts_within(State::Faulted, ms(54 + 8));
    assert!(matches!(station.cause(), Fault::NotFollowing { .. }));
    station.is_halted();
    station.bench.arm.cue(Arm::Healthy);
    let stuck_at = station.joints();
    station.finish(Order::Clear).unwrap();
    let mut station = station.enabled();
    station.holds_the_cube();
    assert!(furthest(&stuck_at[..ARM], &station.joints()) < 0.003);
}

#[test]
fn a_silent_or_unplugged_hand_holds_and_names_the_motor() {
    for cue in [Line::Vanish, Line::Fault(rgbs_leap::Fault::Silent { motor: 9 })] {
        let mut station = Station::carrying();
        station.bench.hand.cue(cue);
        station.reacts(State::Faulted, newest(1), ms(104));
        assert_eq!(station.cause().device(), Some(Source::Hand));
        station.is_on_hold();
        assert!(cue == Line::Vanish || station.reports()[1].fault.as_ref().unwrap().contains("motor 9"));
        station.bench.hand.cue(Line::Healthy);
        station.until(ms(3000), |station| station.bench.monitors[1].phase() == Phase::Observing);
        station.is_on_hold();
    }
}

#[test]
fn an_overloaded_or_restarted_servo_holds_while_the_others_grip() {
    for fault in [rgbs_leap::Fault::Overload { motor: 10 }, rgbs_leap::Fault::Restart { motor: 10 }] {
        let mut station = Station::carrying();
        station.bench.hand.cue(Line::Fault(fault));
        station.reacts_within(State::Faulted, ms(250));
        station.until(ms(50), |station| {
            station.reports()[1].fault.as_ref().is_some_and(|fault| fault.contains("motor 10"))
        });
        station.run(ms(2000));
        assert!(station.bench.world.cube().translation.z > 0.06);
        assert_eq!(station.state(), State::Faulted);
        assert!(station.bench.world.joints().torque[ARM + 10].abs() < 0.1, "the motor was started again unasked");
    }
}

#[test]
fn a_hot_servo_warns_then_holds_and_is_tapered() {
    let mut station = Station::carrying();
    let heat = |celsius| Line::Fault(rgbs_leap::Fault::Heat { motor: 14, celsius });
    station.bench.hand.cue(heat(57));
    station.until(ms(300), |station| station.reports()[1].warnings.iter().any(|warning| warning.contains("motor 14")));
    assert_eq!(station.state(), State::Running);
    assert!(station.bench.world.joints().torque[ARM + 14].abs() > 0.35);
    station.bench.hand.cue(heat(64));
    station.reacts_within(State::Faulted, ms(1000));
    station.run(ms(2200));
    assert!(station.bench.world.joints().torque[ARM + 14].abs() < 0.22);
    assert!(station.bench.world.cube().translation.z > 0.04);
}

#[test]
fn tapering_stops_when_touch_halves() {
    let mut rig = crate::station::small_rig();
    let text = rig.file.text.replace("model = \"full\"", "model = \"full\"\nholding_current_ma = 1");
    rig = crate::task::rig_from(&text, &rig);
    let mut station = Station::with(rig, &rgbs_sim::Scene::new(0)).enabled().lift();
    for motor in [1, 2, 3, 5, 6, 7, 14, 15] {
        station.bench.hand.cue(Line::Fault(rgbs_leap::Fault::Heat { motor, celsius: 64 }));
    }
    station.reacts_within(State::Faulted, ms(1000));
    station.run(ms(3000));
    assert!(station.bench.world.cube().translation.z > 0.05);
}

#[test]
fn corrupt_serial_frames_are_dropped_counted_and_warned_of() {
    let mut station = Station::ready();
    station.bench.hand.cue(Line::Corrupt { fraction: 0.03, seed: 1 });
    station.bench.boards[THUMB].cue(Line::Corrupt { fraction: 0.05, seed: 1 });
    let mut station = station.lift();
    station.succeeds();
    station.run(ms(6000));
    assert_eq!(station.status().counts.pauses, 0);
    for report in [&station.reports()[1], &station.reports()[2 + THUMB]] {
        assert!(report.bad_frames > 0 && !report.warnings.is_empty(), "{report:?}");
    }
}

#[test]
fn stale_touch_pauses_and_is_never_taken_for_no_touch() {
    let mut station = Station::carrying();
    station.observations();
    station.bench.boards[THUMB].cue(Line::Vanish);
    station.reacts(State::Paused, newest(2 + THUMB), ms(104));
    station.reacts_within(State::Faulted, ms(504));
    assert!(matches!(station.cause(), Fault::Stale { device: Source::Board(THUMB), .. }));
    let observations = station.observations();
    assert!(
        !observations.is_empty()
            && observations.iter().all(|seen| seen.forces[24..32].iter().any(|force| *force > 0.5))
    );
    station.bench.boards[THUMB].cue(Line::Healthy);
    station.is_on_hold();
    assert!(station.status().holding, "the board was tared again with the cube in the hand");
}

#[test]
fn a_short_gap_resumes_but_a_third_in_ten_seconds_holds() {
    let mut station = Station::ready();
    station.script(|seen, _| Ok(vec![seen.joints; 16]));
    station.order(START).unwrap();
    for expected in [State::Paused, State::Paused, State::Faulted] {
        station.until(ms(500), |station| station.state() == State::Running);
        station.bench.boards[0].cue(Line::Stall { seconds: 0.2 });
        station.reacts_within(expected, ms(104));
    }
    station.holds_still();
    assert_eq!(station.state(), State::Faulted);
}

#[test]
fn a_stuck_or_drifted_node_refuses_to_start_until_home_zeroes_it() {
    for (fault, node) in
        [(rgbs_tactile::Fault::Stuck { node: 3, count: 200 }, 3), (rgbs_tactile::Fault::Drift { counts: 40 }, 0)]
    {
        let mut station = Station::ready();
        station.bench.boards[0].cue(Line::Fault(fault));
        station.until(ms(1000), |station| station.status().suspect_node == Some(node));
        assert_eq!(station.order(START), Err(Refusal::Node(node)));
        station.finish(Order::Home).unwrap();
        station.run(ms(400));
        assert_eq!(station.order(START), Ok(()));
    }
}

#[test]
fn a_node_that_sticks_during_a_run_is_only_warned_of() {
    let mut station = Station::carrying();
    station.bench.boards[4].cue(Line::Fault(rgbs_tactile::Fault::Stuck { node: 40, count: 600 }));
    station.until(ms(1000), |station| station.status().suspect_node == Some(40));
    station.succeeds();
}

#[test]
fn a_grip_that_is_too_hard_is_eased_and_the_cube_is_kept() {
    let thumb = |station: &Station| station.bench.world.forces()[24..32].iter().copied().fold(0.0, f32::max);
    let mut station = Station::ready();
    station.adopt(|rules| {
        rules.limits = rules.limits.tightened(&Tighter { grip: Some(1.0), ..Tighter::default() }).unwrap()
    });
    station.order(START).unwrap();
    station.until(ms(6000), |station| thumb(station) > 1.0);
    station.until(ms(600), |station| thumb(station) < 0.85);
    station.until(ms(3000), |station| station.bench.world.cube().translation.z > 0.075);
    assert!(thumb(&station) < 1.05);
    assert_eq!(station.state(), State::Running);
}

#[test]
fn a_force_that_easing_does_not_lower_starts_easing_in_time_and_holds_after_a_second() {
    let mut station = Station::carrying();
    let here = station.bench.world.targets();
    station.script(move |_, _| Ok(vec![here; 16]));
    station.run(ms(1000));
    let goal = station.bench.world.targets()[ARM + 14];
    station.bench.boards[THUMB].cue(Line::Fault(rgbs_tactile::Fault::Stuck { node: 24, count: 600 }));
    let began = station.bench.now;
    // The goal on the wire follows by the guard's lag, and in steps of one servo count.
    station.until(ms(64 + 100), |station| station.bench.world.targets()[ARM + 14] < goal);
    station.reacts(State::Faulted, |_| began, ms(1064));
    assert!(matches!(station.cause(), Fault::GripTooHard { finger: 3, .. }));
    station.is_on_hold();
}

#[test]
fn a_lost_camera_pauses_then_holds_and_its_return_starts_nothing() {
    let mut station = Station::carrying();
    station.bench.cameras[1].cue(CameraCue::Vanish);
    let last_frame = station.bench.cameras[1].monitor.newest().unwrap();
    station.reacts(State::Paused, |_| last_frame, ms(154));
    assert!(matches!(station.cause(), Fault::Stale { device: Source::Camera(1), .. }));
    station.reacts_within(State::Faulted, ms(504));
    station.bench.cameras[1].cue(CameraCue::Healthy);
    station.is_on_hold();
}

#[test]
fn a_dark_image_is_no_fault() {
    let mut station = Station::carrying();
    station.bench.cameras.iter_mut().for_each(|camera| camera.cue(CameraCue::Dark));
    station.succeeds();
}

#[test]
fn sensors_out_of_step_repeat_the_observation_and_keep_the_grid() {
    let mut station = Station::ready();
    station.order(START).unwrap();
    for _ in 0..8 {
        station.bench.boards[0].cue(Line::Stall { seconds: 0.07 });
        station.run(ms(186));
    }
    let seen = station.observations();
    let repeats: Vec<_> = seen.windows(2).filter(|pair| pair[1].repeated).collect();
    assert!(!repeats.is_empty() && repeats.iter().all(|pair| pair[0].views == pair[1].views));
    assert!(seen.windows(2).all(|pair| pair[1].time - pair[0].time == ms(50) && pair[1].index == pair[0].index + 1));
    assert_eq!(station.status().counts.pauses, 0);
}

#[test]
fn a_tick_that_is_a_little_late_takes_one_step_and_a_later_one_pauses() {
    for (gap, state) in [(16, State::Running), (40, State::Paused)] {
        let mut station = Station::carrying();
        (0..gap / 2).for_each(|_| station.step_rig());
        station.step();
        assert_eq!(station.state(), state);
        station.succeeds();
        station.never_jumped();
    }
}

#[test]
fn a_process_that_was_stopped_halts_before_any_new_target() {
    let mut station = Station::carrying();
    (0..150).for_each(|_| station.step_rig());
    let sent = station.wire.len();
    station.step();
    assert!(matches!(station.cause(), Fault::Suspended { .. }));
    station.is_halted();
    assert_eq!(station.wire.len(), sent);
}

#[test]
fn with_nothing_running_the_arm_rests_and_the_hand_grips() {
    let mut station = Station::carrying();
    (0..1000).for_each(|_| station.step_rig());
    assert!(station.arm_speed() < 0.01 && station.bench.world.cube().translation.z > 0.06);
    assert!(furthest(&station.wire.last().unwrap().1, &station.joints()) < 0.003);
}

#[test]
fn a_reset_of_the_arms_clock_is_warned_of_and_survived() {
    let mut station = Station::carrying();
    station.bench.arm.cue(Arm::ResetClock);
    station.succeeds();
    assert!(station.reports()[0].warnings.iter().any(|warning| warning.contains("clock")));
    assert_eq!(station.status().counts.pauses, 0);
}

#[test]
fn a_recorder_or_viewer_that_takes_nothing_costs_no_tick() {
    let mut station = Station::ready();
    station.script(|seen, _| Ok(vec![seen.joints; 16]));
    station.order(START).unwrap();
    let (ticks, sent) = (station.status().counts.ticks, station.wire.len());
    station.run(ms(12_000));
    assert!(station.operator.dropped() > 0);
    assert_eq!((station.status().counts.ticks - ticks, station.wire.len() - sent), (3000, 3000));
}
