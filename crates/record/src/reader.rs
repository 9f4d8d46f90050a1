//! Reads one episode.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use mcap::records::{Metadata, Record};
use rgbs_core::{Chunk, ImageSettings, Manifest, Observation, Pilot, Tick, Time, View};

use crate::messages::{self, CompressedImage, Touch, WallClock, decode};
use crate::records::Records;
use crate::{Cause, FORMAT, Header, Outcome, RecordError, check_manifest, folder};

/// On disk and decoded alike. Thirty minutes of two cameras at 224x224 and 20 Hz decode to 11 GiB.
pub(crate) const MAX_GIB: u64 = 16;
/// More than everything but the images takes in a second.
const OTHER_BYTES_PER_S: f64 = 1e6;

/// The longest recording of such observations that can be read again, with a tenth to spare.
pub fn longest_readable(Manifest { image, cameras, rate_hz, .. }: &Manifest) -> Duration {
    let images = (3 * image.width * image.height * cameras.len()) as f64 * f64::from(*rate_hz);
    Duration::from_secs_f64(0.9 * (MAX_GIB << 30) as f64 / (images + OTHER_BYTES_PER_S))
}

/// A recording in memory. Each list is in the order written.
#[derive(Clone, Debug)]
pub struct Episode {
    pub header: Header,
    pub observations: Vec<Observation>,
    pub ticks: Vec<Tick>,
    pub chunks: Vec<RecordedChunk>,
    pub touch: Vec<Touch>,
    pub wall_clock: Vec<WallClock>,
    /// `None` if the episode was never finished.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug)]
pub struct RecordedChunk {
    /// When it reached the scheduler.
    pub arrived: Time,
    /// Of its noise.
    pub seed: u64,
    pub chunk: Chunk,
}

impl Episode {
    /// A finished episode is read whole or refused. An unfinished one is read as far as it is intact.
    pub fn read(path: &Path) -> Result<Self, RecordError> {
        let Stored { header, frames, ticks, chunks, touch, wall_clock, outcome } = Stored::read(path, true)?;
        let observations = frames.into_iter().map(|frame| frame.decode(&header.manifest)).collect::<Result<_, _>>();
        let chunks = chunks.into_iter().map(|stored| RecordedChunk {
            arrived: stored.arrived,
            seed: stored.seed,
            chunk: Chunk::new(stored.run, stored.observed, Duration::from_nanos(stored.period_ns), &stored.rows),
        });
        let observations = observations.map_err(RecordError::damaged(path))?;
        Ok(Self { header, observations, ticks, chunks: chunks.collect(), touch, wall_clock, outcome })
    }
}

/// An episode's observations, for a reader that wants few of them: each is decoded only when it is asked for.
pub struct Observations {
    pub header: Header,
    path: PathBuf,
    frames: Vec<Frame>,
}

impl Observations {
    pub fn read(path: &Path) -> Result<Self, RecordError> {
        let Stored { header, frames, .. } = Stored::read(path, false)?;
        Ok(Self { header, path: path.into(), frames })
    }

    pub fn count(&self) -> usize {
        self.frames.len()
    }

    /// The one at `place`, after as many before it as make `length`. A history does not reach back past the start of its
    /// run.
    pub fn history(&self, place: usize, length: usize) -> Result<Vec<Observation>, RecordError> {
        let past = (length - 1).min(place).min(self.frames[place].observation.index as usize);
        let decoded = self.frames[place - past..=place].iter().map(|frame| frame.decode(&self.header.manifest));
        decoded.collect::<Result<_, _>>().map_err(RecordError::damaged(&self.path))
    }
}

impl Header {
    /// Reads no further than the first message.
    pub fn read(path: &Path) -> Result<Self, RecordError> {
        let (mut header, mut records) = open(path)?;
        while let Some(Record::Attachment { header: file, data, .. }) =
            records.next().map_err(RecordError::damaged(path))?
        {
            header.files.push((file.name, String::from_utf8_lossy(&data).into()));
        }
        Ok(header)
    }
}

/// The header as yet without its files, and the records after it.
fn open(path: &Path) -> Result<(Header, Records), RecordError> {
    let mut records = Records::open(path).map_err(RecordError::io(path))?;
    let metadata = find_header(&mut records).map_err(RecordError::damaged(path))?;
    let format: String = value(&metadata, "format").map_err(RecordError::damaged(path))?;
    if format != FORMAT.to_string() {
        return Err(RecordError::Format { path: path.into(), found: format });
    }
    Ok((parse_header(metadata).map_err(RecordError::damaged(path))?, records))
}

/// Ours follows MCAP's own header, so a foreign file is refused without being read through.
fn find_header(records: &mut Records) -> Result<Metadata, Cause> {
    match (records.next()?, records.next()?) {
        (_, Some(Record::Metadata(metadata))) if metadata.name == messages::HEADER_METADATA => Ok(metadata),
        _ => Err(format!("it does not start with `{}` metadata", messages::HEADER_METADATA).into()),
    }
}

fn check_size(path: &Path, form: &'static str, bytes: u64) -> Result<(), RecordError> {
    let gib = bytes.div_ceil(1 << 30);
    if gib <= MAX_GIB { Ok(()) } else { Err(RecordError::TooLarge { path: path.into(), form, gib }) }
}

/// An observation with its images as they were stored, one PNG for each camera.
pub(crate) struct Frame {
    pub observation: messages::Observation,
    pub pngs: Vec<Vec<u8>>,
}

impl Frame {
    fn decode(&self, manifest: &Manifest) -> Result<Observation, Cause> {
        let messages::Observation { index, time, repeated, joints, forces, ref views } = self.observation;
        let views = views.iter().zip(&self.pngs).map(|(view, png)| {
            let blobs = view.blobs();
            let image = messages::decode_png(png, &manifest.image)?;
            Ok(View { time: view.time, image, joints: view.joints, forces: view.forces, blobs })
        });
        Ok(Observation { index, time, repeated, joints, forces, views: views.collect::<Result<_, Cause>>()? })
    }
}

/// An episode whose images are not decoded.
pub(crate) struct Stored {
    pub header: Header,
    pub frames: Vec<Frame>,
    pub ticks: Vec<Tick>,
    pub chunks: Vec<messages::Chunk>,
    pub touch: Vec<Touch>,
    pub wall_clock: Vec<WallClock>,
    pub outcome: Option<Outcome>,
}

impl Stored {
    /// Without `everything` it passes over chunks and touch samples, which a dataset has no use for.
    pub fn read(path: &Path, everything: bool) -> Result<Self, RecordError> {
        let (header, mut records) = open(path)?;
        check_size(path, "on disk", records.file_bytes)?;
        let (frames, ticks, chunks, touch, wall_clock) = Default::default();
        let mut stored = Self { header, frames, ticks, chunks, touch, wall_clock, outcome: None };
        let whole = stored.fill(&mut records, everything);
        if folder::is_unfinished(path) {
            stored.outcome = None;
        } else {
            whole.map_err(RecordError::damaged(path))?;
        }
        check_size(path, "decoded", stored.decoded_bytes())?;
        Ok(stored)
    }

