//! The whole rig on a simulated clock: physics, emulators, drivers and pipeline.

mod alignment;
mod allocation;
mod devices;
mod joins;
mod occlusion;
mod operating;
mod plans;
mod playback;
mod property;
mod station;
mod steering;
mod task;
