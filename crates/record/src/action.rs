//! What a policy is trained to output.

use std::time::Duration;

use rgbs_core::{Joints, Pilot, Tick, Time, lerp};

/// The requested joints at `time`, and whose request that was. `None` outside the ticks, between two that are more
/// than `max_gap` apart, and while nobody has the robot, as in a pause.
pub fn action_at(ticks: &[Tick], time: Time, max_gap: Duration) -> Option<(Joints, Pilot)> {
    let index = ticks.partition_point(|tick| tick.time < time);
    let after = ticks.get(index).filter(|tick| tick.pilot != Pilot::None)?;
    if after.time == time {
        return Some((after.requested, after.pilot));
    }
    let before = &ticks[index.checked_sub(1)?];
    let gap = after.time - before.time;
    let requested = lerp(&before.requested, &after.requested, (time - before.time).div_duration_f64(gap));
    (gap <= max_gap && before.pilot != Pilot::None).then_some((requested, before.pilot))
}
