//! A policy's files, on disk or built into the binary.

use std::io::{Cursor, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::{PolicyError, Result};

/// The most text that a settings file or a tensor header may hold. A header has about 130 bytes for each tensor.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;

pub trait Source: Read + Seek + Send {}
impl<T: Read + Seek + Send> Source for T {}

pub enum Folder<'a> {
    Disk(&'a Path),
    Memory(&'a [(&'a str, &'static [u8])]),
}

impl Folder<'_> {
    pub fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Disk(folder) => folder.join(name),
            Self::Memory(_) => name.into(),
        }
    }

    /// `fix` is what to tell the user if it is missing.
    pub fn open(&self, name: &str, fix: &'static str) -> Result<Box<dyn Source>> {
        let path = self.path(name);
        let opened: std::io::Result<Box<dyn Source>> = match self {
            Self::Disk(_) => rgbs_core::open_regular(&path).map(|file| Box::new(file) as _),
            Self::Memory(files) => match files.iter().find(|(file, _)| *file == name) {
                Some((_, bytes)) => Ok(Box::new(Cursor::new(*bytes))),
                None => Err(ErrorKind::NotFound.into()),
            },
        };
        opened.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => PolicyError::MissingFile { path, fix },
            _ => PolicyError::Read { path, cause },
        })
    }

    pub fn text(&self, name: &str, fix: &'static str) -> Result<String> {
        let mut bytes = Vec::new();
        let read = self.open(name, fix)?.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes);
        if read.map_err(|cause| PolicyError::Read { path: self.path(name), cause })? as u64 > MAX_TEXT_BYTES {
            return Err(PolicyError::malformed(name, format!("it is longer than {MAX_TEXT_BYTES} bytes")));
        }
        String::from_utf8(bytes).map_err(|cause| PolicyError::malformed(name, cause))
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str, fix: &'static str) -> Result<T> {
        parse(name, &self.text(name, fix)?)
    }
}

pub fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| PolicyError::malformed(name, cause))
}
