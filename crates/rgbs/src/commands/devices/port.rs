//! Finds out what is on one serial port. It listens first, and sends nothing but a servo's ping.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rgbs_core::{HAND, Stamped};
use rgbs_leap::{Model, ROLL_BAUDS, read_roll, roll_call};
use rgbs_serial::{Probe, Settings};
use rgbs_tactile::{Framing, guess};

const BOARD_BAUDS: [u32; 8] = [115_200, 921_600, 230_400, 460_800, 1_000_000, 2_000_000, 57_600, 9_600];
/// Opening its port restarts an Arduino.
const BOOT: Duration = Duration::from_millis(2500);
const LISTENING: Duration = Duration::from_secs(1);
/// A servo answers a broadcast 3 ms later for each ID below its own.
const ROLL: Duration = Duration::from_millis(400);

pub enum Found {
    Unusable(String),
    Silent,
    Servos { baud: u32, servos: BTreeMap<u8, Option<Model>> },
    Stream { baud: u32, bytes: Vec<u8>, framing: Option<Framing> },
}

pub fn examine(path: &Path, may_ping: bool, baud: Option<u32>) -> Found {
    let bauds = baud.as_ref().map_or(&BOARD_BAUDS[..], std::slice::from_ref);
    match Probe::open(&Settings { path: path.into(), baud: bauds[0], dtr: true, rts: true }) {
        Ok(mut probe) => {
            identify(&mut probe, bauds, may_ping).unwrap_or_else(|error| Found::Unusable(error.to_string()))
        }
        Err(why) => Found::Unusable(why),
    }
}

fn identify(probe: &mut Probe, bauds: &[u32], may_ping: bool) -> std::io::Result<Found> {
    let first = probe.ask(bauds[0], &[], BOOT, LISTENING)?;
    if first.is_empty() {
        for baud in ROLL_BAUDS.into_iter().filter(|_| may_ping) {
            let servos = read_roll(&joined(probe.ask(baud, &roll_call(), ROLL, ROLL)?));
            if !servos.is_empty() {
                return Ok(Found::Servos { baud, servos });
            }
        }
        return Ok(Found::Silent);
    }
    // That first second may have been a boot banner.
    for &baud in bauds {
        let heard = probe.ask(baud, &[], BOOT, LISTENING)?;
        if let framing @ Some(_) = guess(&heard) {
            return Ok(Found::Stream { baud, bytes: joined(heard), framing });
        }
    }
    Ok(Found::Stream { baud: bauds[0], bytes: joined(first), framing: None })
}

fn joined(heard: Vec<Stamped<Vec<u8>>>) -> Vec<u8> {
    heard.into_iter().flat_map(|read| read.value).collect()
}

pub fn servo_problems(baud: u32, servos: &BTreeMap<u8, Option<Model>>) -> impl Iterator<Item = String> {
    let missing: Vec<_> = (0..HAND as u8).filter(|id| !servos.contains_key(id)).collect();
    let foreign: Vec<_> =
        servos.iter().filter(|(id, model)| usize::from(**id) >= HAND || model.is_none()).map(|(id, _)| id).collect();
    let is_slow = rgbs_leap::Config { baud, ..rgbs_leap::Config::new("port", Model::Full) }.check().is_err();
    [
        (!missing.is_empty())
            .then(|| format!("no answer from IDs {missing:?}; check their cables, and that each has its own ID")),
        (!foreign.is_empty())
            .then(|| format!("IDs {foreign:?} are no LEAP Hand's, which has XC330 or XL330 servos 0 to 15")),
        is_slow.then(|| "that rate is too slow; set every servo to 4 Mbaud with Dynamixel Wizard".into()),
    ]
    .into_iter()
    .flatten()
}
