//! What flows between the stages.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Forces, JOINTS, Joints, NODES, Time};

/// Rows of 8-bit RGB, top row first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub width: usize,
    pub height: usize,
    pub rgb: Vec<u8>,
}

impl Image {
    pub fn black(width: usize, height: usize) -> Self {
        Self { width, height, rgb: vec![0; width * height * 3] }
    }
}

/// One node's Gaussian, in the pixels of the map it is drawn on. Pixel centres lie on integers.
/// A dropped node is all zeros, and a blob with no amplitude draws nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Blob {
    pub u: f32,
    pub v: f32,
    pub amplitude: f32,
    pub sigma: f32,
}

/// One camera's part of an observation, at the network's size.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    /// When the frame was exposed.
    pub time: Time,
    pub image: Image,
    /// The joints and forces at that time, from which the blobs were made.
    pub joints: Joints,
    pub forces: Forces,
    pub blobs: [Blob; NODES],
}

/// What a policy sees at one slot of its grid.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// The slot's number within its run, from 0.
    pub index: u64,
    pub time: Time,
    /// The slot was missed, and this repeats the one before.
    pub repeated: bool,
    /// Measured joints.
    pub joints: Joints,
    pub forces: Forces,
    /// In the manifest's camera order.
    pub views: Vec<View>,
}

/// A chunk has a fixed size so that the control thread never allocates or frees one.
pub const MAX_CHUNK_ROWS: usize = 128;

/// A plan made from the observation at `observed`. Row `i` is the target for `i + 1` periods later.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The run that the observation belonged to.
    pub run: u64,
    pub observed: Time,
    pub period: Duration,
    len: usize,
    rows: [Joints; MAX_CHUNK_ROWS],
}

impl Chunk {
    /// Keeps the first [`MAX_CHUNK_ROWS`] rows.
    pub fn new(run: u64, observed: Time, period: Duration, plan: &[Joints]) -> Self {
        let len = plan.len().min(MAX_CHUNK_ROWS);
        let mut rows = [[0.0; JOINTS]; MAX_CHUNK_ROWS];
        rows[..len].copy_from_slice(&plan[..len]);
        Self { run, observed, period, len, rows }
    }

    pub fn rows(&self) -> &[Joints] {
        &self.rows[..self.len]
    }

    pub fn rows_mut(&mut self) -> &mut [Joints] {
        &mut self.rows[..self.len]
    }
}

/// Who the robot follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pilot {
    /// There is no run: it is ready, going to a pose, paused or faulted.
    #[default]
    None,
    Policy,
    /// An operator, whose clutch is closed.
    Operator,
    /// An operator has the robot, and the clutch is open.
    Waiting,
}

/// What one control tick did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tick {
    pub time: Time,
    pub pilot: Pilot,
    /// The target for this time, after the position, speed, table and grip limits and before smoothing.
    pub requested: Joints,
    pub sent: Joints,
    pub measured: Joints,
}
