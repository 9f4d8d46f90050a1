//! One emulated servo: its table, its rules for writing, and its protections.

use std::f64::consts::TAU;
use std::ops::RangeInclusive;
use std::time::Duration;

use rgbs_core::{ARM, FingerDrive, JointStates, Time};

use crate::Model;
use crate::codec::ALERT;
use crate::table::*;

/// The numbers in a status's error byte.
pub(crate) const BAD_INSTRUCTION: u8 = 2;
const OUT_OF_RANGE: u8 = 4;
pub(crate) const BAD_LENGTH: u8 = 5;
const OVER_LIMIT: u8 = 6;
pub(crate) const NO_ACCESS: u8 = 7;

const POSITION_MODE: i32 = 3;
const VELOCITY_UNIT_RAD_S: f64 = 0.229 * TAU / 60.0;
const WATCHDOG_UNIT: Duration = Duration::from_millis(20);
const STALL_TORQUE_NM: f64 = 0.93;

// ROBOTIS gives no figures for the following, so these are ours.
const NM_PER_MA: f64 = 0.4 / 500.0;
const BOOT: Duration = Duration::from_millis(200);
pub(crate) const AMBIENT_CELSIUS: f64 = 30.0;
/// A motor stalled at 500 mA heads for 85 °C, and one at half of that for 44 °C.
const RISE_CELSIUS_PER_MA2: f64 = 55.0 / (500.0 * 500.0);
const THERMAL_TIME_S: f64 = 300.0;
const OVERLOAD_MA: f64 = 900.0;
const OVERLOAD_AFTER: Duration = Duration::from_secs(2);

/// Each register that can be written, with its range and its value on a new hand.
const WRITABLE: &[(Register, RangeInclusive<i32>, i32)] = &[
    (ID, 0..=MAX_ID, 1),
    (Register::at(8, 1), 0..=6, 6), // baud rate
    (RETURN_DELAY, 0..=254, 250),
    (DRIVE_MODE, 0..=13, 0),
    (OPERATING_MODE, 0..=16, POSITION_MODE),
    (SECONDARY_ID, 0..=255, 255),
    (Register::at(13, 1), 2..=2, 2), // protocol
    (HOMING_OFFSET, -1_044_479..=1_044_479, 0),
    (TEMPERATURE_LIMIT, 0..=100, 70),
    (MAX_VOLTAGE, 31..=70, 70),
    (MIN_VOLTAGE, 31..=70, 35),
    (Register::at(36, 2), 0..=885, 885), // PWM limit
    (CURRENT_LIMIT, 0..=2352, 2352),
    (Register::at(44, 4), 0..=2047, 350), // velocity limit
    (MAX_POSITION, 0..=4095, 4095),
    (MIN_POSITION, 0..=4095, 0),
    (SHUTDOWN, 0..=63, OVERHEATING | ELECTRICAL_SHOCK | OVERLOAD),
    (TORQUE, 0..=1, 0),
    (Register::at(65, 1), 0..=1, 0), // LED
    (STATUS_LEVEL, 0..=2, 2),
    (D_GAIN, 0..=MAX_GAIN as i32, 500),
    (I_GAIN, 0..=MAX_GAIN as i32, 0),
    (P_GAIN, 0..=MAX_GAIN as i32, 1100),
    (WATCHDOG, 0..=127, 0),
    (GOAL_PWM, -885..=885, 885),
    (GOAL_CURRENT, -2352..=2352, 2352),
    (Register::at(104, 4), -2047..=2047, 0), // goal velocity
    (PROFILE_ACCELERATION, 0..=32_767, 0),
    (PROFILE_VELOCITY, 0..=32_767, 0),
    (GOAL_POSITION, -1_048_575..=1_048_575, 0),
];

pub(crate) struct Servo {
    pub table: Table,
    pub celsius: f64,
    pub is_wired: bool,
    motor: usize,
    /// What is left of its start-up, during which it hears nothing. Then its goal becomes its position.
    booting: Option<Duration>,
    strained: Duration,
    unfed: Duration,
}

impl Servo {
    pub fn new(motor: usize, model: Model) -> Self {
        let mut table = Table::default();
        WRITABLE.iter().for_each(|&(register, _, value)| table.set(register, value));
        table.set(MODEL, model.motor().number);
        table.set(ID, motor as i32);
        let (strained, unfed) = Default::default();
        Self { table, celsius: AMBIENT_CELSIUS, is_wired: true, motor, booting: Some(Duration::ZERO), strained, unfed }
    }

    pub fn id(&self) -> u8 {
        self.table.get(ID) as u8
    }

    pub fn hears(&self) -> bool {
        self.is_wired && self.booting.is_none()
    }

    pub fn error_byte(&self, number: u8) -> u8 {
        if self.table.get(HARDWARE_ERROR) == 0 { number } else { number | ALERT }
    }

    pub fn feed_watchdog(&mut self) {
        self.unfed = Duration::ZERO;
    }

    pub fn reboot(&mut self) {
        self.reset(TORQUE.address..=GOAL_POSITION.address);
        self.table.set(HARDWARE_ERROR, 0);
        self.booting = Some(BOOT);
    }

    pub fn trip(&mut self, error: i32) {
        self.table.set(HARDWARE_ERROR, self.table.get(HARDWARE_ERROR) | error);
        if error & self.table.get(SHUTDOWN) != 0 {
            self.table.set(TORQUE, 0);
        }
    }

