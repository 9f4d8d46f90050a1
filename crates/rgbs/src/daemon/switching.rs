//! Changing the task while the devices stay connected. Until the new one is ready, the old one is whole.

use miette::{Result, bail, miette};
use rgbs_pipeline::{Order, Refusal, State};

use super::protocol::{TaskFit, TaskList};
use super::service::{Service, lock};
use super::tasks::{self, Prepared};
use crate::config::{Rig, Task, from_disk};
use crate::socket::describe;

impl Service {
    pub fn task_list(&self) -> Result<TaskList> {
        Ok(TaskList { tasks: Task::names(&self.tasks_folder)?, active: lock(&self.books).task.clone() })
    }

    /// Refused during a run, whose inference it would slow down.
    pub fn prepare(&self, rig: &Rig, name: &str) -> Result<Prepared> {
        self.require_no_run()?;
        tasks::prepare(rig, name, self.real_time)
    }

    pub fn check_task(&self, rig: &Rig, name: &str) -> Result<TaskFit> {
        self.require_no_run()?;
        tasks::check(rig, name, self.real_time)
    }

    pub fn require_no_run(&self) -> Result<()> {
        match self.status().state {
            state @ (State::Running | State::Paused) => bail!("{}", self.explain(Refusal::State(state))),
            _ => Ok(()),
        }
    }

    pub fn switch(&self, rig: &Rig, name: &str) -> Result<TaskFit> {
        self.adopt(rig, name, self.prepare(rig, name)?)
    }

    pub fn adopt(&self, rig: &Rig, name: &str, prepared: Prepared) -> Result<TaskFit> {
        let Prepared { rules, mind, manifest, remark, ensembles, header, fit } = prepared;
        self.order(Order::Adopt(rules))?;
        let has_policy = mind.planner.is_some();
        self.operator().load(mind);
        self.recorder.describe(header);
        let mut books = lock(&self.books);
        (books.has_policy, books.ensembles, books.trials) = (has_policy, ensembles, None);
        (books.task, books.task_error) = (Some(name.into()), None);
        (books.manifest, books.remark, books.limits) = (Some(manifest), remark, rules.limits);
        drop(books);
        if let Err(error) = self.memory.remember_task(rig, name) {
            self.log.warn(describe(&error));
        }
        Ok(fit)
    }

    /// A daemon with a bad task still comes up: it may have a hot or loaded hand to look after.
    pub fn load_first_task(&self) {
        let rig = lock(&self.rig);
        let name = self.memory.task(&rig).or(rig.task.clone());
        self.note_failure(name.map_or(Ok(()), |name| self.switch(&rig, &name).map(drop)));
        drop(rig);
        self.started.get_or_init(|| ());
    }

    /// Takes up the task that the rig file names if that has changed, and otherwise reads the active one again.
    pub fn reload(&self) {
        self.note_failure(self.exclusively(own_id()).and_then(|mut rig| {
            let fresh = Rig::load(from_disk, &rig.file.path)?;
            lock(&self.books).rig_changed = !fresh.is_same_but_for_task(&rig);
            let chosen = if fresh.task == rig.task { lock(&self.books).task.clone() } else { None };
            let name = chosen.or(fresh.task.clone()).ok_or_else(|| miette!("the rig file names no `task`"))?;
            let mut renamed = rig.clone();
            renamed.task = fresh.task;
            self.switch(&renamed, &name)?;
            *rig = renamed;
            self.log.info(format!("loaded task {name:?}"));
            Ok(())
        }));
    }

    /// The arm's factory calibration and a camera's own intrinsics are known only once they are connected.
    pub fn match_devices(&self, rig: &mut Rig) -> Result<()> {
        let (mut refined, manifest) = (rig.clone(), lock(&self.books).manifest.clone());
        if self.senses.refine(&mut refined)? {
            if let Some(manifest) = manifest {
                let views = refined.views(&manifest)?;
                self.operator().realign(views);
            }
            *rig = refined;
        }
        Ok(())
    }

    fn note_failure(&self, result: Result<()>) {
        if let Err(error) = result {
            lock(&self.books).task_error = Some(format!("a task was not loaded: {}", describe(&error)));
        }
    }
}

fn own_id() -> i32 {
    rustix::process::getpid().as_raw_nonzero().get()
}
