//! Cameras' poses from clicked fingertips, with no first guess.

mod check;

use nalgebra::{DMatrix, Matrix3, Matrix3x6, Point3, Vector3};
use rgbs_camera::Mount;
use rgbs_kinematics::Pose;
use serde::Serialize;

use crate::least_squares::{Unknowns, cost};
use crate::{CalibrateError, Geometry, Sighting, median, root_mean_square, three_points};

pub use check::{Check, FAIL_PX, FEWEST_CHECKS, Verdict, WARN_PX, verify};

/// Three fix a pose, and the rest must be able to outvote a wild one.
pub(crate) const FEWEST_CLICKS: usize = 8;
pub(crate) const MOUNT_DOUBT_M: f64 = 0.005;
/// The mount's error is stated as this many deviations, in its worst direction. Three is too few, as the noise is
/// itself an estimate.
const MOUNT_DEVIATIONS: f64 = 4.0;
/// Each way. Nobody clicks better, so a smaller scatter is luck.
const LEAST_NOISE_PX: f64 = 1.5;
/// The median distance of Gaussian noise in two dimensions, in its deviations.
const MEDIAN_DEVIATIONS: f64 = 1.177;
const WILD_DEVIATIONS: f64 = 4.0;
const MOST_WILD_SHARE: f64 = 0.34;
const MOST_SCATTER_PX: f64 = 8.0;
const MOST_DOUBT_PX: f64 = 4.0;
/// How far from the clicked points, along each axis, a fixed camera's pose and a wrist camera's must still hold.
const BEYOND_M: [f64; 2] = [0.1, 0.02];
const MOST_TRIPLES: usize = 600;
/// A pose that is turned this far from another is a different answer.
const DISTINCT_RAD: f64 = 0.3;
/// In squared deviations. A different answer that costs less than this more is a rival.
const RIVAL_COST: f64 = 25.0;
const MOUNT_MOST_M: f64 = 0.04;
const MOUNT_MOST_RAD: f64 = 0.2;
/// So large that Cauchy's loss is the plain sum of squares.
const NO_SCALE_PX: f64 = 1e4;

