//! One camera's settings.

use std::time::Duration;

use serde::Deserialize;

use crate::{Error, Mode};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// As on the camera's label, not the ASIC's.
    pub serial: String,
    pub width: usize,
    pub height: usize,
    pub rate_hz: u32,
    /// In seconds. Automatic without it.
    pub exposure: Option<f64>,
    /// 0 to 128, with a fixed exposure.
    pub gain: Option<u32>,
    /// In kelvin. Automatic without it.
    pub white_balance: Option<u32>,
    /// 50 or 60, against the flicker of lamps. Left as it is without it.
    pub mains_hz: Option<u32>,
}

impl Config {
    /// With automatic exposure and white balance.
    pub fn new(serial: &str, width: usize, height: usize, rate_hz: u32) -> Self {
        let serial = serial.into();
        Self { serial, width, height, rate_hz, exposure: None, gain: None, white_balance: None, mains_hz: None }
    }

    pub fn check(&self) -> Result<(), Error> {
        fn require<T: std::fmt::Debug>(
            key: &'static str,
            value: Option<T>,
            good: impl Fn(&T) -> bool,
            expected: &'static str,
        ) -> Result<(), Error> {
            let bad = value.filter(|value| !good(value));
            bad.map_or(Ok(()), |found| Err(Error::Value { key, found: format!("{found:?}"), expected }))
        }
        let label = |serial: &&String| !serial.is_empty() && serial.chars().all(|c| c.is_ascii_alphanumeric());
        require("serial", Some(&self.serial), label, "the digits on the camera's label")?;
        for (key, side) in [("width", self.width), ("height", self.height)] {
            require(key, Some(side), |side| (1..=8192).contains(side), "1 to 8192 pixels")?;
        }
        require("rate_hz", Some(self.rate_hz), |rate| (1..=300).contains(rate), "1 to 300")?;
        let fits = |exposure: &f64| (1e-4..=self.period().as_secs_f64()).contains(exposure);
        require("exposure", self.exposure, fits, "seconds, from 0.0001 to one frame; a longer one lowers the rate")?;
        let manual = |gain: &u32| *gain <= 128 && self.exposure.is_some();
        require("gain", self.gain, manual, "0 to 128, together with `exposure`")?;
        require("white_balance", self.white_balance, |k| (2800..=6500).contains(k), "2800 to 6500 kelvin")?;
        require("mains_hz", self.mains_hz, |hz| [50, 60].contains(hz), "50 or 60")
    }

    pub(crate) fn period(&self) -> Duration {
        Duration::from_secs(1) / self.rate_hz
    }

    pub(crate) fn mode(&self) -> Mode {
        Mode { width: self.width, height: self.height, rate_hz: self.rate_hz }
    }
}
