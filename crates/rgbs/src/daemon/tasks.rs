//! Loads a task's policy, warms it up, and sees that it is fast enough on this machine.

use std::path::Path;
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result, bail, miette};
use rgbs_core::{Joints, MAX_CHUNK_ROWS, Manifest};
use rgbs_pipeline::{Mind, Planner, Rules};
use rgbs_policy::{Checkpoint, Options};
use rgbs_record::Header;
use rgbs_safety::Limits;

use super::protocol::TaskFit;
use crate::config::{Rig, Task, from_disk};
use crate::provenance::PolicyIdentity;
use crate::recording;
use crate::rig_policy::{RigPolicy, blank_observation, remark};

const WARM_UP_RUNS: usize = 20;
/// A large policy gets fewer runs, but never under three.
const WARM_UP_TIME: Duration = Duration::from_secs(2);
/// The control stage holds when a second passes with no plan.
const LONGEST_CYCLE_S: f64 = 0.8;

pub struct Prepared {
    pub rules: Rules,
    pub mind: Mind,
    pub manifest: Manifest,
    /// For the live page.
    pub remark: Option<String>,
    pub ensembles: bool,
    /// For its recordings.
    pub header: Header,
    pub fit: TaskFit,
}

/// In seconds.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// The usual time for one observation.
    pub encode: f64,
    /// The longest time for one plan.
    pub plan: f64,
}

/// What a policy's shape and the rig leave for inference, in seconds.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub period: f64,
    pub plan: f64,
    /// The longest that the policy may go between two plans.
    pub replan: f64,
    pub sensing: f64,
    pub braking: f64,
}

/// As [`prepare`], with a lossy plan's error, which a switch does not wait for.
pub fn check(rig: &Rig, name: &str, real_time: bool) -> Result<TaskFit> {
    let mut fit = prepare(rig, name, real_time)?.fit;
    fit.notes.extend(crate::tuning::loss_note(rig, name)?);
    Ok(fit)
}

pub fn prepare(rig: &Rig, name: &str, real_time: bool) -> Result<Prepared> {
    let task = Task::load(from_disk, rig, name)?;
    let Some(named) = &task.policy else { return without_policy(rig, name, task) };
    let folder = named.get_ref();
    let blame = |error: miette::Report| {
        task.file.error(named.span(), format!("cannot use the policy in {}: {error:#}", folder.display()))
    };
    let prepared = with_policy(rig, name, &task, folder, real_time).map_err(blame)?;
    task.check_observation(&prepared.manifest)?;
    Ok(prepared)
}

/// The task with the policy in `folder`, whichever it names itself.
pub fn with_policy(rig: &Rig, name: &str, task: &Task, folder: &Path, real_time: bool) -> Result<Prepared> {
    // Without real-time priority, only a free core keeps the control thread on time.
    let threads = (Options::default().threads - usize::from(!real_time)).max(1);
    let checkpoint = Checkpoint::open(folder).into_diagnostic()?;
    // Hashing the files takes about as long as loading them.
    let (policy, identity) = std::thread::scope(|scope| {
        let identity = scope.spawn(|| PolicyIdentity::on_disk(folder, task.options(threads)));
        (RigPolicy::new(&checkpoint, task.options(threads), rig), identity.join().expect("hashing does not panic"))
    });
    let (mut policy, identity) = (policy?, identity?);
    let speed = warm_up(&mut policy, &task.rules.start)?;

    let (shape, manifest) = (checkpoint.shape(), policy.manifest.clone());
    let period = manifest.period().as_secs_f64();
    let slowest_camera = rig.cameras.iter().map(|camera| camera.capture.rate_hz).min();
    let budget = Budget {
        period,
        plan: shape.plan_rows.min(MAX_CHUNK_ROWS) as f64 * period,
        replan: shape.executed_rows() as f64 * period,
        // A frame takes about a period to arrive, and waits up to another for its slot.
        sensing: slowest_camera.map_or(0.0, |rate| 2.0 / f64::from(rate)),
        braking: task.rules.limits.braking_time(),
    };
    let mut fit = fit(name, speed, budget)?;
    fit.notes = tighter_than_recorded(&manifest, &task.rules.limits);
    let header = recording::header(rig, Some((name, task)), &manifest, Some(&identity));
    let mind = rig.mind(&manifest, Box::new(policy))?;
    Ok(Prepared {
        rules: task.rules,
        mind,
        manifest,
        remark: remark(shape.fusion),
        ensembles: shape.ensembles,
        header,
        fit,
    })
}

