//! What a user chooses: how numbers are stored, and what runs the layers.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// The coarsest numbers that a layer may multiply. It keeps a finer kernel where that is also the faster one.
/// Sums, and the activations between layers, are f32 in every case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
    Int8,
}

impl Precision {
    /// Finest first.
    pub const ALL: [Self; 3] = [Self::F32, Self::Bf16, Self::Int8];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// The packed kernels.
    #[default]
    Cpu,
    /// Stock Candle operations on the CPU: slow, and the same code as `Cuda`.
    Plain,
    /// Stock Candle operations on the first NVIDIA GPU.
    Cuda,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Plain, Self::Cuda];
}

macro_rules! named_as_in_files {
    ($($choice:ty),*) => {$(
        impl FromStr for $choice {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                Self::deserialize(StrDeserializer::new(name))
            }
        }

        impl Display for $choice {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(formatter)
            }
        }
    )*};
}

named_as_in_files!(Precision, Backend);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_both_ways_and_a_wrong_one_lists_the_others() {
        assert_eq!(Precision::ALL.map(|precision| precision.to_string()), ["f32", "bf16", "int8"]);
        assert_eq!(["cpu", "plain", "cuda"].map(|name| name.parse::<Backend>().unwrap()), Backend::ALL);
        let error = "fp8".parse::<Precision>().unwrap_err().to_string();
        assert!(error.contains("`fp8`") && error.contains("`f32`, `bf16`, `int8`"), "{error}");
    }
}
