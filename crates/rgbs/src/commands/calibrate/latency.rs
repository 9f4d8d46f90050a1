//! `rgbs calibrate latency`
//!
//! The hand answers each read at once, so its stamps are true, and every delay is against them. The fingers time the
//! cameras and the boards, and the cameras then time the arm.

use std::time::{Duration, Instant};

use miette::{Result, bail};
use rgbs::config::{DELAY_RANGE_S, Rig, Use};
use rgbs::daemon::calibration::protocol::{Heard, Wanted};
use rgbs::simulator::Act;
use rgbs_calibrate::delay::delay;
use rgbs_camera::edit::set;
use rgbs_core::{ARM, HAND, Joints, Stamped, Time, lerp};
use serde_json::{Map, Value, json};

use super::files::{self, Written};
use super::operator::{self, Operator};
use super::session::{self, Session};

/// The motor that bends each finger nearest the palm.
const KNUCKLES: [usize; 4] = [1, 5, 9, 14];
const WAVE_RAD: f64 = 0.4;
/// About what a sponge gives, at a fingertip.
const NOD_RAD: f64 = 0.15;
const SWING_RAD: f64 = 0.12;
/// Where a motion turns round. They are uneven, so that no shift in time but the true one fits.
const TURNS: [f64; 8] = [1.0, 0.0, 0.7, 0.1, 0.9, 0.3, 1.0, 0.0];
const TRIES: usize = 3;
const FEWEST_CELLS: usize = 6;
/// For the last of a motion to reach a late device.
const TAIL: Duration = Duration::from_millis(100);
/// The lag is measured at a crawl. The limit is this many times it, and a few ticks.
const LAG_FACTOR: f64 = 2.0;
const LAG_MARGIN_S: f64 = 0.02;
const MOST_LAG_S: f64 = 0.5;

#[derive(clap::Args)]
pub struct Args {
    /// How long the fingers nod for, while a board has not felt the sponge
    #[arg(long, value_name = "SECONDS", default_value_t = 90, value_parser = clap::value_parser!(u64).range(1..=600))]
    patience: u64,
    #[command(flatten)]
    operator: operator::Args,
}

/// In seconds. `None` where it could not be measured.
struct Measured {
    arm: Option<f64>,
    /// From a command to the report, as it is stamped, that the arm is there.
    following: Option<f64>,
    cameras: Vec<Option<f64>>,
    boards: Vec<Option<f64>>,
}

pub fn run(args: &Args, json: bool) -> Result<()> {
    let rig = session::connect()?;
    rig.require(Use::MoveArm)?;
    files::require_writable(&[&rig.file.path])?;
    let operator = Operator::new(&args.operator, &rig)?;
    let session = Session::open(Wanted { touch: true, frames: true, page: false })?;
    operator.agree_to_motion(&format!(
        "the fingers wave by {:.0} degrees, the arm swings by {:.0} about its base, and then the fingers nod against \
         a sponge that you hold. The cameras must see the fingers. Stand clear until you are asked for the sponge.",
        WAVE_RAD.to_degrees(),
        SWING_RAD.to_degrees()
    ))?;
    let start = session.enable(&rig)?;
    let mut measured = time_cameras_and_arm(&session, &rig, &start)?;
    measured.boards = time_boards(&session, &rig, &start, &operator, Duration::from_secs(args.patience))?;
    drop(session);
    conclude(&rig, &measured, json)
}

/// Goes to and fro between the two, and ends at `from`.
fn sway(session: &Session, from: &Joints, to: &Joints) -> Result<Heard> {
    session.take()?;
    TURNS.iter().try_for_each(|&turn| session.go(&lerp(from, to, turn)))?;
    std::thread::sleep(TAIL);
    session.take()
}

/// Straighter, since fingers that open meet nothing, unless a finger has no room for that.
fn with_knuckles_moved(rig: &Rig, start: &Joints, by: f64) -> Joints {
    let mut moved = *start;
    for joint in KNUCKLES.map(|motor| ARM + motor) {
        let room = start[joint] - rig.limits.lower()[joint];
        moved[joint] += if room > by / 2.0 { -by.min(0.9 * room) } else { by };
    }
    moved
}

fn series<T, V>(samples: &[(Time, T)], value: impl Fn(&T) -> V) -> Vec<Stamped<V>> {
    samples.iter().map(|(time, sample)| Stamped { time: *time, value: value(sample) }).collect()
}

