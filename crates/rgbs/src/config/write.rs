//! Writes files, and edits those that users wrote.

use std::fmt::Display;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use miette::{Result, miette};
use rgbs_camera::edit::edited;
use toml_edit::DocumentMut;

use super::{File, from_disk};

/// Writes a file so that it is whole, old or new, whenever the power fails. It keeps its owners, as far as this user
/// may give them, since the daemon reads it as another user.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = std::fs::File::create(&partial)?;
        file.write_all(bytes)?;
        if let Ok(old) = path.metadata() {
            let new = file.metadata()?;
            if (new.uid(), new.gid()) != (old.uid(), old.gid()) {
                let _ =
                    fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
            }
            file.set_permissions(old.permissions())?;
        }
        file.sync_all()?;
        std::fs::rename(&partial, path)?;
        std::fs::File::open(path.with_file_name("."))?.sync_all()
    };
    write().map_err(|error| miette!("cannot write {}: {error}", path.display()))
}

/// Changes a TOML file as it is now. Its comments and line ends stay, and a link is followed, not replaced.
pub fn edit(path: &Path, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    let unusable = |error: &dyn Display| miette!("cannot update {}: {error}", path.display());
    let file = File::read(from_disk, &path.canonicalize().map_err(|error| unusable(&error))?)?;
    let (text, ()) = edited(&file.text, change).map_err(|error| unusable(&error))?;
    replace(&file.path, text.as_bytes())
}

/// Whether it wrote the file. One that is there already may have been edited, so it is kept.
pub fn write_new(path: &Path, bytes: &[u8]) -> Result<bool> {
    if path.exists() {
        return Ok(false);
    }
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder).map_err(|error| miette!("cannot make {}: {error}", folder.display()))?;
    replace(path, bytes).map(|()| true)
}
