//! Takes the hand through some poses, and then has its fingertips clicked in the frames.

use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rgbs::config::{Rig, Use};
use rgbs::daemon::calibration::protocol::{Look, Placement, Setup, Step, Wanted};
use rgbs::daemon::protocol::{Request, StatusReport, call};
use rgbs::provenance::fresh_seed;
use rgbs::simulator::{self, Sight};
use rgbs_calibrate::{REACH_M, ROWS, Sighting, TURN_RAD, tour};
use rgbs_core::{Joints, lerp};
use rgbs_kinematics::Finger;
use rgbs_safety::{Envelope, Workspace};
use rgbs_view::Answer;
use serde::{Deserialize, Serialize};

use super::operator::{self, Operator};
use super::session::{Session, step};

/// The middle finger adds little, and is easily taken for its neighbours.
const FINGERS: [Finger; 3] = [Finger::Index, Finger::Ring, Finger::Thumb];
/// Room for what lies on the table, and for a mount whose `error` is understated.
const TABLE_MARGIN_M: f64 = 0.08;
const MARGIN_M: f64 = 0.03;
const PATH_STEPS: u32 = 24;
/// Longer than any device's delay, which may not be known yet.
const SETTLE: Duration = Duration::from_millis(400);
const SCRIPTED_NOISE_PX: f64 = 2.0;

#[derive(clap::Args)]
pub struct Args {
    /// Only this camera
    #[arg(long, value_name = "NAME")]
    pub camera: Option<String>,
    /// Fix the poses, and the scripted operator's slips
    #[arg(long, value_name = "S")]
    seed: Option<u16>,
    #[command(flatten)]
    operator: operator::Args,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Click {
    /// In the base's frame.
    flange: Placement,
    /// The fingertip, in the palm's frame.
    point: [f64; 3],
    pixel: [f64; 2],
}

impl Click {
    pub fn is_finite(&self) -> bool {
        self.flange.is_finite() && self.point.iter().chain(&self.pixel).all(|value| value.is_finite())
    }

