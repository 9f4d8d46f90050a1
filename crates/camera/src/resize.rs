//! From a camera's frame to the network's image.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions};
use rgbs_core::{Image, ImageSettings};

use crate::{CameraError, Intrinsics};

/// A part of a frame, in pixels from the frame's top left corner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Window {
    /// What `settings` keep of a frame.
    pub fn new(frame: &Intrinsics, settings: &ImageSettings) -> Self {
        let (full_width, full_height) = (frame.width as f64, frame.height as f64);
        let aspect = settings.width as f64 / settings.height as f64;
        let (width, height) = match settings.crop {
            Some(crop) => (crop * full_width.min(full_height * aspect), crop * full_height.min(full_width / aspect)),
            None => (full_width, full_height),
        };
        Self { left: (full_width - width) / 2.0, top: (full_height - height) / 2.0, width, height }
    }
}

/// Crops and resizes one camera's frames, with the antialiased bilinear filter that PyTorch uses.
pub struct Resizer {
    frame: Intrinsics,
    image: Intrinsics,
    options: ResizeOptions,
    resizer: fast_image_resize::Resizer,
}

impl Resizer {
    pub fn new(frame: &Intrinsics, settings: &ImageSettings) -> Self {
        let window = Window::new(frame, settings);
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        Self {
            frame: *frame,
            image: frame.resized(&window, settings.width, settings.height),
            options: options.crop(window.left, window.top, window.width, window.height),
            resizer: fast_image_resize::Resizer::new(),
        }
    }

    /// Those of the images that [`Self::resize`] makes.
    pub fn intrinsics(&self) -> &Intrinsics {
        &self.image
    }

    pub fn resize(&mut self, frame: &Image) -> Result<Image, CameraError> {
        let (found, expected) = ([frame.width, frame.height], [self.frame.width, self.frame.height]);
        let source = TypedImageRef::<U8x3>::from_buffer(frame.width as u32, frame.height as u32, &frame.rgb).ok();
        let source = source.filter(|_| found == expected).ok_or(CameraError::FrameSize { found, expected })?;
        let mut image = Image::black(self.image.width, self.image.height);
        let mut target = TypedImage::<U8x3>::from_buffer(image.width as u32, image.height as u32, &mut image.rgb)
            .expect("the buffer was made for this size");
        self.resizer.resize_typed(&source, &mut target, &self.options).expect("the window lies inside the frame");
        Ok(image)
    }
}
