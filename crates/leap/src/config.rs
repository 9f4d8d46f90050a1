//! The hand's table in the rig's file.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::table::{D_GAIN, I_GAIN, MAX_GAIN, P_GAIN, Register};

/// The servos' fastest rates. Slower ones cannot carry sixteen servos' data at a useful rate.
const BAUDS: [u32; 4] = [1_000_000, 2_000_000, 3_000_000, 4_000_000];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub port: PathBuf,
    pub model: Model,
    /// The cap on each motor's current. The default depends on the model.
    pub current_ma: Option<u16>,
    /// The cap for a motor that is hot, and for all of them once nobody watches. The default is half of the cap.
    pub holding_current_ma: Option<u16>,
    #[serde(default)]
    pub gains: Gains,
    #[serde(default = "default_rate_hz")]
    pub rate_hz: u32,
    #[serde(default = "default_baud")]
    pub baud: u32,
    /// The hand is offline once a read has gone unanswered for this many seconds, and so have all later ones.
    #[serde(default = "default_timeout")]
    pub timeout: f64,
}

fn default_rate_hz() -> u32 {
    100
}

fn default_baud() -> u32 {
    4_000_000
}

fn default_timeout() -> f64 {
    0.1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Model {
    Full,
    Lite,
}

pub(crate) struct Motor {
    pub name: &'static str,
    pub number: i32,
    pub default_current_ma: u16,
    /// The most that the hand's makers use.
    pub max_current_ma: u16,
}

impl Model {
    pub(crate) fn motor(self) -> Motor {
        match self {
            Self::Full => Motor { name: "XC330-M288", number: 1240, default_current_ma: 500, max_current_ma: 550 },
            Self::Lite => Motor { name: "XL330-M288", number: 1200, default_current_ma: 300, max_current_ma: 350 },
        }
    }
}

/// The servos' position gains, in their own units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gains {
    pub p: u16,
    pub i: u16,
    pub d: u16,
}

/// Those of the hand's makers.
impl Default for Gains {
    fn default() -> Self {
        Self { p: 600, i: 0, d: 200 }
    }
}

impl Gains {
    /// The three sideways knuckles get three quarters, as the hand's makers give them.
    pub(crate) fn of(self, motor: usize) -> [(Register, i32); 3] {
        let quarters = if matches!(motor, 0 | 4 | 8) { 3 } else { 4 };
        [(P_GAIN, self.p), (I_GAIN, self.i), (D_GAIN, self.d)].map(|(at, gain)| (at, i32::from(gain) * quarters / 4))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("the hand's `port` is empty, expected the path of its USB adapter; see /dev/serial/by-id")]
    NoPort,
    #[error("the hand's `{key}` is {found}, expected {expected}; correct it, or remove it to get the default")]
    Value { key: &'static str, found: f64, expected: String },
}

impl Config {
    /// With every default.
    pub fn new(port: impl Into<PathBuf>, model: Model) -> Self {
        Self {
            port: port.into(),
            model,
            current_ma: None,
            holding_current_ma: None,
            gains: Gains::default(),
            rate_hz: default_rate_hz(),
            baud: default_baud(),
            timeout: default_timeout(),
        }
    }

    pub fn current_cap_ma(&self) -> u16 {
        self.current_ma.unwrap_or(self.model.motor().default_current_ma)
    }

    pub fn holding_cap_ma(&self) -> u16 {
        self.holding_current_ma.unwrap_or(self.current_cap_ma().div_ceil(2))
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        if self.port.as_os_str().is_empty() {
            return Err(ConfigError::NoPort);
        }
        if !BAUDS.contains(&self.baud) {
            return Err(ConfigError::Value {
                key: "baud",
                found: self.baud.into(),
                expected: format!("one of {BAUDS:?}"),
            });
        }
        within("current_ma", self.current_cap_ma(), 1..=self.model.motor().max_current_ma)?;
        within("holding_current_ma", self.holding_cap_ma(), 1..=self.current_cap_ma())?;
        within("gains.p", self.gains.p, 1..=MAX_GAIN)?;
        within("gains.i", self.gains.i, 0..=MAX_GAIN)?;
        within("gains.d", self.gains.d, 0..=MAX_GAIN)?;
        within("rate_hz", self.rate_hz, 50..=250)?;
        within("timeout", self.timeout, 0.05..=5.0)
    }
}

fn within<T>(key: &'static str, found: T, range: RangeInclusive<T>) -> Result<(), ConfigError>
where
    T: Display + PartialOrd + Into<f64>,
{
    if range.contains(&found) {
        return Ok(());
    }
    Err(ConfigError::Value { key, found: found.into(), expected: format!("{} to {}", range.start(), range.end()) })
}
