//! Which policies meet which conditions, from which starts and in what order.

use std::collections::HashSet;
use std::hash::Hash;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::{Condition, Place, StudyError, require};

const MAX_CONDITIONS: usize = 16;
const MAX_TRIALS: u64 = 100_000;
const MAX_NAME_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub task: String,
    /// Each policy meets each of its conditions once from each start.
    pub starts: u32,
    /// The first start's. Each later one takes the next.
    pub seed: u64,
    /// The others are compared with the first.
    pub policies: Vec<Contender>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contender {
    pub name: String,
    /// The others are compared with the first.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// From 0, as is `policy`.
    pub start: u32,
    pub policy: usize,
    pub condition: Condition,
}

fn distinct<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> bool {
    let mut seen = HashSet::new();
    items.into_iter().all(|item| seen.insert(item))
}

impl Plan {
    pub const MAX_POLICIES: usize = 32;

    pub fn check(&self, place: Place) -> Result<(), StudyError> {
        let (count, most) = (self.policies.len(), Self::MAX_POLICIES);
        require((1..=most).contains(&count), "the number of policies", count, &format!("1 to {most}"))?;
        for Contender { name, conditions } in &self.policies {
            let fits = !name.trim().is_empty() && name.chars().count() <= MAX_NAME_CHARS;
            let shown: String = name.chars().take(2 * MAX_NAME_CHARS).collect();
            require(fits, "a policy's `name`", shown, &format!("1 to {MAX_NAME_CHARS} characters"))?;
            let (what, count) = (format!("the number of conditions for {name:?}"), conditions.len());
            require((1..=MAX_CONDITIONS).contains(&count), &what, count, &format!("1 to {MAX_CONDITIONS}"))?;
            let (what, found) = (format!("`conditions` for {name:?}"), conditions.iter().map(Condition::to_string));
            let found: Vec<_> = found.collect();
            require(distinct(conditions), &what, &found, "each once")?;
            let shared = place == Place::Simulator || conditions.len() == self.conditions().len();
            require(shared, &what, &found, "the same for every policy on a rig, or a condition would give one away")?;
        }
        let names: Vec<_> = self.policies.iter().map(|policy| policy.name.trim()).collect();
        require(distinct(&names), "the list of policies", &names, "each `name` once")?;
        let most = MAX_TRIALS / self.cells().count() as u64;
        let expected = format!("1 to {most}, which makes at most {MAX_TRIALS} trials");
        require((1..=most).contains(&u64::from(self.starts)), "`starts`", self.starts, &expected)
    }

    /// Every condition that some policy meets, in the order of first mention.
    pub fn conditions(&self) -> Vec<Condition> {
        let mut seen = HashSet::new();
        self.cells().map(|(_, condition)| condition).filter(|condition| seen.insert(*condition)).collect()
    }

    pub fn cells(&self) -> impl Iterator<Item = (usize, Condition)> {
        self.policies.iter().enumerate().flat_map(|(at, policy)| policy.conditions.iter().map(move |one| (at, *one)))
    }

    pub fn seed_of(&self, trial: &Trial) -> u64 {
        self.seed.wrapping_add(trial.start.into())
    }

    /// One start's trials follow each other, in an order of their own. So the object is placed from one mark, and
    /// whatever drifts during the day meets every policy alike.
    pub fn shuffled(&self, secret: u64) -> Vec<Trial> {
        let mut random = rand_pcg::Pcg64::seed_from_u64(secret);
        let block = |start| {
            let mut trials: Vec<_> =
                self.cells().map(|(policy, condition)| Trial { start, policy, condition }).collect();
            trials.shuffle(&mut random);
            trials
        };
        (0..self.starts).flat_map(block).collect()
    }
}
