//! One board's table in the rig's file.

use std::fmt::Debug;
use std::path::PathBuf;

use rgbs_core::NODES;
use serde::{Deserialize, Serialize};

use crate::{Binary, Framing, Text};

const MAX_TARE_FRAMES: usize = 1000;
/// That of the fastest USB adapters.
const MAX_BAUD: u32 = 12_000_000;
/// Under the least that a wrong hundreds digit gives, and a quarter of what the preset boards are known to span.
const PRESET_MAX_STEP: f64 = 50.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub port: PathBuf,
    /// Exactly one of `preset`, `text` and `binary` gives the framing.
    pub preset: Option<Preset>,
    pub text: Option<Text>,
    pub binary: Option<Binary>,
    /// The node that each channel feeds.
    pub nodes: Vec<usize>,
    /// The channel for each entry of `nodes`, where only some of a frame's channels are used.
    pub channels: Option<Vec<usize>>,
    /// A reading is this times the count above the baseline.
    #[serde(default)]
    pub scale: Scale,
    /// Counts this near the baseline read as zero.
    #[serde(default)]
    pub dead_band: f64,
    /// The lowest and highest count that the board can send. A frame with any other is corrupt.
    pub range: Option<[f64; 2]>,
    /// A larger jump in counts, on one channel alone, must be borne out by the next frame.
    pub max_step: Option<f64>,
    /// The baseline is the median of this many frames.
    #[serde(default = "default_tare_frames")]
    pub tare_frames: usize,
    #[serde(default = "default_baud")]
    pub baud: u32,
    #[serde(default = "on")]
    pub dtr: bool,
    #[serde(default = "on")]
    pub rts: bool,
}

fn default_tare_frames() -> usize {
    10
}

fn default_baud() -> u32 {
    115_200
}

/// With both lines on, an ESP32 runs normally and a native-USB board sends.
fn on() -> bool {
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// One fingertip: a line of eight numbers.
    Twintac,
    /// Twelve FSRs: three lines of four whole numbers.
    Fsr,
}

impl Preset {
    pub fn text(self) -> Text {
        match self {
            Self::Twintac => Text::new(1, 8),
            Self::Fsr => Text { integers: true, ..Text::new(3, 4) },
        }
    }
}

/// Negative for a channel whose count falls under load.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number, or a list with one number for each node")]
pub enum Scale {
    All(f64),
    Each(Vec<f64>),
}

impl Default for Scale {
    fn default() -> Self {
        Self::All(1.0)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("a board's `{key}` is {found}, expected {expected}")]
    Value { key: &'static str, found: String, expected: String },
    #[error("a board has {0} of `preset`, `text` and `binary`, expected one, such as preset = \"twintac\" or \"fsr\"")]
    Framing(usize),
    #[error("the board at {}: {error}", port.display())]
    Board { port: PathBuf, error: Box<ConfigError> },
    #[error("there are {0} boards, expected {NODES} at most, since each must feed nodes of its own")]
    TooMany(usize),
    #[error("two boards have the `port` {}, expected one each; see /dev/serial/by-path", .0.display())]
    SharedPort(PathBuf),
    #[error("node {node} is fed by the boards at {ports:?}, expected one board; correct their `nodes`")]
    SharedNode { node: usize, ports: Vec<PathBuf> },
    #[error("no board feeds the nodes {0:?}, expected all {NODES} to be fed; add a board or correct their `nodes`")]
    Unfed(Vec<usize>),
}

impl ConfigError {
    pub(crate) fn unless(
        is_right: bool,
        key: &'static str,
        found: impl Debug,
        expected: impl FnOnce() -> String,
    ) -> Result<(), Self> {
        if is_right { Ok(()) } else { Err(Self::Value { key, found: format!("{found:?}"), expected: expected() }) }
    }
}

/// One used channel.
#[derive(Clone, Copy, Debug)]
pub struct Tap {
    pub channel: usize,
    pub node: usize,
    pub scale: f64,
}

impl Config {
    /// With every default, and its channels feeding the nodes from `first_node` on.
    pub fn new(port: impl Into<PathBuf>, preset: Preset, first_node: usize) -> Self {
        Self {
            port: port.into(),
            preset: Some(preset),
            text: None,
            binary: None,
            nodes: (first_node..).take(Framing::Text(preset.text()).channels()).collect(),
            channels: None,
            scale: Scale::default(),
            dead_band: 0.0,
            range: None,
            max_step: None,
            tare_frames: default_tare_frames(),
            baud: default_baud(),
            dtr: on(),
            rts: on(),
        }
    }

