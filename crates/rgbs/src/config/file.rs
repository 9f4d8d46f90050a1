//! Reads a file, and points at the place in it where something is wrong.

use std::fmt::Display;
use std::io::{self, Read as _};
use std::ops::Range;
use std::path::{Path, PathBuf};

use miette::{LabeledSpan, NamedSource, Report, Result, miette};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

const FORMAT: i64 = 1;
/// A URDF of this rig with every visual and transmission is under 100 kB.
const MAX_BYTES: u64 = 4 << 20;

/// Where files come from: the disk, the binary, or a recording.
pub trait Read: Fn(&Path) -> io::Result<String> + Copy {}
impl<T: Fn(&Path) -> io::Result<String> + Copy> Read for T {}

pub fn from_disk(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is over 4 MiB, the limit for a configuration file"));
    }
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

    /// A path that this file names.
    pub fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }

    /// Checks the version first, since a later format's keys would only be reported as unknown.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Spanned<i64>,
        }
        let blame = |error: toml::de::Error| self.error(error.span().unwrap_or_default(), error.message());
        let Versioned { format } = toml::from_str(&self.text).map_err(blame)?;
        if *format.get_ref() != FORMAT {
            let problem =
                format!("`format` is {}, expected {FORMAT}; a later format needs a later rgbs", format.get_ref());
            return Err(self.error(format.span(), problem));
        }
        toml::from_str(&self.text).map_err(blame)
    }

    pub fn error(&self, span: Range<usize>, problem: impl Display) -> Report {
        let name = self.path.display().to_string();
        miette!(labels = vec![LabeledSpan::underline(span)], "{name}: {problem}")
            .with_source_code(NamedSource::new(name, self.text.clone()))
    }
}
