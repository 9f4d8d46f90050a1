//! The names of the recordings in a folder, and how one gets its final name.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::RecordError;

pub(crate) const EPISODE: &str = "episode-";
pub(crate) const FAULT: &str = "fault-";
const UNFINISHED: &str = "partial";
/// The folder, within a folder of episodes, of those that were set aside.
const ASIDE: &str = "set-aside";

/// The finished episodes in `dir`, oldest first.
pub fn episodes(dir: &Path) -> Result<Vec<PathBuf>, RecordError> {
    Ok(list(dir, EPISODE)?.into_iter().map(|(_, path)| path).filter(|path| !is_unfinished(path)).collect())
}

/// Every episode in `dir` and then every fault's recording, finished or not, oldest first.
pub fn recordings(dir: &Path) -> Result<Vec<PathBuf>, RecordError> {
    Ok(list(dir, EPISODE)?.into_iter().chain(list(dir, FAULT)?).map(|(_, path)| path).collect())
}

/// Every recording of one kind with its number, finished or not, oldest first.
pub(crate) fn list(dir: &Path, kind: &str) -> Result<Vec<(u32, PathBuf)>, RecordError> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).map_err(RecordError::io(dir))? {
        let path = entry.map_err(RecordError::io(dir))?.path();
        found.extend(number(&path, kind).map(|number| (number, path)));
    }
    found.sort();
    Ok(found)
}

pub(crate) fn is_unfinished(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == UNFINISHED)
}

fn finished_name(path: &Path) -> &OsStr {
    if is_unfinished(path) { path.file_stem() } else { path.file_name() }.unwrap_or_default()
}

fn number(path: &Path, kind: &str) -> Option<u32> {
    finished_name(path).to_str()?.strip_prefix(kind)?.strip_suffix(".mcap")?.parse().ok()
}

/// A recording under its unfinished name, which it keeps if this is dropped.
pub struct Draft {
    path: PathBuf,
    file: File,
}

impl Draft {
    /// The next episode in `dir`, which is made if needed. Several recorders may share a folder.
    pub fn create(dir: &Path) -> Result<Self, RecordError> {
        Self::of_kind(dir, EPISODE)
    }

    pub(crate) fn of_kind(dir: &Path, kind: &str) -> Result<Self, RecordError> {
        make(dir)?;
        let (mut taken, aside) = (list(dir, kind)?, dir.join(ASIDE));
        if aside.is_dir() {
            taken.extend(list(&aside, kind)?);
        }
        let mut number = taken.iter().map(|(number, _)| u64::from(*number) + 1).max().unwrap_or(0);
        loop {
            let name = format!("{kind}{number:06}.mcap");
            let path = dir.join(&name).with_added_extension(UNFINISHED);
            match File::create_new(&path) {
                // Another recorder took this number and finished it since the listing.
                Ok(_) if dir.join(&name).exists() || aside.join(&name).exists() => {
                    fs::remove_file(&path).map_err(RecordError::io(&path))?
                }
                Ok(file) => return Ok(Self { path, file }),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(RecordError::io(&path)(error)),
            }
            number += 1;
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), RecordError> {
        self.file.write_all(bytes).map_err(|error| RecordError::write(&self.path)(error.into()))
    }

    /// Returns its finished path once it would survive a power cut.
    pub fn keep(self) -> Result<PathBuf, RecordError> {
        let dir = parent(&self.path).to_owned();
        self.finish_in(&dir)
    }

    /// The same, but where no export will find it.
    pub fn set_aside(self) -> Result<PathBuf, RecordError> {
        let aside = parent(&self.path).join(ASIDE);
        self.finish_in(&aside)
    }

    fn finish_in(self, dir: &Path) -> Result<PathBuf, RecordError> {
        self.file.sync_all().map_err(|error| RecordError::write(&self.path)(error.into()))?;
        move_into(&self.path, dir)
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Moves a finished episode to where no export will find it.
pub fn set_aside(episode: &Path) -> Result<PathBuf, RecordError> {
    move_into(episode, &parent(episode).join(ASIDE))
}

/// Moves one that was set aside back.
pub fn restore(episode: &Path) -> Result<PathBuf, RecordError> {
    move_into(episode, parent(parent(episode)))
}

fn move_into(path: &Path, dir: &Path) -> Result<PathBuf, RecordError> {
    let to = dir.join(finished_name(path));
    make(dir)?;
    let moved = if to.exists() { Err(ErrorKind::AlreadyExists.into()) } else { publish(path, &to) };
    moved.map_err(RecordError::io(&to))?;
    Ok(to)
}

/// A file is only as durable as the names of the folders above it.
pub(crate) fn make(dir: &Path) -> Result<(), RecordError> {
    let new: Vec<_> = dir.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists()).collect();
    fs::create_dir_all(dir).map_err(RecordError::io(dir))?;
    new.into_iter().try_for_each(|dir| File::open(parent(dir))?.sync_all()).map_err(RecordError::io(dir))
}

/// Renames a synced file or folder, and returns once the new name would survive a power cut.
pub(crate) fn publish(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    File::open(parent(to))?.sync_all()
}

/// `Path::parent` gives an empty path for a bare name.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
