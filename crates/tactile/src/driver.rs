//! A board's driver: frames in, tared and scaled readings out. A silent board gives no sample, never a zero.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rgbs_core::device::{Phase, Port, Request};
use rgbs_core::{Forces, NODES, Stamped, Time};
use rgbs_serial::{Settings, Tally};

use crate::config::Tap;
use crate::spikes::{Counts, Spikes};
use crate::{Config, ConfigError, Decoder, Framing};

const SILENCE_LIMIT: Duration = Duration::from_millis(100);
/// Opening its port resets an Arduino, which then says nothing for up to two seconds.
const START_LIMIT: Duration = Duration::from_secs(3);
/// What comes this soon after a silence may have been held up in a buffer.
const BACKLOG_SPAN: Duration = Duration::from_millis(10);
const STUCK_AFTER: Duration = Duration::from_secs(1);
const REPORT_PERIOD: Duration = Duration::from_millis(100);
const SHOWN_BYTES: usize = 60;

/// The count that reads as zero on each of a board's nodes. It can be read while the driver runs, so that a daemon
/// can save it and need not tare after a crash, with something in the hand.
#[derive(Clone, Debug, Default)]
pub struct Baseline(Arc<Mutex<Option<Vec<f64>>>>);

impl Baseline {
    /// There is none until the first tare is done.
    pub fn get(&self) -> Option<Vec<f64>> {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Option<Vec<f64>>> {
        self.0.lock().expect("no holder of this lock panics")
    }
}

pub struct Driver {
    config: Config,
    framing: Framing,
    taps: Vec<Tap>,
    port: Port<Forces, ()>,
    new_decoder: Decoder,
    baseline: Baseline,
    tally: Tally,
    published: Option<Time>,
    line: Connection,
}

/// What is forgotten with the port.
struct Connection {
    opened: Time,
    warning: Option<String>,
    decoder: Decoder,
    spikes: Spikes,
    last_bytes: Vec<u8>,
    heard: Option<Time>,
    trusted_from: Time,
    framed: Option<Time>,
    /// The frames so far of a tare that is under way.
    tare: Option<Vec<Vec<f64>>>,
    at_rail_since: [Option<Time>; NODES],
    report_due: Time,
}

impl Connection {
    fn new(now: Time, warning: Option<String>, decoder: &Decoder, config: &Config) -> Self {
        Self {
            opened: now,
            warning,
            decoder: decoder.clone(),
            spikes: Spikes::new(config.max_step()),
            last_bytes: Vec::new(),
            heard: None,
            trusted_from: now,
            framed: None,
            tare: None,
            at_rail_since: [None; NODES],
            report_due: now,
        }
    }

    /// An adapter with a long latency timer makes pauses of its own, anywhere, and those would rotate the rows.
    fn has_true_pauses(&self) -> bool {
        self.warning.is_none()
    }
}

impl Driver {
    pub fn new(config: &Config, port: Port<Forces, ()>) -> Result<Self, ConfigError> {
        let (taps, framing) = (config.taps()?, config.framing()?);
        let new_decoder = framing.decoder()?;
        let line = Connection::new(Time(0), None, &new_decoder, config);
        port.monitor.update(|report| report.identity = framing.to_string());
        let (config, baseline, tally) = (config.clone(), Baseline::default(), Tally::default());
        Ok(Self { config, framing, taps, port, new_decoder, baseline, tally, published: None, line })
    }

    pub fn baseline(&self) -> Baseline {
        self.baseline.clone()
    }

    /// Uses a saved baseline in place of the first tare.
    pub fn restore(&mut self, baseline: Vec<f64>) -> Result<(), ConfigError> {
        let fits = baseline.len() == self.taps.len() && baseline.iter().all(|count| count.is_finite());
        ConfigError::unless(fits, "baseline", &baseline, || format!("{} finite counts; tare again", self.taps.len()))?;
        *self.baseline.lock() = Some(baseline);
        Ok(())
    }

    /// The frames that `input` completes, with `None` for each that is bad.
    fn decode(&mut self, now: Time, input: &[u8]) -> Vec<Option<Counts>> {
        let (line, mut frames) = (&mut self.line, Vec::new());
        if !input.is_empty() {
            if line.heard.replace(now).is_some_and(|heard| now - heard > SILENCE_LIMIT) {
                line.trusted_from = now + BACKLOG_SPAN;
            }
            line.last_bytes.extend(input);
            line.last_bytes.drain(..line.last_bytes.len().saturating_sub(SHOWN_BYTES));
        } else if !line.has_true_pauses() {
            return frames;
        }
        let [low, high] = self.config.range();
        line.decoder.push(now, input, |frame| {
            match frame.filter(|frame| frame.value.iter().all(|count| (low..=high).contains(count))) {
                Some(Stamped { time, value }) => {
                    let value = self.taps.iter().map(|tap| value[tap.channel]).collect();
                    line.spikes.push(Stamped { time, value }, &mut frames);
                }
                None => frames.push(None),
            }
        });
        frames
    }

