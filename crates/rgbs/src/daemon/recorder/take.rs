//! A take's bytes, on their way to the client that will write them.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use miette::{IntoDiagnostic, Result, bail};
use rgbs_record::{Encoder, Entry, Header, Outcome};

use super::health::{Gauges, Health, TakeReport};
use crate::daemon::life::Life;
use crate::daemon::service::lock;

/// About a minute of two cameras at the paper's size.
const MAX_WAITING_BYTES: usize = 256 << 20;

#[derive(Clone, Default)]
struct Spool(Arc<Mutex<Vec<u8>>>);

impl Spool {
    fn empty(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut waiting = lock(&self.0);
        if waiting.len() + bytes.len() > MAX_WAITING_BYTES {
            return Err(io::Error::other("the recording's disk fell 256 MiB behind; record to a faster one"));
        }
        waiting.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct Take {
    pub process: i32,
    pub health: Health,
    /// The service's count of them when this began.
    pub stops: u64,
    pub fault: Option<String>,
    life: Life,
    spool: Spool,
    /// Or why the take is lost.
    encoder: Result<Encoder<Spool>, String>,
}

impl Take {
    pub fn begin(process: i32, header: &Header, health: Health, stops: u64) -> Result<Self> {
        let spool = Spool::default();
        let encoder = Ok(Encoder::start(spool.clone(), header).into_diagnostic()?);
        Ok(Self { process, health, stops, fault: None, life: Life::of(process)?, spool, encoder })
    }

    pub fn write(&mut self, entry: &Entry) {
        self.health.count(entry);
        if let Ok(Err(error)) = self.encoder.as_mut().map(|encoder| encoder.write(entry)) {
            self.spoil(&error.to_string());
        }
    }

    pub fn spoil(&mut self, why: &str) {
        self.encoder = Err(why.into());
        self.spool.empty();
    }

    /// Its client has gone.
    pub fn is_abandoned(&self) -> bool {
        self.life.has_ended()
    }

    /// Those since the last call.
    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        match &self.encoder {
            Ok(_) => Ok(self.spool.empty()),
            Err(why) => bail!("{why}"),
        }
    }

    pub fn finish(self, success: bool, now: &Gauges) -> Result<(TakeReport, Vec<u8>)> {
        let (report, encoder) = (self.health.report(now), self.encoder.map_err(|why| miette::miette!("{why}"))?);
        let outcome = Outcome { success, dropped: report.dropped_messages };
        let spool = encoder.finish(outcome, &[("report", &serde_json::json!(report).to_string())]).into_diagnostic()?;
        Ok((report, spool.empty()))
    }
}