    pub fn sighting(&self, camera: usize) -> Sighting {
        Sighting { camera, base_from_flange: self.flange.pose(), point: self.point.into(), pixel: self.pixel }
    }
}

#[derive(Clone, Copy)]
struct Question {
    look: usize,
    camera: usize,
    finger: Finger,
}

/// The clicks of each chosen camera, with its place in the rig.
pub fn gather(rig: &Rig, args: &Args, poses: usize) -> Result<Vec<(usize, Vec<Click>)>> {
    rig.require(Use::MoveArm)?;
    let cameras = match &args.camera {
        Some(name) => vec![rig.camera_index(name)?],
        None => (0..rig.cameras.len()).collect(),
    };
    let seed = args.seed.unwrap_or_else(|| fresh_seed() as u16);
    let operator = Operator::new(&args.operator, rig)?;
    let session = Session::open(Wanted { frames: true, page: !operator.is_scripted(), ..Wanted::default() })?;
    // Asked for now, since the session keeps anyone from switching the task.
    let [min, max] = step::<Setup>(Step::Setup)?.workspace;
    let plan_from = |start: &Joints| plan(rig, &Workspace { min, max }, start, poses, seed);
    let here = call::<StatusReport>(&Request::Status)?.joints;
    plan_from(&here.ok_or_else(|| miette!("the arm or the hand sends no data; `rgbs status` says why"))?)?;
    operator.agree_to_motion(&format!(
        "arm and fingers go through {poses} poses, with the fingertips up to {:.0} cm each way from where they are and \
         the hand turned up to {:.0} degrees each way. Clear the space within 35 cm of the hand, and around the arm.",
        REACH_M * 1e2,
        TURN_RAD.to_degrees()
    ))?;
    // Planned again, since the robot may have been guided by hand meanwhile.
    let (start, mut looks) = (session.enable(rig)?, Vec::<Vec<Look>>::new());
    for joints in plan_from(&start)? {
        eprintln!("Pose {} of {poses}", looks.len() + 1);
        session.go(&joints)?;
        session.listen(SETTLE)?;
        looks.push(step(Step::Look)?);
    }
    session.go(&start)?;

    let about = |camera| (0..poses).flat_map(move |look| FINGERS.map(|finger| Question { look, camera, finger }));
    let questions: Vec<Question> = cameras.iter().copied().flat_map(about).collect();
    let answers = match &session.page {
        Some(page) => ask(&session, page, &questions)?,
        None => scripted(rig, &operator, &looks, &questions, seed)?,
    };
    let click = |(&Question { look, camera, finger }, pixel): (&Question, &Option<[f64; 2]>)| {
        let Look { flange, fingertips, .. } = &looks[look][camera];
        Some(Click { flange: *flange, point: fingertips[finger as usize], pixel: (*pixel)? })
    };
    let of =
        |camera| questions.iter().zip(&answers).filter(|(asked, _)| asked.camera == camera).filter_map(click).collect();
    Ok(cameras.iter().map(|&camera| (camera, of(camera))).collect())
}

fn plan(rig: &Rig, workspace: &Workspace, start: &Joints, poses: usize, seed: u16) -> Result<Vec<Joints>> {
    let envelope = Envelope::new(&rig.model, &rig.nodes.0);
    let room = |joints: &Joints| {
        let clearance = envelope.clearance(joints, workspace);
        [clearance.table - TABLE_MARGIN_M, clearance.wall - MARGIN_M, clearance.arm - MARGIN_M]
    };
    // A start that is within a margin may be left, but not gone further into.
    let is_clear = |from: &Joints, to: &Joints| {
        let least = room(from).map(|room| room.min(0.0));
        let mut way = (1..PATH_STEPS).map(|step| room(&lerp(from, to, f64::from(step) / f64::from(PATH_STEPS))));
        room(to).iter().all(|room| *room >= 0.0)
            && way.all(|room| room.iter().zip(least).all(|(room, least)| *room >= least))
    };
    tour(&rig.model, start, poses, seed, is_clear).into_diagnostic()
}

fn ask(session: &Session, page: &str, questions: &[Question]) -> Result<Vec<Option<[f64; 2]>>> {
    eprintln!("The robot has stopped. Open {page} and click the {} fingertips that it asks for.", questions.len());
    let mut answers = Vec::new();
    while let Some(&Question { look, camera, finger }) = questions.get(answers.len()) {
        step::<()>(Step::Ask { look, camera, finger: finger as usize, done: answers.len(), total: questions.len() })?;
        let answer = loop {
            if let Some(answer) = session.next()?.answer {
                break answer;
            }
        };
        match answer {
            Answer::Click(pixel) => answers.push(Some(pixel)),
            Answer::Hidden => answers.push(None),
            Answer::Undo => _ = answers.pop(),
        }
    }
    Ok(answers)
}

/// Each click is a little off, and one in each camera is anywhere at all. It sees through whatever hides a fingertip.
fn scripted(
    rig: &Rig,
    operator: &Operator,
    looks: &[Vec<Look>],
    questions: &[Question],
    seed: u16,
) -> Result<Vec<Option<[f64; 2]>>> {
    let (mut random, mut answers) = (Pcg64::seed_from_u64(seed.into()), Vec::new());
    for questions in questions.chunk_by(|a, b| a.camera == b.camera) {
        let wild = random.random_range(0..questions.len());
        for (index, &Question { look, camera, finger }) in questions.iter().enumerate() {
            let (calibration, checksum) = (&rig.cameras[camera].calibration, looks[look][camera].checksum);
            let sight =
                operator.ask::<Sight>(&simulator::Request::Sight { camera: calibration.name.clone(), checksum })?;
            let sides = [calibration.intrinsics.width, calibration.intrinsics.height].map(|side| side as f64);
            answers.push(if index == wild {
                Some(sides.map(|side| random.random_range(0.0..side) - 0.5))
            } else {
                let slip = |x: f64| x + SCRIPTED_NOISE_PX * sides[1] / ROWS * random.sample::<f64, _>(StandardNormal);
                sight.and_then(|sight| sight.fingertips[finger as usize]).map(|pixel| pixel.map(slip))
            });
        }
    }
    Ok(answers)
}
