//! Listens to a pipeline while somebody is looking, and keeps the newest of everything.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rgbs_core::{Forces, Manifest, NODES, Observation, Pilot, Stamped, Time};
use rgbs_pipeline::{Sensed, State, Status, Summary};
use rgbs_view::{Moment, PERIOD, Setup, Shot, View};
use serde::Serialize;
use serde_json::json;

use crate::config::Rig;
use crate::daemon::protocol::{Cause, DeviceReport};

/// Listening goes on for this long after a viewer last asked, since it will probably ask again.
const LINGER: Duration = Duration::from_secs(1);
/// Longer than a board's deadline on any rig.
const MAX_TOUCH_AGE: Duration = Duration::from_millis(750);

/// The words and figures on the page.
#[derive(Serialize)]
pub struct Report {
    pub state: State,
    pub task: Option<String>,
    /// Remarks beside the task's name. Those that the status gives are added.
    pub marks: Vec<String>,
    pub cause: Option<Cause>,
    pub warnings: Vec<String>,
    pub devices: Vec<DeviceReport>,
    pub stages: Vec<Summary>,
}

/// Without a manifest there is no policy input to show, and saliency is drawn with the default settings.
pub fn setup(rig: &Rig, manifest: Option<&Manifest>) -> Setup {
    let (observed, image, saliency) =
        manifest.map(|manifest| (manifest.cameras.clone(), manifest.image, manifest.saliency)).unwrap_or_default();
    let cameras = rig.cameras.iter().map(|camera| camera.calibration.clone()).collect();
    Setup { model: rig.model.clone(), nodes: rig.nodes.clone(), cameras, observed, image, saliency }
}

pub struct Feed {
    view: Arc<View>,
    cameras: usize,
    boards: usize,
    newest: Option<Newest>,
}

struct Newest {
    sensed: Receiver<Sensed>,
    began: Instant,
    awaited: Instant,
    shots: Vec<Option<Shot>>,
    touch: Vec<Option<Stamped<Forces>>>,
    observation: Option<Arc<Observation>>,
}

impl Feed {
    pub fn new(view: Arc<View>, rig: &Rig) -> Self {
        let boards = rig.wiring().map_or(0, |wiring| wiring.boards.len());
        Self { view, cameras: rig.cameras.len(), boards, newest: None }
    }

    pub fn is_listening(&self) -> bool {
        self.newest.is_some()
    }

    /// Whether to call [`Self::show`] now. Call it often.
    pub fn step(&mut self, listen: impl FnOnce() -> Receiver<Sensed>) -> bool {
        if self.view.is_awaited() {
            let (now, shots, touch) = (Instant::now(), vec![None; self.cameras], vec![None; self.boards]);
            let begin = || Newest { sensed: listen(), began: now, awaited: now, shots, touch, observation: None };
            self.newest.get_or_insert_with(begin).awaited = now;
        }
        self.newest.take_if(|newest| newest.awaited.elapsed() > LINGER);
        let Some(newest) = &mut self.newest else { return false };
        newest.take_what_came();
        // A camera must have had time to send a frame before the page says that it sends none.
        let has_heard = newest.shots.iter().all(Option::is_some) || newest.began.elapsed() >= 3 * PERIOD;
        has_heard && self.view.is_due()
    }

    pub fn show(&mut self, status: &Status, mut report: Report, setup: Setup) {
        let Some(newest) = &mut self.newest else { return };
        newest.observation.take_if(|_| status.pilot == Pilot::None);
        report.marks.extend(marks(status).map(String::from));
        let has_goals = matches!(status.state, State::Ready | State::Running | State::Paused);
        self.view.show(Moment {
            setup,
            time: status.time,
            report: json!(report),
            measured: status.measured,
            planned: has_goals.then_some(status.commanded),
            forces: newest.forces(status.time),
            shots: newest.shots.clone(),
            observation: newest.observation.clone(),
        });
    }
}

impl Newest {
    fn take_what_came(&mut self) {
        for sensed in self.sensed.try_iter() {
            match sensed {
                Sensed::Frame { camera, image, body } => {
                    self.shots[camera] = Some(Shot { time: image.time, image: image.value, body });
                }
                Sensed::Touch { board, forces } => self.touch[board] = Some(forces),
                Sensed::Observation(observation) => self.observation = Some(observation),
                _ => {}
            }
        }
    }

    /// `None` if a board is silent, whose nodes would otherwise seem to be untouched.
    fn forces(&self, now: Time) -> Option<Forces> {
        self.touch.iter().try_fold([0.0; NODES], |sum, board| {
            let board = board.filter(|board| now - board.time <= MAX_TOUCH_AGE)?;
            Some(std::array::from_fn(|node| sum[node] + board.value[node]))
        })
    }
}

fn marks(status: &Status) -> impl Iterator<Item = &'static str> {
    let pilot = match status.pilot {
        Pilot::Policy if status.shadow => Some("policy in shadow"),
        Pilot::Policy => Some("following the policy"),
        Pilot::Operator => Some("following the operator"),
        Pilot::Waiting => Some("waiting for the operator"),
        Pilot::None => (status.state == State::Running).then_some("going to a pose"),
    };
    [pilot, status.armed.then_some("teleoperation armed"), status.holding.then_some("holding something")]
        .into_iter()
        .flatten()
}
