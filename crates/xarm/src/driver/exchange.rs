//! Requests that wait for their replies. Nothing blocks on one.

use std::collections::VecDeque;
use std::time::Duration;

use rgbs_core::Time;

use super::{Now, Wire, receive};
use crate::XarmError;
use crate::codec::{Channel, Command, Decoder, Message, Reply};

/// The SDK's timeouts.
const SETTING_LIMIT: Duration = Duration::from_secs(2);
const ENABLE_LIMIT: Duration = Duration::from_secs(5);
/// A healthy controller answers in 1 to 3 ms.
const PROMPT: Duration = Duration::from_millis(20);

pub(super) struct Sent {
    pub command: Command,
    pub at: Now,
    pub register: u8,
    id: u16,
    /// How long it may take, if it is a request that others wait for.
    limit: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Exchange {
    decoder: Decoder<Message>,
    waiting: VecDeque<Sent>,
    last_id: u16,
    pub last_sent: Time,
    last_heard: Time,
    round_trip: Duration,
    answered: u64,
    unanswered: u64,
}

impl Exchange {
    /// For targets and polls, which may overlap.
    pub fn post(&mut self, command: Command, now: Now, wire: &mut dyn Wire) {
        self.send(command, None, now, wire);
    }

    /// For a request that makes the exchange busy until it is answered.
    pub fn call(&mut self, command: Command, now: Now, wire: &mut dyn Wire) {
        self.send(
            command,
            Some(if command == Command::EnableMotors { ENABLE_LIMIT } else { SETTING_LIMIT }),
            now,
            wire,
        );
    }

    fn send(&mut self, command: Command, limit: Option<Duration>, now: Now, wire: &mut dyn Wire) {
        self.last_id = self.last_id % u16::MAX + 1;
        self.last_sent = now.awake;
        let message = command.message(self.last_id);
        wire.send(&message.to_bytes());
        self.waiting.push_back(Sent { command, at: now, register: message.register, id: message.id, limit });
    }

    pub fn read(&mut self, wire: &mut dyn Wire) -> Result<(), XarmError> {
        self.decoder.push(&receive(wire, Channel::Control)?);
        Ok(())
    }

    /// Replies come in order, so one also tells that any earlier ones are lost.
    pub fn reply(&mut self, now: Now) -> Option<(Sent, Reply)> {
        loop {
            let is_awaited =
                |head: &[u8]| self.waiting.iter().any(|s| head[..2] == s.id.to_be_bytes() && head[6] == s.register);
            let message = self.decoder.pop_expected(is_awaited)?;
            let Some(reply) = Reply::from_body(&message.body) else { continue };
            while self.waiting.pop_front_if(|sent| sent.id != message.id).is_some() {
                self.unanswered += 1;
            }
            let sent = self.waiting.pop_front()?;
            (self.last_heard, self.round_trip) = (now.awake, now.awake - sent.at.awake);
            self.answered += 1;
            return Some((sent, reply));
        }
    }

    /// Gives up on the oldest request if it has had its time, which for a target or poll is `timeout`.
    pub fn overdue(&mut self, now: Now, timeout: Duration) -> Option<(Command, Duration)> {
        let limit = self.patience(timeout);
        let sent = self.waiting.pop_front_if(|sent| now.awake - sent.at.awake.max(self.last_heard) > limit)?;
        self.unanswered += 1;
        Some((sent.command, limit))
    }

    /// How long the controller may be silent just now.
    pub fn patience(&self, timeout: Duration) -> Duration {
        self.waiting.front().and_then(|sent| sent.limit).unwrap_or_default().max(timeout)
    }

    pub fn is_busy(&self) -> bool {
        self.waiting.iter().any(|sent| sent.limit.is_some())
    }

    pub fn waiting(&self, register: u8) -> usize {
        self.waiting.iter().filter(|sent| sent.register == register).count()
    }

    /// Whether the network is known to be delaying nothing.
    pub fn is_prompt(&self, now: Now) -> bool {
        self.round_trip <= PROMPT && self.waiting.front().is_none_or(|sent| now.awake - sent.at.awake <= PROMPT)
    }

    /// Good, then bad.
    pub fn frames(&self) -> [u64; 2] {
        [self.answered, self.unanswered.max(self.decoder.malformed())]
    }
}
