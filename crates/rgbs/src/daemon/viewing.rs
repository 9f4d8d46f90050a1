//! The daemon's live page.

use std::sync::Arc;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use rgbs_view::{Interview, View};

use super::protocol::StatusReport;
use super::service::{Service, lock};
use crate::config::Rig;
use crate::view::{Feed, Report, setup};

const POLL: Duration = Duration::from_millis(10);

/// Call it before any command can come. A page that cannot be served is a warning: the robot needs none.
pub(super) fn start(service: &Arc<Service>) {
    let rig = lock(&service.rig).clone();
    let Some(listen) = rig.view.listen(rig.emulated) else { return };
    // Any user can reach a port on loopback, where only the socket's group can get the key.
    match View::start(listen, Some(service.memory.view_key())) {
        Ok(view) => {
            let view = service.view.get_or_init(|| Arc::new(view)).clone();
            super::spawn_with(service, move |service| service.feed(&view, rig));
        }
        Err(error) => lock(&service.books).notices.push(format!(
            "there is no live page ({error}); free the port, or give another `address` in the rig file's `[view]`"
        )),
    }
}

impl Service {
    /// Takes the page over to ask for clicks, until the interview is dropped.
    pub fn interview(&self) -> Result<Interview> {
        let fix = "see the warnings of `rgbs status` and the rig file's `[view]`, then restart the daemon";
        self.view
            .get()
            .ok_or_else(|| miette!("clicks need the live page, which is off; {fix}"))?
            .interview()
            .into_diagnostic()
    }

    /// It has a rig of its own, since holding the service's would keep commands out.
    fn feed(&self, view: &Arc<View>, mut rig: Rig) {
        let mut feed = Feed::new(view.clone(), &rig);
        loop {
            if !feed.is_listening() {
                view.wait_for_viewer();
            }
            if feed.step(|| self.operator().listen()) {
                let StatusReport { state, task, cause, mut warnings, devices, stages, blind, .. } = self.report();
                // As a run does when it starts, so that the overlay is what the policy would get.
                warnings.extend(self.senses.refine(&mut rig).err().map(|error| error.to_string()));
                let setup = setup(&rig, self.shown_manifest().as_ref());
                let marks = Vec::from_iter(if blind {
                    Some("blinded trials".into())
                } else {
                    lock(&self.books).remark.clone()
                });
                let report = Report { state, task, marks, cause, warnings, devices, stages };
                feed.show(&self.status(), report, setup);
            }
            std::thread::sleep(POLL);
        }
    }
}
