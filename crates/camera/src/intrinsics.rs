//! The pinhole model. Pixel centres lie on integers, and the axes are x right, y down, z forward.

use nalgebra::Point3;
use serde::{Deserialize, Serialize};

use crate::{CameraError, Distortion, Window};

/// The largest side of a frame, in pixels.
const MAX_SIDE: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intrinsics {
    pub width: usize,
    pub height: usize,
    pub fx: f64,
    pub fy: f64,
    pub cx: f64,
    pub cy: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distortion: Option<Distortion>,
}

impl std::fmt::Display for Intrinsics {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { width, height, fx, fy, cx, cy, .. } = self;
        write!(f, "{width}x{height} with fx {fx:.2}, fy {fy:.2}, cx {cx:.2}, cy {cy:.2}")
    }
}

impl Intrinsics {
    pub fn check(&self) -> Result<(), CameraError> {
        let sized = [self.width, self.height].iter().all(|side| (1..=MAX_SIDE).contains(side));
        let focused = [self.fx, self.fy].iter().all(|f| f.is_finite() && *f > 0.0);
        if !(sized && focused && self.contains([self.cx, self.cy])) {
            let expected = "sides of 1 to 8192 pixels, positive focal lengths and a centre inside the image";
            return Err(CameraError::Value { key: "intrinsics", found: self.to_string(), expected });
        }
        match self.distortion {
            Some(Distortion { coefficients, .. }) if !coefficients.iter().all(|k| k.is_finite()) => {
                let found = format!("{coefficients:?}");
                Err(CameraError::Value { key: "distortion", found, expected: "finite numbers" })
            }
            _ => Ok(()),
        }
    }

    /// The pixel at which a point appears, which may lie outside the image.
    /// `None` behind the camera, or so far to the side that the lens model no longer holds.
    pub fn project(&self, point: &Point3<f64>) -> Option<[f64; 2]> {
        let ray = (point.z > 0.0).then(|| [point.x / point.z, point.y / point.z])?;
        let [x, y] = self.distortion.map_or(Some(ray), |lens| lens.apply(ray))?;
        Some([self.fx * x + self.cx, self.fy * y + self.cy])
    }

    pub fn contains(&self, [u, v]: [f64; 2]) -> bool {
        (-0.5..self.width as f64 - 0.5).contains(&u) && (-0.5..self.height as f64 - 0.5).contains(&v)
    }

    /// The same camera after its frames are cut to `window` and resized to `width` by `height`.
    pub fn resized(&self, window: &Window, width: usize, height: usize) -> Self {
        let (sx, sy) = (width as f64 / window.width, height as f64 / window.height);
        let (cx, cy) = ((self.cx + 0.5 - window.left) * sx - 0.5, (self.cy + 0.5 - window.top) * sy - 0.5);
        Self { width, height, fx: self.fx * sx, fy: self.fy * sy, cx, cy, distortion: self.distortion }
    }

    /// The same camera in another of its modes. A D435 keeps its vertical field of view and crops the sides.
    pub fn in_mode(&self, width: usize, height: usize) -> Self {
        let seen = width as f64 * self.height as f64 / height as f64;
        let window =
            Window { left: (self.width as f64 - seen) / 2.0, top: 0.0, width: seen, height: self.height as f64 };
        self.resized(&window, width, height)
    }
}
