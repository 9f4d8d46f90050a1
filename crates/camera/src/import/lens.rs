//! From a file's camera matrix to intrinsics.

use super::{Options, Result, refuse};
use crate::{Distortion, Intrinsics, LensModel};

/// The sizes of a D435's colour stream.
const D435_SIZES: [[usize; 2]; 9] =
    [[320, 180], [320, 240], [424, 240], [640, 360], [640, 480], [848, 480], [960, 540], [1280, 720], [1920, 1080]];
/// How far, as a fraction of each side, the principal point lies from the middle of an image that it identifies.
/// The nearest two sizes above are 11% apart.
const CENTRED: f64 = 0.03;
/// Further than this, the size is probably wrong.
const OFF_CENTRE: f64 = 0.1;

/// Intrinsics whose image size may be unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    pub size: Option<[usize; 2]>,
    pub fx: f64,
    pub fy: f64,
    pub cx: f64,
    pub cy: f64,
    /// `None` where the file has no coefficients, which is not the same as zeros.
    pub distortion: Option<Distortion>,
}

impl Lens {
    pub fn intrinsics(&self) -> Result<Intrinsics> {
        let Self { size: Some([width, height]), fx, fy, cx, cy, distortion } = *self else {
            return refuse!(
                "it does not say what size of image it was made from; state that with `--calibrated-at WxH`"
            );
        };
        let distortion = distortion.and_then(|lens| Distortion::new(lens.model, lens.coefficients));
        let intrinsics = Intrinsics { width, height, fx, fy, cx, cy, distortion };
        intrinsics.check().map(|()| intrinsics)
    }

    fn off_centre(&self, [width, height]: [usize; 2]) -> f64 {
        (self.cx / width as f64 - 0.5).abs().max((self.cy / height as f64 - 0.5).abs())
    }
}

/// A lens as a file gives it.
pub struct Written<'a> {
    pub matrix: [f64; 9],
    pub size: Option<[f64; 2]>,
    pub model: Option<&'a str>,
    pub coefficients: Option<Vec<f64>>,
}

pub fn is_camera_matrix(numbers: &[f64]) -> bool {
    // A focal length of a few pixels is a normalised one, or part of a rotation.
    matches!(*numbers, [fx, _, _, 0.0, fy, _, 0.0, 0.0, 1.0] if fx > 10.0 && fy > 10.0)
}

