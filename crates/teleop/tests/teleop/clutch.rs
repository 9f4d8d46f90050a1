//! What opens the clutch, and that only the operator closes it again.

use std::time::Duration;

use nalgebra::UnitQuaternion;
use rgbs_teleop::{Action, Button, Config, Event, Opened};

use crate::bench::{Bench, SETTINGS, START};

type Mishap = fn(&mut Bench) -> Option<Action>;

#[test]
fn each_mishap_opens_the_clutch_until_it_is_released_and_closed_again() {
    let mishaps: [(Opened, Mishap); 9] = [
        (Opened::Untracked, |bench| (bench.input.tracked = false, bench.send()).1),
        (Opened::Recentred, |bench| (bench.input.recentred = true, bench.send()).1),
        (Opened::Jump, |bench| (bench.wrist.translation.x += 0.1, bench.send()).1),
        (Opened::Jump, |bench| {
            (bench.wrist.rotation = UnitQuaternion::from_euler_angles(0.7, 0.0, 0.0), bench.send()).1
        }),
        (Opened::Silence, |bench| (bench.now += Duration::from_millis(201), bench.event(Event::Tick)).1),
        (Opened::Silence, |bench| (bench.now += Duration::from_millis(201), bench.send()).1),
        (Opened::Invalid, |bench| (bench.input.facing = f64::NAN, bench.send()).1),
        (Opened::Robot, |bench| (bench.robot.spent = 1, bench.send()).1),
        (Opened::Button, |bench| (bench.input.buttons = vec![Button::HandBack], bench.send()).1),
    ];
    for (reason, mishap) in mishaps {
        let mut bench = Bench::steering();
        let sound = bench.input.clone();
        assert_eq!(mishap(&mut bench), Some(Action::Open), "{reason}");
        bench.input = rgbs_teleop::Input { sequence: bench.input.sequence, ..sound };
        assert!((0..50).all(|_| bench.send().is_none()), "{reason}");
        assert_eq!(bench.hint(), format!("{reason}. Release the clutch."));
        bench.reclutch();
        assert_eq!(bench.send(), Some(Action::Steer { clutch: 2, target: START }), "{reason}");
    }
}

#[test]
fn a_short_gap_and_a_quick_wrist_do_not_open_it() {
    let mut bench = Bench::steering();
    bench.now += Duration::from_millis(180);
    assert!(bench.steers());
    bench.sweep([0.0, 0.3, 0.0], [0.0, 0.0, 1.5], 0.15);
}

#[test]
fn a_clutch_that_is_held_on_connecting_does_not_count() {
    let mut bench = Bench::steering();
    assert_eq!(bench.event(Event::Disconnected), Some(Action::Open));
    bench.event(Event::Connected);
    bench.input.sequence = 0;
    assert!((0..10).all(|_| bench.send().is_none()));
    bench.reclutch();
}

#[test]
fn a_release_that_was_not_seen_does_not_count() {
    let mut bench = Bench::steering();
    (bench.input.tracked, bench.input.clutch) = (false, false);
    bench.send();
    (bench.input.tracked, bench.input.clutch) = (true, true);
    assert!(!bench.steers());
}

#[test]
fn a_message_that_is_repeated_is_silence() {
    let mut bench = Bench::steering();
    let repeat = |_| (bench.input.sequence -= 1, bench.send()).1;
    assert_eq!((0..20).filter_map(repeat).collect::<Vec<_>>(), [Action::Open]);
}

#[test]
fn closings_are_numbered_beyond_those_of_an_earlier_arming() {
    let mut bench = Bench::new(&Config::default(), SETTINGS);
    bench.robot.spent = 7;
    bench.reclutch();
    assert!(matches!(bench.send(), Some(Action::Steer { clutch: 8, .. })));
}

#[test]
fn a_button_counts_once_and_not_if_it_was_down_on_connecting() {
    let mut bench = Bench::steering();
    bench.input.buttons = vec![Button::Keep, Button::Keep];
    assert!(bench.steers() && bench.steers());
    assert_eq!(bench.teleop.take_pressed(), [Button::Keep]);
    bench.input.buttons = vec![Button::Home];
    bench.event(Event::Connected);
    bench.send();
    bench.send();
    assert_eq!(bench.teleop.take_pressed(), []);
}

#[test]
fn a_stop_counts_even_if_it_was_down_on_connecting() {
    let mut bench = Bench::steering();
    bench.input.buttons = vec![Button::Home, Button::Stop];
    bench.event(Event::Connected);
    bench.send();
    assert_eq!(bench.teleop.take_pressed(), [Button::Stop]);
}
