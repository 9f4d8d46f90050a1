//! Trials of policies under conditions, in the simulator or on a rig.

mod journal;
mod operated;
mod plan;
mod pool;
mod simulated;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rgbs_core::{Joints, Observation};
use rgbs_pipeline::{Planner, PlannerError};

pub use journal::Journal;
pub use operated::on_the_rig;
pub use plan::PlanFile;
pub use simulated::in_the_simulator;

use crate::config::File;
use crate::provenance::sha256;

/// A planner that outlives the pipelines and trials that it is lent to, so that it is loaded only once.
#[derive(Clone)]
pub struct Lent(Arc<Mutex<Box<dyn Planner>>>);

impl Lent {
    pub fn new(planner: Box<dyn Planner>) -> Self {
        Self(Arc::new(Mutex::new(planner)))
    }

    /// Each run begins with a reset, so a panic in an earlier one leaves nothing behind.
    fn planner(&self) -> MutexGuard<'_, Box<dyn Planner>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Planner for Lent {
    fn reset(&mut self, seed: u64) {
        self.planner().reset(seed);
    }

    fn observe(&mut self, observation: &Observation) -> Result<(), PlannerError> {
        self.planner().observe(observation)
    }

    fn plan(&mut self, seed: u64) -> Result<Vec<Joints>, PlannerError> {
        self.planner().plan(seed)
    }
}

/// Of a task file's values, whatever its comments and layout. Trials bring their own policies.
pub fn task_digest(file: &File) -> String {
    let mut keys: toml::Table = file.text.parse().unwrap_or_default();
    keys.remove("policy");
    let mut values = serde_json::json!(keys);
    values.sort_all_objects();
    sha256(values.to_string().as_bytes())
}
