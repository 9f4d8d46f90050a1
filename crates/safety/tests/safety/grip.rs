use nalgebra::Point3;
use rgbs_core::{ARM, Forces, JOINTS, NODES, TICK, Time};
use rgbs_kinematics::{BODIES, FLANGE, Node, Nodes};
use rgbs_safety::{Fault, Grip};

use crate::robot::assert_near;

const LIMIT: f64 = 5.0;
/// Node `n` is on body `n`, as far as there are bodies. This one is on the thumb's tip.
const TIP: usize = BODIES - 1;

struct Hand {
    grip: Grip,
    now: Time,
}

impl Hand {
    fn new() -> Self {
        let node = |n: usize| Node { name: n.to_string(), body: n % BODIES, point: Point3::origin(), limit: 10.0 };
        Self { grip: Grip::new(&Nodes(std::array::from_fn(node))), now: Time(1_000_000) }
    }

    fn press(&mut self, node: usize, force: f32, ticks: usize) -> Result<(), Fault> {
        let forces: Forces = std::array::from_fn(|n| if n == node { force } else { 0.0 });
        (0..ticks).try_for_each(|_| {
            self.now += TICK;
            self.grip.watch(self.now, &forces, LIMIT)
        })
    }

    /// The share of the gap between goal and angle that a joint has given up.
    fn ease(&self, joint: usize) -> f64 {
        (1.5 - self.grip.eased(&[1.5; JOINTS], &[1.0; JOINTS])[joint]) / 0.5
    }

    #[track_caller]
    fn thumb_after(&mut self, force: f32, ticks: usize, ease: f64) {
        self.press(TIP, force, ticks).unwrap();
        assert_near(self.ease(JOINTS - 1), ease, 1e-9);
    }
}

#[test]
fn held_goals_give_way_as_targets_would_and_never_tighten_or_give_up_more() {
    let (mut hand, mut goals) = (Hand::new(), [1.5; JOINTS]);
    for (force, ticks, given_up) in [(6.0, 35, 0.2), (0.0, 200, 0.2), (6.0, 200, 0.8), (0.0, 500, 0.8), (6.0, 200, 0.8)]
    {
        for _ in 0..ticks {
            hand.press(TIP, force, 1).unwrap();
            let velocity = hand.grip.giving_way(&goals, &[1.0; JOINTS]);
            goals = std::array::from_fn(|j| goals[j] + velocity[j] * TICK.as_secs_f64());
        }
        assert_near(goals[JOINTS - 1], 1.5 - 0.5 * given_up, 1e-9);
        assert_eq!(goals[..JOINTS - 4], [1.5; JOINTS - 4]);
    }
}

#[test]
fn only_the_finger_that_presses_is_eased() {
    for node in 0..BODIES {
        let mut hand = Hand::new();
        hand.press(node, 6.0, 50).unwrap();
        let eased: Vec<usize> = (0..JOINTS).filter(|&joint| hand.ease(joint) != 0.0).collect();
        let fingers = [6..10, 10..14, 14..18, 18..22].into_iter().filter(|_| node > FLANGE);
        assert_eq!(eased, fingers.filter(|joints| joints.contains(&(node - 1))).flatten().collect::<Vec<_>>());
    }
}

#[test]
fn forces_at_the_limit_on_every_node_do_not_add_up() {
    let mut hand = Hand::new();
    for tick in 0..300 {
        assert_eq!(hand.grip.watch(Time(0) + TICK * tick, &[5.0; NODES], LIMIT), Ok(()));
    }
    assert!((ARM..JOINTS).all(|joint| hand.ease(joint) == 0.0));
}

#[test]
fn easing_begins_after_40_ms_without_a_break() {
    let mut hand = Hand::new();
    hand.thumb_after(50.0, 10, 0.0);
    hand.thumb_after(5.0, 1, 0.0);
    hand.thumb_after(5.01, 10, 0.0);
    hand.thumb_after(5.01, 1, 0.008);
}

#[test]
fn easing_goes_on_down_to_four_fifths_of_the_limit_and_is_taken_back_below_half() {
    let mut hand = Hand::new();
    hand.thumb_after(6.0, 10 + 25, 0.2);
    hand.thumb_after(4.0, 25, 0.4);
    hand.thumb_after(3.99, 25, 0.4);
    hand.thumb_after(4.5, 25, 0.4);
    hand.thumb_after(2.5, 25, 0.4);
    hand.thumb_after(2.49, 50, 0.3);
    hand.thumb_after(-1.0, 500, 0.0);
}

#[test]
fn a_second_over_the_limit_is_a_fault_and_some_of_the_grip_is_kept() {
    let mut hand = Hand::new();
    hand.thumb_after(6.0, 250, 0.8);
    assert_eq!(hand.press(TIP, 6.0, 1), Err(Fault::GripTooHard { finger: 3, force: 6.0, limit: LIMIT }));
    hand.grip.reset();
    hand.thumb_after(6.0, 10, 0.0);
}

#[test]
fn a_reading_that_is_no_number_counts_as_too_hard() {
    for force in [f32::NAN, -f32::NAN, f32::INFINITY] {
        let mut hand = Hand::new();
        hand.thumb_after(force, 250, 0.8);
        assert!(hand.press(TIP, force, 1).is_err());
    }
}
