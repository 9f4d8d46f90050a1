//! Manus gloves, as the SDK client of Bidex_Manus_Teleop streams them: lines of comma-separated numbers over ZMQ.

use std::time::Duration;

use rgbs_core::{Stamped, Time};
use tokio::time::{sleep, timeout};

use crate::config::glove_id;
use crate::message::are_on_a_hand;
use crate::zmtp::Pull;
use crate::{Fingertips, Manus, NodeOrder, Opened};

/// A position and a quaternion.
const NODE_FIELDS: usize = 7;
/// The glove's id, then 25 nodes.
const SKELETON_FIELDS: usize = 1 + 25 * NODE_FIELDS;
/// Two skeletons are under 3 kB.
const MAX_BYTES: usize = 16 << 10;
/// The stream has no counter, and repeats a glove that has dropped out. A live one changes in some last digit within
/// this many times the limit on silence.
const FROZEN_SILENCES: u32 = 5;
const RECONNECT: Duration = Duration::from_secs(1);
/// Holds the rate to some thousands a second, should the sender run wild. The gloves give 120.
const BURST: usize = 16;

/// The right glove's newest skeleton.
pub struct Glove {
    manus: Manus,
    silence: Duration,
    newest: Option<Stamped<Fingertips>>,
    /// Every number of it, and when one last changed.
    numbers: Stamped<Vec<f64>>,
    /// The ids of the last two gloves that are not the one asked for.
    others: Vec<u32>,
}

impl Glove {
    pub fn new(manus: &Manus, silence: Duration) -> Self {
        Self { manus: manus.clone(), silence, newest: None, numbers: Stamped::default(), others: Vec::new() }
    }

    /// Passes over all but whole skeletons. The stream's joint angles say nothing of a pinch.
    pub fn receive(&mut self, now: Time, bytes: &[u8]) {
        let Some(text) = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_BYTES) else { return };
        let fields: Vec<&str> = text.trim().trim_end_matches(',').split(',').collect();
        let (skeletons, []) = fields.as_chunks::<SKELETON_FIELDS>() else { return };
        for [id, numbers @ ..] in skeletons {
            let Some(id) = glove_id(id) else { continue };
            if Some(id) == self.manus.glove.as_deref().and_then(glove_id) {
                self.take(now, numbers);
            } else if !self.others.contains(&id) {
                self.others.insert(0, id);
                self.others.truncate(2);
            }
        }
    }

    fn take(&mut self, now: Time, fields: &[&str]) {
        let finite = |field: &&str| field.trim().parse().ok().filter(|number: &f64| number.is_finite());
        let Some(numbers) = fields.iter().map(finite).collect::<Option<Vec<f64>>>() else { return };
        let nodes = match self.manus.nodes {
            NodeOrder::Core => [9, 14, 19, 4],
            NodeOrder::Integrated => [5, 10, 20, 24],
        };
        // Its frame is left-handed: z along the fingers, y out of the back of the hand.
        let tips = nodes.map(|node| &numbers[node * NODE_FIELDS..]).map(|at| [at[2], -at[0], at[1]]);
        // A glove that was never there is all zeros.
        if are_on_a_hand(&tips) && !tips.contains(&[0.0; 3]) {
            self.newest = Some(Stamped { time: now, value: tips });
            if numbers != self.numbers.value {
                self.numbers = Stamped { time: now, value: numbers };
            }
        }
    }

    pub fn fingertips(&self, now: Time) -> Result<Fingertips, Opened> {
        let newest = self.newest.filter(|newest| now - newest.time <= self.silence).ok_or(Opened::GloveSilent)?;
        if now - self.numbers.time > self.silence * FROZEN_SILENCES {
            return Err(Opened::GloveFrozen);
        }
        Ok(newest.value)
    }

    pub(crate) fn advice(&self) -> String {
        let others: Vec<String> = self.others.iter().map(|id| format!("{id:x}")).collect();
        if self.newest.is_none() && !others.is_empty() {
            format!("The stream has {}; set `teleop.manus.glove` to the right hand's.", others.join(" and "))
        } else {
            format!("Check it, and the Manus client at {}.", self.manus.address)
        }
    }
}

/// Hands on every message, and connects afresh whenever there are none, or one is too long.
pub(crate) async fn read(address: String, mut receive: impl FnMut(&[u8])) {
    loop {
        if let Ok(Ok(mut socket)) = timeout(RECONNECT, Pull::connect(&address, MAX_BYTES)).await {
            for count in 1.. {
                let Ok(Ok(frame)) = timeout(RECONNECT, socket.frame()).await else { break };
                receive(frame);
                if count % BURST == 0 {
                    sleep(Duration::from_millis(2)).await;
                }
            }
        }
        sleep(RECONNECT / 10).await;
    }
}
