//! What counts as success.

use std::time::Duration;

use rgbs_kinematics::Pose;
use serde::Serialize;

use crate::physics::Contact;
use crate::props::{ARM_LENGTH, SLOT, TARGET_RADIUS, to_the_stop};
use crate::{CUBE_SIDE, STEP, TARGET, TaskKind};

const LIFT_M: f64 = 0.04;
/// The slot leaves 8 mm on either side.
const SEATED_M: f64 = 0.012;
const TURNED_DEGREES: f64 = 10.0;
const REST_SPEED: f64 = 0.005;
const REST_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Score {
    /// The object has been left at rest where it belongs: lifted there in pick-and-place, and never lifted otherwise.
    pub success: bool,
    /// The robot has touched the object.
    pub touched: bool,
    /// The object has been 4 cm clear of the table.
    pub lifted: bool,
    /// From the cube's centre to its goal along the table, or the arc from the red arm's end to the stop.
    pub distance_m: f64,
    /// The hardest that the robot has pressed on the table, and on what is fixed to it.
    pub table_force_n: f64,
    #[serde(skip)]
    rested: Duration,
}

impl Score {
    pub(crate) fn step(&mut self, task: TaskKind, object: &Pose, speed: f64, contacts: &[Contact]) {
        let centre = object.translation.vector;
        let on_table: f64 = contacts.iter().filter(|contact| !contact.with_object).map(|contact| contact.newtons).sum();
        let touching = contacts.iter().any(|contact| contact.with_object);
        self.table_force_n = self.table_force_n.max(on_table);
        self.touched |= touching;
        self.lifted |= centre.z > CUBE_SIDE / 2.0 + LIFT_M;
        self.rested = if speed < REST_SPEED && !touching { self.rested + STEP } else { Duration::ZERO };
        let (distance, allowed) = match task {
            TaskKind::PickAndPlace => ((centre.xy() - TARGET).norm(), TARGET_RADIUS),
            TaskKind::CubePush => ((centre.xy() - SLOT).norm(), SEATED_M),
            TaskKind::RotateCross => (to_the_stop(object).abs() * ARM_LENGTH, TURNED_DEGREES.to_radians() * ARM_LENGTH),
        };
        self.distance_m = distance;
        self.success =
            self.lifted == (task == TaskKind::PickAndPlace) && self.rested >= REST_TIME && distance <= allowed;
    }
}
