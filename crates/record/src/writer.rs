//! Writes one episode straight to a file.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use crate::{Draft, Encoder, Entry, Header, Outcome, RecordError, check_manifest};

/// Blocks on the disk. Dropping it leaves the episode marked as unfinished.
pub struct EpisodeWriter {
    path: PathBuf,
    encoder: Encoder<BufWriter<Draft>>,
}

impl EpisodeWriter {
    /// Starts the next episode in `dir`, which is made if needed.
    pub fn create(dir: &Path, header: &Header) -> Result<Self, RecordError> {
        check_manifest(&header.manifest).map_err(RecordError::write(dir))?;
        let draft = Draft::create(dir)?;
        let path = draft.path().to_owned();
        let encoder = Encoder::start(BufWriter::new(draft), header).map_err(|error| error.in_file(&path))?;
        Ok(Self { path, encoder })
    }

    pub fn write(&mut self, entry: &Entry) -> Result<(), RecordError> {
        self.encoder.write(entry).map_err(|error| error.in_file(&self.path))
    }

    /// Returns the episode's path once it is safely on disk. After any failed write it stays unfinished.
    pub fn finish(self, outcome: Outcome) -> Result<PathBuf, RecordError> {
        let buffered = self.encoder.finish(outcome, &[]).map_err(|error| error.in_file(&self.path))?;
        buffered.into_inner().map_err(|error| RecordError::write(&self.path)(error.into_error().into()))?.keep()
    }
}
