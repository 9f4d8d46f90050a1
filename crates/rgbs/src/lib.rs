//! Everything behind the `rgbs` command line: configuration, the rig's devices, the daemon and the simulated rig.

pub mod bench;
pub mod builtin;
pub mod config;
pub mod daemon;
pub mod demo;
pub mod devices;
pub mod eval;
pub mod keyboard;
pub mod options;
pub mod provenance;
pub mod recording;
pub mod replay;
pub mod rig_policy;
pub mod simulator;
pub mod socket;
pub mod tuning;
pub mod view;
pub mod vitals;