#[derive(Clone, Debug)]
pub struct Solution {
    pub geometry: Geometry,
    /// By camera.
    pub fits: Vec<Fit>,
    /// If the mount was refined: the most by which it may misplace the palm or a fingertip.
    pub mount_error_m: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fit {
    pub clicks: usize,
    /// The sightings that were left out, by their place among all of them.
    pub wild: Vec<usize>,
    /// The root mean square error of the others.
    pub scatter_px: f64,
    /// The error to expect of the pose itself, somewhat beyond where the hand has been.
    pub doubt_px: f64,
}

/// The cameras' poses in `known` are not used. Its mount is kept, or is where a free one starts from.
pub fn solve(known: &Geometry, sightings: &[Sighting], refine_mount: bool) -> Result<Solution, CalibrateError> {
    let (unknowns, mut geometry) = (Unknowns { mount: refine_mount }, known.clone());
    let mut rivalled = Vec::new();
    for camera in 0..known.cameras.len() {
        let (pose, has_rival) = locate(known, camera, sightings)?;
        geometry.cameras[camera].camera_from_mount = pose;
        rivalled.push(has_rival);
    }
    // The noise is known better after each fit.
    for _ in 0..2 {
        let scale = 2.0 * noise(&geometry, sightings);
        geometry = unknowns.fit(geometry, sightings, scale);
    }
    let limit = WILD_DEVIATIONS * noise(&geometry, sightings);
    let (kept, wild): (Vec<_>, Vec<_>) = (0..sightings.len()).partition(|&at| geometry.error(&sightings[at]) <= limit);
    let kept: Vec<Sighting> = kept.into_iter().map(|at| sightings[at]).collect();
    let geometry = unknowns.fit(geometry, &kept, NO_SCALE_PX);

    let covariance = covariance(unknowns, &geometry, &kept);
    let mut fits = Vec::new();
    for (camera, has_rival) in rivalled.into_iter().enumerate() {
        let own = of_camera(&kept, camera);
        let wild: Vec<usize> = wild.iter().copied().filter(|&at| sightings[at].camera == camera).collect();
        let fit = Fit {
            clicks: own.len() + wild.len(),
            wild,
            scatter_px: root_mean_square(own.iter().map(|sighting| geometry.error(sighting))),
            doubt_px: covariance.as_ref().map_or(f64::INFINITY, |known| doubt(unknowns, &geometry, known, &own)),
        };
        fit.check(&geometry.cameras[camera].name, has_rival)?;
        fits.push(fit);
    }
    let covariance = covariance.filter(|_| refine_mount);
    if let Some(covariance) = &covariance {
        check_mount(covariance, &known.flange_from_palm.inv_mul(&geometry.flange_from_palm))?;
    }
    Ok(Solution { geometry, fits, mount_error_m: covariance.map(|covariance| mount_error(&covariance, &kept)) })
}

impl Fit {
    fn check(&self, camera: &str, has_rival: bool) -> Result<(), CalibrateError> {
        let (&Self { clicks, scatter_px, doubt_px, .. }, camera, wild) = (self, camera.to_owned(), self.wild.len());
        Err(if wild as f64 > MOST_WILD_SHARE * clicks as f64 {
            CalibrateError::Misfit { camera, why: format!("{wild} of {clicks} are far from the best one") }
        } else if scatter_px > MOST_SCATTER_PX {
            let why = format!("they scatter by {scatter_px:.1} pixels, expected {MOST_SCATTER_PX} at most");
            CalibrateError::Misfit { camera, why }
        } else if clicks - wild < FEWEST_CLICKS {
            CalibrateError::TooFew { camera, found: clicks - wild }
        } else if has_rival {
            CalibrateError::Undetermined { camera, why: "two different poses fit them".into() }
        } else if !(0.0..=MOST_DOUBT_PX).contains(&doubt_px) {
            let why = format!("it could be off by {doubt_px:.1} pixels, expected {MOST_DOUBT_PX} at most");
            CalibrateError::Undetermined { camera, why }
        } else {
            return Ok(());
        })
    }
}

fn check_mount(covariance: &DMatrix<f64>, change: &Pose) -> Result<(), CalibrateError> {
    let doubt = covariance.diagonal().rows(covariance.nrows() - 6, 3).max().sqrt();
    let (metres, radians) = (change.translation.vector.norm(), change.rotation.angle());
    if doubt > MOUNT_DOUBT_M {
        Err(CalibrateError::MountUndetermined(doubt))
    } else if metres > MOUNT_MOST_M || radians > MOUNT_MOST_RAD {
        Err(CalibrateError::MountFarOff { metres, radians })
    } else {
        Ok(())
    }
}

fn mount_error(covariance: &DMatrix<f64>, kept: &[Sighting]) -> f64 {
    let first = covariance.nrows() - 6;
    let variance = |point: Point3<f64>| {
        let mut moves = Matrix3x6::identity();
        moves.fixed_columns_mut::<3>(3).copy_from(&-point.coords.cross_matrix());
        let spread: Matrix3<f64> = moves * covariance.fixed_view::<6, 6>(first, first) * moves.transpose();
        spread.symmetric_eigenvalues().max()
    };
    let points = kept.iter().map(|sighting| sighting.point).chain([Point3::origin()]);
    MOUNT_DEVIATIONS * points.map(variance).fold(0.0, f64::max).sqrt()
}

fn of_camera(sightings: &[Sighting], camera: usize) -> Vec<Sighting> {
    sightings.iter().filter(|sighting| sighting.camera == camera).copied().collect()
}

/// The deviation of a click, each way, whatever the wild ones are.
fn noise(geometry: &Geometry, sightings: &[Sighting]) -> f64 {
    (median(sightings.iter().map(|sighting| geometry.error(sighting))) / MEDIAN_DEVIATIONS).max(LEAST_NOISE_PX)
}

/// One camera's pose, from the three clicks that best predict the rest, and whether a different one fits as well.
fn locate(known: &Geometry, camera: usize, sightings: &[Sighting]) -> Result<(Pose, bool), CalibrateError> {
    let own: Vec<_> = of_camera(sightings, camera).into_iter().map(|seen| Sighting { camera: 0, ..seen }).collect();
    let mut alone = Geometry { cameras: vec![known.cameras[camera].clone()], ..*known };
    let name = alone.cameras[0].name.clone();
    if own.len() < FEWEST_CLICKS {
        return Err(CalibrateError::TooFew { camera: name, found: own.len() });
    }
    let mut guesses = Vec::new();
    for pose in guesses_from_triples(&alone, &own) {
        alone.cameras[0].camera_from_mount = pose;
        guesses.push((cost(&alone, &own, WILD_DEVIATIONS * LEAST_NOISE_PX), pose));
    }
    guesses.sort_by(|a, b| a.0.total_cmp(&b.0));
    let refined = |pose: Pose| {
        let mut start = alone.clone();
        start.cameras[0].camera_from_mount = pose;
        let scale = 2.0 * noise(&start, &own);
        Unknowns { mount: false }.fit(start, &own, scale)
    };
    let Some(&(_, guess)) = guesses.first() else {
        return Err(CalibrateError::Undetermined { camera: name, why: "the points lie on one line".into() });
    };
    let pose = |geometry: &Geometry| geometry.cameras[0].camera_from_mount;
    let best = refined(guess);
    let is_distinct = |other: &Pose| other.rotation.angle_to(&pose(&best).rotation) > DISTINCT_RAD;
    let other = guesses.iter().find(|(_, guess)| is_distinct(guess)).map(|&(_, guess)| refined(guess));
    let noise = noise(&best, &own);
    let cost = |geometry: &Geometry| cost(geometry, &own, 2.0 * noise) / noise.powi(2);
    Ok(match other.filter(|other| is_distinct(&pose(other))) {
        Some(other) => {
            let lead = cost(&other) - cost(&best);
            (pose(if lead < 0.0 { &other } else { &best }), lead.abs() < RIVAL_COST)
        }
        None => (pose(&best), false),
    })
}

/// The lens's distortion is left to the fit that follows.
fn guesses_from_triples(alone: &Geometry, own: &[Sighting]) -> Vec<Pose> {
    let (lens, count) = (&alone.cameras[0].intrinsics, own.len());
    let ray = |[u, v]: [f64; 2]| Vector3::new((u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy, 1.0).normalize();
    let triples = (0..count).flat_map(|a| (0..a).flat_map(move |b| (0..b).map(move |c| [a, b, c])));
    let stride = (count * (count - 1) * (count - 2) / 6).div_ceil(MOST_TRIPLES);
    let poses = |triple: [usize; 3]| {
        three_points::poses(triple.map(|at| alone.point(&own[at])), triple.map(|at| ray(own[at].pixel)))
    };
    triples.step_by(stride).flat_map(poses).collect()
}

/// Of the unknowns. There is none if some change of them moves no point.
fn covariance(unknowns: Unknowns, geometry: &Geometry, kept: &[Sighting]) -> Option<DMatrix<f64>> {
    let freedom = (2 * kept.len()).checked_sub(unknowns.count(geometry))? as f64;
    let variance = kept.iter().map(|sighting| geometry.error(sighting).powi(2)).sum::<f64>() / freedom;
    let jacobian = unknowns.jacobian(geometry, kept);
    Some(jacobian.tr_mul(&jacobian).cholesky()?.inverse() * variance.max(LEAST_NOISE_PX.powi(2)))
}

/// Carries the covariance to points around those of `own`.
fn doubt(unknowns: Unknowns, geometry: &Geometry, covariance: &DMatrix<f64>, own: &[Sighting]) -> f64 {
    let probe = |(corner, sighting): (usize, &Sighting)| {
        let beyond = BEYOND_M[usize::from(geometry.cameras[sighting.camera].mount == Mount::Flange)];
        let shift = Vector3::new(1, 2, 4).map(|bit| if corner & bit == 0 { -beyond } else { beyond });
        Sighting { point: sighting.point + shift, ..*sighting }
    };
    let probes: Vec<_> = own.iter().enumerate().map(probe).collect();
    let jacobian = unknowns.jacobian(geometry, &probes);
    ((&jacobian * covariance).dot(&jacobian) / probes.len() as f64).sqrt()
}
