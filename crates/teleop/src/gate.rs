//! Who may steer: one device at a time, that knows this arming's token.

use subtle::ConstantTimeEq;

use crate::TeleopError;

/// Few enough to type in a headset. It is the limit on tries that makes them enough: the odds are one in ten million.
const DIGITS: u32 = 8;
const MAX_WRONG_TOKENS: u32 = 10;

/// Not `Debug`, so that the token cannot stray into a log.
pub(crate) struct Gate {
    token: String,
    wrong: u32,
    pub is_taken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Denial {
    #[error("the token is wrong; each arming has a new one")]
    Token,
    #[error("{MAX_WRONG_TOKENS} wrong tokens were tried, so no more devices are let in; arm again")]
    Locked,
    #[error("another device is connected")]
    Taken,
}

impl Gate {
    pub fn new() -> Result<Self, TeleopError> {
        let number = getrandom::u64().map_err(TeleopError::Random)? % 10_u64.pow(DIGITS);
        Ok(Self { token: format!("{number:0width$}", width = DIGITS as usize), wrong: 0, is_taken: false })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn is_locked(&self) -> bool {
        self.wrong >= MAX_WRONG_TOKENS
    }

    pub fn admit(&mut self, token: &str) -> Result<(), Denial> {
        if self.is_locked() {
            return Err(Denial::Locked);
        }
        if !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            self.wrong += 1;
            return Err(Denial::Token);
        }
        if std::mem::replace(&mut self.is_taken, true) { Err(Denial::Taken) } else { Ok(()) }
    }
}
