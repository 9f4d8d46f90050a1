//! Frames of a fixed number of bytes, marked by a header, a trailer or both.

use rgbs_core::{Stamped, Time};
use serde::{Deserialize, Serialize};

use crate::{ConfigError, Frame};

const MAX_EXTRA_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    #[serde(default)]
    pub header: Vec<u8>,
    /// Bytes to ignore after the header, such as a counter.
    #[serde(default)]
    pub skip: usize,
    pub values: usize,
    #[serde(rename = "type")]
    pub number: Number,
    #[serde(default)]
    pub big_endian: bool,
    #[serde(default)]
    pub trailer: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Number {
    U8,
    U16,
    I16,
    U32,
    I32,
    F32,
}

impl Number {
    pub(crate) fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }

    fn value(self, bits: u32) -> f64 {
        match self {
            Self::U8 | Self::U16 | Self::U32 => bits.into(),
            Self::I16 => (bits as i16).into(),
            Self::I32 => (bits as i32).into(),
            Self::F32 => f32::from_bits(bits).into(),
        }
    }

    /// Saturates, as a converter does.
    fn bits(self, count: f64) -> u32 {
        match self {
            Self::U8 => (count.round() as u8).into(),
            Self::U16 => (count.round() as u16).into(),
            Self::I16 => count.round() as i16 as u32,
            Self::U32 => count.round() as u32,
            Self::I32 => count.round() as i32 as u32,
            Self::F32 => (count as f32).to_bits(),
        }
    }
}

impl Binary {
    pub(crate) fn size(&self) -> usize {
        self.header.len() + self.skip + self.values * self.number.size() + self.trailer.len()
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let is_marked = !self.header.is_empty() || !self.trailer.is_empty();
        ConfigError::unless(is_marked, "binary.header", &self.header, || {
            "at least one byte there or in `trailer`, or frames cannot be found".into()
        })?;
        for (key, bytes) in
            [("binary.header", self.header.len()), ("binary.skip", self.skip), ("binary.trailer", self.trailer.len())]
        {
            ConfigError::unless(bytes <= MAX_EXTRA_BYTES, key, format_args!("{bytes} bytes"), || {
                format!("at most {MAX_EXTRA_BYTES}")
            })?;
        }
        Ok(())
    }

    /// How far each byte of a value is shifted, in the order of the wire.
    fn shifts(&self) -> impl Iterator<Item = usize> {
        let size = self.number.size();
        (0..size).map(move |index| 8 * if self.big_endian { size - 1 - index } else { index })
    }

    pub(crate) fn encode(&self, counts: &[f64], out: &mut Vec<u8>) {
        out.extend(&self.header);
        out.extend(std::iter::repeat_n(0, self.skip));
        for &count in counts {
            out.extend(self.shifts().map(|shift| (self.number.bits(count) >> shift) as u8));
        }
        out.extend(&self.trailer);
    }

    fn value(&self, bytes: &[u8]) -> f64 {
        self.number.value(bytes.iter().zip(self.shifts()).map(|(&byte, shift)| u32::from(byte) << shift).sum())
    }
}

/// Data can look like a marker, and a frame can lose bytes, so a frame counts only with a marker on each side.
/// A board with one marker shares it between neighbouring frames.
#[derive(Clone)]
pub(crate) struct BinaryDecoder {
    binary: Binary,
    buffer: Vec<u8>,
    counts: Vec<f64>,
    is_locked: bool,
    /// When the frame at the start of the buffer was complete, if it only waits for the next one's header.
    completed: Option<Time>,
}

impl BinaryDecoder {
    pub fn new(binary: Binary) -> Self {
        Self { binary, buffer: Vec::new(), counts: Vec::new(), is_locked: false, completed: None }
    }

    pub fn waiting(&self) -> usize {
        self.buffer.len()
    }

    pub fn push(&mut self, now: Time, bytes: &[u8], found: &mut impl FnMut(Frame)) {
        let Binary { header, skip, values, number, trailer, .. } = &self.binary;
        let before = if header.is_empty() { trailer } else { header };
        let after = if trailer.is_empty() { header } else { trailer };
        let data = before.len() + skip..before.len() + skip + values * number.size();
        self.buffer.extend(bytes);
        let mut used = 0;
        while let Some(frame) = self.buffer.get(used..used + data.end + after.len()) {
            let time = self.completed.take().unwrap_or(now);
            let is_marked = frame.starts_with(before) && frame.ends_with(after);
            if is_marked {
                self.counts.clear();
                self.counts.extend(frame[data.clone()].chunks(number.size()).map(|bytes| self.binary.value(bytes)));
                let is_finite = self.counts.iter().all(|count| count.is_finite());
                found(is_finite.then_some(Stamped { time, value: &self.counts }));
            } else if self.is_locked {
                found(None);
            }
            self.is_locked = is_marked;
            used += if is_marked { self.binary.size() } else { 1 };
        }
        self.buffer.drain(..used);
        if trailer.is_empty() && self.buffer.len() >= data.end {
            self.completed.get_or_insert(now);
        }
    }
}
