//! The two ways in which boards frame their counts.

use std::fmt;

use rgbs_core::{Stamped, Time};

use crate::ConfigError;
use crate::binary::{Binary, BinaryDecoder};
use crate::text::{Text, TextDecoder};

/// Four times the largest board that we know of.
pub(crate) const MAX_CHANNELS: usize = 2048;

/// One count per channel, stamped with the arrival of its last byte, or `None` for something that was malformed.
pub type Frame<'a> = Option<Stamped<&'a [f64]>>;

#[derive(Clone, Debug, PartialEq)]
pub enum Framing {
    Text(Text),
    Binary(Binary),
}

impl Framing {
    pub fn channels(&self) -> usize {
        match self {
            Self::Text(text) => text.values.saturating_mul(text.lines),
            Self::Binary(binary) => binary.values,
        }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        match self {
            Self::Text(text) => text.check()?,
            Self::Binary(binary) => binary.check()?,
        }
        let channels = self.channels();
        ConfigError::unless((1..=MAX_CHANNELS).contains(&channels), "values", channels, || {
            format!("1 to {MAX_CHANNELS} in a whole frame")
        })
    }

    /// Appends one frame as a board would send it.
    pub fn encode(&self, counts: &[f64], out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => text.encode(counts, out),
            Self::Binary(binary) => binary.encode(counts, out),
        }
    }

    pub fn decoder(&self) -> Result<Decoder, ConfigError> {
        self.check()?;
        Ok(Decoder(match self {
            Self::Text(text) => Kind::Text(TextDecoder::new(text.clone())),
            Self::Binary(binary) => Kind::Binary(BinaryDecoder::new(binary.clone())),
        }))
    }
}

impl fmt::Display for Framing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text(Text { values, lines: 1, .. }) => write!(f, "lines of {values} numbers"),
            Self::Text(Text { values, lines, separator, .. }) => {
                let end = if separator.is_some() { "the separator" } else { "a blank line or a pause" };
                write!(f, "{lines} lines of {values} numbers, then {end}")
            }
            Self::Binary(binary) => write!(f, "binary frames of {} values in {} bytes", binary.values, binary.size()),
        }
    }
}

/// Finds the frames in a stream that may have been joined anywhere.
#[derive(Clone)]
pub struct Decoder(Kind);

#[derive(Clone)]
enum Kind {
    Text(TextDecoder),
    Binary(BinaryDecoder),
}

impl Decoder {
    /// No bytes mean that none have come since the last call, which can end a frame.
    pub fn push(&mut self, now: Time, bytes: &[u8], mut found: impl FnMut(Frame)) {
        match &mut self.0 {
            Kind::Text(decoder) => decoder.push(now, bytes, &mut found),
            Kind::Binary(decoder) => decoder.push(now, bytes, &mut found),
        }
    }

    /// When silence would end a frame.
    pub fn due(&self) -> Option<Time> {
        match &self.0 {
            Kind::Text(decoder) => decoder.due(),
            Kind::Binary(_) => None,
        }
    }

    /// How many bytes wait for the rest of their line or frame.
    pub fn waiting(&self) -> usize {
        match &self.0 {
            Kind::Text(decoder) => decoder.waiting(),
            Kind::Binary(decoder) => decoder.waiting(),
        }
    }
}