    pub fn framing(&self) -> Result<Framing, ConfigError> {
        let texts = [self.preset.map(Preset::text), self.text.clone()].into_iter().flatten().map(Framing::Text);
        let given: Vec<_> = texts.chain(self.binary.clone().map(Framing::Binary)).collect();
        let [framing] = <[_; 1]>::try_from(given).map_err(|given| ConfigError::Framing(given.len()))?;
        framing.check()?;
        Ok(framing)
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        let unless = |is_right, key, found: &dyn Debug, expected: &dyn Fn() -> String| {
            ConfigError::unless(is_right, key, found, expected)
        };
        let Self { port, nodes, scale, dead_band, tare_frames, baud, .. } = self;
        let (channels, used) = (self.framing()?.channels(), nodes.len());
        unless(!port.as_os_str().is_empty(), "port", port, &|| "its path; see /dev/serial/by-id".into())?;
        unless(are_distinct_below(nodes, NODES), "nodes", nodes, &|| {
            format!("different numbers from 0 to {}", NODES - 1)
        })?;
        match &self.channels {
            Some(chosen) => {
                unless(chosen.len() == used && are_distinct_below(chosen, channels), "channels", chosen, &|| {
                    format!("{used} different numbers from 0 to {}, one for each node", channels - 1)
                })
            }
            None => unless(used == channels, "nodes", nodes, &|| {
                format!("one for each of the frame's {channels} channels, unless `channels` picks some")
            }),
        }?;
        let is_usable = |scale: &f64| scale.is_normal();
        match scale {
            Scale::All(all) => unless(is_usable(all), "scale", all, &|| "a finite number other than 0".into()),
            Scale::Each(each) => unless(each.len() == used && each.iter().all(is_usable), "scale", each, &|| {
                format!("one finite number other than 0, or {used} of them")
            }),
        }?;
        let ([low, high], max_step) = (self.range(), self.max_step());
        unless(low < high, "range", &[low, high], &|| "the lowest count and then the highest".into())?;
        unless(max_step > 0.0, "max_step", &max_step, &|| "counts above 0, or inf for no limit".into())?;
        unless(dead_band.is_finite() && *dead_band >= 0.0, "dead_band", dead_band, &|| "0 counts or more".into())?;
        unless((1..=MAX_TARE_FRAMES).contains(tare_frames), "tare_frames", tare_frames, &|| {
            format!("1 to {MAX_TARE_FRAMES}")
        })?;
        unless((1..=MAX_BAUD).contains(baud), "baud", baud, &|| {
            format!("the board's rate, such as 115200, and {MAX_BAUD} at most")
        })
    }

    pub(crate) fn range(&self) -> [f64; 2] {
        self.range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY])
    }

    pub(crate) fn max_step(&self) -> f64 {
        self.max_step.or(self.preset.map(|_| PRESET_MAX_STEP)).unwrap_or(f64::INFINITY)
    }

    /// In the order of `nodes`.
    pub fn taps(&self) -> Result<Vec<Tap>, ConfigError> {
        self.check()?;
        let tap = |(index, &node): (usize, &usize)| Tap {
            channel: self.channels.as_ref().map_or(index, |channels| channels[index]),
            node,
            scale: match &self.scale {
                Scale::All(all) => *all,
                Scale::Each(each) => each[index],
            },
        };
        Ok(self.nodes.iter().enumerate().map(tap).collect())
    }
}

fn are_distinct_below(numbers: &[usize], end: usize) -> bool {
    let is_new = |(index, number): (usize, &usize)| *number < end && !numbers[..index].contains(number);
    !numbers.is_empty() && numbers.iter().enumerate().all(is_new)
}

/// Checks each board, and that together they feed every node exactly once.
pub fn check_coverage(boards: &[Config]) -> Result<(), ConfigError> {
    if boards.len() > NODES {
        return Err(ConfigError::TooMany(boards.len()));
    }
    for (index, board) in boards.iter().enumerate() {
        board.check().map_err(|error| ConfigError::Board { port: board.port.clone(), error: error.into() })?;
        if boards[..index].iter().any(|earlier| earlier.port == board.port) {
            return Err(ConfigError::SharedPort(board.port.clone()));
        }
    }
    let feeders = |node: usize| boards.iter().filter(move |board| board.nodes.contains(&node));
    if let Some(node) = (0..NODES).find(|&node| feeders(node).count() > 1) {
        return Err(ConfigError::SharedNode { node, ports: feeders(node).map(|board| board.port.clone()).collect() });
    }
    let unfed: Vec<_> = (0..NODES).filter(|&node| feeders(node).count() == 0).collect();
    if unfed.is_empty() { Ok(()) } else { Err(ConfigError::Unfed(unfed)) }
}
