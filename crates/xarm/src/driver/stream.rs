//! Decides what goes on the wire for each command.
//!
//! The arm chases its newest target at full speed, so the size of a step is the only speed limit. Commands go missing
//! when replies are late or this thread is, and the guard moves on meanwhile. A short gap is closed within the speed
//! limit. A long one is a fault, because nothing has checked the straight line across it.

use rgbs_core::{ArmJoints, TICK};
use rgbs_safety::Limits;

use crate::config::DEFAULT_TIMEOUT_S;
use crate::geometry::{step_towards, widest_gap};
use crate::{Config, XarmError};

/// Targets held up in the network land together, so this many steps is the largest jump that the arm can see.
const MAX_UNANSWERED: usize = 10;
/// At the default timeout, how far targets may fall behind, in seconds of travel at the speed limit.
const BEHIND_S: f64 = 0.1;
/// At the default timeout, how far the first command may be from the measured joints.
const FIRST_GAP_RAD: f64 = 0.02;

pub(super) struct Stream {
    sent: Option<ArmJoints>,
    max_step: f64,
    max_behind: f64,
    max_first_gap: f64,
    /// Commands that were not sent because replies were late.
    pub withheld: u64,
}

impl Stream {
    pub fn new(config: &Config, limits: &Limits) -> Self {
        let (speed, slack) = (limits.motion().arm.speed, config.timeout / DEFAULT_TIMEOUT_S);
        Self {
            sent: None,
            max_step: speed * TICK.as_secs_f64(),
            max_behind: speed * BEHIND_S * slack,
            max_first_gap: FIRST_GAP_RAD * slack,
            withheld: 0,
        }
    }

    pub fn target(
        &mut self,
        goal: &ArmJoints,
        measured: &ArmJoints,
        unanswered: usize,
    ) -> Result<Option<ArmJoints>, XarmError> {
        let (joint, gap) = widest_gap(self.sent.as_ref().unwrap_or(measured), goal);
        self.sent = Some(match self.sent {
            None if gap > self.max_first_gap => {
                return Err(XarmError::FirstTarget { joint, gap, limit: self.max_first_gap });
            }
            None => *measured,
            Some(_) if gap > self.max_behind => return Err(XarmError::Behind { joint, gap, limit: self.max_behind }),
            Some(_) if unanswered >= MAX_UNANSWERED => {
                self.withheld += 1;
                return Ok(None);
            }
            Some(sent) => step_towards(&sent, goal, self.max_step),
        });
        Ok(self.sent)
    }
}
