//! Hands trials to threads so that a policy is loaded again only when a core would otherwise stand idle.

use std::collections::VecDeque;

use rgbs_study::Trial;

pub struct Pool<T> {
    due: VecDeque<(usize, Trial)>,
    /// By policy: the loaded copies that no thread is using.
    idle: Vec<Vec<T>>,
}

impl<T> Pool<T> {
    pub fn new(due: impl IntoIterator<Item = (usize, Trial)>, loaded: Vec<T>) -> Self {
        Self { due: due.into_iter().collect(), idle: loaded.into_iter().map(|policy| vec![policy]).collect() }
    }

    /// The first trial whose policy is idle, or else the first of all, for which the caller must load another copy.
    pub fn take(&mut self) -> Option<(usize, Trial, Option<T>)> {
        let ready = self.due.iter().position(|(_, trial)| !self.idle[trial.policy].is_empty());
        let (number, trial) = self.due.remove(ready.unwrap_or(0))?;
        Some((number, trial, self.idle[trial.policy].pop()))
    }

    /// A policy with no trials left is dropped.
    pub fn give_back(&mut self, policy: usize, copy: T) {
        self.idle[policy].push(copy);
        if !self.due.iter().any(|(_, trial)| trial.policy == policy) {
            self.idle[policy].clear();
        }
    }

    pub fn abandon(&mut self) {
        self.due.clear();
    }
}
