//! The names of the episodes in a folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::RecordError;

const UNFINISHED: &str = "partial";

/// The finished episodes in `dir`, oldest first.
pub fn episodes(dir: &Path) -> Result<Vec<PathBuf>, RecordError> {
    Ok(list(dir)?.into_iter().map(|(_, path)| path).filter(|path| !is_unfinished(path)).collect())
}

/// Every episode with its number, finished or not, oldest first.
pub(crate) fn list(dir: &Path) -> Result<Vec<(u32, PathBuf)>, RecordError> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).map_err(RecordError::io(dir))? {
        let path = entry.map_err(RecordError::io(dir))?.path();
        found.extend(number(&path).map(|number| (number, path)));
    }
    found.sort();
    Ok(found)
}

pub(crate) fn is_unfinished(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == UNFINISHED)
}

fn number(path: &Path) -> Option<u32> {
    let finished = if is_unfinished(path) { path.file_stem() } else { path.file_name() };
    finished?.to_str()?.strip_prefix("episode-")?.strip_suffix(".mcap")?.parse().ok()
}

/// Creates the next episode under its unfinished name. Several recorders may share a folder.
pub(crate) fn claim(dir: &Path) -> Result<(PathBuf, File), RecordError> {
    fs::create_dir_all(dir).map_err(RecordError::io(dir))?;
    let mut number = list(dir)?.last().map_or(0, |(last, _)| u64::from(*last) + 1);
    loop {
        let path = dir.join(format!("episode-{number:06}.mcap.{UNFINISHED}"));
        match File::create_new(&path) {
            // Another recorder took this number and finished it since the listing.
            Ok(_) if path.with_extension("").exists() => fs::remove_file(&path).map_err(RecordError::io(&path))?,
            Ok(file) => return Ok((path, file)),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(RecordError::io(&path)(error)),
        }
        number += 1;
    }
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
