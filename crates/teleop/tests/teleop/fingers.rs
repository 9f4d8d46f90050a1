//! Retargeting, judged by the robot's forward kinematics, and taking over a grip.

use nalgebra::Vector3;
use rgbs_core::{ARM, HandJoints, join, lerp, split};
use rgbs_kinematics::Finger;
use rgbs_teleop::{Config, Fingertips, Hand, Retargeter};

use crate::bench::{Bench, MODEL, SETTINGS, START, furthest};
use crate::person::{LENGTH_M, curled, pinching};

/// The scripted demonstrator's hold on the cube.
const GRIP: HandJoints = [0.0, 1.23, 0.54, 0.124, 0.0, 1.23, 0.54, 0.124, 0.0, 0.3, 0.3, 0.2, 1.68, 0.0, 0.07, 0.396];

fn solve(tips: &Fingertips) -> HandJoints {
    Retargeter::new(&Hand::new(&MODEL)).solve(tips, LENGTH_M)
}

/// Between two of the URDF's tip frames.
pub fn gap(hand: &HandJoints, a: usize, b: usize) -> f64 {
    let poses = MODEL.forward(&join(&[0.0; ARM], hand));
    let tip =
        |finger: usize| poses.base_from(&MODEL.link(&format!("{}_tip_head", Finger::ALL[finger].name())).unwrap());
    (tip(a).translation.vector - tip(b).translation.vector).norm()
}

#[test]
fn a_pinch_closes_the_gap_smoothly_for_each_finger() {
    for (finger, name) in Finger::ALL.map(Finger::name)[..3].iter().enumerate() {
        let mut retargeter = Retargeter::new(&Hand::new(&MODEL));
        let path: Vec<_> =
            (0..=100).map(|at| retargeter.solve(&pinching(finger, at as f64 / 100.0), LENGTH_M)).collect();
        let gaps: Vec<_> = path.iter().map(|hand| gap(hand, finger, 3)).collect();
        println!("{name}: from {:.1} mm to {:.2} mm", gaps[0] * 1e3, gaps[100] * 1e3);
        assert!(gaps[0] > 0.12 && gaps[100] < 0.003, "{gaps:?}");
        assert!(gaps.windows(2).all(|pair| pair[1] < pair[0] + 0.0005), "{gaps:?}");
        assert!(path.windows(2).all(|pair| furthest(&pair[0], &pair[1]) < 0.1), "{path:.2?}");
        assert!((0..3).filter(|other| *other != finger).all(|other| gap(&path[100], other, 3) > 0.05));
    }
}

#[test]
fn two_fingers_that_pinch_lie_side_by_side() {
    let mut tips = curled([0.5, 0.5, 0.1]);
    tips[3] = (Vector3::from(tips[0]).lerp(&tips[1].into(), 0.5) - Vector3::x() * 0.01).into();
    let hand = solve(&tips);
    assert!((0.024..0.034).contains(&gap(&hand, 0, 1)), "{}", gap(&hand, 0, 1));
    assert!(gap(&hand, 0, 3) < 0.02 && gap(&hand, 1, 3) < 0.02);
}

#[test]
fn a_finger_curls_with_the_persons_and_never_bends_backwards() {
    let mut retargeter = Retargeter::new(&Hand::new(&MODEL));
    let mut curl = |curl: f64| {
        let hand = retargeter.solve(&curled([0.0, curl, 0.0]), LENGTH_M);
        assert!([1, 2, 3, 5, 6, 7, 9, 10, 11, 15].iter().all(|motor| hand[*motor] >= 0.0), "{hand:?}");
        assert!([0, 4, 8].iter().all(|motor| hand[*motor].abs() < 0.3), "{hand:?}");
        (hand[1] + hand[2] + hand[3], hand[5] + hand[6] + hand[7])
    };
    let path: Vec<_> = (0..=10).map(|at| curl(at as f64 / 10.0)).collect();
    assert!(path.iter().all(|(index, _)| *index < 1.0), "{path:?}");
    assert!(path[0].1 < 0.5 && path[10].1 > 3.3 && path.is_sorted_by_key(|(_, middle)| *middle), "{path:?}");
    assert!((curl(0.0).1 - path[0].1).abs() < 0.05);
}

