use std::time::Duration;

use proptest::prelude::*;
use rgbs_core::device::{Phase, Request};
use rgbs_xarm::{Cue, Firmware};

use crate::decoders::seeded;
use crate::rig::{FIRMWARES, Rig, SPEED_RAD_S, START, gap};

#[test]
fn every_command_goes_out_and_nothing_trips() {
    for firmware in FIRMWARES {
        let mut rig = Rig::enabled(firmware);
        rig.goal = [0.6, -0.4, -0.9, 0.5, 0.8, -0.2];
        rig.run(2000);
        let (targets, report) = (rig.targets(), rig.report());
        assert_eq!(targets.len(), 500);
        assert!(gap(&targets[0], &START) < 1e-6);
        assert!(targets.iter().zip(&rig.commands).all(|(target, command)| gap(target, &command.value) < 2e-5));
        assert!(gap(&rig.body.position, &rig.goal) < 1e-6);
        assert_eq!((rig.phase(), report.bad_frames, report.warnings), (Phase::Enabled, 0, vec![]));
        rig.assert_no_jump();
    }
}

#[test]
fn samples_are_measured_joints_stamped_with_when_they_were_true() {
    // A poll is stamped halfway to its reply, which comes a step later. Commanded joints would be 5 mrad out.
    for (firmware, tolerance) in [(Firmware::Current, 1e-6), (Firmware::Older, 1.1e-3)] {
        let rig = Rig::moving(firmware);
        assert!(rig.worst_sample_error() < tolerance, "{}", rig.worst_sample_error());
    }
}

#[test]
fn the_emulated_arm_lags_8_ms_and_rests_when_the_stream_stops() {
    let mut rig = Rig::moving(Firmware::Current);
    let command = rig.commands.last().unwrap();
    let behind = command.value[0] - rig.body.position[0];
    let lag = behind / SPEED_RAD_S + (rig.now - command.time).as_secs_f64();
    assert!((lag - 0.008).abs() < 2e-4, "{lag}");
    assert!((rig.body.velocity[0] - SPEED_RAD_S).abs() < 1e-3);
    rig.guard = None;
    rig.run(20);
    assert_eq!((rig.body.velocity, Some(rig.body.position)), ([0.0; 6], rig.arm.snapshot().target));
    assert_eq!(rig.phase(), Phase::Enabled);
}

#[test]
fn delayed_reports_keep_their_age() {
    for cue in [Cue::Stall { seconds: 0.1 }, Cue::Lag { seconds: 0.03 }] {
        let mut rig = Rig::moving(Firmware::Current);
        rig.cue(cue);
        rig.run(1000);
        assert_eq!(rig.phase(), Phase::Enabled);
        assert!(rig.worst_sample_error() < 1e-6, "{cue:?}: {}", rig.worst_sample_error());
    }
}

#[test]
fn a_reset_clock_is_fitted_again_with_a_warning() {
    let mut rig = Rig::moving(Firmware::Current);
    rig.cue(Cue::ResetClock);
    rig.run(200);
    assert!(rig.now - rig.samples.last().unwrap().time <= Duration::from_millis(4));
    assert!(rig.worst_sample_error() < 1e-6 && rig.warns_of("clock"));
}

#[test]
fn a_first_command_away_from_the_arm_is_never_sent() {
    let mut rig = Rig::enabled(Firmware::Current);
    rig.goal[1] += 0.1;
    rig.guard_at(rig.goal);
    rig.until(Phase::Faulted, 6);
    rig.assert_fault_says("first target for joint2 is 0.100 rad");
    assert_eq!((rig.targets().len(), rig.body.position), (0, START));
}

#[test]
fn a_command_from_before_enabling_is_discarded() {
    let mut rig = Rig::observing(Firmware::Current);
    rig.guard_at([0.5; 6]);
    rig.run(4);
    rig.guard = None;
    rig.request(Request::Enable);
    rig.run(500);
    assert_eq!((rig.phase(), rig.targets().len()), (Phase::Enabled, 0));
}