    fn accept(&mut self, Stamped { time, value: counts }: Counts) -> Option<Stamped<Forces>> {
        let (line, mut baseline) = (&mut self.line, self.baseline.lock());
        line.framed = Some(time);
        if baseline.is_none() || line.tare.is_some() {
            line.tare.get_or_insert_default().push(counts.clone());
        }
        if let Some(frames) = line.tare.take_if(|frames| frames.len() >= self.config.tare_frames) {
            *baseline =
                Some((0..counts.len()).map(|at| median(frames.iter().map(|frame| frame[at]).collect())).collect());
        }
        let ([low, high], mut value) = (self.config.range(), [0.0; NODES]);
        for ((tap, count), zero) in self.taps.iter().zip(counts).zip(baseline.as_ref()?) {
            if (count - zero).abs() > self.config.dead_band {
                value[tap.node] = ((count - zero) * tap.scale) as f32;
            }
            let (since, rail) = (&mut line.at_rail_since[tap.node], if tap.scale > 0.0 { high } else { low });
            *since = since.or(Some(time)).filter(|_| count == rail);
        }
        value.iter().all(|force| force.is_finite()).then_some(Stamped { time, value })
    }

    fn publish(&mut self, sample: Stamped<Forces>) {
        if self.published < Some(sample.time) {
            self.published = Some(sample.time);
            self.port.publish(sample);
            if self.port.monitor.phase() != Phase::Observing {
                self.set(Phase::Observing, None);
            }
        }
    }

    fn set(&self, phase: Phase, fault: Option<String>) {
        self.port.monitor.update(|report| report.fault = fault);
        self.port.monitor.set_phase(phase);
    }

    fn report(&self, now: Time) {
        let line = &self.line;
        let is_late = line.framed.map_or(now - line.opened > START_LIMIT, |framed| now - framed > SILENCE_LIMIT);
        if is_late {
            let why = if line.heard.is_some_and(|heard| now - heard <= SILENCE_LIMIT) {
                let (shown, framing) = (line.last_bytes.escape_ascii(), &self.framing);
                format!("the board sends \"{shown}\", expected {framing}; check its framing, `baud` and `range`")
            } else {
                "the board is silent; check its cable and its firmware, and `dtr` and `rts`".into()
            };
            self.set(Phase::Offline, Some(why));
        }
        let is_stuck = |&node: &usize| line.at_rail_since[node].is_some_and(|since| now - since >= STUCK_AFTER);
        let stuck = (0..NODES).filter(is_stuck).map(|node| {
            format!("node {node} stays at the end of the board's `range`; if nothing presses on it, check its wiring")
        });
        let warnings = line.warning.iter().cloned().chain(stuck).collect();
        self.port.monitor.update(|report| self.tally.fill(report, warnings));
    }
}

fn median(mut counts: Vec<f64>) -> f64 {
    counts.sort_by(f64::total_cmp);
    counts[(counts.len() - 1) / 2].midpoint(counts[counts.len() / 2])
}

impl rgbs_serial::Driver for Driver {
    fn settings(&self) -> Settings {
        let Config { baud, dtr, rts, .. } = self.config;
        Settings { path: self.config.port.clone(), baud, dtr, rts }
    }

    fn connect(&mut self, now: Time, warning: Option<String>) {
        self.disconnect("waiting for the board's first frames".into());
        self.line = Connection::new(now, warning, &self.new_decoder, &self.config);
    }

    fn disconnect(&mut self, why: String) {
        while self.port.request().is_some() {}
        self.set(Phase::Offline, Some(why));
    }

    fn step(&mut self, now: Time, input: &[u8], _output: &mut Vec<u8>) {
        while let Some(request) = self.port.request() {
            // A tare that waited for a silent board might come with something in the hand.
            if request == Request::Tare && self.port.monitor.phase() == Phase::Observing {
                self.line.tare = Some(Vec::new());
            }
        }
        // Of frames that came together, only the last is known to be fresh.
        let mut newest: Option<Stamped<Forces>> = None;
        for frame in self.decode(now, input) {
            // A boot banner and a first, partial line are no sign of a poor line.
            if frame.is_some() || self.line.framed.is_some() {
                self.tally.count(frame.is_some());
            }
            let trusted_from = self.line.trusted_from;
            if let Some(sample) = frame.filter(|frame| frame.time >= trusted_from).and_then(|frame| self.accept(frame))
                && let Some(older) = newest.replace(sample).filter(|older| older.time < sample.time)
            {
                self.publish(older);
            }
        }
        if let Some(sample) = newest {
            self.publish(sample);
        }
        if now >= self.line.report_due {
            self.line.report_due = now + REPORT_PERIOD;
            self.report(now);
        }
        if self.port.monitor.phase() == Phase::Offline && self.baseline.lock().is_some() {
            self.line.tare = None;
        }
    }

    fn due(&self) -> Time {
        self.line
            .decoder
            .due()
            .filter(|_| self.line.has_true_pauses())
            .map_or(self.line.report_due, |due| due.min(self.line.report_due))
    }

    fn is_abandoned(&self) -> bool {
        self.port.is_abandoned()
    }
}
