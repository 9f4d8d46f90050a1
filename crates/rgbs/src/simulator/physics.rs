//! The thread that steps the world and pumps the emulators.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, bail};
use rgbs_core::{Clock, Plant, Time};
use rgbs_sim::{STEP, Scene, World};
use serde_json::{Value, from_value, json};

use super::Hidden;
use super::body::Body;
use super::camera::Cameras;
use crate::config::{Rig, Wiring};

const PUMP: Duration = Duration::from_millis(1);
/// Time beyond this that the host lost is skipped, so that the emulators are never left unserved for long.
const CATCH_UP: Duration = Duration::from_millis(20);

pub type Job = Box<dyn FnOnce(&mut Physics) + Send>;

pub struct Physics {
    pub world: World,
    pub hidden: Hidden,
    body: Body,
    arm: rgbs_xarm::Server,
    hand: rgbs_leap::Server,
    /// Each with its port's file name.
    boards: Vec<(String, rgbs_tactile::Server)>,
    cameras: Cameras,
}

impl Physics {
    pub fn new(
        truth: &Rig,
        hidden: &Hidden,
        wiring: &Wiring,
        scene: &Scene,
        arm: rgbs_xarm::Server,
        cameras: Cameras,
    ) -> Result<Self> {
        let context = |port: &std::path::Path| format!("cannot make the pseudo-terminal {}", port.display());
        let hand = rgbs_leap::Emulator::new(&wiring.hand, rgbs_leap::Start::Holding);
        let hand =
            rgbs_leap::Server::open(&wiring.hand.port, hand).into_diagnostic().wrap_err(context(&wiring.hand.port))?;
        let mut boards = Vec::new();
        for (index, config) in wiring.boards.iter().enumerate() {
            let board = rgbs_tactile::Emulator::new(&hidden.board(index, config)?).into_diagnostic()?;
            let server =
                rgbs_tactile::Server::open(&config.port, board).into_diagnostic().wrap_err(context(&config.port))?;
            boards.push((config.port.file_name().unwrap_or_default().to_string_lossy().into(), server));
        }
        let world = World::new(&truth.model, &truth.nodes, scene);
        cameras.remember(Time(0), world.snapshot());
        let body = Body::new(&truth.nodes, hidden.horn, &world);
        Ok(Self { world, hidden: hidden.clone(), body, arm, hand, boards, cameras })
    }

    /// Until `jobs` gives `None`.
    pub fn run(mut self, clock: &Clock, shared: bool, jobs: &Receiver<Option<Job>>) {
        rgbs_pipeline::raise_priority();
        let mut time = clock.now();
        loop {
            if shared {
                clock.allow_until(time + 3 * STEP);
            }
            match jobs.recv_timeout(PUMP) {
                Ok(Some(job)) => job(&mut self),
                Err(RecvTimeoutError::Timeout) => {}
                Ok(None) | Err(RecvTimeoutError::Disconnected) => break,
            }
            let now = clock.now();
            time = time.max(now - CATCH_UP);
            while time + STEP <= now {
                time += STEP;
                self.world.step();
                self.body.remember(time, &self.world);
                self.cameras.remember(time, self.world.snapshot());
            }
            if let Err(error) = self.pump(now) {
                eprintln!("the simulator has stopped: a pseudo-terminal failed: {error}");
                break;
            }
        }
        // Whoever shares the clock must not wait for physics that has ended.
        clock.allow_until(Time(u64::MAX));
    }

    fn pump(&mut self, now: Time) -> std::io::Result<()> {
        let Self { world, hidden, body, .. } = self;
        self.arm.pump(now, &mut body.met(hidden.arm_delay(), world));
        for (index, (_, board)) in self.boards.iter_mut().enumerate() {
            board.pump(now, &mut body.met(hidden.board_delay(index), world))?;
        }
        self.hand.pump(now, &mut body.met(Duration::ZERO, world))
    }

    pub fn cue(&mut self, device: &str, cue: Value) -> Result<()> {
        match device {
            "arm" => self.arm.cue(from_value(cue).into_diagnostic()?),
            "hand" => self.hand.cue(from_value(cue).into_diagnostic()?),
            "operator" => self.body.act(from_value(cue).into_diagnostic()?, &self.world)?,
            _ if device == "boards" || self.boards.iter().any(|(name, _)| name == device) => {
                let cue = from_value(cue).into_diagnostic()?;
                self.boards
                    .iter_mut()
                    .filter(|(name, _)| device == "boards" || name == device)
                    .for_each(|(_, board)| board.cue(cue));
            }
            _ => {
                let boards: Vec<_> = self.boards.iter().map(|(name, _)| name).collect();
                bail!(
                    "there is no device `{device}`, expected arm, hand, operator, boards, one of {boards:?} or a camera's name"
                );
            }
        }
        Ok(())
    }

    pub fn report(&self) -> Value {
        let mut report = json!(self.world.score());
        let states = self.world.joints();
        report["joints"] = json!(states.position);
        report["velocities"] = json!(states.velocity);
        report["cube"] = json!(self.world.cube().translation.vector.as_slice());
        report["arm"] = json!(self.arm.snapshot());
        report
    }
}
