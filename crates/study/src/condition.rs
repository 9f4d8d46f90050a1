//! What is done to the policy's senses in a trial. Whatever is random follows from the start's seed alone, so every
//! policy meets the same.

use std::f64::consts::TAU;
use std::fmt;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use crate::StudyError;

/// The height of the frame that offsets are given in.
const MAX_OFFSET: u16 = 480;
/// Ten minutes of moves. A longer trial goes through them again.
const MOVES: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Condition {
    Clear,
    FixedMask,
    MovingMask,
    /// Something stands in front of the cameras.
    Physical,
    /// S is moved by so many pixels of a 480-row frame.
    Offset(u16),
    /// The fixed mask and an offset at once.
    MaskedOffset(u16),
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Clear => f.write_str("clear"),
            Self::FixedMask => f.write_str("fixed-mask"),
            Self::MovingMask => f.write_str("moving-mask"),
            Self::Physical => f.write_str("physical"),
            Self::Offset(pixels) => write!(f, "offset-{pixels}"),
            Self::MaskedOffset(pixels) => write!(f, "fixed-mask+offset-{pixels}"),
        }
    }
}

impl std::str::FromStr for Condition {
    type Err = StudyError;

    fn from_str(text: &str) -> Result<Self, StudyError> {
        let pixels = text.split_once("offset-").and_then(|(_, pixels)| pixels.parse().ok());
        let pixels = pixels.filter(|pixels| (1..=MAX_OFFSET).contains(pixels));
        let offsets = pixels.into_iter().flat_map(|pixels| [Self::Offset(pixels), Self::MaskedOffset(pixels)]);
        let mut all = [Self::Clear, Self::FixedMask, Self::MovingMask, Self::Physical].into_iter().chain(offsets);
        all.find(|condition| condition.to_string() == text).ok_or_else(|| StudyError::Value {
            what: "the condition".into(),
            found: format!("{text:?}"),
            expected: format!("clear, fixed-mask, moving-mask, physical, offset-N or fixed-mask+offset-N, with 1 to {MAX_OFFSET} pixels"),
        })
    }
}

impl TryFrom<String> for Condition {
    type Error = StudyError;

    fn try_from(text: String) -> Result<Self, StudyError> {
        text.parse()
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.to_string()
    }
}

/// The regions that the moving mask visits, never the same one twice running. There must be at least two.
pub fn mask_route<T: Copy>(regions: &[T], seed: u64) -> Vec<T> {
    let mut random = Pcg64::seed_from_u64(!seed);
    let first = random.random_range(0..regions.len());
    let next = |at: &usize| Some((at + random.random_range(1..regions.len())) % regions.len());
    std::iter::successors(Some(first), next).take(MOVES).map(|at| regions[at]).collect()
}

/// An offset of that length. The paper gives no direction, so each start has its own.
pub fn offset_vector(pixels: u16, seed: u64) -> [f64; 2] {
    let (sin, cos) = Pcg64::seed_from_u64(!seed).random_range(0.0..TAU).sin_cos();
    [cos, sin].map(|part| part * f64::from(pixels))
}
