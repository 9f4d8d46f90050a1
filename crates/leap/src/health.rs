//! What the servos' registers say about their health, in words.

use std::time::Duration;

use rgbs_core::{HAND, Time};

use crate::table::*;
use crate::{Config, Model};

/// The servos are rated to 70 °C, where they let go.
const WARM_CELSIUS: i32 = 55;
const HOT_CELSIUS: i32 = 62;
const TAPER: Duration = Duration::from_secs(2);
/// They are rated for 3.7 to 6 V. A 5 V supply that sags this far is near its limit.
const SUPPLY_VOLTS: std::ops::RangeInclusive<f64> = 4.4..=6.0;

/// The first motor of which `judge` has something to say.
fn first(tables: &[Table; HAND], judge: impl Fn(&Table) -> Option<String>) -> Option<String> {
    tables.iter().enumerate().find_map(|(motor, table)| Some(format!("motor {motor} {}", judge(table)?)))
}

/// Why these are not the motors that `config` describes, or why their angles would be wrong.
pub(crate) fn wrong_setup(tables: &[Table; HAND], config: &Config) -> Option<String> {
    let (motor, cap) = (config.model.motor(), i32::from(config.current_cap_ma()));
    first(tables, |table| {
        let number = table.get(MODEL);
        if number != motor.number {
            let is_other = [Model::Full, Model::Lite].iter().any(|model| model.motor().number == number);
            let fix = if is_other { "correct the hand's `model`" } else { "fit the right motor" };
            return Some(format!("is of model {number}, expected {} ({}); {fix}", motor.number, motor.name));
        }
        let (name, register, expected) = if table.get(DRIVE_MODE) != 0 {
            ("Drive Mode", DRIVE_MODE, 0)
        } else if table.get(HOMING_OFFSET) != 0 {
            ("Homing Offset", HOMING_OFFSET, 0)
        } else if table.get(SECONDARY_ID) < HAND as i32 {
            ("Secondary ID", SECONDARY_ID, 255)
        } else if table.get(CURRENT_LIMIT) < cap {
            ("Current Limit", CURRENT_LIMIT, cap)
        } else {
            return None;
        };
        Some(format!("has the {name} {}, expected {expected}; set it with Dynamixel Wizard", table.get(register)))
    })
}

/// It has turned its torque off, and only a reboot brings it back.
pub(crate) fn has_shut_down(table: &Table) -> bool {
    table.get(HARDWARE_ERROR) != 0 && !table.has_torque()
}

/// What must stop the hand. `is_enabled` says that every motor should be following goals.
pub(crate) fn fault(tables: &[Table; HAND], is_enabled: bool) -> Option<String> {
    first(tables, |table| {
        let (error, celsius) = (table.get(HARDWARE_ERROR), table.get(TEMPERATURE));
        if has_shut_down(table) {
            let (cause, fix) = hardware_error(error);
            Some(format!("has shut down from {cause}; {fix}, then clear the fault, which restarts that motor"))
        } else if error & !BAD_VOLTAGE != 0 {
            let (cause, fix) = hardware_error(error);
            Some(format!("reports {cause} but still has its torque on; {fix}, empty the hand and cycle its power"))
        } else if celsius >= HOT_CELSIUS {
            Some(format!(
                "is at {celsius} °C, limit {HOT_CELSIUS} °C, so it is held to the holding current; unload it, let it \
                 cool, then clear the fault"
            ))
        } else if is_enabled && !table.has_torque() {
            Some("has lost its torque, as after a dip in its power; check the 5 V supply, then clear the fault".into())
        } else if is_enabled && table.get(WATCHDOG) == WATCHDOG_TRIPPED {
            Some("ignores goals because its bus watchdog has tripped; clear the fault and enable again".into())
        } else {
            None
        }
    })
}

fn hardware_error(bits: i32) -> (String, &'static str) {
    let known = [
        (OVERLOAD, "overload", "free the finger or lower `current_ma`"),
        (OVERHEATING, "overheating", "let it cool"),
        (ELECTRICAL_SHOCK, "an electrical shock or too little power", "check the 5 V supply and its cables"),
        (BAD_VOLTAGE, "a voltage out of range", "check the 5 V supply"),
    ];
    match known.into_iter().find(|(bit, ..)| bits & bit != 0) {
        Some((_, cause, fix)) => (cause.into(), fix),
        None => (format!("hardware error {bits:#04x}"), "look that up in the motor's manual"),
    }
}

pub(crate) fn warnings(tables: &[Table; HAND], config: &Config, is_enabled: bool) -> Vec<String> {
    let warm = first(tables, |table| {
        let celsius = table.get(TEMPERATURE);
        (celsius >= WARM_CELSIUS)
            .then(|| format!("is at {celsius} °C, and the hand stops at {HOT_CELSIUS} °C; ease its load"))
    });
    let supply = first(tables, |table| {
        let volts = f64::from(table.get(VOLTAGE)) / 10.0;
        if SUPPLY_VOLTS.contains(&volts) {
            let was_bad = table.get(HARDWARE_ERROR) & BAD_VOLTAGE != 0;
            was_bad.then(|| "has had a voltage out of range since it was powered; check the 5 V supply".into())
        } else {
            Some(format!("gets {volts:.1} V, expected {SUPPLY_VOLTS:?} V; check the 5 V supply and its cables"))
        }
    });
    let has_other_gains =
        |&motor: &usize| config.gains.of(motor).iter().any(|&(at, gain)| tables[motor].get(at) != gain);
    let gains = (0..HAND).find(has_other_gains).filter(|_| is_enabled).map(|motor| {
        format!("motor {motor} keeps its higher gains so as not to let go; enable with an empty hand to apply `gains`")
    });
    [warm, supply, gains].into_iter().flatten().collect()
}

/// Lowers a hot motor's current to the holding value, slowly enough not to jolt what it holds.
#[derive(Default)]
pub(crate) struct Taper {
    since: [Option<Time>; HAND],
    stopped: bool,
}

impl Taper {
    pub fn stop(&mut self) {
        self.stopped = true;
    }

    /// The cap that each motor should have by now.
    pub fn caps(&mut self, now: Time, tables: &[Table; HAND], config: &Config) -> [Option<i32>; HAND] {
        let (cap, holding) = (f64::from(config.current_cap_ma()), f64::from(config.holding_cap_ma()));
        std::array::from_fn(|motor| {
            let since = &mut self.since[motor];
            *since = since.or((tables[motor].get(TEMPERATURE) >= HOT_CELSIUS).then_some(now));
            since
                .filter(|_| !self.stopped)
                .map(|since| (cap + (holding - cap) * (now - since).div_duration_f64(TAPER).min(1.0)) as i32)
        })
    }
}

/// Says who is missing from the bus. A read stops at the first silent motor, so until every one has been pinged,
/// only the first can be named.
pub(crate) fn silence(silent: &[usize], all_pinged: bool, config: &Config) -> String {
    let baud = config.baud;
    let who = match silent {
        [] => {
            return format!(
                "the motors answer, but no read of all sixteen is complete within {} s; check the cables, and that \
                 no two motors share an ID",
                config.timeout
            );
        }
        _ if silent.len() == HAND => {
            return format!("no motor answers at {baud} baud; check the hand's 5 V supply, its cable and `baud`");
        }
        [_, _, ..] if all_pinged => format!("motors {silent:?} do"),
        [motor, ..] => format!("motor {motor} does"),
    };
    format!("{who} not answer; check the cables (a new motor has ID 1 at 57600 baud, and needs its own ID and {baud})")
}