/// Fills in how late each camera is against `angle`. Returns whether all are known.
fn time_frames(heard: &Heard, angle: &[Stamped<f64>], delays: &mut [Option<f64>]) -> bool {
    for (camera, found) in delays.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
        let frames = heard.frames.iter().filter(|frame| frame.camera == camera);
        let frames: Vec<_> = frames.map(|frame| Stamped { time: frame.time, value: &frame.thumbnail[..] }).collect();
        *found = delay(angle, &frames, FEWEST_CELLS);
    }
    !delays.contains(&None)
}

fn time_cameras_and_arm(session: &Session, rig: &Rig, start: &Joints) -> Result<Measured> {
    let (mut by_hand, mut by_arm, mut following) = (vec![None; rig.cameras.len()], vec![None; rig.cameras.len()], None);
    let waved = with_knuckles_moved(rig, start, WAVE_RAD);
    for _ in 0..TRIES {
        eprintln!("The fingers wave.");
        let heard = sway(session, start, &waved)?;
        let along = |hand: &[f64; HAND]| KNUCKLES.map(|at| hand[at] * (waved[ARM + at] - start[ARM + at])).iter().sum();
        if time_frames(&heard, &series(&heard.hand, along), &mut by_hand) {
            break;
        }
    }
    // Towards straight ahead, where the workspace is.
    let mut swung = *start;
    swung[0] -= SWING_RAD.copysign(start[0]);
    for _ in 0..TRIES {
        eprintln!("The arm swings.");
        let heard = sway(session, start, &swung)?;
        let reported = series(&heard.arm, |arm| [arm[0]]);
        following = following.or(delay(&series(&heard.sent, |goals| goals[0]), &reported, 1));
        if time_frames(&heard, &series(&heard.arm, |arm| arm[0]), &mut by_arm) && following.is_some() {
            break;
        }
    }

    // So far each is what is left of a delay, beyond the one in force.
    let arms: Vec<f64> = by_hand.iter().zip(&by_arm).filter_map(|(hand, arm)| Some((*hand)? - (*arm)?)).collect();
    let arm = (!arms.is_empty()).then(|| arms.iter().sum::<f64>() / arms.len() as f64);
    let in_force = rig.delays.clone().unwrap_or_default();
    let camera = |at: usize| {
        let left = by_arm[at].zip(arm).map(|(camera, arm)| camera + arm).or(by_hand[at])?;
        Some(left + in_force.cameras.get(at).unwrap_or(&0.0))
    };
    Ok(Measured {
        arm: arm.map(|left| left + in_force.arm),
        following: following.map(|left| left + in_force.arm),
        cameras: (0..rig.cameras.len()).map(camera).collect(),
        boards: Vec::new(),
    })
}

fn time_boards(
    session: &Session,
    rig: &Rig,
    start: &Joints,
    operator: &Operator,
    patience: Duration,
) -> Result<Vec<Option<f64>>> {
    let (boards, nodded, began) = (&rig.wiring()?.boards, with_knuckles_moved(rig, start, NOD_RAD), Instant::now());
    let in_force = rig.delays.clone().unwrap_or_default().boards;
    // A node moves with its finger's knuckle if it lies at or beyond it.
    let carries = |motor: usize, node: usize| {
        let mut bodies = std::iter::successors(Some(rig.nodes.0[node].body), |body| {
            Some(rig.model.bodies[body.checked_sub(1)?].parent)
        });
        bodies.any(|body| body == ARM + motor + 1)
    };
    let (mut delays, mut asked) = (vec![None; boards.len()], None);
    operator.act(Act::Sponge)?;
    loop {
        let pad = |board: usize| {
            boards[board].nodes.iter().filter(|&&node| KNUCKLES.iter().any(|&at| carries(at, node))).min()
        };
        let pads = (0..boards.len()).filter(|&board| delays[board].is_none()).filter_map(pad);
        let pads: Vec<&str> = pads.map(|&node| rig.nodes.0[node].name.as_str()).collect();
        if pads.is_empty() || began.elapsed() > patience {
            break;
        }
        if asked.replace(pads.len()) != Some(pads.len()) {
            eprintln!(
                "The fingers nod. Hold a sponge still against the pad at {}: one at a time, or several.",
                pads.join(", ")
            );
        }
        let heard = sway(session, start, &nodded)?;
        for (board, found) in delays.iter_mut().enumerate().filter(|(_, found)| found.is_none()) {
            let against = |&motor: &usize| {
                let own = |counts: &[f64]| {
                    let taps = counts.iter().zip(&boards[board].nodes);
                    taps.filter(|(_, node)| carries(motor, **node)).map(|(count, _)| *count).collect::<Vec<_>>()
                };
                let samples = heard.touch.iter().filter(|touch| touch.board == board);
                let samples: Vec<_> =
                    samples.map(|touch| Stamped { time: touch.time, value: own(&touch.counts) }).collect();
                delay(&series(&heard.hand, |hand| hand[motor]), &samples, 1)
            };
            *found = KNUCKLES.iter().find_map(against).map(|left| left + in_force.get(board).unwrap_or(&0.0));
        }
    }
    // The restarted daemon zeroes touch.
    operator.act(Act::Away)?;
    operator.wait_for("The robot has stopped. Take the sponge away, and touch nothing.", "Then press Enter: ")?;
    Ok(delays)
}

