//! Reads a file, and points at the place in it where something is wrong.

use std::fmt::Display;
use std::io::{self, Read as _, Write};
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use miette::{LabeledSpan, NamedSource, Report, Result, miette};
use rgbs_camera::edit::written_like;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml_edit::DocumentMut;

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
    let mut document: DocumentMut = file.text.parse().map_err(|error| unusable(&error))?;
    change(&mut document);
    replace(&file.path, written_like(&file.text, &document).as_bytes())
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
