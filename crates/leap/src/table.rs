//! The control table that the XC330-M288 and XL330-M288 share, from ROBOTIS's manual.

use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    pub address: usize,
    pub size: usize,
}

impl Register {
    pub(crate) const fn at(address: usize, size: usize) -> Self {
        Self { address, size }
    }

    pub const fn end(self) -> usize {
        self.address + self.size
    }
}

pub const MODEL: Register = Register::at(0, 2);
pub const FIRMWARE: Register = Register::at(6, 1);
pub const ID: Register = Register::at(7, 1);
/// In units of 2 µs.
pub const RETURN_DELAY: Register = Register::at(9, 1);
pub const DRIVE_MODE: Register = Register::at(10, 1);
/// Writing it resets the gains, and raises the goal current to the current limit.
pub const OPERATING_MODE: Register = Register::at(11, 1);
pub const SECONDARY_ID: Register = Register::at(12, 1);
pub const HOMING_OFFSET: Register = Register::at(20, 4);
pub const TEMPERATURE_LIMIT: Register = Register::at(31, 1);
pub const MAX_VOLTAGE: Register = Register::at(32, 2);
pub const MIN_VOLTAGE: Register = Register::at(34, 2);
pub const CURRENT_LIMIT: Register = Register::at(38, 2);
pub const MAX_POSITION: Register = Register::at(48, 4);
pub const MIN_POSITION: Register = Register::at(52, 4);
/// The hardware errors that turn torque off.
pub const SHUTDOWN: Register = Register::at(63, 1);
/// The first register in RAM. Those before it are in EEPROM, and can be written only with torque off.
pub const TORQUE: Register = Register::at(64, 1);
pub const STATUS_LEVEL: Register = Register::at(68, 1);
pub const HARDWARE_ERROR: Register = Register::at(70, 1);
pub const D_GAIN: Register = Register::at(80, 2);
pub const I_GAIN: Register = Register::at(82, 2);
pub const P_GAIN: Register = Register::at(84, 2);
/// In units of 20 ms.
pub const WATCHDOG: Register = Register::at(98, 1);
pub const GOAL_PWM: Register = Register::at(100, 2);
/// In mA. It is the cap on the current in [`CAPPED_POSITION_MODE`].
pub const GOAL_CURRENT: Register = Register::at(102, 2);
pub const PROFILE_ACCELERATION: Register = Register::at(108, 4);
pub const PROFILE_VELOCITY: Register = Register::at(112, 4);
pub const GOAL_POSITION: Register = Register::at(116, 4);
pub const REALTIME_TICK: Register = Register::at(120, 2);
pub const CURRENT: Register = Register::at(126, 2);
pub const VELOCITY: Register = Register::at(128, 4);
pub const POSITION: Register = Register::at(132, 4);
/// In units of 0.1 V.
pub const VOLTAGE: Register = Register::at(144, 2);
/// In °C.
pub const TEMPERATURE: Register = Register::at(146, 1);

pub const CAPPED_POSITION_MODE: i32 = 5;
pub const WATCHDOG_TRIPPED: i32 = 0xFF;
pub const MAX_GAIN: u16 = 16_383;
/// A secondary ID above this is unused.
pub const MAX_ID: i32 = 252;

/// The bits of [`HARDWARE_ERROR`].
pub const BAD_VOLTAGE: i32 = 1;
pub const OVERHEATING: i32 = 1 << 2;
pub const ELECTRICAL_SHOCK: i32 = 1 << 4;
pub const OVERLOAD: i32 = 1 << 5;

const TICKS_PER_RAD: f64 = 4096.0 / TAU;
/// The flat hand is half a turn from the servos' zero.
const FLAT_TICKS: f64 = 2048.0;

pub fn radians(ticks: i32) -> f64 {
    (f64::from(ticks) - FLAT_TICKS) / TICKS_PER_RAD
}

pub fn ticks(radians: f64) -> i32 {
    (radians * TICKS_PER_RAD + FLAT_TICKS).round() as i32
}

/// One servo's registers, or what is known of them.
#[derive(Clone, Copy, Debug)]
pub struct Table(pub [u8; 256]);

impl Default for Table {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Table {
    /// Single bytes are unsigned, and wider values signed.
    pub fn get(&self, register: Register) -> i32 {
        let at = |offset: usize| self.0[register.address + offset];
        match register.size {
            1 => at(0).into(),
            2 => i16::from_le_bytes(std::array::from_fn(at)).into(),
            _ => i32::from_le_bytes(std::array::from_fn(at)),
        }
    }

    pub fn set(&mut self, register: Register, value: i32) {
        self.put(register.address, &value.to_le_bytes()[..register.size]);
    }

    pub fn put(&mut self, address: usize, bytes: &[u8]) {
        self.0[address..address + bytes.len()].copy_from_slice(bytes);
    }

    pub fn has_torque(&self) -> bool {
        self.get(TORQUE) != 0
    }

    pub fn position(&self) -> f64 {
        radians(self.get(POSITION))
    }

    /// A limp motor's goal register means nothing, so its position stands in.
    pub fn goal(&self) -> f64 {
        if self.has_torque() { radians(self.get(GOAL_POSITION)) } else { self.position() }
    }
}