    /// Writes all of `data` or none of it. The error is the number for the status packet.
    pub fn write(&mut self, address: usize, data: &[u8]) -> Result<(), u8> {
        let (mut table, mut at, mut rest) = (self.table, address, data);
        while !rest.is_empty() {
            let (register, range, _) = WRITABLE.iter().find(|(known, ..)| known.address == at).ok_or(NO_ACCESS)?;
            table.put(at, rest.split_off(..register.size).ok_or(BAD_LENGTH)?);
            self.check(*register, table.get(*register), range)?;
            at = register.end();
        }
        self.table = table;
        if (address..at).contains(&OPERATING_MODE.address) {
            self.reset(D_GAIN.address..=P_GAIN.address);
            self.reset(GOAL_PWM.address..=PROFILE_VELOCITY.address);
        }
        Ok(())
    }

    fn check(&self, register: Register, value: i32, range: &RangeInclusive<i32>) -> Result<(), u8> {
        let get = |register| self.table.get(register);
        let is_locked = register.address >= GOAL_PWM.address && get(WATCHDOG) == WATCHDOG_TRIPPED;
        match register {
            _ if register.address < TORQUE.address && self.table.has_torque() => Err(NO_ACCESS),
            _ if is_locked || !range.contains(&value) => Err(OUT_OF_RANGE),
            OPERATING_MODE if !matches!(value, 0 | 1 | 3 | 4 | 5 | 16) => Err(OUT_OF_RANGE),
            TORQUE if value == 1 && get(HARDWARE_ERROR) & get(SHUTDOWN) != 0 => Err(NO_ACCESS),
            GOAL_CURRENT if value.abs() > get(CURRENT_LIMIT) => Err(OVER_LIMIT),
            GOAL_POSITION
                if get(OPERATING_MODE) == POSITION_MODE
                    && !(get(MIN_POSITION)..=get(MAX_POSITION)).contains(&value) =>
            {
                Err(OVER_LIMIT)
            }
            _ => Ok(()),
        }
    }

    fn reset(&mut self, addresses: RangeInclusive<usize>) {
        for &(register, _, value) in WRITABLE.iter().filter(|(register, ..)| addresses.contains(&register.address)) {
            self.table.set(register, if register == GOAL_CURRENT { self.table.get(CURRENT_LIMIT) } else { value });
        }
    }

    /// Reads its joint, `elapsed` after it last did.
    pub fn sense(&mut self, now: Time, elapsed: Duration, joints: &JointStates, volts: f64) {
        let (joint, table) = (ARM + self.motor, &mut self.table);
        let current_ma = if table.has_torque() { joints.torque[joint] / NM_PER_MA } else { 0.0 };
        let settled_celsius = AMBIENT_CELSIUS + RISE_CELSIUS_PER_MA2 * current_ma * current_ma;
        self.celsius += (settled_celsius - self.celsius) * (elapsed.as_secs_f64() / THERMAL_TIME_S).min(1.0);
        table.set(REALTIME_TICK, (now.0 / 1_000_000 % 32_768) as i32);
        table.set(CURRENT, current_ma.round() as i32);
        table.set(VELOCITY, (joints.velocity[joint] / VELOCITY_UNIT_RAD_S).round() as i32);
        table.set(POSITION, ticks(joints.position[joint]).saturating_add(table.get(HOMING_OFFSET)));
        table.set(VOLTAGE, (volts * 10.0).round() as i32);
        table.set(TEMPERATURE, (self.celsius.round() as u8).into());

        if let Some(left) = self.booting {
            self.booting = left.checked_sub(elapsed).filter(|left| !left.is_zero());
            table.set(GOAL_POSITION, table.get(POSITION));
        }
        let watchdog = table.get(WATCHDOG);
        self.unfed = if table.has_torque() { self.unfed + elapsed } else { Duration::ZERO };
        if !matches!(watchdog, 0 | WATCHDOG_TRIPPED) && self.unfed > WATCHDOG_UNIT * watchdog as u32 {
            table.set(WATCHDOG, WATCHDOG_TRIPPED);
            table.set(GOAL_POSITION, table.get(POSITION));
        }
        self.strained = if current_ma.abs() > OVERLOAD_MA { self.strained + elapsed } else { Duration::ZERO };
        let errors = [
            (OVERLOAD, self.strained > OVERLOAD_AFTER),
            (OVERHEATING, table.get(TEMPERATURE) > table.get(TEMPERATURE_LIMIT)),
            (BAD_VOLTAGE, !(table.get(MIN_VOLTAGE)..=table.get(MAX_VOLTAGE)).contains(&table.get(VOLTAGE))),
        ];
        errors.into_iter().filter(|&(_, is_raised)| is_raised).for_each(|(error, _)| self.trip(error));
    }

    /// Only the position modes drive the joint.
    pub fn drive(&self) -> Option<FingerDrive> {
        let get = |register| self.table.get(register);
        let cap_ma = match get(OPERATING_MODE) {
            CAPPED_POSITION_MODE => get(GOAL_CURRENT).abs(),
            POSITION_MODE..CAPPED_POSITION_MODE => get(CURRENT_LIMIT),
            _ => return None,
        };
        self.table.has_torque().then(|| FingerDrive {
            goal: radians(get(GOAL_POSITION).saturating_sub(get(HOMING_OFFSET))),
            torque_limit: (f64::from(cap_ma) * NM_PER_MA).min(STALL_TORQUE_NM),
        })
    }
}
