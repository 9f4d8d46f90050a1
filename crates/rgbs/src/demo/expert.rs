//! The scripted demonstrator in a policy's place.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rgbs_core::{Joints, Observation};
use rgbs_kinematics::{Model, Pose};
use rgbs_pipeline::{Planner, PlannerError};
use rgbs_sim::{Demonstrator, TaskKind};

/// The object's true pose, which no policy gets to see.
#[derive(Clone, Default)]
pub struct Truth(Arc<Mutex<Pose>>);

impl Truth {
    pub fn set(&self, cube: Pose) {
        *self.0.lock().expect("no holder of this lock panics") = cube;
    }
}

pub struct Expert {
    task: TaskKind,
    model: Model,
    period: Duration,
    truth: Truth,
    demonstrator: Demonstrator,
    rows: Vec<Joints>,
}

impl Expert {
    pub fn new(task: TaskKind, model: &Model, period: Duration, truth: Truth) -> Self {
        Self {
            task,
            model: model.clone(),
            period,
            truth,
            demonstrator: Demonstrator::new(task, model, period, 0),
            rows: Vec::new(),
        }
    }
}

impl Planner for Expert {
    fn reset(&mut self, seed: u64) {
        self.demonstrator = Demonstrator::new(self.task, &self.model, self.period, seed);
    }

    fn observe(&mut self, observation: &Observation) -> Result<(), PlannerError> {
        let cube = *self.truth.0.lock().expect("no holder of this lock panics");
        self.rows = self.demonstrator.plan(&observation.joints, &observation.forces, &cube);
        Ok(())
    }

    fn plan(&mut self, _seed: u64) -> Result<Vec<Joints>, PlannerError> {
        Ok(self.rows.clone())
    }
}
