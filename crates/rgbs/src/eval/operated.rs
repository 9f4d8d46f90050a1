//! Trials on a rig, through its daemon. The operator starts each motion with a key and marks each trial, and is told
//! nothing about the policy.

use std::path::Path;
use std::time::Duration;

use miette::{Result, WrapErr, bail};
use rgbs_pipeline::State;
use rgbs_study::{Condition, Entry, Trial, printable};
use serde::de::DeserializeOwned;

use super::plan::Source;
use super::{Journal, PlanFile};
use crate::daemon::protocol::{Request, StatusReport, call};
use crate::daemon::trials::{Ran, Secret, TrialRequest};
use crate::keyboard::{Key, Keyboard, REPEAT};
use crate::provenance::fresh_seed;
use crate::socket::describe;

const POLL: Duration = Duration::from_millis(20);

struct Desk {
    keyboard: Keyboard,
    journal: Journal,
}

/// Runs up to `most` of the trials that are due, or until the operator quits.
pub fn on_the_rig(file: &PlanFile, folder: &Path, most: usize) -> Result<Journal> {
    let begin = TrialRequest::Begin { task: file.plan.task.clone(), conditions: file.plan.conditions() };
    let task = call(&Request::Trials(begin))?;
    let journal = load(file, folder, task).and_then(|journal| {
        let mut desk = Desk { keyboard: Keyboard::open(), journal };
        desk.work(most).map(|()| desk.journal)
    });
    // A daemon that is gone holds no policies.
    let _ = call::<()>(&Request::Trials(TrialRequest::End));
    journal
}

fn load(file: &PlanFile, folder: &Path, task: String) -> Result<Journal> {
    let add = |(policy, source): (usize, &Source)| {
        let Source::Folder(folder) = source else { bail!("a rig runs no built-in policy") };
        eprintln!("loading {}", file.label(policy));
        let added = call(&Request::Trials(TrialRequest::Add { folder: folder.clone() }));
        added.wrap_err_with(|| format!("the daemon cannot use {}", file.label(policy)))
    };
    let digests = file.sources.iter().enumerate().map(add).collect::<Result<_>>()?;
    // Nobody can work this order out from the plan.
    Journal::begin(folder, file.header(task, digests, fresh_seed())?)
}

impl Desk {
    fn work(&mut self, most: usize) -> Result<()> {
        let end = self.journal.log.done().saturating_add(most);
        loop {
            let next = self.journal.log.due().next().filter(|_| self.journal.log.done() < end);
            let Some((number, trial)) = next else { return Ok(()) };
            eprintln!("\nTrial {number} of {}", self.journal.log.header.order.len());
            if !(self.go_home()? && self.run(number, trial)?) {
                return Ok(());
            }
        }
    }

    /// One of `keys`, pressed after the prompt was shown. `None` if the operator quits.
    fn ask(&self, prompt: &str, keys: &str) -> Option<char> {
        let mut key = self.keyboard.discard(Duration::ZERO);
        eprintln!("{prompt}, [q] quit");
        loop {
            match key {
                Some(Key::Ended | Key::Pressed('q')) => return None,
                Some(Key::Pressed(key)) if keys.contains(key) => return Some(key),
                _ => key = self.keyboard.key(Duration::from_secs(1)),
            }
        }
    }

    /// Makes a request that moves the robot, and stops it at any key. Also says whether the operator is still there.
    fn watch<T: DeserializeOwned + Send>(&self, requests: &[Request]) -> (Result<T>, bool) {
        let (mut stopped, mut ended) = (false, false);
        eprintln!("Moving. Any key stops the robot.");
        let mut replies = requests.iter().map(|request| {
            if stopped {
                bail!("it was stopped");
            }
            std::thread::scope(|scope| {
                let reply = scope.spawn(|| call(request));
                while !reply.is_finished() {
                    // Again and again, since the first stop may reach the daemon before the request does.
                    if stopped {
                        let _ = call::<StatusReport>(&Request::Stop);
                        std::thread::sleep(POLL);
                    } else if let Some(key) = self.keyboard.key(POLL) {
                        (stopped, ended) = (true, key == Key::Ended);
                    }
                }
                reply.join().expect("a call does not panic")
            })
        });
        let first = replies.next().expect("there is a request");
        let last = first.and_then(|first| replies.try_fold(first, |_, reply| reply));
        // A stop key that is held or hammered must not answer the next prompt.
        ended = ended || stopped && self.keyboard.discard(REPEAT).is_some();
        (last, !ended)
    }

    /// Whether the robot is at the task's start. It is not if the operator has quit.
    fn go_home(&self) -> Result<bool> {
        loop {
            let status: StatusReport = call(&Request::Status)?;
            if let Some(cause) = status.cause.filter(|_| status.state == State::Faulted) {
                eprintln!("The robot has faulted: {}", printable(&cause.sentence()));
            }
            let prompt = "[h] enable and MOVE to the start pose, [o] OPEN the hand, [c] clear a fault";
            let Some(key) = self.ask(prompt, "hoc") else { return Ok(false) };
            let (result, present) = match key {
                'h' => {
                    let stops = call::<StatusReport>(&Request::Status)?.stops;
                    self.watch::<StatusReport>(&[Request::Enable, Request::Home].map(|step| step.unless_stopped(stops)))
                }
                'o' => self.watch(&[Request::Release]),
                _ => (call(&Request::Clear), true),
            };
            match result {
                _ if !present => return Ok(false),
                Ok(_) if key == 'h' => return Ok(true),
                Ok(_) => {}
                Err(error) => eprintln!("{}", printable(&describe(&error))),
            }
        }
    }

    /// Whether the operator goes on.
    fn run(&mut self, number: usize, trial: Trial) -> Result<bool> {
        let plan = &self.journal.log.header.plan;
        let occluder = match trial.condition {
            Condition::Physical => " with the occluder in front of the cameras",
            _ if plan.conditions().contains(&Condition::Physical) => " with nothing in front of the cameras",
            _ => "",
        };
        let (policy, condition, seed) = (Secret(trial.policy), trial.condition, plan.seed_of(&trial));
        if self.ask(&format!("Set up start {}{occluder}, and stand clear. [g] GO", trial.start + 1), "g").is_none() {
            return Ok(false);
        }
        self.journal.add(&Entry::Began { trial: number })?;
        let (ran, present) = self.watch::<Ran>(&[Request::Trials(TrialRequest::Run { policy, condition, seed })]);
        let void = |reason: &str| Entry::Voided { trial: number, reason: reason.chars().take(400).collect() };
        let Ran { seconds, note } = match ran {
            Ok(ran) => ran,
            Err(error) => {
                self.journal.add(&void(&format!("it did not run: {}", describe(&error))))?;
                return Err(error.wrap_err(format!("trial {number} is void, and the same command repeats it")));
            }
        };
        eprintln!("It ended after {seconds:.1} s. {}", printable(&note));
        let key = present.then(|| self.ask("[s] success, [f] failure, [v] void it and run it again", "sfv")).flatten();
        self.journal.add(&match key {
            Some('v') => void(format!("the operator voided it. {note}").trim_end()),
            Some(key) => Entry::Marked { trial: number, success: key == 's', seconds, note },
            None => void("the operator quit before marking it"),
        })?;
        Ok(key.is_some())
    }
}