fn without_policy(rig: &Rig, name: &str, task: Task) -> Result<Prepared> {
    let header = recording::header(rig, Some((name, &task)), &task.manifest, None);
    let Task { rules, manifest, .. } = task;
    let mind = Mind { planner: None, period: manifest.period(), views: rig.views(&manifest)? };
    let notes = vec!["it names no `policy`, so it is for teleoperation and recording".into()];
    let fit = TaskFit { task: name.into(), notes, ..TaskFit::default() };
    Ok(Prepared { rules, mind, manifest, remark: None, ensembles: false, header, fit })
}

/// A plan must last until the one after it can take over, and leave time to brake if that never comes.
pub fn fit(name: &str, speed: Speed, budget: Budget) -> Result<TaskFit> {
    let Budget { period, plan, replan, sensing, braking } = budget;
    let ms = |seconds: f64| (seconds * 1e4).round() / 10.0;
    if speed.encode >= period {
        bail!(
            "it is too slow for this machine: encoding one observation takes {} ms, and they come every {} ms; \
             train with smaller images or fewer `backbone_stages`, or use a machine with more cores",
            ms(speed.encode),
            ms(period)
        );
    }
    // Every observation that comes meanwhile is encoded too.
    let inference = (speed.plan / (1.0 - speed.encode / period)).max(speed.plan + speed.encode);
    let allowed = ((plan - sensing - period - braking) / 2.0).min(replan).min(LONGEST_CYCLE_S);
    if inference > allowed {
        bail!(
            "it is too slow for this machine: a plan takes up to {} ms, and may take {} ms. Its {} ms must cover {} ms \
             of sensing, one period of {} ms, two inferences and {} ms of braking, and it must replan every {} ms. \
             Run `rgbs policy tune`, lower the task's `steps` or `limits.arm_speed`, train with a longer horizon, \
             or use a machine with more cores",
            ms(inference),
            ms(allowed.max(0.0)),
            ms(plan),
            ms(sensing),
            ms(period),
            ms(braking),
            ms(replan)
        );
    }
    let needed = sensing + period + 2.0 * inference + braking;
    Ok(TaskFit {
        task: name.into(),
        inference_ms: ms(inference),
        needed_ms: ms(needed),
        plan_ms: ms(plan),
        notes: Vec::new(),
    })
}

fn warm_up(policy: &mut RigPolicy, joints: &Joints) -> Result<Speed> {
    let observation = blank_observation(&policy.manifest, joints);
    let (began, mut encodes, mut plan) = (Instant::now(), Vec::new(), 0.0_f64);
    for run in (0..=WARM_UP_RUNS).take_while(|run| *run <= 3 || began.elapsed() < WARM_UP_TIME) {
        let start = Instant::now();
        policy.observe(&observation).map_err(|error| miette!("{error}"))?;
        let encode = start.elapsed().as_secs_f64();
        let rows = policy.plan(run as u64).map_err(|error| miette!("{error}"))?;
        if !rows.as_flattened().iter().all(|value| value.is_finite()) {
            bail!("its actions are not finite numbers");
        }
        // The first run touches every page for the first time, which no later one does.
        if run > 0 {
            encodes.push(encode);
            plan = plan.max(start.elapsed().as_secs_f64() - encode);
        }
    }
    encodes.sort_by(f64::total_cmp);
    Ok(Speed { encode: encodes[encodes.len() / 2], plan })
}

fn tighter_than_recorded(manifest: &Manifest, limits: &Limits) -> Vec<String> {
    let Some(recorded) = manifest.limits else { return Vec::new() };
    let now = limits.motion();
    [
        ("arm.speed", now.arm.speed, recorded.arm.speed),
        ("arm.acceleration", now.arm.acceleration, recorded.arm.acceleration),
        ("arm.jerk", now.arm.jerk, recorded.arm.jerk),
        ("hand.speed", now.hand.speed, recorded.hand.speed),
        ("hand.acceleration", now.hand.acceleration, recorded.hand.acceleration),
        ("hand.jerk", now.hand.jerk, recorded.hand.jerk),
    ]
    .into_iter()
    .filter(|(_, now, then)| now < then)
    .map(|(key, now, then)| {
        format!("`{key}` is {now}, but was {then} during recording, so the robot may move slower than it was shown")
    })
    .collect()
}
