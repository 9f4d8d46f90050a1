//! Trial plans, trial logs and their reports. Nothing here reads or writes a file.

mod condition;
mod log;
mod plan;
mod plot;
mod report;
mod statistics;
mod tables;
mod text;

pub use condition::{Condition, mask_route, offset_vector};
pub use log::{Attempt, Entry, Header, Log, Place, Verdict};
pub use plan::{Contender, Plan, Trial};
pub use report::{Cell, Pair, Report};
pub use statistics::{mcnemar, wilson};
pub use text::printable;

#[derive(Debug, thiserror::Error)]
pub enum StudyError {
    #[error("{what} is {found}, expected {expected}")]
    Value { what: String, found: String, expected: String },
    #[error("line {line} is damaged: {cause}; restore the file from a copy, or remove that line")]
    Damaged { line: usize, cause: String },
    #[error("the log already has {0} entries, which is the limit")]
    Full(usize),
    #[error("it has format {0}, expected {expected}; a later format needs a later rgbs", expected = Header::FORMAT)]
    Format(u64),
    #[error("{0} changed since its first trial; put that back, or begin afresh in another folder")]
    Changed(String),
    #[error("the plot cannot be drawn: {0}")]
    Plot(String),
}

fn require(good: bool, what: &str, found: impl std::fmt::Debug, expected: &str) -> Result<(), StudyError> {
    let refusal = || StudyError::Value { what: what.into(), found: format!("{found:?}"), expected: expected.into() };
    good.then_some(()).ok_or_else(refusal)
}
