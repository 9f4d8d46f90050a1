//! `rgbs calibrate`

mod camera;
mod clicks;
mod files;
mod hand;
mod import;
mod latency;
mod operator;
mod session;
mod tactile;

use miette::Result;
use serde::de::DeserializeOwned;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Find horns that are fitted a quarter turn off, with the hand held flat; nothing moves
    Hand(operator::Args),
    /// Map the boards' channels to nodes and set their limits, by pressing each node; nothing moves
    Tactile(tactile::Args),
    /// Find the cameras' poses from fingertips clicked on the live page; the robot moves
    Camera(camera::Args),
    /// Measure each device's delay; the robot moves
    Latency(latency::Args),
    /// Measure the cameras' error in pixels on fresh poses; the robot moves
    Verify(camera::VerifyArgs),
    /// Read a camera's intrinsics or pose from EasyHEC, easy_handeye, ROS, OpenCV or Kalibr
    Import(import::ImportArgs),
}

pub fn run(command: Command, json: bool) -> Result<()> {
    match command {
        Command::Hand(args) => hand::run(&args, json),
        Command::Tactile(args) => tactile::run(&args, json),
        Command::Camera(args) => camera::run(&args, json),
        Command::Latency(args) => latency::run(&args, json),
        Command::Verify(args) => camera::verify(&args, json),
        Command::Import(args) => import::run(&args, json),
    }
}

fn word<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.into())
}
