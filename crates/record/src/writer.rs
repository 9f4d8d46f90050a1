//! Writes one episode.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcap::records::{MessageHeader, Metadata};
use rgbs_core::{Chunk, ImageSettings, Manifest, Observation, Tick, Time};

use crate::messages::{self, CompressedImage, Message};
use crate::{Cause, FORMAT, Header, Outcome, RecordError, check_manifest, folder};

/// How much a killed recorder loses.
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// Blocks on the disk, so it belongs on a thread of its own. Dropping it leaves the episode marked as unfinished.
pub struct EpisodeWriter {
    path: PathBuf,
    manifest: Manifest,
    log: Log,
    failed: bool,
}

impl EpisodeWriter {
    /// Starts the next episode in `dir`, which is made if needed.
    pub fn create(dir: &Path, header: &Header) -> Result<Self, RecordError> {
        check_manifest(&header.manifest).map_err(RecordError::write(dir))?;
        let (path, file) = folder::claim(dir)?;
        let log = Log::start(file, header).map_err(RecordError::write(&path))?;
        Ok(Self { path, manifest: header.manifest.clone(), log, failed: false })
    }

    pub fn observation(&mut self, observation: &Observation) -> Result<(), RecordError> {
        let written = self.write_observation(observation);
        self.note(written)
    }

    pub fn tick(&mut self, &Tick { time, requested, sent, measured, .. }: &Tick) -> Result<(), RecordError> {
        let message = messages::Tick { time, requested, sent, measured };
        let written = self.log.write(messages::TICK_TOPIC, time, &message);
        self.note(written)
    }

    /// A plan, with the time at which it reached the scheduler and the seed of its noise.
    pub fn chunk(&mut self, arrived: Time, seed: u64, chunk: &Chunk) -> Result<(), RecordError> {
        let message = messages::Chunk {
            arrived,
            seed,
            run: chunk.run,
            observed: chunk.observed,
            period_ns: chunk.period.as_nanos() as u64,
            rows: chunk.rows().to_vec(),
        };
        let written = self.log.write(messages::CHUNK_TOPIC, arrived, &message);
        self.note(written)
    }

    /// Returns the episode's path once it is safely on disk. After any failed write it stays unfinished.
    pub fn finish(self, outcome: Outcome) -> Result<PathBuf, RecordError> {
        let written = if self.failed { Err("an earlier write failed".into()) } else { self.log.finish(outcome) };
        written.map_err(RecordError::write(&self.path))?;
        let finished = self.path.with_extension("");
        folder::publish(&self.path, &finished).map_err(RecordError::io(&finished))?;
        Ok(finished)
    }

    fn note(&mut self, written: Result<(), Cause>) -> Result<(), RecordError> {
        self.failed |= written.is_err();
        written.map_err(RecordError::write(&self.path))
    }

    fn write_observation(&mut self, observation: &Observation) -> Result<(), Cause> {
        let &Observation { index, time, repeated, joints, forces, ref views } = observation;
        let cameras = &self.manifest.cameras;
        let ImageSettings { width, height, .. } = self.manifest.image;
        let sizes: Vec<_> = views.iter().map(|view| (view.image.width, view.image.height)).collect();
        let expected = vec![(width, height); cameras.len()];
        if sizes != expected {
            return Err(format!("observation {index} has images of {sizes:?}, expected {expected:?}").into());
        }
        // The images go first, so that a file cut short never holds an observation without them.
        for (camera, view) in cameras.iter().zip(views) {
            let image = CompressedImage::new(camera, view.time, &view.image)?;
            self.log.write(&messages::image_topic(camera), time, &image)?;
        }
        let views = views.iter().map(|view| messages::View {
            time: view.time,
            joints: view.joints,
            forces: view.forces,
            blobs: view.blobs.map(|blob| [blob.u, blob.v, blob.amplitude, blob.sigma]),
        });
        let message = messages::Observation { index, time, repeated, joints, forces, views: views.collect() };
        self.log.write(messages::OBSERVATION_TOPIC, time, &message)
    }
}

/// The MCAP container.
struct Log {
    mcap: mcap::Writer<BufWriter<File>>,
    /// The next header of each topic written so far.
    topics: BTreeMap<String, MessageHeader>,
    /// The time of the first message not yet flushed.
    pending_since: Option<Time>,
}

impl Log {
    fn start(file: File, header: &Header) -> Result<Self, Cause> {
        let mcap = mcap::WriteOptions::new()
            .library(concat!("rgbs ", env!("CARGO_PKG_VERSION")))
            .compression(None)
            // Only ever append, so that any prefix of the file can be read.
            .disable_seeking(true)
            .create(BufWriter::new(file))?;
        let mut log = Self { mcap, topics: BTreeMap::new(), pending_since: None };
        log.metadata(
            messages::HEADER_METADATA,
            &[
                ("format", &FORMAT),
                ("manifest", &header.manifest.to_json()),
                ("task", &header.task),
                ("seed", &header.seed),
                ("source", &header.source),
            ],
        )?;
        for (name, text) in &header.files {
            log.mcap.attach(&mcap::Attachment {
                log_time: 0,
                create_time: 0,
                name: name.clone(),
                media_type: "text/plain".into(),
                data: text.as_bytes().into(),
            })?;
        }
        log.mcap.flush()?;
        Ok(log)
    }

    fn metadata(&mut self, name: &str, entries: &[(&str, &dyn ToString)]) -> Result<(), Cause> {
        let metadata = entries.iter().map(|&(key, value)| (key.to_owned(), value.to_string())).collect();
        Ok(self.mcap.write_metadata(&Metadata { name: name.into(), metadata })?)
    }

    fn write<M: Message>(&mut self, topic: &str, time: Time, message: &M) -> Result<(), Cause> {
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

    fn finish(mut self, outcome: Outcome) -> Result<(), Cause> {
        self.metadata(messages::OUTCOME_METADATA, &[("success", &outcome.success), ("dropped", &outcome.dropped)])?;
        self.mcap.finish()?;
        Ok(self.mcap.into_inner().into_inner().map_err(|error| error.into_error())?.sync_all()?)
    }
}
