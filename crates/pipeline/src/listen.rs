//! Copies of what the devices send, for whoever watches or calibrates.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};

use rgbs_core::{ArmJoints, Forces, HandJoints, Image, Joints, Observation, Stamped};

/// About a second of everything.
const QUEUE: usize = 1024;

#[derive(Clone, Debug)]
pub enum Sensed {
    Arm(Stamped<ArmJoints>),
    Hand(Stamped<HandJoints>),
    /// It is zero on the nodes of other boards.
    Touch {
        board: usize,
        forces: Stamped<Forces>,
    },
    Frame {
        /// Its place in the rig file.
        camera: usize,
        image: Stamped<Arc<Image>>,
        /// At its exposure, if the devices had samples near that.
        body: Option<(Joints, Forces)>,
    },
    /// Only during a run.
    Observation(Arc<Observation>),
}

pub(crate) struct Listener {
    queue: SyncSender<Sensed>,
    wants_frames: bool,
}

pub(crate) fn link(wants_frames: bool) -> (Listener, Receiver<Sensed>) {
    let (queue, receiver) = mpsc::sync_channel(QUEUE);
    (Listener { queue, wants_frames }, receiver)
}

#[derive(Default)]
pub(crate) struct Listeners(pub Vec<Listener>);

impl Listeners {
    /// Copying a frame is the one thing here that costs.
    pub fn want_frames(&self) -> bool {
        self.0.iter().any(|listener| listener.wants_frames)
    }

    /// A listener that is behind misses it, and one that has gone is forgotten.
    pub fn tell(&mut self, sensed: &Sensed) {
        let is_frame = matches!(sensed, Sensed::Frame { .. });
        self.0.retain(|Listener { queue, wants_frames }| {
            (is_frame && !wants_frames) || !matches!(queue.try_send(sensed.clone()), Err(TrySendError::Disconnected(_)))
        });
    }
}
