//! The trial log: one line of JSON for the header, then one for each thing that happened. Lines are only added.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{Plan, StudyError, Trial, require};

const MAX_REASON_CHARS: usize = 500;
/// The largest plan's header has 7 MB.
const MAX_LINE_BYTES: usize = 16 << 20;
/// Five times what the largest plan needs.
const MAX_ENTRIES: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Simulator,
    Rig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub format: u64,
    pub place: Place,
    pub plan: Plan,
    /// A hash of each thing that must stay as it is, such as a policy's files, by what to call it.
    pub digests: BTreeMap<String, String>,
    /// Entries name a trial only by its place in this, from 1, so a glance at the log's end gives no policy away.
    pub order: Vec<Trial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case", deny_unknown_fields)]
pub enum Entry {
    /// Written before a robot moves, so that a trial that a crash cuts short is known of.
    Began {
        trial: usize,
    },
    Marked {
        trial: usize,
        success: bool,
        seconds: f64,
        note: String,
    },
    /// The trial's latest attempt does not count, and the trial is due again.
    Voided {
        trial: usize,
        reason: String,
    },
    /// Somebody saw results while trials were still due.
    Unblinded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Success,
    Failure,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    /// `None` until it is marked.
    pub verdict: Option<Verdict>,
    pub seconds: Option<f64>,
    pub note: String,
    /// Why it does not count.
    pub void: Option<String>,
}

pub struct Log {
    pub header: Header,
    /// By trial, oldest first. Only the last can count.
    attempts: Vec<Vec<Attempt>>,
    /// How many trials had been marked when results were first seen, if more were marked afterwards.
    unblinded_after: Option<usize>,
    seen_after: Option<usize>,
    entries: usize,
}

impl Header {
    pub const FORMAT: u64 = 1;

    pub fn new(place: Place, plan: Plan, digests: BTreeMap<String, String>, secret: u64) -> Result<Self, StudyError> {
        plan.check(place)?;
        Ok(Self { format: Self::FORMAT, place, order: plan.shuffled(secret), plan, digests })
    }

    /// Whether trials made under `now` may be added to those made under this.
    pub fn check_same(&self, now: &Self) -> Result<(), StudyError> {
        fn same<T: PartialEq + Serialize>(what: &str, then: &T, now: &T) -> Result<(), StudyError> {
            let [from, to] = [then, now].map(|value| crate::printable(&serde_json::json!(value).to_string()));
            (then == now).then_some(()).ok_or_else(|| StudyError::Changed(format!("{what} was {from} and is {to}: it")))
        }
        same("the place", &self.place, &now.place)?;
        same("`task`", &self.plan.task, &now.plan.task)?;
        same("`starts`", &self.plan.starts, &now.plan.starts)?;
        same("`seed`", &self.plan.seed, &now.plan.seed)?;
        same("the list of policies", &self.plan.policies, &now.plan.policies)?;
        let changed =
            self.digests.keys().chain(now.digests.keys()).find(|&of| self.digests.get(of) != now.digests.get(of));
        changed.map_or(Ok(()), |what| Err(StudyError::Changed(crate::printable(what))))
    }

    fn check(&self) -> Result<(), StudyError> {
        self.plan.check(self.place)?;
        let all = self.plan.shuffled(0);
        let whole =
            all.len() == self.order.len() && HashSet::<&Trial>::from_iter(&all) == HashSet::from_iter(&self.order);
        require(whole, "the length of `order`", self.order.len(), "each of the plan's trials once")
    }
}

impl Log {
    /// A log with no trials yet, and its first line.
    pub fn begin(header: Header) -> (Self, String) {
        let line = line(&header);
        let attempts = vec![Vec::new(); header.order.len()];
        (Self { header, attempts, unblinded_after: None, seen_after: None, entries: 0 }, line)
    }

