//! Prints what a camera delivers, as JSON lines, until standard input closes.
//!
//!     watch                                          lists the cameras
//!     watch SERIAL WIDTH HEIGHT RATE [BAG [loop]]

use std::error::Error;
use std::time::Duration;
use std::{io, thread};

use rgbs_core::Clock;
use rgbs_realsense::{Bag, Config};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [serial, width, height, rate, rest @ ..] = &arguments[..] else {
        println!("{}", json!(rgbs_realsense::connected()?));
        return Ok(());
    };
    let config = Config::new(serial, width.parse()?, height.parse()?, rate.parse()?);
    let (clock, (input, mut output)) = (Clock::start(), rgbs_core::device::frames());
    let capture = match rest.first() {
        Some(path) => {
            rgbs_realsense::play(Bag { path: path.into(), looped: rest.len() > 1 }, &config, clock.clone(), input)?
        }
        None => rgbs_realsense::spawn(&config, clock.clone(), input)?,
    };

    let waiter = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    let mut shown = json!(null);
    while !waiter.is_finished() {
        let (phase, report) = (capture.monitor.phase(), capture.monitor.report());
        let state = json!({
            "phase": phase, "identity": report.identity, "fault": report.fault, "warnings": report.warnings,
            "intrinsics": capture.intrinsics(),
        });
        if state != shown {
            println!("{state}");
            shown = state;
        }
        if output.update()
            && let Some(frame) = output.read()
        {
            let rgb = &frame.value.rgb;
            let sum: usize = rgb.iter().enumerate().map(|(index, byte)| index * usize::from(*byte)).sum();
            let (time, age) = (frame.time.seconds(), (clock.now() - frame.time).as_secs_f64());
            println!("{}", json!({ "time": time, "age": age, "first_pixel": rgb[..3], "weighted_sum": sum }));
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}
