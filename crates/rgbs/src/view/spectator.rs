//! Shows one episode of the demo on a page that outlives it.

use std::sync::Arc;

use miette::{Result, miette};
use rgbs_core::Manifest;
use rgbs_core::device::Monitor;
use rgbs_pipeline::{Operator, Timings};
use rgbs_safety::Source;
use rgbs_view::{Setup, View};

use super::{Address, Feed, Report, setup};
use crate::bench::Bench;
use crate::config::Rig;
use crate::vitals::Vitals;

/// Says where on standard error.
pub fn serve(address: Address) -> Result<Arc<View>> {
    let view =
        View::start(address.into(), None).map_err(|error| miette!("{error}; give --view another port, or port 0"))?;
    eprintln!("the live page is at {}", view.url());
    Ok(Arc::new(view))
}

pub struct Spectator {
    feed: Feed,
    vitals: Vitals,
    setup: Setup,
    task: String,
    marks: Vec<String>,
}

impl Spectator {
    pub fn new(
        view: &Arc<View>,
        rig: &Rig,
        monitors: &[(Source, Monitor)],
        manifest: &Manifest,
        task: &str,
        marks: Vec<String>,
    ) -> Self {
        let (feed, vitals) = (Feed::new(view.clone(), rig), Vitals::new(rig, monitors));
        Self { feed, vitals, setup: setup(rig, Some(manifest)), task: task.into(), marks }
    }

    pub fn step(&mut self, operator: &mut Operator, timings: &Timings) {
        let status = operator.status();
        self.vitals.count_rates(status.time);
        if self.feed.step(|| operator.listen()) {
            let report = Report {
                state: status.state,
                task: Some(self.task.clone()),
                marks: self.marks.clone(),
                cause: self.vitals.cause(&status, None),
                warnings: Vec::new(),
                devices: self.vitals.devices(status.time),
                stages: timings.summary(),
            };
            self.feed.show(&status, report, self.setup.clone());
        }
    }
}

/// As the drivers' threads name theirs.
pub fn monitors(bench: &Bench) -> Vec<(Source, Monitor)> {
    let sources = [Source::Arm, Source::Hand].into_iter().chain((0..).map(Source::Board));
    let cameras = (0..).map(Source::Camera).zip(bench.cameras.iter().map(|camera| camera.monitor.clone()));
    sources.zip(bench.monitors.iter().cloned()).chain(cameras).collect()
}
