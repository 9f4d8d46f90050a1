//! From a frame to the encoder's input, in LeRobot's order: normalise, append or paint S, resize, crop.

use std::array::from_fn;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{F32x3, F32x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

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
            levels: [0, 1, 2].map(|colour| from_fn(|level| scaling.normalise(colour, level as f32 / 255.0))),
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
        if [self.resized, self.cropped] == [self.size; 2] {
            self.normalise(frame.rgb, saliency, output);
            return Ok(());
        }
        let mut whole = vec![0.0; height * width * self.colours];
        self.normalise(frame.rgb, saliency, &mut whole);
        let whole = self.resize(whole);
        // torchvision rounds half a margin to even.
        let [top, left] =
            [0, 1].map(|axis| ((self.resized[axis] - self.cropped[axis]) as f64 / 2.0).round_ties_even() as usize);
        let rows = whole.chunks(self.resized[1] * self.colours).skip(top);
        for (to, from) in output.chunks_mut(self.cropped[1] * self.colours).zip(rows) {
            to.copy_from_slice(&from[left * self.colours..][..to.len()]);
        }
        Ok(())
    }

    fn normalise(&self, rgb: &[u8], saliency: &[f32], output: &mut [f32]) {
        fn fill<const COLOURS: usize>(output: &mut [f32], pixels: impl Iterator<Item = [f32; COLOURS]>) {
            output.as_chunks_mut().0.iter_mut().zip(pixels).for_each(|(to, pixel)| *to = pixel);
        }
        let level = |pixel: &[u8; 3]| from_fn::<_, 3, _>(|colour| self.levels[colour][usize::from(pixel[colour])]);
        let pixels = rgb.as_chunks().0.iter().map(level);
        let touched = pixels.clone().zip(saliency.iter().copied());
        match self.fusion {
            Fusion::Overlay => fill::<3>(
                output,
                touched.map(|(rgb, share)| from_fn(|at| rgb[at] + share * (OVERLAY_COLOUR[at] - rgb[at]))),
            ),
            Fusion::Binary => {
                fill(output, touched.map(|([r, g, b], s)| [r, g, b, (s > self.contact_threshold).into()]))
            }
            _ if self.colours == 4 => fill(output, touched.map(|([r, g, b], s)| [r, g, b, s])),
            _ => fill(output, pixels),
        }
    }

    /// Bilinear and antialiased, as in torchvision.
    fn resize(&mut self, image: Vec<f32>) -> Vec<f32> {
        if self.resized == self.size {
            return image;
        }
        let resize = if self.colours == 4 { Self::resize_as::<F32x4> } else { Self::resize_as::<F32x3> };
        resize(self, &image)
    }

    fn resize_as<Pixel: PixelTrait>(&mut self, image: &[f32]) -> Vec<f32> {
        let ([height, width], [new_height, new_width]) = (self.size.map(|s| s as u32), self.resized.map(|s| s as u32));
        let mut resized = vec![0.0; self.resized[0] * self.resized[1] * self.colours];
        let from = TypedImageRef::<Pixel>::from_buffer(width, height, bytemuck::cast_slice(image));
        let to = TypedImage::from_buffer(new_width, new_height, bytemuck::cast_slice_mut(&mut resized));
        let (from, mut to) = from.ok().zip(to.ok()).expect("both have their size's length");
        // The fourth channel is touch, not opacity.
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear)).use_alpha(false);
        self.resizer.resize_typed(&from, &mut to, &options).expect("only a crop box can be refused");
        resized
    }
}
