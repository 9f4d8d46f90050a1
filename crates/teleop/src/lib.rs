//! Teleoperation: a person's wrist and fingers in, joint targets out.
//!
//! [`Teleop`] decides everything and does no I/O. [`Session`] serves the page and feeds it for one arming.

mod arm;
mod clutch;
mod config;
mod gate;
mod hand;
mod manus;
mod message;
mod pickup;
mod retarget;
mod session;
mod socket;
mod teleop;
mod zmtp;

pub use clutch::Opened;
pub use config::{Config, Manus, NodeOrder};
pub use hand::{Fingertips, Hand};
pub use manus::Glove;
pub use message::{Button, Feedback, Input, Placement};
pub use retarget::Retargeter;
pub use session::{Link, MAX_TEXT_CHARS, Session};
pub use teleop::{Action, Event, Robot, Teleop};

#[derive(Debug, thiserror::Error)]
pub enum TeleopError {
    #[error("`teleop.{key}` is {found}, expected {expected}")]
    Setting { key: &'static str, found: String, expected: &'static str },
    #[error("`{key}` is {found}, expected {expected}")]
    Field { key: &'static str, found: String, expected: &'static str },
    #[error("the message cannot be read: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("the line for the headset has {0} characters, expected {MAX_TEXT_CHARS} at most")]
    Text(usize),
    #[error("the system gives no random numbers for the token: {0}")]
    Random(getrandom::Error),
    #[error("{0}; `teleop.listen` and `teleop.hosts` in the rig file say where the page is served")]
    Serve(String),
}