#[test]
fn a_small_hand_gives_the_same_angles() {
    let tips = pinching(0, 0.6);
    let small = Retargeter::new(&Hand::new(&MODEL)).solve(&tips.map(|tip| tip.map(|x| 0.8 * x)), 0.8 * LENGTH_M);
    assert!(furthest(&small, &solve(&tips)) < 1e-6);
}

fn holding() -> Bench {
    let mut bench = Bench::new(&Config::default(), SETTINGS);
    (bench.robot.commanded, bench.robot.holding) = (join(&split(&START).0, &GRIP), true);
    bench
}

fn show(bench: &mut Bench, tips: Fingertips) -> HandJoints {
    bench.input.fingertips = Some(tips);
    assert!(bench.steers());
    split(&bench.robot.commanded).1
}

#[test]
fn an_open_hand_that_takes_over_keeps_the_grip_until_it_has_closed_and_opened() {
    let mut bench = holding();
    bench.input.fingertips = Some(pinching(0, 0.0));
    bench.reclutch();
    assert!((0..100).all(|at| show(&mut bench, pinching(0, 0.2 * (at as f64 * 0.3).sin().abs()))[..8] == GRIP[..8]));
    assert!(bench.hint().contains("close index, close middle"), "{}", bench.hint());

    let closing: Vec<_> = (0..=85).map(|at| show(&mut bench, pinching(0, at as f64 / 100.0))).collect();
    assert!(closing.iter().all(|hand| gap(hand, 0, 3) < gap(&GRIP, 0, 3) + 0.001));
    assert!(gap(&closing[85], 0, 3) < gap(&GRIP, 0, 3) - 0.005);
    assert!(closing.iter().all(|hand| hand[4..8] == GRIP[4..8]), "the middle finger was never matched");

    let opened = (0..=85).rev().map(|at| show(&mut bench, pinching(0, at as f64 / 100.0))).last().unwrap();
    assert!(gap(&opened, 0, 3) > gap(&GRIP, 0, 3) + 0.03);
}

#[test]
fn once_the_hand_is_empty_the_fingers_come_to_be_the_operators() {
    let mut bench = Bench::steering();
    for at in (0..=100).chain((0..100).rev()).chain(0..=100).chain([100; 20]) {
        show(&mut bench, pinching(0, at as f64 / 100.0));
    }
    assert!(gap(&split(&bench.robot.commanded).1, 0, 3) < 0.003);
}

#[test]
fn a_closed_hand_does_not_snap_an_open_robot_shut() {
    let mut bench = Bench::new(&Config::default(), SETTINGS);
    bench.input.fingertips = Some(pinching(0, 1.0));
    bench.reclutch();
    assert!((0..50).all(|_| furthest(&show(&mut bench, pinching(0, 1.0)), &START[ARM..]) < 0.002));
    assert!(bench.hint().contains("open index"), "{}", bench.hint());
}

#[test]
fn angles_that_start_from_the_goals_are_followed_exactly() {
    let mut bench = Bench::steering();
    for at in 0..=50 {
        bench.input.angles = Some(lerp(&split(&START).1, &GRIP, at as f64 / 50.0));
        bench.send();
        assert_eq!(Some(split(&bench.robot.commanded).1), bench.input.angles);
    }
    assert_eq!(bench.hint(), "Steering.");
}

#[test]
fn fingers_that_come_back_must_match_again() {
    let mut bench = holding();
    bench.input.angles = Some(GRIP);
    bench.reclutch();
    for angles in [None, Some([0.0; 16]), Some([0.01; 16])] {
        bench.input.angles = angles;
        assert!(bench.steers());
        assert_eq!(split(&bench.robot.commanded).1[..8], GRIP[..8]);
    }
}
#[test]
fn a_tremor_does_not_move_the_fingers_on() {
    let mut bench = Bench::steering();
    for at in 0..500 {
        let hand = show(&mut bench, pinching(0, 0.02 * (at % 2) as f64));
        assert!(furthest(&hand, &START[ARM..]) < 0.04);
    }
    assert_eq!(bench.hint(), "Steering.");
}
