//! The bytes of a recording: CDR messages, each matching its definition in `schemas/` field for field.
//!
//! Stored files depend on these layouts, so they are apart from the core types and never change.
//! New data goes on a new topic.

use std::io::Cursor;

use rgbs_core::{Forces, Image, ImageSettings, Joints, NODES, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_big_array::BigArray;

use crate::Cause;

pub const HEADER_METADATA: &str = "rgbs.episode";
pub const OUTCOME_METADATA: &str = "rgbs.outcome";
pub const OBSERVATION_TOPIC: &str = "/observation";
pub const TICK_TOPIC: &str = "/tick";
pub const CHUNK_TOPIC: &str = "/chunk";

pub fn image_topic(camera: &str) -> String {
    format!("/camera/{camera}/compressed")
}

pub trait Message: Serialize + DeserializeOwned {
    const NAME: &str;
    const SCHEMA: &str;

    fn encode(&self) -> Result<Vec<u8>, Cause> {
        Ok(cdr::serialize::<_, _, cdr::CdrLe>(self, cdr::Infinite)?)
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        Ok(cdr::deserialize_from(bytes, cdr::Bounded(bytes.len() as u64))?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Observation {
    pub index: u64,
    pub time: Time,
    pub repeated: bool,
    pub joints: Joints,
    #[serde(with = "BigArray")]
    pub forces: Forces,
    pub views: Vec<View>,
}

#[derive(Serialize, Deserialize)]
pub struct View {
    pub time: Time,
    pub joints: Joints,
    #[serde(with = "BigArray")]
    pub forces: Forces,
    /// u, v, amplitude and sigma.
    #[serde(with = "BigArray")]
    pub blobs: [[f32; 4]; NODES],
}

impl Message for Observation {
    const NAME: &str = "rgbs_msgs/msg/Observation";
    const SCHEMA: &str = include_str!("schemas/Observation.msg");
}

#[derive(Serialize, Deserialize)]
pub struct Tick {
    pub time: Time,
    pub requested: Joints,
    pub sent: Joints,
    pub measured: Joints,
}

impl Message for Tick {
    const NAME: &str = "rgbs_msgs/msg/Tick";
    const SCHEMA: &str = include_str!("schemas/Tick.msg");
}

#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub arrived: Time,
    pub seed: u64,
    pub run: u64,
    pub observed: Time,
    pub period_ns: u64,
    pub rows: Vec<Joints>,
}

impl Message for Chunk {
    const NAME: &str = "rgbs_msgs/msg/Chunk";
    const SCHEMA: &str = include_str!("schemas/Chunk.msg");
}

#[derive(Serialize, Deserialize)]
pub struct CompressedImage {
    sec: i32,
    nanosec: u32,
    frame_id: String,
    format: String,
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

impl Message for CompressedImage {
    const NAME: &str = "sensor_msgs/msg/CompressedImage";
    const SCHEMA: &str = include_str!("schemas/CompressedImage.msg");
}

impl CompressedImage {
    pub fn new(camera: &str, exposed: Time, image: &Image) -> Result<Self, Cause> {
        let mut data = Vec::new();
        let mut encoder = png::Encoder::new(&mut data, image.width.try_into()?, image.height.try_into()?);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&image.rgb)?;
        writer.finish()?;
        let stamp = exposed - Time(0);
        let (sec, nanosec) = (stamp.as_secs().try_into()?, stamp.subsec_nanos());
        Ok(Self { sec, nanosec, frame_id: camera.into(), format: "png".into(), data })
    }
}

pub fn decode_png(bytes: &[u8], &ImageSettings { width, height, .. }: &ImageSettings) -> Result<Image, Cause> {
    let mut reader = png::Decoder::new(Cursor::new(bytes)).read_info()?;
    let found = (reader.info().size(), reader.output_color_type());
    let expected = ((width as u32, height as u32), (png::ColorType::Rgb, png::BitDepth::Eight));
    if found != expected {
        return Err(format!("an image is {found:?}, expected the manifest's {expected:?}").into());
    }
    let mut image = Image::black(width, height);
    reader.next_frame(&mut image.rgb)?;
    Ok(image)
}
