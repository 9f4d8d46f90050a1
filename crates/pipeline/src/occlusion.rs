//! What a trial does to observations: masks over RGB, or an offset of S. It acts before anything records or shows
//! them, and uses only what a real rig knows: the joints and the calibration.

use std::time::Duration;

use nalgebra::Point3;
use rgbs_camera::{Calibration, Window};
use rgbs_core::{Image, ImageSettings, Observation, Time, View};
use rgbs_kinematics::{FLANGE, Model, Poses};
use rgbs_safety::Workspace;
use rgbs_saliency::SIGMA_ROWS;

/// The paper's, in pixels of a 480-row frame.
const MASK_SIZE: [f64; 2] = [240.0, 120.0];
/// The paper moves its mask every 20 steps, at 20 Hz.
const MOVE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Occlusion {
    /// A mask that comes on when the palm first enters `trigger`, centred on these points of the palm's frame
    /// as each camera then sees them. It stays there.
    Fixed { trigger: Workspace, cover: Vec<[f64; 3]> },
    /// A mask over each of these points of the base's frame in turn, from the first observation on.
    Moving(Vec<[f64; 3]>),
    /// Moves S right and down by so many pixels of a 480-row frame. A blob that leaves the image enters opposite.
    Offset([f64; 2]),
}

/// One camera, as the network sees it.
struct Sight {
    camera: Calibration,
    window: Window,
    /// The mask's top left corner, in whole pixels from the frame's.
    mask: Option<[f64; 2]>,
}

/// Serves one trial: it remembers its mask, even across a pause.
pub struct Occluder {
    occlusions: Vec<Occlusion>,
    model: Model,
    sights: Vec<Sight>,
    began: Option<Time>,
}

impl Occluder {
    /// `cameras` are in the order of the views.
    pub fn new(occlusions: Vec<Occlusion>, model: &Model, cameras: &[Calibration], image: &ImageSettings) -> Self {
        let sight = |camera: &Calibration| Sight {
            camera: camera.clone(),
            window: Window::new(&camera.intrinsics, image),
            mask: None,
        };
        Self { occlusions, model: model.clone(), sights: cameras.iter().map(sight).collect(), began: None }
    }

    pub(crate) fn is_clear(&self) -> bool {
        self.occlusions.is_empty()
    }

    /// Give it each observation once, in order.
    pub fn apply(&mut self, observation: &mut Observation) {
        let poses = self.model.forward(&observation.joints);
        let elapsed = observation.time - *self.began.get_or_insert(observation.time);
        for (sight, view) in self.sights.iter_mut().zip(&mut observation.views) {
            for occlusion in &self.occlusions {
                match occlusion {
                    Occlusion::Fixed { trigger, cover } => {
                        let palm = poses.base_from(&self.model.palm);
                        let inside =
                            |axis| (trigger.min[axis]..=trigger.max[axis]).contains(&palm.translation.vector[axis]);
                        if sight.mask.is_none() && (0..3).all(inside) {
                            sight.cover(cover.iter().map(|point| palm * Point3::from(*point)), &poses);
                        }
                    }
                    Occlusion::Moving(places) => {
                        let moves = (elapsed.as_nanos() / MOVE_PERIOD.as_nanos()) as usize;
                        if let Some(place) = places.iter().cycle().nth(moves) {
                            sight.cover([Point3::from(*place)], &poses);
                        }
                    }
                    Occlusion::Offset(pixels) => sight.shift(*pixels, view),
                }
            }
            sight.black_out(&mut view.image);
        }
    }
}

impl Sight {
    /// The frame's pixels per pixel of a 480-row frame.
    fn scale(&self) -> f64 {
        self.camera.intrinsics.height as f64 / f64::from(SIGMA_ROWS)
    }

    /// The mask stays inside the frame, so it always has its whole size.
    fn cover(&mut self, points: impl IntoIterator<Item = Point3<f64>>, poses: &Poses) {
        let (frame, camera_from_base) = (&self.camera.intrinsics, self.camera.camera_from_base(&poses.0[FLANGE]));
        let seen: Vec<_> = points.into_iter().filter_map(|point| frame.project(&(camera_from_base * point))).collect();
        self.mask = Some(std::array::from_fn(|axis| {
            let (along, size) = (seen.iter().map(|pixel| pixel[axis] + 0.5), [frame.width, frame.height][axis] as f64);
            let ends = along.clone().reduce(f64::min).zip(along.reduce(f64::max));
            let (centre, length) =
                (ends.map_or(size / 2.0, |(low, high)| low.midpoint(high)), MASK_SIZE[axis] * self.scale());
            (centre - length / 2.0).round().min(size - length).max(0.0)
        }));
    }

    /// Every pixel that the mask overlaps, so that nothing behind it shows in a smaller image.
    fn black_out(&self, image: &mut Image) {
        let Some([left, top]) = self.mask else { return };
        let behind = |from: f64, length: f64, window: f64, pixels: usize| {
            let [from, to] = [from, from + length * self.scale()].map(|edge| edge * pixels as f64 / window);
            (from.floor() as usize).min(pixels)..(to.ceil() as usize).min(pixels)
        };
        let columns = behind(left - self.window.left, MASK_SIZE[0], self.window.width, image.width);
        for row in behind(top - self.window.top, MASK_SIZE[1], self.window.height, image.height) {
            image.rgb[3 * row * image.width..][3 * columns.start..3 * columns.end].fill(0);
        }
    }

    fn shift(&self, [right, down]: [f64; 2], view: &mut View) {
        let wrapped = |at: f32, by: f64, window: f64, pixels: usize| {
            let moved = f64::from(at) + by * self.scale() * pixels as f64 / window;
            ((moved + 0.5).rem_euclid(pixels as f64) - 0.5) as f32
        };
        // A dropped node has no width, and stays all zeros.
        for blob in view.blobs.iter_mut().filter(|blob| blob.sigma > 0.0) {
            blob.u = wrapped(blob.u, right, self.window.width, view.image.width);
            blob.v = wrapped(blob.v, down, self.window.height, view.image.height);
        }
    }
}
