use std::time::Duration;

use rgbs_core::{Stamped, Time};
use rgbs_safety::{Fault, Mode, Reaction, Source, Supervisor};

const PAUSE: Fault = Fault::ArmLate { unanswered: 3 };
const HOLD: Fault = Fault::PolicyFailed;
const HALT: Fault = Fault::Reported(Source::Arm);
const HELD: Mode = Mode::Faulted(Reaction::Hold);
const HALTED: Mode = Mode::Faulted(Reaction::Halt);
const NANOSECOND: Duration = Duration::from_nanos(1);

fn at(ms: u64) -> Time {
    Time(0) + Duration::from_millis(ms)
}

/// It has been in `mode` since time zero.
fn supervisor(mode: Mode) -> Supervisor {
    let mut supervisor = Supervisor::default();
    if mode != Mode::Idle {
        assert!(supervisor.start());
    }
    match mode {
        Mode::Paused => supervisor.raise(at(0), PAUSE),
        HELD => supervisor.raise(at(0), HOLD),
        HALTED => supervisor.raise(at(0), HALT),
        _ => {}
    }
    assert_eq!(supervisor.mode(), mode);
    supervisor
}

fn pause_briefly(supervisor: &mut Supervisor, ms: u64) {
    supervisor.raise(at(ms), PAUSE);
    assert!(supervisor.resume(at(ms + 4)), "at {ms} ms");
}

#[test]
fn every_event_in_every_mode() {
    use Mode::{Idle, Paused, Running};
    type Event = fn(&mut Supervisor);
    let from = [Idle, Running, Paused, HELD, HALTED];
    let table: [(&str, Event, [Mode; 5]); 7] = [
        ("start", |s| assert_eq!(s.mode() == Idle, s.start()), [Running, Running, Paused, HELD, HALTED]),
        ("resume", |s| assert_eq!(s.mode() == Paused, s.resume(at(4))), [Idle, Running, Running, HELD, HALTED]),
        ("stop", Supervisor::stop, [Idle, Idle, Idle, HELD, HALTED]),
        ("clear", Supervisor::clear, [Idle, Running, Paused, Idle, Idle]),
        ("pause", |s| s.raise(at(4), PAUSE), [Idle, Paused, Paused, HELD, HALTED]),
        ("hold", |s| s.raise(at(4), HOLD), [HELD, HELD, HELD, HELD, HALTED]),
        ("halt", |s| s.raise(at(4), HALT), [HALTED; 5]),
    ];
    for (name, event, to) in table {
        for (from, to) in from.into_iter().zip(to) {
            let mut supervisor = supervisor(from);
            event(&mut supervisor);
            assert_eq!(supervisor.mode(), to, "{name} when {from:?}");
        }
    }
}

#[test]
fn a_cause_that_lasts_half_a_second_is_a_hold() {
    let mut supervisor = supervisor(Mode::Running);
    for now in (1000..1500).step_by(4).map(at).chain([at(1500) - NANOSECOND]) {
        supervisor.raise(now, PAUSE);
        assert!(!supervisor.resume(now));
        assert_eq!(supervisor.mode(), Mode::Paused);
    }
    assert!(supervisor.clone().resume(at(1500)));
    supervisor.raise(at(1500), PAUSE);
    assert_eq!((supervisor.mode(), supervisor.cause()), (HELD, Some(Stamped { time: at(1000), value: PAUSE })));
}

#[test]
fn a_pause_ends_only_after_its_cause_was_last_seen() {
    let mut supervisor = supervisor(Mode::Running);
    supervisor.raise(at(100), PAUSE);
    assert!(!supervisor.resume(at(96)) && !supervisor.resume(at(100)));
    assert!(supervisor.resume(at(100) + NANOSECOND));
}

#[test]
fn each_pause_has_its_own_half_second() {
    let mut supervisor = supervisor(Mode::Running);
    pause_briefly(&mut supervisor, 0);
    supervisor.raise(at(400), PAUSE);
    supervisor.raise(at(896), PAUSE);
    assert_eq!(supervisor.mode(), Mode::Paused);
}

#[test]
fn a_third_pause_in_ten_seconds_is_a_hold() {
    for (third, mode) in [(at(11_000), HELD), (at(11_000) + NANOSECOND, Mode::Paused)] {
        let mut supervisor = supervisor(Mode::Running);
        pause_briefly(&mut supervisor, 1000);
        pause_briefly(&mut supervisor, 9000);
        supervisor.raise(third, PAUSE);
        assert_eq!((supervisor.mode(), supervisor.cause().unwrap().time), (mode, third));
    }
}

#[test]
fn pauses_count_only_within_their_run() {
    let mut supervisor = supervisor(Mode::Running);
    for run in 0..2 {
        pause_briefly(&mut supervisor, 200 * run);
        pause_briefly(&mut supervisor, 200 * run + 100);
        supervisor.stop();
        assert!(supervisor.start());
    }
}

#[test]
fn the_first_cause_is_kept_until_it_is_cleared() {
    let mut supervisor = supervisor(Mode::Paused);
    supervisor.raise(at(4), HOLD);
    supervisor.raise(at(8), HALT);
    supervisor.stop();
    assert_eq!((supervisor.mode(), supervisor.cause()), (HALTED, Some(Stamped { time: at(0), value: PAUSE })));
    supervisor.clear();
    assert_eq!(supervisor.cause(), None);
}

#[test]
fn the_cause_of_a_past_pause_stays_until_another_cause_or_run() {
    let mut supervisor = supervisor(Mode::Paused);
    assert!(supervisor.resume(at(4)));
    supervisor.stop();
    supervisor.raise(at(8), PAUSE);
    assert_eq!(supervisor.cause(), Some(Stamped { time: at(0), value: PAUSE }));

    let mut faulted = supervisor.clone();
    faulted.raise(at(12), HOLD);
    assert_eq!(faulted.cause(), Some(Stamped { time: at(12), value: HOLD }));
    assert!(supervisor.start());
    assert_eq!(supervisor.cause(), None);
}
