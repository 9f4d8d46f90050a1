//! Solvers for a camera's pose, the tactile map, the hand's horns and device delays. None of them does any I/O.

pub mod camera;
pub mod delay;
pub mod horns;
mod least_squares;
mod sighting;
mod three_points;
pub mod touch;
mod tour;

pub use sighting::{Geometry, ROWS, Sighting};
pub use tour::{POSES, REACH_M, TURN_RAD, tour};

#[derive(Debug, thiserror::Error)]
pub enum CalibrateError {
    #[error(
        "camera `{camera}` has {found} usable clicks, expected {} or more; put the hand where the camera sees it, \
         or take more `--poses`",
        camera::FEWEST_CLICKS
    )]
    TooFew { camera: String, found: usize },
    #[error(
        "the clicks do not determine the pose of camera `{camera}`: {why}; put the hand in the middle of its view, \
         with room around it, and take more `--poses`"
    )]
    Undetermined { camera: String, why: String },
    #[error(
        "the clicks determine the hand's mount only to {:.0} mm, expected {:.0} mm; take more `--poses`",
        .0 * 1e3, camera::MOUNT_DOUBT_M * 1e3
    )]
    MountUndetermined(f64),
    #[error(
        "no pose of camera `{camera}` fits its clicks: {why}; check that the right fingers were clicked, that the \
         camera stood still, the hand's `[mount]`, and `rgbs calibrate hand`"
    )]
    Misfit { camera: String, why: String },
    #[error(
        "the clicks put the hand {:.0} mm and {:.0} degrees from its `[mount]`, more than a ruler is off by; \
         measure it again before the arm moves",
        metres * 1e3, radians.to_degrees()
    )]
    MountFarOff { metres: f64, radians: f64 },
    #[error(
        "only {found} of {wanted} poses around this one are clear of the table, the workspace's walls and the arm; \
         move the hand up and towards the middle with `rgbs jog` or `rgbs home`"
    )]
    NoRoom { found: usize, wanted: usize },
}

/// The upper of the middle two. Not a number if there are no values.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

fn root_mean_square(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value * value));
    (sum / count).sqrt()
}
