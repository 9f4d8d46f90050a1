//! Brings the servos from whatever state they are in to following goals, without moving a finger or easing a grip.
//!
//! Each step is chosen from what was read after the step before, so a lost or refused write is simply made again,
//! and torque comes on only once the cap and the goal have been read back.

use rgbs_core::{ARM, HAND};
use rgbs_safety::Limits;

use crate::table::*;
use crate::{Config, codec};

/// A limp finger can rest beyond its limits. A horn that is fitted wrongly is off by 1.57 rad or more.
const LIMIT_MARGIN_RAD: f64 = 0.4;
/// Within this of its goal, a finger neither jumps when its torque comes on nor presses on anything.
const AT_GOAL_RAD: f64 = 0.015;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Write {
    motor: usize,
    register: Register,
    value: i32,
}

type Values = Vec<(Register, i32)>;

/// Why torque must not come on, or goals not be followed.
pub(crate) fn refusal(tables: &[Table; HAND], limits: &Limits) -> Option<String> {
    tables.iter().enumerate().find_map(|(motor, table)| {
        let (lower, upper) = (limits.lower()[ARM + motor], limits.upper()[ARM + motor]);
        let allowed = lower - LIMIT_MARGIN_RAD..=upper + LIMIT_MARGIN_RAD;
        let mode = table.get(OPERATING_MODE);
        if let Some(angle) = [table.position(), table.goal()].into_iter().find(|angle| !allowed.contains(angle)) {
            Some(format!(
                "motor {motor} is at or aims for {angle:.2} rad, expected {lower:.2} to {upper:.2}; lay the hand flat \
                 and cycle its power, and if the motor does not then read about 0, refit its horn"
            ))
        } else if table.has_torque() && mode != CAPPED_POSITION_MODE {
            Some(format!(
                "motor {motor} has its torque on in operating mode {mode}, expected {CAPPED_POSITION_MODE}, and \
                 changing that would let go; empty the hand and cycle its power"
            ))
        } else {
            None
        }
    })
}

/// The writes of the first step that is not done. There are none when the hand is ready.
pub(crate) fn next_writes(tables: &[Table; HAND], config: &Config) -> Vec<Write> {
    let step = |wanted: &dyn Fn(usize, &Table) -> Values| {
        let mut writes = Vec::new();
        for (motor, table) in tables.iter().enumerate() {
            let unmet = wanted(motor, table).into_iter().filter(|&(register, value)| table.get(register) != value);
            writes.extend(unmet.map(|(register, value)| Write { motor, register, value }));
        }
        writes.sort_by_key(|write| write.register.address);
        Some(writes).filter(|writes| !writes.is_empty())
    };
    let if_limp = |table: &Table, register, value| if table.has_torque() { vec![] } else { vec![(register, value)] };
    let is_at_goal = |table: &Table| (radians(table.get(GOAL_POSITION)) - table.position()).abs() <= AT_GOAL_RAD;
    let settings = |motor: usize, table: &Table| {
        let (cap, is_pressing) = (i32::from(config.current_cap_ma()), table.has_torque() && !is_at_goal(table));
        // More current would make a finger that presses squeeze, so it gets that only once it is told to move.
        let cap = if is_pressing { cap.min(table.get(GOAL_CURRENT)) } else { cap };
        let mut wanted = vec![(WATCHDOG, 0), (GOAL_CURRENT, cap), (PROFILE_ACCELERATION, 0), (PROFILE_VELOCITY, 0)];
        // A grip's force is gain times error, so a finger that presses keeps gains that are higher than ours.
        wanted.extend(config.gains.of(motor).into_iter().filter(|&(at, gain)| !is_pressing || table.get(at) < gain));
        wanted
    };
    step(&|_, table| if_limp(table, RETURN_DELAY, 0))
        .or_else(|| step(&|_, table| if_limp(table, OPERATING_MODE, CAPPED_POSITION_MODE)))
        .or_else(|| step(&settings))
        .or_else(|| {
            step(&|_, table| {
                if is_at_goal(table) { vec![] } else { if_limp(table, GOAL_POSITION, table.get(POSITION)) }
            })
        })
        .or_else(|| step(&|_, table| if_limp(table, TORQUE, 1)))
        .unwrap_or_default()
}

pub(crate) fn send(writes: &[Write], out: &mut Vec<u8>) {
    for group in writes.chunk_by(|a, b| a.register == b.register) {
        let Register { address, size } = group[0].register;
        codec::sync_write(out, address, size, group.iter().map(|write| (write.motor as u8, write.value)));
    }
}

/// Names a write that is still needed when the time is up.
pub(crate) fn failure(tables: &[Table; HAND], Write { motor, register, value }: Write) -> String {
    format!(
        "motor {motor} reads {} at address {}, expected the {value} that was written there; keep the fingers still \
         while enabling, and if it happens again, check the motor's cable and cycle the hand's power",
        tables[motor].get(register),
        register.address
    )
}