#[test]
fn a_short_gap_is_closed_within_the_speed_limit() {
    let mut rig = Rig::moving(Firmware::Current);
    rig.cue(Cue::StallControl { seconds: 0.1 });
    rig.goal[0] = 0.5;
    rig.run(1500);
    assert_eq!(rig.phase(), Phase::Enabled);
    assert!(rig.warns_of("late replies") && gap(&rig.body.position, &rig.goal) < 1e-6);
    rig.assert_no_jump();
}

#[test]
fn replies_200_ms_late_fault_a_moving_arm_after_ten_targets_and_leave_a_resting_one_alone() {
    let mut rig = Rig::moving(Firmware::Current);
    let before = rig.targets().len();
    rig.cue(Cue::StallControl { seconds: 0.2 });
    rig.until(Phase::Faulted, 200);
    rig.assert_fault_says("joint1 was 0.05");
    rig.run(500);
    assert_eq!((rig.targets().len() - before, rig.arm.snapshot().state), (10, 4));
    rig.assert_no_jump();

    let mut rig = Rig::enabled(Firmware::Current);
    rig.cue(Cue::StallControl { seconds: 0.2 });
    rig.run(500);
    assert_eq!(rig.phase(), Phase::Enabled);
}

#[test]
fn a_host_that_stands_still_is_not_taken_for_a_silent_arm() {
    for firmware in FIRMWARES {
        let mut rig = Rig::enabled(firmware);
        rig.run(100);
        rig.cue(Cue::Stall { seconds: 3.02 });
        rig.is_starved = true;
        rig.run(3000);
        rig.is_starved = false;
        rig.run(500);
        assert_eq!(rig.phase(), Phase::Enabled, "{:?}", rig.report());
    }
}

#[test]
fn one_frame_in_twenty_lost_or_corrupt_is_counted_and_changes_nothing() {
    for firmware in FIRMWARES {
        let mut rig = Rig::enabled(firmware);
        rig.cue(Cue::Corrupt { fraction: 0.025, seed: 1 });
        rig.cue(Cue::Lose { fraction: 0.025, seed: 2 });
        rig.goal[0] = 1.9;
        rig.run(5000);
        assert_eq!(rig.phase(), Phase::Enabled, "{:?}", rig.report());
        assert!(rig.report().bad_frames > 30 && rig.worst_sample_error() < 1.1e-3);
        assert!(gap(&rig.body.position, &rig.goal) < 1e-6);
    }
}

fn mishap() -> impl Strategy<Value = (Option<Cue>, u64)> {
    let cue = prop_oneof![
        (0.0..0.4).prop_map(|seconds| Cue::Stall { seconds }),
        (0.0..0.4).prop_map(|seconds| Cue::StallControl { seconds }),
        (0.0..0.1).prop_map(|seconds| Cue::Lag { seconds }),
        (0.0..0.5, any::<u64>()).prop_map(|(fraction, seed)| Cue::Corrupt { fraction, seed }),
        (0.0..0.5, any::<u64>()).prop_map(|(fraction, seed)| Cue::Lose { fraction, seed }),
        any::<u8>().prop_map(|code| Cue::Fault { code }),
        prop::sample::select(vec![Cue::TakeOver, Cue::ResetClock, Cue::Vanish, Cue::Healthy]),
    ];
    (prop::option::weighted(0.8, cue), 0..300u64)
}

proptest! {
    #![proptest_config(seeded(64))]

    /// No cue stands for a driver that is not run.
    #[test]
    fn whatever_happens_no_step_is_too_large_and_no_target_follows_a_fault(
        firmware in prop::sample::select(FIRMWARES.to_vec()),
        mishaps in prop::collection::vec(mishap(), 1..8),
    ) {
        let mut rig = Rig::moving(firmware);
        let mut last = None;
        for (cue, milliseconds) in mishaps {
            rig.is_starved = cue.is_none();
            cue.into_iter().for_each(|cue| rig.cue(cue));
            for _ in 0..milliseconds / 2 {
                rig.step();
                if last.is_none() && rig.phase() != Phase::Enabled {
                    last = Some(rig.targets().len());
                }
            }
        }
        rig.assert_no_jump();
        prop_assert!(last.is_none_or(|count| count == rig.targets().len() && rig.phase() != Phase::Enabled));
    }
}
