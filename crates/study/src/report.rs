//! From a log to counts, intervals and paired tests.

use std::collections::HashMap;

use serde::Serialize;

use crate::log::counted;
use crate::{Condition, Log, Place, Trial, Verdict, mcnemar, wilson};

/// One policy under one condition.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cell {
    pub policy: String,
    pub condition: Condition,
    pub successes: usize,
    pub trials: usize,
    pub voided: usize,
    /// `None` with no trials.
    pub rate: Option<f64>,
    /// Wilson's 95% interval.
    pub low: f64,
    pub high: f64,
}

/// Two cells, over the starts that both have a mark for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pair {
    pub policy: String,
    pub condition: Condition,
    pub other_policy: String,
    pub other_condition: Condition,
    pub pairs: usize,
    /// The starts from which only that one succeeded.
    pub only_first: usize,
    pub only_other: usize,
    /// The first's rate less the other's.
    pub difference: Option<f64>,
    /// Of McNemar's exact test, two-sided and not adjusted for the number of comparisons.
    pub p: f64,
}

/// One attempt at a trial.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    pub trial: usize,
    /// From 1, as the operator's prompt has it.
    pub start: u32,
    pub seed: u64,
    pub policy: String,
    pub condition: Condition,
    pub verdict: Option<Verdict>,
    pub counts: bool,
    pub seconds: Option<f64>,
    pub note: String,
    pub void_reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub task: String,
    pub place: Place,
    pub planned: usize,
    pub done: usize,
    /// How many trials had been marked when somebody saw results, if that was before the last.
    pub unblinded_after: Option<usize>,
    /// By condition, then by policy.
    pub cells: Vec<Cell>,
    /// The first policy against each other one, then each policy's first condition against its others.
    pub pairs: Vec<Pair>,
    pub voided: Vec<Row>,
    #[serde(skip)]
    pub(crate) rows: Vec<Row>,
}

type Key = (usize, Condition);

impl Report {
    pub fn new(log: &Log) -> Self {
        let (plan, rows) = (&log.header.plan, rows(log));
        let name = |policy: usize| plan.policies[policy].name.clone();
        let marks: HashMap<Trial, Verdict> =
            log.trials().filter_map(|(_, trial, attempts)| Some((trial, counted(attempts)?))).collect();
        let won = |(policy, condition): Key, start| {
            marks.get(&Trial { start, policy, condition }).map(|verdict| *verdict == Verdict::Success)
        };
        let voided: Vec<Row> = rows.iter().filter(|row| row.void_reason.is_some()).cloned().collect();
        let mut voids: HashMap<Key, usize> = HashMap::new();
        for (_, Trial { policy, condition, .. }, attempts) in log.trials() {
            *voids.entry((policy, condition)).or_default() +=
                attempts.iter().filter(|made| made.void.is_some()).count();
        }

        let cell = |key @ (policy, condition): Key| {
            let results: Vec<bool> = (0..plan.starts).filter_map(|start| won(key, start)).collect();
            let (successes, trials, policy) = (results.iter().filter(|won| **won).count(), results.len(), name(policy));
            let ([low, high], voided) = (wilson(successes, trials), voids[&key]);
            Cell { policy, condition, successes, trials, voided, rate: share(successes as f64, trials), low, high }
        };
        let pair = |(first, other): (Key, Key)| {
            let both: Vec<_> = (0..plan.starts).filter_map(|start| won(first, start).zip(won(other, start))).collect();
            let [only_first, only_other] =
                [(true, false), (false, true)].map(|kind| both.iter().filter(|pair| **pair == kind).count());
            Pair {
                policy: name(first.0),
                condition: first.1,
                other_policy: name(other.0),
                other_condition: other.1,
                pairs: both.len(),
                only_first,
                only_other,
                difference: share(only_first as f64 - only_other as f64, both.len()),
                p: mcnemar(only_first, only_other),
            }
        };

        let under = |condition| plan.cells().filter(move |key| key.1 == condition);
        let keys: Vec<Key> = plan.conditions().into_iter().flat_map(under).collect();
        let policies = keys.iter().map(|&other| ((0, other.1), other));
        let conditions = plan.cells().map(|other| ((other.0, plan.policies[other.0].conditions[0]), other));
        let compared = policies.chain(conditions).filter(|(first, other)| first != other && keys.contains(first));
        Self {
            task: plan.task.clone(),
            place: log.header.place,
            planned: log.header.order.len(),
            done: marks.len(),
            unblinded_after: log.unblinded_after(),
            cells: keys.iter().copied().map(cell).collect(),
            pairs: compared.map(pair).collect(),
            voided,
            rows,
        }
    }
}

fn share(count: f64, of: usize) -> Option<f64> {
    (of > 0).then(|| count / of as f64)
}

fn rows(log: &Log) -> Vec<Row> {
    let plan = &log.header.plan;
    let rows = log.trials().flat_map(|(number, trial, attempts)| {
        attempts.iter().map(move |attempt| Row {
            trial: number,
            start: trial.start + 1,
            seed: plan.seed_of(&trial),
            policy: plan.policies[trial.policy].name.clone(),
            condition: trial.condition,
            verdict: attempt.verdict,
            counts: attempt.verdict.is_some() && attempt.void.is_none(),
            seconds: attempt.seconds,
            note: attempt.note.clone(),
            void_reason: attempt.void.clone(),
        })
    });
    rows.collect()
}
