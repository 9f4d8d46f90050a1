//! Turns an episode into the bytes of an MCAP file. It only ever appends, so any prefix of them can be read.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use mcap::records::{MessageHeader, Metadata};
use mcap::write::NoSeek;
use rgbs_core::{ImageSettings, Manifest, Observation, Pilot, Tick, Time};

use crate::messages::{self, CompressedImage, JointState, Message};
use crate::{Cause, Entry, FORMAT, Header, Outcome, RecordError, RecordedChunk, check_manifest};

/// How much a killed recorder loses.
const FLUSH_EVERY: Duration = Duration::from_secs(1);

pub struct Encoder<W: Write> {
    mcap: mcap::Writer<NoSeek<W>>,
    manifest: Manifest,
    /// The next header of each topic written so far.
    topics: BTreeMap<String, MessageHeader>,
    /// The time of the first message not yet flushed.
    pending_since: Option<Time>,
    pilot: Option<Pilot>,
    /// The first failure. Nothing is written after it.
    failure: Option<String>,
}

impl<W: Write> Encoder<W> {
    pub fn start(sink: W, header: &Header) -> Result<Self, RecordError> {
        let mcap = open(sink, header).map_err(RecordError::encode)?;
        let manifest = header.manifest.clone();
        Ok(Self { mcap, manifest, topics: BTreeMap::new(), pending_since: None, pilot: None, failure: None })
    }

    pub fn write(&mut self, entry: &Entry) -> Result<(), RecordError> {
        self.check()?;
        let written = match entry {
            Entry::Tick(tick) => self.tick(tick),
            Entry::Observation(observation) => self.observation(observation),
            Entry::Chunk(chunk) => self.chunk(chunk),
            Entry::Touch(touch) => self.message(messages::TOUCH_TOPIC, touch.time, &**touch),
            Entry::WallClock(clock) => self.message(messages::WALL_CLOCK_TOPIC, clock.time, clock),
        };
        self.failure = written.err().as_ref().map(crate::explain);
        self.check()
    }

    /// Gives the first failure, if there has been one.
    pub fn check(&self) -> Result<(), RecordError> {
        self.failure.clone().map_or(Ok(()), |failure| Err(RecordError::Encode(failure)))
    }

    /// `notes` are stored beside the outcome.
    pub fn finish(mut self, outcome: Outcome, notes: &[(&str, &str)]) -> Result<W, RecordError> {
        self.check()?;
        let (success, dropped) = (outcome.success.to_string(), outcome.dropped.to_string());
        let entries = notes.iter().copied().chain([("success", &*success), ("dropped", &*dropped)]);
        let written = self.mcap.write_metadata(&metadata(messages::OUTCOME_METADATA, entries));
        written.and_then(|()| self.mcap.finish()).map_err(|error| RecordError::encode(error.into()))?;
        Ok(self.mcap.into_inner().into_inner())
    }

    fn tick(&mut self, &Tick { time, pilot, requested, sent, measured }: &Tick) -> Result<(), Cause> {
        if self.pilot.replace(pilot) != Some(pilot) {
            self.message(messages::PILOT_TOPIC, time, &messages::Pilot::new(time, pilot)?)?;
        }
        self.message(messages::TICK_TOPIC, time, &messages::Tick { time, requested, sent, measured })
    }

    fn chunk(&mut self, &RecordedChunk { arrived, seed, ref chunk }: &RecordedChunk) -> Result<(), Cause> {
        let (run, observed, period_ns) = (chunk.run, chunk.observed, chunk.period.as_nanos() as u64);
        let message = messages::Chunk { arrived, seed, run, observed, period_ns, rows: chunk.rows().to_vec() };
        self.message(messages::CHUNK_TOPIC, arrived, &message)
    }

    fn observation(&mut self, observation: &Observation) -> Result<(), Cause> {
        let &Observation { index, time, repeated, joints, forces, ref views } = observation;
        let ImageSettings { width, height, .. } = self.manifest.image;
        let sizes: Vec<_> = views.iter().map(|view| (view.image.width, view.image.height)).collect();
        let expected = vec![(width, height); self.manifest.cameras.len()];
        if sizes != expected {
            return Err(format!("observation {index} has images of {sizes:?}, expected {expected:?}").into());
        }
        // The images go first, so that a file cut short never holds an observation without them.
        for (camera, view) in self.manifest.cameras.clone().iter().zip(views) {
            let image = CompressedImage::new(camera, view.time, &view.image)?;
            self.message(&messages::image_topic(camera), time, &image)?;
        }
        let views = views.iter().map(|view| messages::View::new(view.time, view.joints, view.forces, view.blobs));
        let message = messages::Observation { index, time, repeated, joints, forces, views: views.collect() };
        self.message(messages::OBSERVATION_TOPIC, time, &message)?;
        self.message(messages::JOINT_STATE_TOPIC, time, &JointState::new(time, &joints)?)
    }

    fn message<M: Message>(&mut self, topic: &str, time: Time, message: &M) -> Result<(), Cause> {
        if !self.topics.contains_key(topic) {
            let schema = self.mcap.add_schema(M::NAME, "ros2msg", M::SCHEMA.as_bytes())?;
            let channel_id = self.mcap.add_channel(schema, topic, "cdr", &BTreeMap::new())?;
            self.topics.insert(topic.into(), MessageHeader { channel_id, sequence: 0, log_time: 0, publish_time: 0 });
        }
        let header = self.topics.get_mut(topic).expect("added above");
        (header.log_time, header.publish_time) = (time.0, time.0);
        self.mcap.write_to_known_channel(header, &message.encode()?)?;
        header.sequence = header.sequence.wrapping_add(1);
        if time - *self.pending_since.get_or_insert(time) >= FLUSH_EVERY {
            self.pending_since = None;
            self.mcap.flush()?;
        }
        Ok(())
    }
}

fn open<W: Write>(sink: W, header: &Header) -> Result<mcap::Writer<NoSeek<W>>, Cause> {
    check_manifest(&header.manifest)?;
    let mut mcap = mcap::WriteOptions::new()
        .library(concat!("rgbs ", env!("CARGO_PKG_VERSION")))
        .compression(None)
        .disable_seeking(true)
        .create(NoSeek::new(sink))?;
    let (format, manifest, seed) = (FORMAT.to_string(), header.manifest.to_json(), header.seed.to_string());
    let (task, source) = (&*header.task, &*header.source);
    let fixed = [("format", &*format), ("manifest", &manifest), ("task", task), ("seed", &seed), ("source", source)];
    let notes = header.notes.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    mcap.write_metadata(&metadata(messages::HEADER_METADATA, notes.chain(fixed)))?;
    for (name, text) in &header.files {
        mcap.attach(&mcap::Attachment {
            log_time: 0,
            create_time: 0,
            name: name.clone(),
            media_type: "text/plain".into(),
            data: text.as_bytes().into(),
        })?;
    }
    mcap.flush()?;
    Ok(mcap)
}

fn metadata<'a>(name: &str, entries: impl Iterator<Item = (&'a str, &'a str)>) -> Metadata {
    Metadata { name: name.into(), metadata: entries.map(|(key, value)| (key.into(), value.into())).collect() }
}
