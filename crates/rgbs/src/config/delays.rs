//! The rig file's `[delays]`: how long before its stamp each device's sample was true.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use miette::Result;
use rgbs_pipeline::Delays;
use serde::Deserialize;
use toml::Spanned;

use super::File;

/// They are against the hand's own small delay, so one may be a little below zero.
pub const DELAY_RANGE_S: RangeInclusive<f64> = -0.05..=0.25;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DelaysEntry {
    arm: Option<Spanned<f64>>,
    /// By port, as its `[[board]]` writes it, so that the tables may change places.
    #[serde(default)]
    boards: BTreeMap<String, Spanned<f64>>,
    #[serde(default)]
    cameras: BTreeMap<String, Spanned<f64>>,
}

impl DelaysEntry {
    pub fn resolve(&self, ports: &[String], cameras: &[String], file: &File) -> Result<Delays> {
        let seconds = |delay: Option<&Spanned<f64>>| match delay {
            Some(delay) if !DELAY_RANGE_S.contains(delay.get_ref()) => {
                let (found, (least, most)) = (delay.get_ref(), DELAY_RANGE_S.into_inner());
                Err(file.error(delay.span(), format!("a delay is {found}, expected {least} to {most} seconds")))
            }
            _ => Ok(delay.map_or(0.0, |delay| *delay.get_ref())),
        };
        let each = |delays: &BTreeMap<String, Spanned<f64>>, known: &[String]| {
            if let Some((name, delay)) = delays.iter().find(|(name, _)| !known.contains(name)) {
                let problem = format!("there is a delay for {name:?}, expected one of {known:?}; rename or remove it");
                return Err(file.error(delay.span(), problem));
            }
            known.iter().map(|name| seconds(delays.get(name))).collect()
        };
        let arm = seconds(self.arm.as_ref())?;
        Ok(Delays { arm, boards: each(&self.boards, ports)?, cameras: each(&self.cameras, cameras)? })
    }
}
