//! Reads a file, and points at the place in it where something is wrong.

use std::fmt::Display;
use std::io::{self, Read as _};
use std::ops::Range;
use std::path::{Path, PathBuf};

use miette::{LabeledSpan, NamedSource, Report, Result, miette};
use rgbs_kinematics::MAX_URDF_MIB;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::Deserializer;

use super::whole::Whole;

const FORMAT: i64 = 1;
/// A file with a longer line is not quoted in errors.
const MAX_SHOWN_BYTES: usize = 1000;
/// Parsed TOML can be 200 times its size.
const MAX_MIB: u64 = 1;

/// Where files come from: the disk, the binary, or a recording.
pub trait Read: Fn(&Path) -> io::Result<String> + Copy {}
impl<T: Fn(&Path) -> io::Result<String> + Copy> Read for T {}

pub fn read_at_most(path: &Path, mib: u64) -> io::Result<Vec<u8>> {
    let (file, most, mut bytes) = (rgbs_core::open_regular(path)?, mib << 20, Vec::new());
    // It may grow while it is read.
    if file.metadata()?.len() > most || file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is over {mib} MiB, the limit for such a file")));
    }
    Ok(bytes)
}

pub fn from_disk(path: &Path) -> io::Result<String> {
    let is_urdf = path.extension().is_some_and(|ending| ending == "urdf" || ending == "xml");
    let bytes = read_at_most(path, if is_urdf { MAX_URDF_MIB } else { MAX_MIB })?;
    String::from_utf8(bytes).map_err(|error| io::Error::other(format!("{error}; save it as UTF-8")))
}

#[derive(Clone)]
pub struct File {
    pub path: PathBuf,
    pub text: String,
}

impl File {
    pub fn read(read: impl Read, path: &Path) -> Result<Self> {
        let text = read(path).map_err(|error| miette!("cannot read {}: {error}", path.display()))?;
        Ok(Self { path: path.into(), text: text.trim_start_matches('\u{feff}').into() })
    }

    pub fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// A path that this file names. The daemon runs as another user, so `~` would not mean the same to it.
    pub fn named(&self, path: &Spanned<PathBuf>) -> Result<PathBuf> {
        let text = path.get_ref().to_string_lossy();
        // In double quotes, the start of `\nodes.toml` is a line end.
        if text.starts_with('~') || text.contains(|c: char| c == '\\' || c.is_control()) || text.trim() != text {
            let expected = "one from this file's folder or from /, with no `~`, no `\\` and no space at its ends";
            return Err(self.error(path.span(), format!("the path is {text:?}, expected {expected}")));
        }
        Ok(self.beside(path.get_ref()))
    }

    /// Checks the version first, since a later format's keys would only be reported as unknown.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<Spanned<i64>>,
        }
        match self.deserialize::<Versioned>()?.format {
            None => Err(miette!("{}: it has no `format`; begin it with `format = {FORMAT}`", self.path.display())),
            Some(format) if *format.get_ref() != FORMAT => {
                let problem =
                    format!("`format` is {}, expected {FORMAT}; a later format needs a later rgbs", format.get_ref());
                Err(self.error(format.span(), problem))
            }
            Some(_) => self.deserialize(),
        }
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        let document = Deserializer::parse(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let fix = syntax_fix(self.line_at(span.start).1);
            self.error(span, format!("{}; {fix}", error.message()))
        })?;
        T::deserialize(Whole(document))
            .map_err(|error| self.error(error.span().unwrap_or_default(), in_plain_words(error.message())))
    }

    /// Points at the first entry that is too many.
    pub fn require_at_most<T>(&self, most: usize, what: &str, entries: &[Spanned<T>]) -> Result<()> {
        let problem = format!("it has {} {what}, expected {most} at most", entries.len());
        entries.get(most).map_or(Ok(()), |extra| Err(self.error(extra.span(), problem)))
    }

    /// Its number and its text.
    fn line_at(&self, offset: usize) -> (usize, &str) {
        let index = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        (index + 1, self.text.lines().nth(index).unwrap_or_default())
    }

    pub fn error(&self, span: Range<usize>, problem: impl Display) -> Report {
        let name = self.path.display().to_string();
        if self.text.lines().any(|line| line.len() > MAX_SHOWN_BYTES) {
            return miette!("{name}: {problem} (line {})", self.line_at(span.start).0);
        }
        miette!(labels = vec![LabeledSpan::underline(span)], "{name}: {problem}")
            .with_source_code(NamedSource::new(name, self.text.clone()))
    }
}

fn syntax_fix(line: &str) -> String {
    // Curly quotes, minus signs and no-break spaces come with pasted text, and look like the right ones.
    match line.chars().take_while(|c| *c != '#').find(|c| !c.is_ascii() && !c.is_alphabetic()) {
        Some(odd) => format!("the line holds `{odd}` (U+{:04X}), so type it again", u32::from(odd)),
        None => "TOML has `key = value` lines, text in quotes, paths with /, and numbers like 0.5, with no unit".into(),
    }
}

/// serde names Rust's types.
fn in_plain_words(message: &str) -> String {
    let mismatch = message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let Some((found, kind)) = mismatch else { return message.into() };
    let expected = match kind {
        "f32" | "f64" => "a number, with no quotes",
        "i64" | "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, with no point or quotes",
        "a string" | "path string" => "text in quotes",
        "a sequence" => "a list in square brackets, or tables headed [[like this]]",
        _ => kind,
    };
    format!("found {found}, expected {expected}")
}
