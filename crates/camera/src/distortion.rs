//! How a lens bends rays. It acts on (x/z, y/z), so cropping and resizing leave it as it is.

use serde::{Deserialize, Serialize};

/// How often a ray is sampled on its way out from the optical axis, to see whether the model turns back.
const FOLD_SAMPLES: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LensModel {
    /// OpenCV's, which ROS calls `plumb_bob` and Kalibr `radtan`.
    BrownConrady,
    /// RealSense's: the tangential terms take the radially scaled point.
    ModifiedBrownConrady,
    /// What a D435's colour stream reports. Despite the name, librealsense projects with it as with the modified one.
    InverseBrownConrady,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distortion {
    pub model: LensModel,
    /// k1, k2, p1, p2, k3.
    pub coefficients: [f64; 5],
}

impl Distortion {
    /// `None` for a lens that bends nothing.
    pub fn new(model: LensModel, coefficients: [f64; 5]) -> Option<Self> {
        (coefficients != [0.0; 5]).then_some(Self { model, coefficients })
    }

    /// `None` past the angle at which the polynomial turns back, which would put things beside the camera in its image.
    pub(crate) fn apply(&self, [x, y]: [f64; 2]) -> Option<[f64; 2]> {
        let (mut bent, mut reached) = ([0.0; 2], 0.0);
        for sample in 1..=FOLD_SAMPLES {
            let fraction = f64::from(sample) / f64::from(FOLD_SAMPLES);
            bent = self.bend(x * fraction, y * fraction);
            let outwards = bent[0] * x + bent[1] * y;
            if !outwards.is_finite() || outwards < reached {
                return None;
            }
            reached = outwards;
        }
        Some(bent)
    }

    fn bend(&self, x: f64, y: f64) -> [f64; 2] {
        let [k1, k2, p1, p2, k3] = self.coefficients;
        let r2 = x * x + y * y;
        let radial = 1.0 + r2 * (k1 + r2 * (k2 + r2 * k3));
        let (a, b) = if self.model == LensModel::BrownConrady { (x, y) } else { (x * radial, y * radial) };
        [
            x * radial + 2.0 * p1 * a * b + p2 * (r2 + 2.0 * a * a),
            y * radial + 2.0 * p2 * a * b + p1 * (r2 + 2.0 * b * b),
        ]
    }
}
