//! How the emulated arm follows servo targets.

use std::collections::VecDeque;
use std::time::Duration;

use rgbs_core::{ARM, ArmJoints, Plant, Stamped, Time, lerp};

use crate::geometry::{MAX_SPEED_RAD_S, flange_pose, step_towards};

/// The motors follow the mean target over this long. That turns steps at 250 Hz into a ramp, 8 ms behind.
const WINDOW: Duration = Duration::from_millis(12);
/// The controller's limit in servo mode. The time over which it measures speed is not published.
const MAX_TOOL_SPEED_MM_S: f64 = 1200.0;
const TOOL_SPEED_SPAN: Duration = Duration::from_millis(100);

pub(super) struct ToolTooFast;

/// Leaves the plant alone until it has had a target.
#[derive(Default)]
pub(super) struct Servo {
    /// Each held from its time until the next one's. The first also held before its time.
    targets: VecDeque<Stamped<ArmJoints>>,
    setpoint: Stamped<ArmJoints>,
    velocity: ArmJoints,
    /// The setpoint when the tool's speed was last measured.
    checked: Stamped<ArmJoints>,
}

impl Servo {
    pub fn newest(&self) -> Option<ArmJoints> {
        self.targets.back().map(|target| target.value)
    }

    pub fn is_moving(&self) -> bool {
        self.velocity != [0.0; ARM]
    }

    pub fn hold(&mut self, at: &ArmJoints) {
        self.setpoint.value = *at;
        (self.targets, self.checked) = (VecDeque::from([self.setpoint]), self.setpoint);
    }

    pub fn aim(&mut self, now: Time, from: &ArmJoints, target: &ArmJoints) {
        if self.targets.is_empty() {
            self.hold(from);
        }
        self.targets.push_back(Stamped { time: now, value: *target });
    }

    pub fn drive(&mut self, now: Time, plant: &mut dyn Plant) -> Result<(), ToolTooFast> {
        let before = self.setpoint;
        self.setpoint.time = now;
        let elapsed = (now - before.time).as_secs_f64();
        let Some(goal) = self.mean_target(now).filter(|_| elapsed > 0.0) else { return Ok(()) };
        self.setpoint.value = step_towards(&before.value, &goal, MAX_SPEED_RAD_S * elapsed);
        self.velocity = std::array::from_fn(|j| (self.setpoint.value[j] - before.value[j]) / elapsed);
        plant.drive_arm(&self.setpoint.value, &self.velocity);

        let span = now - self.checked.time;
        if span < TOOL_SPEED_SPAN {
            return Ok(());
        }
        let [from, to] =
            [std::mem::replace(&mut self.checked, self.setpoint), self.setpoint].map(|at| flange_pose(&at.value));
        let distance = (0..3).map(|i| (to[i] - from[i]).powi(2)).sum::<f64>().sqrt();
        if distance > MAX_TOOL_SPEED_MM_S * span.as_secs_f64() { Err(ToolTooFast) } else { Ok(()) }
    }

    fn mean_target(&mut self, now: Time) -> Option<ArmJoints> {
        let start = now - WINDOW;
        while self.targets.get(1).is_some_and(|next| next.time <= start) {
            self.targets.pop_front();
        }
        let mut mean = self.targets.front()?.value;
        let ends = self.targets.iter().skip(2).map(|target| target.time).chain([now]);
        for (target, end) in self.targets.iter().skip(1).zip(ends) {
            mean = lerp(&mean, &target.value, (end - target.time).div_duration_f64(end - start));
        }
        Some(mean)
    }
}
