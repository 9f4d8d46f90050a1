//! What one daemon leaves for the next: whether the hand may hold something, the zero of touch, the chosen task,
//! and the key to the live page.

use std::fs;
use std::path::PathBuf;

use miette::{Result, WrapErr, miette};
use rgbs_tactile::{Baseline, Driver};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::config::{Rig, from_disk, replace};

const FORMAT: u32 = 1;
/// It is there from enabling until an exit with an empty hand.
const MARKER: &str = "enabled.json";
const CHOICE: &str = "task.json";
const VIEW_KEY: &str = "view.json";

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
    baselines: Vec<Option<Vec<f64>>>,
}

/// It holds only while the rig file names the task that it did then.
#[derive(Serialize, Deserialize)]
struct Choice {
    format: u32,
    chosen: String,
    in_rig_file: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct ViewKey {
    format: u32,
    key: [u8; 16],
}

/// systemd's state directory, or `state/` beside the rig file.
pub fn state_folder(rig: &Rig) -> PathBuf {
    let folder = std::env::var_os("STATE_DIRECTORY").map_or(rig.file.beside("state"), PathBuf::from);
    std::path::absolute(&folder).unwrap_or(folder)
}

pub(super) struct Memory {
    pub folder: PathBuf,
    /// One daemon to a rig.
    _lock: fs::File,
}

impl Memory {
    pub fn open(rig: &Rig) -> Result<Self> {
        let folder = state_folder(rig);
        fs::create_dir_all(&folder).map_err(|error| {
            miette!("cannot make {}: {error}; set STATE_DIRECTORY to a folder of your own", folder.display())
        })?;
        let lock = crate::socket::lock(&folder.join("daemon.lock")).wrap_err("another daemon has this rig")?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn was_interrupted(&self) -> bool {
        self.folder.join(MARKER).exists()
    }

    /// Zeroing touch now could zero away a grip. Returns what to tell the operator.
    pub fn restore_baselines(&self, boards: &mut [Driver]) -> String {
        let saved = self.read::<Marker>(MARKER).map_or(Vec::new(), |marker| marker.baselines);
        let restored = boards.iter_mut().zip(saved).filter_map(|(board, saved)| board.restore(saved?).ok()).count();
        let touch = if restored == boards.len() {
            "touch keeps its earlier zero"
        } else {
            "touch was zeroed afresh, so `rgbs home` once it is empty"
        };
        format!("the last daemon did not end with an empty hand, so the hand may be holding something; {touch}")
    }

    pub fn mark_enabled(&self, baselines: &[Baseline]) -> Result<()> {
        let marker = Marker { format: FORMAT, baselines: baselines.iter().map(Baseline::get).collect() };
        self.write(MARKER, &marker).wrap_err("a crash could go unnoticed")
    }

    pub fn mark_clean(&self) {
        // If it stays, the next daemon is only more careful than it need be.
        let _ = fs::remove_file(self.folder.join(MARKER));
    }

    pub fn task(&self, rig: &Rig) -> Option<String> {
        self.read::<Choice>(CHOICE).filter(|choice| choice.in_rig_file == rig.task).map(|choice| choice.chosen)
    }

    pub fn remember_task(&self, rig: &Rig, name: &str) -> Result<()> {
        self.write(CHOICE, &Choice { format: FORMAT, chosen: name.into(), in_rig_file: rig.task.clone() })
    }

    /// It is kept so that bookmarks and open pages outlast a restart. If it cannot be, that is all that is lost.
    pub fn view_key(&self) -> u128 {
        let ViewKey { key, .. } = self.read(VIEW_KEY).unwrap_or_else(|| {
            let mut fresh = ViewKey { format: FORMAT, key: [0; _] };
            getrandom::fill(&mut fresh.key).expect("Linux always has random bytes");
            let _ = self.write(VIEW_KEY, &fresh);
            fresh
        });
        u128::from_be_bytes(key)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(&from_disk(&self.folder.join(name)).ok()?).ok()
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        replace(&self.folder.join(name), serde_json::json!(value).to_string().as_bytes())
    }
}
