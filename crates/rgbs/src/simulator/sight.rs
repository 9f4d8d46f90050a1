//! Where the hand truly was in the frames that a simulated camera has sent.

use std::collections::VecDeque;

use rgbs_camera::Intrinsics;
use rgbs_core::Image;
use rgbs_kinematics::{Fingertips, Nodes, Pose, Poses};
use serde::{Deserialize, Serialize};

/// Over a minute of frames that differ.
const FRAMES: usize = 2400;

/// In the frame's pixels, whatever hides them. `None` is outside the frame.
#[derive(Serialize, Deserialize)]
pub struct Sight {
    /// The very ends of the index, middle and ring fingers and of the thumb.
    pub fingertips: [Option<[f64; 2]>; 4],
    pub nodes: Vec<Option<[f64; 2]>>,
}

pub(super) struct Exposure {
    pub poses: Poses,
    pub camera_from_base: Pose,
    pub intrinsics: Intrinsics,
}

/// Newest first, each under the CRC-32 of its pixels.
#[derive(Default)]
pub(super) struct Exposures(VecDeque<(u32, Exposure)>);

impl Exposures {
    pub fn remember(&mut self, image: &Image, exposure: Exposure) {
        let checksum = crc32fast::hash(&image.rgb);
        self.0.pop_front_if(|(newest, _)| *newest == checksum);
        self.0.truncate(FRAMES);
        self.0.push_front((checksum, exposure));
    }

    pub fn sight(&self, checksum: u32, fingertips: &Fingertips, nodes: &Nodes) -> Option<Sight> {
        let (_, Exposure { poses, camera_from_base, intrinsics }) = self.0.iter().find(|(own, _)| *own == checksum)?;
        let pixel =
            |point| intrinsics.project(&camera_from_base.transform_point(&point)).filter(|at| intrinsics.contains(*at));
        Some(Sight {
            fingertips: fingertips.positions(poses).map(pixel),
            nodes: nodes.positions(poses).map(pixel).into(),
        })
    }
}
