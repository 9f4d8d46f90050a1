//! Frames of one or more lines of decimal numbers.

use std::time::Duration;

use rgbs_core::{Stamped, Time};
use serde::{Deserialize, Serialize};

use crate::{ConfigError, Frame};

pub(crate) const DELIMITERS: [char; 4] = [' ', '\t', ',', ';'];
const MAX_LINE_BYTES: usize = 4096;
/// With these limits, a line of counts of up to ten digits fits in `MAX_LINE_BYTES`.
const MAX_COLUMNS: usize = 256;
const MAX_MARKER_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Text {
    /// The numbers on each line, after those that are skipped.
    pub values: usize,
    /// The lines in each frame.
    #[serde(default = "one")]
    pub lines: usize,
    /// The line that ends a frame, which may be empty. Without one, a blank line or a pause ends it.
    pub separator: Option<String>,
    /// The shortest silence that counts as a pause, in seconds.
    #[serde(default = "default_pause")]
    pub pause: f64,
    /// What every line of numbers starts with.
    #[serde(default)]
    pub prefix: String,
    /// Columns to ignore at the start of each line, such as a time.
    #[serde(default)]
    pub skip: usize,
    /// The board sends whole numbers, so a decimal point is corruption.
    #[serde(default)]
    pub integers: bool,
}

fn one() -> usize {
    1
}

/// Over twice what a short line takes at 115200 baud.
fn default_pause() -> f64 {
    0.004
}

impl Text {
    /// With every default.
    pub fn new(lines: usize, values: usize) -> Self {
        Self { values, lines, separator: None, pause: default_pause(), prefix: String::new(), skip: 0, integers: false }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let columns = self.values.saturating_add(self.skip);
        ConfigError::unless(self.lines > 0, "text.lines", self.lines, || "at least 1".into())?;
        ConfigError::unless((0.001..=0.05).contains(&self.pause), "text.pause", self.pause, || {
            "0.001 to 0.05 s".into()
        })?;
        ConfigError::unless(columns <= MAX_COLUMNS, "text.values", self.values, || {
            format!("at most {MAX_COLUMNS}, skipped columns included")
        })?;
        for (key, marker) in
            [("text.prefix", &*self.prefix), ("text.separator", self.separator.as_deref().unwrap_or(""))]
        {
            let is_plain = marker.len() <= MAX_MARKER_BYTES && !marker.contains(['\r', '\n']);
            ConfigError::unless(is_plain, key, marker, || {
                format!("at most {MAX_MARKER_BYTES} bytes and no line break")
            })?;
        }
        Ok(())
    }

    pub(crate) fn encode(&self, counts: &[f64], out: &mut Vec<u8>) {
        let decimals = if self.integers { 0 } else { 1 };
        for row in counts.chunks(self.values) {
            let columns = std::iter::repeat_n(&0.0, self.skip).chain(row).map(|count| format!("{count:.decimals$}"));
            out.extend(format!("{}{}\r\n", self.prefix, columns.collect::<Vec<_>>().join(" ")).bytes());
        }
        if let Some(separator) = &self.separator {
            out.extend(format!("{separator}\r\n").bytes());
        }
    }

    /// The whole line must be as expected: numbers are never picked out of other text, such as a boot banner.
    fn parse(&self, line: &[u8], row: &mut [f64]) -> Option<()> {
        let text = str::from_utf8(line).ok()?.strip_prefix(self.prefix.trim())?;
        let mut columns = text.split(DELIMITERS).filter(|column| !column.is_empty()).skip(self.skip);
        for count in row {
            *count = self.number(columns.next()?)?;
        }
        columns.next().is_none().then_some(())
    }

    /// Stricter than `str::parse`, which would make a number of `1e3`, `.5` or `inf`: one corrupt byte can give those.
    fn number(&self, column: &str) -> Option<f64> {
        let mut parts = column.strip_prefix('-').unwrap_or(column).splitn(if self.integers { 1 } else { 2 }, '.');
        let is_plain = parts.all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
        column.parse().ok().filter(|count: &f64| is_plain && count.is_finite())
    }
}

/// The lines since the end of the last frame.
#[derive(Clone, Copy, Default)]
struct Group {
    rows: usize,
    is_malformed: bool,
    /// It may have started in the middle of a frame.
    is_adrift: bool,
}

#[derive(Clone)]
pub(crate) struct TextDecoder {
    text: Text,
    line: Vec<u8>,
    /// The line's start was missed, or it is too long.
    is_cut: bool,
    group: Group,
    counts: Vec<f64>,
    last_row: Time,
    last_byte: Time,
}

impl TextDecoder {
    pub fn new(text: Text) -> Self {
        let (counts, group) = (vec![0.0; text.lines * text.values], Group::default());
        Self { text, line: Vec::new(), is_cut: true, group, counts, last_row: Time(0), last_byte: Time(0) }
    }

    pub fn waiting(&self) -> usize {
        self.line.len()
    }

    /// A pause in the middle of a line is the adapter's, not the board's.
    pub fn due(&self) -> Option<Time> {
        let is_open = self.group.rows > 0 && self.line.is_empty() && self.text.separator.is_none();
        is_open.then(|| self.last_byte + Duration::from_secs_f64(self.text.pause))
    }

    pub fn push(&mut self, now: Time, bytes: &[u8], found: &mut impl FnMut(Frame)) {
        if !bytes.is_empty() {
            self.last_byte = now;
        } else if self.due().is_some_and(|due| now >= due) {
            self.end_group(true, found);
        }
        for &byte in bytes {
            if byte == b'\n' {
                self.end_line(now, found);
                self.line.clear();
                self.is_cut = false;
            } else if self.line.len() < MAX_LINE_BYTES {
                self.line.push(byte);
            } else {
                self.is_cut = true;
            }
        }
    }

    fn end_line(&mut self, now: Time, found: &mut impl FnMut(Frame)) {
        let (line, Text { lines, values, separator, .. }) = (self.line.trim_ascii(), &self.text);
        if line == separator.as_deref().unwrap_or("").trim().as_bytes() && !self.is_cut {
            self.end_group(false, found);
        } else if !line.is_empty() || self.is_cut {
            let row = &mut self.counts[self.group.rows % lines * values..][..*values];
            self.group.is_malformed |= self.is_cut || self.text.parse(line, row).is_none();
            self.group.rows += 1;
            self.last_row = now;
            if *lines == 1 {
                self.end_group(false, found);
            }
        }
    }

    /// Rows carry no number, so only a count of whole frames shows that each is in its place. There are several if
    /// the host was late, and then the last is kept.
    fn end_group(&mut self, by_pause: bool, found: &mut impl FnMut(Frame)) {
        let Group { rows, is_malformed, is_adrift } = std::mem::take(&mut self.group);
        if rows == 0 {
            return;
        }
        let is_whole = rows.is_multiple_of(self.text.lines);
        // Good rows that fall short may mean a pause inside a frame. A second one would then give rotated rows.
        self.group.is_adrift = by_pause && rows < self.text.lines && !is_malformed;
        let is_good = is_whole && !is_malformed && !is_adrift;
        found(is_good.then_some(Stamped { time: self.last_row, value: &self.counts }));
    }
}