    /// Also gives how many bytes are whole lines. Any more are what a crash left of a line, which never counted.
    pub fn read(bytes: &[u8]) -> Result<(Self, usize), StudyError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let mut lines = (1..).zip(bytes[..whole].split(|byte| *byte == b'\n'));
        let damaged =
            |line, cause: &dyn ToString| StudyError::Damaged { line, cause: crate::printable(&cause.to_string()) };
        if let Some((number, text)) = lines.clone().find(|(_, text)| text.len() > MAX_LINE_BYTES) {
            return Err(damaged(number, &format!("it has {} bytes, expected at most {MAX_LINE_BYTES}", text.len())));
        }
        let first = lines.next().map_or(&[][..], |(_, text)| text);
        match serde_json::from_slice(first).map_err(|cause| damaged(1, &cause))? {
            Versioned { format: Header::FORMAT } => {}
            Versioned { format } => return Err(StudyError::Format(format)),
        }
        let header: Header = serde_json::from_slice(first).map_err(|cause| damaged(1, &cause))?;
        header.check().map_err(|cause| damaged(1, &cause))?;
        let (mut log, _) = Self::begin(header);
        for (number, text) in lines.filter(|(_, text)| !text.trim_ascii().is_empty()) {
            let entry = serde_json::from_slice(text).map_err(|cause| damaged(number, &cause))?;
            log.add(&entry).map_err(|cause| damaged(number, &cause))?;
        }
        Ok((log, whole))
    }

    /// Returns the line to append.
    pub fn add(&mut self, entry: &Entry) -> Result<String, StudyError> {
        if self.entries == MAX_ENTRIES {
            return Err(StudyError::Full(MAX_ENTRIES));
        }
        match entry {
            Entry::Began { trial } => _ = self.open_attempt(*trial)?,
            Entry::Marked { trial, success, seconds, note } => {
                let verdict = Some(if *success { Verdict::Success } else { Verdict::Failure });
                *self.open_attempt(*trial)? =
                    Attempt { verdict, seconds: Some(*seconds), note: note.clone(), void: None };
                self.unblinded_after = self.seen_after;
            }
            Entry::Voided { trial, reason } => {
                let reason = reason.trim();
                let length = reason.chars().count();
                let expected = format!("1 to {MAX_REASON_CHARS} characters");
                require((1..=MAX_REASON_CHARS).contains(&length), "the reason's length", length, &expected)?;
                let latest = self.attempts_of(*trial)?.last_mut().filter(|attempt| attempt.void.is_none());
                require(latest.is_some(), "the trial", trial, "one that has been run and is not void already")?;
                latest.into_iter().for_each(|attempt| attempt.void = Some(reason.into()));
            }
            Entry::Unblinded => self.seen_after = self.seen_after.or_else(|| Some(self.done())),
        }
        self.entries += 1;
        Ok(line(entry))
    }

    fn attempts_of(&mut self, trial: usize) -> Result<&mut Vec<Attempt>, StudyError> {
        let count = self.attempts.len();
        require((1..=count).contains(&trial), "the trial", trial, &format!("1 to {count}"))?;
        Ok(&mut self.attempts[trial - 1])
    }

    /// The attempt that is under way, or a new one.
    fn open_attempt(&mut self, trial: usize) -> Result<&mut Attempt, StudyError> {
        let attempts = self.attempts_of(trial)?;
        if attempts.last().is_none_or(|latest| latest.void.is_some()) {
            attempts.push(Attempt::default());
        }
        let latest = attempts.last_mut().expect("there is one by now");
        require(latest.verdict.is_none(), "the trial", trial, "one that has no mark yet")?;
        Ok(latest)
    }

    /// Each trial's number, what it is, and its attempts.
    pub fn trials(&self) -> impl Iterator<Item = (usize, Trial, &[Attempt])> {
        (1..).zip(&self.header.order).zip(&self.attempts).map(|((number, trial), made)| (number, *trial, &made[..]))
    }

    /// Those that have no mark that counts, in order.
    pub fn due(&self) -> impl Iterator<Item = (usize, Trial)> {
        self.trials().filter(|(.., made)| counted(made).is_none()).map(|(number, trial, _)| (number, trial))
    }

    /// Those that began, and were neither marked nor voided.
    pub fn cut_short(&self) -> Vec<usize> {
        let is_open = |latest: &Attempt| latest.verdict.is_none() && latest.void.is_none();
        self.trials().filter(|(.., made)| made.last().is_some_and(is_open)).map(|(number, ..)| number).collect()
    }

    pub fn done(&self) -> usize {
        self.attempts.len() - self.due().count()
    }

    /// Whether anybody has seen results.
    pub fn was_seen(&self) -> bool {
        self.seen_after.is_some()
    }

    /// Whether an operator has trials still to mark, and must not see results.
    pub fn is_blind(&self) -> bool {
        self.header.place == Place::Rig && !self.was_seen() && self.due().next().is_some()
    }

    pub fn unblinded_after(&self) -> Option<usize> {
        self.unblinded_after
    }
}

/// The verdict that counts, of one trial's attempts.
pub(crate) fn counted(attempts: &[Attempt]) -> Option<Verdict> {
    attempts.last().filter(|latest| latest.void.is_none())?.verdict
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a log has only string keys") + "\n"
}
