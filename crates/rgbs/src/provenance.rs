//! Says exactly which policy ran, how, and on which build, so that a result can be had again.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use miette::{Result, miette};
use rgbs_policy::Options;
use rgbs_record::sha256 as sha256_of;
use serde::{Deserialize, Serialize};

/// The version, and the start of the program's own digest.
pub static BUILD: LazyLock<String> = LazyLock::new(|| {
    let digest = std::fs::File::open("/proc/self/exe").and_then(sha256_of).unwrap_or_else(|_| "unknown".into());
    format!("{} ({digest:.12})", env!("CARGO_PKG_VERSION"))
});

/// For when the user gives none. It has 53 bits, so that any reader of JSON gets it back exactly.
pub fn fresh_seed() -> u64 {
    getrandom::u64().expect("Linux always has random bytes") >> 11
}

/// As `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    sha256_of(bytes).expect("memory can be read")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PolicyIdentity {
    /// With links resolved, since `checkpoints/last` moves on. `None` for one that is built into the program.
    pub folder: Option<String>,
    /// The SHA-256 of each file that inference reads, by name.
    pub files: BTreeMap<String, String>,
    pub options: Options,
}

impl PolicyIdentity {
    pub fn on_disk(folder: &Path, options: Options) -> Result<Self> {
        let read = || -> io::Result<(PathBuf, _)> {
            let mut files = BTreeMap::new();
            for entry in std::fs::read_dir(folder)? {
                let entry = entry?;
                if let Some(name) = entry.file_name().to_str().filter(|name| is_read_by_inference(name))
                    && entry.path().is_file()
                {
                    files.insert(name.into(), sha256_of(std::fs::File::open(entry.path())?)?);
                }
            }
            Ok((folder.canonicalize()?, files))
        };
        let (resolved, files) = read().map_err(|error| miette!("cannot read {}: {error}", folder.display()))?;
        Ok(Self { folder: Some(resolved.display().to_string()), files, options })
    }

    pub fn built_in(files: &[(&str, &[u8])], options: Options) -> Self {
        let files = files.iter().filter(|(name, _)| is_read_by_inference(name));
        Self { folder: None, files: files.map(|(name, bytes)| ((*name).into(), sha256(bytes))).collect(), options }
    }

    /// One digest for all of its files: that of their `sha256sum` listing.
    pub fn digest(&self) -> String {
        sha256(self.files.iter().map(|(name, digest)| format!("{digest}  {name}\n")).collect::<String>().as_bytes())
    }

    /// The names of the files that only one of the two has, or that differ.
    pub fn changed_files<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let added = other.files.keys().filter(|name| !self.files.contains_key(*name));
        let changed = self.files.keys().filter(|name| self.files.get(*name) != other.files.get(*name));
        changed.chain(added).map(String::as_str).collect()
    }
}

fn is_read_by_inference(name: &str) -> bool {
    ["config.json", "model.safetensors", rgbs_core::Manifest::FILE].contains(&name)
        || (name.starts_with("policy_") && (name.ends_with(".json") || name.ends_with(".safetensors")))
}
