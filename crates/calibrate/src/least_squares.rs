//! Levenberg-Marquardt over the cameras' poses and, if it is free, the hand's mount.

use nalgebra::{DMatrix, DVector, Vector3};
use rgbs_kinematics::Pose;

use crate::{Geometry, Sighting};

const ITERATIONS: usize = 60;
/// In metres and radians: the step of a numerical derivative, and the step at which the fit has converged.
const NUDGE: f64 = 1e-6;

/// Six unknowns for each camera, then six for the mount if it is free: a translation, then a turn.
#[derive(Clone, Copy)]
pub(crate) struct Unknowns {
    pub mount: bool,
}

impl Unknowns {
    pub fn count(self, geometry: &Geometry) -> usize {
        6 * (geometry.cameras.len() + usize::from(self.mount))
    }

    fn moved(self, geometry: &Geometry, step: &DVector<f64>) -> Geometry {
        let mut moved = geometry.clone();
        let part = |at: usize| Vector3::from_column_slice(&step.as_slice()[at..at + 3]);
        let change = |index: usize| Pose::new(part(6 * index), part(6 * index + 3));
        for (index, camera) in moved.cameras.iter_mut().enumerate() {
            camera.camera_from_mount = change(index) * camera.camera_from_mount;
        }
        if self.mount {
            moved.flange_from_palm *= change(geometry.cameras.len());
        }
        moved
    }

    /// Two rows for each sighting.
    pub fn jacobian(self, geometry: &Geometry, sightings: &[Sighting]) -> DMatrix<f64> {
        let (count, here) = (self.count(geometry), residuals(geometry, sightings));
        let column = |unknown: usize| {
            let step = DVector::from_fn(count, |row, _| if row == unknown { NUDGE } else { 0.0 });
            (residuals(&self.moved(geometry, &step), sightings) - &here) / NUDGE
        };
        DMatrix::from_columns(&(0..count).map(column).collect::<Vec<_>>())
    }

    /// Minimises [`cost`].
    pub fn fit(self, mut geometry: Geometry, sightings: &[Sighting], scale: f64) -> Geometry {
        let mut damping = 1e-4;
        for _ in 0..ITERATIONS {
            let (mut jacobian, mut residuals) = (self.jacobian(&geometry, sightings), residuals(&geometry, sightings));
            for row in (0..residuals.len()).step_by(2) {
                let weight = (1.0 + residuals.rows(row, 2).norm_squared() / scale.powi(2)).sqrt().recip();
                jacobian.rows_mut(row, 2).scale_mut(weight);
                residuals.rows_mut(row, 2).scale_mut(weight);
            }
            let mut normal = jacobian.tr_mul(&jacobian);
            normal.set_diagonal(&normal.diagonal().map(|value| value * (1.0 + damping) + NUDGE));
            let Some(factors) = normal.cholesky() else { break };
            let step = -factors.solve(&jacobian.tr_mul(&residuals));
            let moved = self.moved(&geometry, &step);
            if cost(&moved, sightings, scale) < cost(&geometry, sightings, scale) {
                (geometry, damping) = (moved, damping / 10.0);
            } else {
                damping *= 10.0;
            }
            if step.amax() < NUDGE {
                break;
            }
        }
        geometry
    }
}

/// Cauchy's loss: the sum of squared errors, in which those well over `scale` count for little.
pub(crate) fn cost(geometry: &Geometry, sightings: &[Sighting], scale: f64) -> f64 {
    sightings.iter().map(|sighting| scale.powi(2) * (geometry.error(sighting) / scale).powi(2).ln_1p()).sum()
}

fn residuals(geometry: &Geometry, sightings: &[Sighting]) -> DVector<f64> {
    let each = sightings.iter().flat_map(|sighting| <[f64; 2]>::from(geometry.residual(sighting)));
    DVector::from_iterator(2 * sightings.len(), each)
}