impl Written<'_> {
    pub fn resolve(&self, options: &Options, notes: &mut Vec<String>) -> Result<Lens> {
        let distortion = self.distortion(options)?;
        let matrix @ [fx, skew, cx, _, fy, cy, ..] = self.matrix;
        if !is_camera_matrix(&matrix) {
            let transposed = is_camera_matrix(&[0, 3, 6, 1, 4, 7, 2, 5, 8].map(|i| matrix[i]));
            let hint = if transposed { "; it is transposed, as MATLAB writes it" } else { "" };
            return refuse!(
                "the camera matrix is {matrix:?}, expected [fx, 0, cx, 0, fy, cy, 0, 0, 1] in pixels{hint}"
            );
        }
        if skew.abs() > fx * 1e-3 {
            return refuse!("the camera matrix has a skew of {skew}, expected 0; calibrate without skew");
        }
        if distortion.is_none() {
            notes.push("the file has no distortion coefficients, so the lens is taken to have no distortion".into());
        }
        let mut lens = Lens { size: None, fx, fy, cx, cy, distortion };
        lens.size = self.size(&lens, options, notes)?;
        if lens.size.is_none() && options.size.is_none() {
            return Ok(lens);
        }
        let original = lens.intrinsics()?;
        let Some([width, height]) = options.size else { return Ok(lens) };
        let rescaled @ Intrinsics { fx, fy, cx, cy, .. } = original.in_mode(width, height);
        rescaled.check()?;
        if width * original.height != height * original.width {
            notes.push(format!(
                "rescaled from {}x{} as a D435 changes its mode: the same height of view, with the sides cut or widened",
                original.width, original.height
            ));
        }
        Ok(Lens { size: options.size, fx, fy, cx, cy, distortion })
    }

    fn size(&self, lens: &Lens, options: &Options, notes: &mut Vec<String>) -> Result<Option<[usize; 2]>> {
        let centre = format!("the principal point ({:.1}, {:.1})", lens.cx, lens.cy);
        let written = self.size.map(|sides| sides.map(|side| side as usize));
        if let Some([width, height]) = self.size.filter(|sides| sides.iter().any(|side| side.fract() != 0.0)) {
            return refuse!("the image size is {width}x{height}, expected whole pixels");
        }
        match (written, options.calibrated_at) {
            (Some([width, height]), Some(stated @ [w, h])) if stated != [width, height] => {
                refuse!("it was made at {width}x{height}, but `--calibrated-at` says {w}x{h}; `--size` rescales")
            }
            (Some(size @ [width, height]), _) => {
                if lens.off_centre(size) > OFF_CENTRE {
                    notes.push(format!("{centre} is far from the middle of {width}x{height}: check the image size"));
                }
                Ok(written)
            }
            (None, Some(size @ [width, height])) if lens.off_centre(size) > OFF_CENTRE => {
                let (w, h) = (2.0 * lens.cx, 2.0 * lens.cy);
                refuse!(
                    "`--calibrated-at` is {width}x{height}, but {centre} belongs to an image of about {w:.0}x{h:.0}"
                )
            }
            (None, Some(size)) => Ok(Some(size)),
            (None, None) => {
                let size = D435_SIZES.into_iter().find(|size| lens.off_centre(*size) <= CENTRED);
                let reading = match size {
                    Some([width, height]) => format!("{centre} shows a D435 at {width}x{height}"),
                    None => format!("{centre} fits no mode of a D435"),
                };
                notes.push(format!("the file has no image size, and {reading}; `--calibrated-at WxH` states it"));
                Ok(size)
            }
        }
    }

    fn distortion(&self, options: &Options) -> Result<Option<Distortion>> {
        let model = match self.model.map(super::tree::plain).as_deref() {
            None => options.lens,
            Some("plumbbob" | "radtan" | "radialtangential" | "brownconrady" | "rationalpolynomial") => {
                options.lens.or(Some(LensModel::BrownConrady))
            }
            Some("modifiedbrownconrady") => Some(LensModel::ModifiedBrownConrady),
            Some("inversebrownconrady") => Some(LensModel::InverseBrownConrady),
            Some("none") => return Ok(Some(Distortion { model: LensModel::BrownConrady, coefficients: [0.0; 5] })),
            Some(_) => return unsupported(self.model.unwrap_or_default()),
        };
        let written = match (&self.coefficients, self.model) {
            (Some(written), _) if !written.is_empty() => written,
            (None, Some(model)) => {
                return refuse!("it names the lens model `{model}` but has no distortion coefficients");
            }
            _ => return Ok(None),
        };
        let used = written.iter().rposition(|k| *k != 0.0).map_or(0, |last| last + 1);
        match (written.len(), used) {
            (4, 1..) if model.is_none() => refuse!(
                "it has four distortion coefficients and names no lens model. If they are k1, k2, p1, p2, state \
                 `--lens brown-conrady`; if they came from `cv2.fisheye`, that model is not implemented"
            ),
            (4 | 5 | 8 | 12 | 14, ..=5) => {
                let coefficients = std::array::from_fn(|i| written.get(i).copied().unwrap_or(0.0));
                Ok(Some(Distortion { model: model.unwrap_or(LensModel::BrownConrady), coefficients }))
            }
            (8 | 12 | 14, ..=8) => unsupported("rational_polynomial"),
            (12 | 14, _) => unsupported("thin prism or tilted"),
            (count, _) => refuse!("it has {count} distortion coefficients, expected k1, k2, p1, p2 and perhaps k3"),
        }
    }
}

pub fn unsupported<T>(model: &str) -> Result<T> {
    refuse!(
        "its lens model is `{model}`, which rgbs does not implement; calibrate a pinhole camera with \
         Brown-Conrady distortion (`plumb_bob` in ROS, `pinhole-radtan` in Kalibr, OpenCV's default)"
    )
}