fn conclude(rig: &Rig, measured: &Measured, json: bool) -> Result<()> {
    let (mut text, mut missed) = (String::from("against the hand's readings:\n"), Vec::new());
    let mut accept = |what: String, found: Option<f64>, hint: &str| {
        let found = found.map(|seconds| (seconds * 1e3).round() / 1e3 + 0.0);
        let usable = found.filter(|seconds| DELAY_RANGE_S.contains(seconds));
        text += &match (usable, found) {
            (Some(seconds), _) => format!("  {what} is {:.0} ms late\n", seconds * 1e3),
            (None, Some(seconds)) => {
                format!("  {what} seems {seconds} s late, expected {DELAY_RANGE_S:?}; check its cable\n")
            }
            (None, None) => format!("  {what} was not measured: {hint}\n"),
        };
        missed.extend(usable.is_none().then_some(what));
        usable
    };
    let arm = accept("the arm".into(), measured.arm, "a camera must see both it and the fingers move");
    let mut each = |kind: &str, names: Vec<String>, found: &[Option<f64>], hint: &str| -> Map<String, Value> {
        let accepted = |(name, found): (String, &Option<f64>)| {
            let seconds = accept(format!("{kind} `{name}`"), *found, hint);
            (name, json!(seconds))
        };
        names.into_iter().zip(found).map(accepted).collect()
    };
    let cameras = each("camera", rig.camera_names(), &measured.cameras, "it must see the robot move, in steady light");
    let boards = each("board", rig.ports.clone(), &measured.boards, "it must feel the sponge, on a finger");
    let lag_limit =
        measured.following.map(|lag| (((LAG_FACTOR * lag.max(0.0) + LAG_MARGIN_S) * 1e3).ceil() / 1e3).min(MOST_LAG_S));
    match measured.following.zip(lag_limit) {
        Some((lag, limit)) => {
            text += &format!(
                "the arm reports a target {:.0} ms after it is sent, so `limits.arm_lag` is {limit}\n",
                lag * 1e3
            );
        }
        None => missed.push("the arm's following lag".into()),
    }

    let mut written = Written::default();
    written.edit(&rig.file.path, |file| {
        let limits = file.get_mut("limits")?.as_table_like_mut()?;
        lag_limit.into_iter().for_each(|limit| set(limits, "arm_lag", limit));
        // An empty table would pass for a calibration.
        if arm.is_none() && cameras.values().chain(boards.values()).all(Value::is_null) {
            return Some(());
        }
        let delays = files::table(file, "delays")?;
        let table = delays.as_table_like_mut()?;
        arm.into_iter().for_each(|seconds| set(table, "arm", seconds));
        for (key, found) in [("cameras", &cameras), ("boards", &boards)] {
            let table = files::table(delays, key)?.as_table_like_mut()?;
            found.iter().for_each(|(name, seconds)| seconds.as_f64().into_iter().for_each(|at| set(table, name, at)));
        }
        Some(())
    })?;
    let report = json!({
        "arm": arm, "cameras": cameras, "boards": boards, "following_lag": measured.following, "arm_lag": lag_limit,
    });
    written.conclude(json, report, text)?;
    if !missed.is_empty() {
        bail!("these keep the values that they had: {}", missed.join(", "));
    }
    Ok(())
}
