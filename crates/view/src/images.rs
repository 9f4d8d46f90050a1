//! Images as files that a browser reads.

use png::{BitDepth, ColorType, Compression, Encoder};
use rgbs_core::Image;

const JPEG_QUALITY: u8 = 85;
/// Saliency over a camera's picture goes from the first colour to the second. page/style.css has them too.
const GLOW: [[f32; 3]; 2] = [[255.0, 122.0, 26.0], [255.0, 243.0, 128.0]];

pub(crate) fn jpeg(image: &Image) -> Vec<u8> {
    let mut file = Vec::new();
    jpeg_encoder::Encoder::new(&mut file, JPEG_QUALITY)
        .encode(&image.rgb, image.width as u16, image.height as u16, jpeg_encoder::ColorType::Rgb)
        .expect("an image has three bytes a pixel");
    file
}

pub(crate) fn lossless(image: &Image) -> Vec<u8> {
    png([image.width, image.height], &image.rgb, |file| file.set_color(ColorType::Rgb))
}

/// Sixteen bits hold S to 8e-6, which is finer than the level at which its Gaussians are cut off.
pub(crate) fn channel(size: [usize; 2], map: &[f32]) -> Vec<u8> {
    let levels: Vec<u8> = map.iter().flat_map(|value| ((value * 65535.0).round() as u16).to_be_bytes()).collect();
    png(size, &levels, |file| file.set_depth(BitDepth::Sixteen))
}

/// Clear where the map is zero.
pub(crate) fn glow(size: [usize; 2], map: &[f32]) -> Vec<u8> {
    let levels: Vec<u8> = map.iter().map(|value| (value * 255.0) as u8).collect();
    let ramp = || (0..=u8::MAX).map(|level| f32::from(level) / 255.0);
    let colour = |value: f32| [0, 1, 2].map(|c| (GLOW[0][c] + (GLOW[1][c] - GLOW[0][c]) * value) as u8);
    png(size, &levels, |file| {
        file.set_color(ColorType::Indexed);
        file.set_palette(ramp().flat_map(colour).collect::<Vec<_>>());
        file.set_trns(ramp().map(|value| (value * 1.6 * 255.0) as u8).collect::<Vec<_>>());
    })
}

fn png([width, height]: [usize; 2], pixels: &[u8], describe: impl FnOnce(&mut Encoder<&mut Vec<u8>>)) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_compression(Compression::Fast);
    describe(&mut encoder);
    encoder.write_header().and_then(|mut writer| writer.write_image_data(pixels)).expect("the pixels fill the size");
    file
}
