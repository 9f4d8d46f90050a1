//! The bytes of a recording: CDR messages, each matching its definition in `schemas/` field for field.
//!
//! Stored files depend on these layouts, so they are apart from the core types and never change.
//! New data goes on a new topic.

use std::io::Cursor;

use rgbs_core::{Blob, Forces, Image, ImageSettings, JOINT_NAMES, Joints, NODES, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_big_array::BigArray;

use crate::Cause;

pub const HEADER_METADATA: &str = "rgbs.episode";
pub const OUTCOME_METADATA: &str = "rgbs.outcome";
pub const OBSERVATION_TOPIC: &str = "/observation";
pub const TICK_TOPIC: &str = "/tick";
pub const CHUNK_TOPIC: &str = "/chunk";
pub const PILOT_TOPIC: &str = "/pilot";
pub const TOUCH_TOPIC: &str = "/touch";
pub const WALL_CLOCK_TOPIC: &str = "/wall_clock";
pub const JOINT_STATE_TOPIC: &str = "/joint_states";

pub fn image_topic(camera: &str) -> String {
    format!("/camera/{camera}/compressed")
}

pub trait Message: Serialize {
    const NAME: &str;
    const SCHEMA: &str;

    fn encode(&self) -> Result<Vec<u8>, Cause> {
        Ok(cdr::serialize::<_, _, cdr::CdrLe>(self, cdr::Infinite)?)
    }
}

/// Not for strings or runs of bytes, for which `cdr` fills as much memory as they claim. `Vec<u8>` reads either safely.
pub fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, Cause> {
    decode_start(&mut bytes)
}

fn decode_start<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Cause> {
    let limit = cdr::Bounded(bytes.len() as u64);
    Ok(cdr::deserialize_from(bytes, limit)?)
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

impl View {
    pub fn new(time: Time, joints: Joints, forces: Forces, blobs: [Blob; NODES]) -> Self {
        Self { time, joints, forces, blobs: blobs.map(|blob| [blob.u, blob.v, blob.amplitude, blob.sigma]) }
    }

    pub fn blobs(&self) -> [Blob; NODES] {
        self.blobs.map(|[u, v, amplitude, sigma]| Blob { u, v, amplitude, sigma })
    }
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

/// Holds for the ticks that follow it in the file.
#[derive(Serialize)]
pub struct Pilot {
    time: Time,
    pilot: String,
}

impl Message for Pilot {
    const NAME: &str = "rgbs_msgs/msg/Pilot";
    const SCHEMA: &str = include_str!("schemas/Pilot.msg");
}

impl Pilot {
    pub fn new(time: Time, pilot: rgbs_core::Pilot) -> Result<Self, Cause> {
        Ok(Self { time, pilot: serde_json::from_value(serde_json::to_value(pilot)?)? })
    }

    /// One that a later release has added counts as nobody, so its ticks give no actions.
    pub fn decode(bytes: &[u8]) -> Result<rgbs_core::Pilot, Cause> {
        let (_, name): (Time, Vec<u8>) = decode(bytes)?;
        Ok(serde_json::from_value(str::from_utf8(&name)?.trim_end_matches('\0').into()).unwrap_or_default())
    }
}

/// One sample of one tactile board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Touch {
    pub time: Time,
    /// Its place in the rig file.
    pub board: u32,
    /// Zero on the nodes of other boards.
    #[serde(with = "BigArray")]
    pub forces: Forces,
}

impl Message for Touch {
    const NAME: &str = "rgbs_msgs/msg/Touch";
    const SCHEMA: &str = include_str!("schemas/Touch.msg");
}

/// One moment on the rig's clock and on the calendar.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WallClock {
    pub time: Time,
    pub unix_ns: u64,
}

impl Message for WallClock {
    const NAME: &str = "rgbs_msgs/msg/WallClock";
    const SCHEMA: &str = include_str!("schemas/WallClock.msg");
}

/// ROS's `std_msgs/Header`.
#[derive(Serialize)]
struct Stamp {
    sec: i32,
    nanosec: u32,
    frame_id: String,
}

impl Stamp {
    fn new(time: Time, frame: &str) -> Result<Self, Cause> {
        let time = time - Time(0);
        Ok(Self { sec: time.as_secs().try_into()?, nanosec: time.subsec_nanos(), frame_id: frame.into() })
    }
}

/// Only for viewers, which know this schema and none of ours.
#[derive(Serialize)]
pub struct JointState {
    header: Stamp,
    name: Vec<String>,
    position: Vec<f64>,
    velocity: Vec<f64>,
    effort: Vec<f64>,
}

impl Message for JointState {
    const NAME: &str = "sensor_msgs/msg/JointState";
    const SCHEMA: &str = include_str!("schemas/JointState.msg");
}

impl JointState {
    pub fn new(time: Time, joints: &Joints) -> Result<Self, Cause> {
        let (header, name) = (Stamp::new(time, "")?, JOINT_NAMES.map(String::from).into());
        Ok(Self { header, name, position: joints.into(), velocity: Vec::new(), effort: Vec::new() })
    }
}

#[derive(Serialize)]
pub struct CompressedImage {
    header: Stamp,
    format: String,
    #[serde(with = "serde_bytes")]
    data: Vec<u8>,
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
        Ok(Self { header: Stamp::new(exposed, camera)?, format: "png".into(), data })
    }

    /// The `data` of an encoded one.
    pub fn png(mut bytes: &[u8]) -> Result<&[u8], Cause> {
        let (_sec, _nanosec, _frame, _format, length): (i32, u32, Vec<u8>, Vec<u8>, u32) = decode_start(&mut bytes)?;
        let cut = || format!("an image claims {length} bytes, and has {}", bytes.len());
        Ok(bytes.get(..length as usize).ok_or_else(cut)?)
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
