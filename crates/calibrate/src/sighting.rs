//! A click, and how far it lies from where a calibration expects it.

use nalgebra::{Point3, Vector2};
use rgbs_camera::{Calibration, Mount};
use rgbs_kinematics::Pose;

/// Every error is in the pixels of a frame with this many rows, whatever the camera's size.
pub const ROWS: f64 = 480.0;
/// The error, each way, of a point that cannot be projected.
const OUT_OF_SIGHT_PX: f64 = 1000.0;

/// Where one camera saw one point of the hand.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub camera: usize,
    pub base_from_flange: Pose,
    /// In the palm's frame, so that it does not depend on the mount.
    pub point: Point3<f64>,
    pub pixel: [f64; 2],
}

/// All that places the hand in the images, joints aside.
#[derive(Clone, Debug)]
pub struct Geometry {
    pub cameras: Vec<Calibration>,
    pub flange_from_palm: Pose,
}

impl Geometry {
    /// In the frame of whatever the sighting's camera is mounted on.
    pub(crate) fn point(&self, sighting: &Sighting) -> Point3<f64> {
        let on_flange = self.flange_from_palm * sighting.point;
        match self.cameras[sighting.camera].mount {
            Mount::Base => sighting.base_from_flange * on_flange,
            Mount::Flange => on_flange,
        }
    }

    /// Where the sighting's point should appear.
    pub fn project(&self, sighting: &Sighting) -> Option<[f64; 2]> {
        let camera = &self.cameras[sighting.camera];
        camera.intrinsics.project(&(camera.camera_from_mount * self.point(sighting)))
    }

    pub(crate) fn residual(&self, sighting: &Sighting) -> Vector2<f64> {
        let scale = ROWS / self.cameras[sighting.camera].intrinsics.height as f64;
        self.project(sighting).map_or(Vector2::repeat(OUT_OF_SIGHT_PX), |pixel| {
            (Vector2::from(pixel) - Vector2::from(sighting.pixel)) * scale
        })
    }

    pub fn error(&self, sighting: &Sighting) -> f64 {
        self.residual(sighting).norm()
    }
}