    /// Of what may be many times its size on disk.
    fn decoded_bytes(&self) -> u64 {
        let Manifest { ref cameras, image: ImageSettings { width, height, .. }, .. } = self.header.manifest;
        (self.frames.len() * cameras.len() * width * height * 3 + self.chunks.len() * size_of::<Chunk>()) as u64
    }

    fn fill(&mut self, records: &mut Records, everything: bool) -> Result<(), Cause> {
        let image_topics: Vec<_> = self.header.manifest.cameras.iter().map(|c| messages::image_topic(c)).collect();
        let mut images = vec![None; image_topics.len()];
        let mut topics = HashMap::new();
        // A recording that names no pilot has ticks only while a policy or a script had the robot.
        let mut pilot = Pilot::Policy;
        while let Some(record) = records.next()? {
            match record {
                Record::Channel(channel) => drop(topics.insert(channel.id, channel.topic)),
                Record::Attachment { header, data, .. } => {
                    self.header.files.push((header.name, String::from_utf8(data.into_owned())?));
                }
                Record::Metadata(ref end) if end.name == messages::OUTCOME_METADATA => {
                    self.outcome = Some(Outcome { success: value(end, "success")?, dropped: value(end, "dropped")? });
                }
                Record::Message { header, data } => {
                    match topics.get(&header.channel_id).ok_or("a message has no channel")?.as_str() {
                        messages::TICK_TOPIC => {
                            let messages::Tick { time, requested, sent, measured } = decode(&data)?;
                            self.ticks.push(Tick { time, pilot, requested, sent, measured });
                        }
                        messages::PILOT_TOPIC => pilot = messages::Pilot::decode(&data)?,
                        messages::CHUNK_TOPIC if everything => self.chunks.push(decode(&data)?),
                        messages::TOUCH_TOPIC if everything => self.touch.push(decode(&data)?),
                        messages::WALL_CLOCK_TOPIC => self.wall_clock.push(decode(&data)?),
                        messages::OBSERVATION_TOPIC => {
                            let observation: messages::Observation = decode(&data)?;
                            let pngs: Vec<_> = images.iter_mut().filter_map(Option::take).collect();
                            if pngs.len() != images.len() || observation.views.len() != images.len() {
                                return Err(format!("observation {} lacks a camera", observation.index).into());
                            }
                            self.frames.push(Frame { observation, pngs });
                        }
                        other => {
                            if let Some(camera) = image_topics.iter().position(|topic| topic == other) {
                                images[camera] = Some(CompressedImage::png(&data)?.to_vec());
                            }
                        }
                    }
                }
                _ => {}
            }
        }
        self.outcome.map(drop).ok_or("it has no outcome".into())
    }
}

fn parse_header(metadata: Metadata) -> Result<Header, Cause> {
    let manifest = Manifest::from_json(&value::<String>(&metadata, "manifest")?)?;
    check_manifest(&manifest)?;
    let (task, seed, source) = (value(&metadata, "task")?, value(&metadata, "seed")?, value(&metadata, "source")?);
    let mut notes = metadata.metadata;
    notes.retain(|key, _| !["format", "manifest", "task", "seed", "source"].contains(&key.as_str()));
    Ok(Header { manifest, task, seed, source, files: Vec::new(), notes })
}

fn value<T: FromStr<Err: std::fmt::Display>>(metadata: &Metadata, key: &str) -> Result<T, Cause> {
    let text = metadata.metadata.get(key).ok_or_else(|| format!("`{}` has no `{key}`", metadata.name))?;
    Ok(text.parse().map_err(|error| format!("`{key}` is {text:?}: {error}"))?)
}
