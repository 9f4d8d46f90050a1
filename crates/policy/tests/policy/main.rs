//! A small four-channel checkpoint that the LeRobot plugin wrote, whole and then damaged in every way.

mod planning;
mod refusals;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use rgbs_policy::{Checkpoint, Options, Policy, Result};
use serde_json::Value;
use tempfile::TempDir;

type Tensors = HashMap<String, Tensor>;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/fixtures/plugin")
}

fn options() -> Options {
    Options { threads: 1, ..Options::default() }
}

/// A copy of the fixture.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for file in fixture().read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
        }
        folder
    }

    fn bytes(self, file: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let path = self.0.path().join(file);
        let mut bytes = std::fs::read(&path).unwrap_or_default();
        change(&mut bytes);
        std::fs::write(path, bytes).unwrap();
        self
    }

    fn json(self, file: &str, change: impl FnOnce(&mut Value)) -> Self {
        self.bytes(file, |bytes| {
            let mut value = serde_json::from_slice(bytes).unwrap();
            change(&mut value);
            *bytes = value.to_string().into();
        })
    }

    fn tensors(self, file: &str, change: impl FnOnce(&mut Tensors)) -> Self {
        let path = self.0.path().join(file);
        let mut tensors = candle_core::safetensors::load(&path, &Device::Cpu).unwrap();
        change(&mut tensors);
        candle_core::safetensors::save(&tensors, path).unwrap();
        self
    }

    fn open(&self) -> Result<Checkpoint> {
        Checkpoint::open(self.0.path())
    }

    fn load(&self) -> Result<Policy> {
        Policy::new(&self.open()?, options())
    }
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let Err(error) = result else { panic!("accepted, where an error with {words:?} was expected") };
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
