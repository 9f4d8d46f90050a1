//! What emulators share to misbehave on cue.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

/// A cue's seconds. A senseless span is none, and an endless one is a day.
pub fn span(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.clamp(0.0, 86_400.0)).unwrap_or_default()
}

/// Picks a seeded fraction of the frames. By default it picks none.
#[derive(Default)]
pub struct Chance(Option<(f64, Pcg64)>);

impl Chance {
    /// Chances with one seed but different streams pick different frames.
    pub fn new(fraction: f64, seed: u64, stream: u64) -> Self {
        Self(Some((fraction, Pcg64::seed_from_u64(seed.rotate_left(1) ^ stream))))
    }

    /// If it picks this frame, the numbers to harm it with.
    pub fn strikes(&mut self) -> Option<&mut Pcg64> {
        let (fraction, random) = self.0.as_mut()?;
        (random.random::<f64>() < *fraction).then_some(random)
    }
}
