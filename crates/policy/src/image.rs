//! From a frame to the encoder's input, in LeRobot's order: normalise, append or paint S, resize, crop.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::F32;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use crate::config::Config;
use crate::error::check_values;
use crate::processor::Scaling;
use crate::{Fusion, PolicyError, Result};

/// In normalised units. Under ImageNet's statistics it is magenta.
const OVERLAY_COLOUR: [f32; 3] = [2.0, -2.0, 2.0];

/// One camera's part of an observation, at the size in the policy's [`Shape`](crate::Shape).
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Rows of 8-bit RGB, top row first.
    pub rgb: &'a [u8],
    /// One value a pixel. A policy whose fusion does not read it ignores it.
    pub saliency: Option<&'a [f32]>,
}

/// Prepares one camera's frames. Sizes are height, then width.
pub struct Preparer {
    camera: String,
    /// The normalised value of each colour's levels.
    levels: [[f32; 256]; 3],
    fusion: Fusion,
    contact_threshold: f32,
    colours: usize,
    size: [usize; 2],
    resized: [usize; 2],
    cropped: [usize; 2],
    resizer: Resizer,
}

impl Preparer {
    pub fn new(config: &Config, camera: &str, scaling: &Scaling) -> Self {
        Self {
            camera: camera.into(),
            levels: [0, 1, 2]
                .map(|colour| std::array::from_fn(|level| scaling.normalise(colour, level as f32 / 255.0))),
            fusion: config.shape.fusion,
            contact_threshold: config.contact_threshold,
            colours: 3 + usize::from(config.shape.saliency && config.shape.fusion != Fusion::Overlay),
            size: [config.shape.image_height, config.shape.image_width],
            resized: config.resized,
            cropped: config.cropped,
            resizer: Resizer::new(),
        }
    }

    /// Height, width and colours of what `prepare` writes.
    pub fn shape(&self) -> [usize; 3] {
        [self.cropped[0], self.cropped[1], self.colours]
    }

    pub fn prepare(&mut self, frame: &Frame, output: &mut [f32]) -> Result<()> {
        let (camera, [height, width]) = (&self.camera, self.size);
        if frame.rgb.len() != 3 * height * width {
            let expected = format!("{} for {width}x{height} RGB", 3 * height * width);
            return Err(PolicyError::input(
                format!("the length of camera `{camera}`'s frame"),
                frame.rgb.len(),
                expected,
            ));
        }
        let saliency = frame.saliency.unwrap_or_default();
        if self.fusion.reads_saliency() {
            check_values(&format!("camera `{camera}`'s saliency map"), saliency, height * width)?;
        }
        // torchvision rounds half a margin to even.
        let [top, left] =
            [0, 1].map(|axis| ((self.resized[axis] - self.cropped[axis]) as f64 / 2.0).round_ties_even() as usize);
        for colour in 0..self.colours {
            let plane = match self.levels.get(colour) {
                Some(levels) if self.fusion == Fusion::Overlay => {
                    let values = frame.rgb.chunks_exact(3).map(|pixel| levels[usize::from(pixel[colour])]);
                    let paint =
                        |(value, share): (f32, &f32)| F32::new(value + share * (OVERLAY_COLOUR[colour] - value));
                    values.zip(saliency).map(paint).collect()
                }
                Some(levels) => {
                    frame.rgb.chunks_exact(3).map(|pixel| F32::new(levels[usize::from(pixel[colour])])).collect()
                }
                None if self.fusion == Fusion::Binary => {
                    saliency.iter().map(|&value| F32::new((value > self.contact_threshold).into())).collect()
                }
                None => saliency.iter().copied().map(F32::new).collect(),
            };
            let plane = self.resize(plane);
            let rows = plane.chunks(self.resized[1]).skip(top);
            for (to, from) in output.chunks_mut(self.cropped[1] * self.colours).zip(rows) {
                for (to, from) in to.chunks_exact_mut(self.colours).zip(&from[left..]) {
                    to[colour] = from.0;
                }
            }
        }
        Ok(())
    }

    /// Bilinear and antialiased, as in torchvision.
    fn resize(&mut self, plane: Vec<F32>) -> Vec<F32> {
        if self.resized == self.size {
            return plane;
        }
        let ([height, width], [new_height, new_width]) = (self.size.map(|s| s as u32), self.resized.map(|s| s as u32));
        let from = TypedImageRef::new(width, height, &plane).expect("the frame's length was checked");
        let mut to = TypedImage::new(new_width, new_height);
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        self.resizer.resize_typed(&from, &mut to, &options).expect("only a crop box can be refused");
        to.pixels().to_vec()
    }
}
