//! Compares with what the Dynamixel SDK sends and reads, as scripts/fixtures/leap_sdk.py recorded it.

use std::collections::{BTreeMap, BTreeSet};

use rgbs_core::device::{Phase, Request};
use rgbs_leap::table::*;
use rgbs_leap::{Cue, Emulator, Fault, Start};
use rgbs_serial::Emulator as _;
use serde::Deserialize;

use crate::codec::{decode, encode, hex};
use crate::rig::Rig;

#[derive(Deserialize)]
struct Recording {
    sent: BTreeMap<String, String>,
    replies: Vec<Reply>,
}

#[derive(Deserialize)]
struct Reply {
    fast: bool,
    bytes: String,
    current: Vec<i32>,
    velocity: Vec<i32>,
    position: Vec<i32>,
}

fn recording() -> Recording {
    serde_json::from_str(include_str!("../../../../scripts/fixtures/leap_sdk.json")).unwrap()
}

#[test]
fn a_whole_session_sends_the_sdks_bytes_and_no_others() {
    let mut rig = Rig::new(Start::PoweredUp);
    rig.reach(Phase::Observing, 100);
    rig.fingers.position = [1.5; _];
    rig.enable();
    rig.command(1.0);
    rig.run(30);
    rig.abandon();
    rig.run(10);

    let mut wire = &rig.wire.take()[..];
    let packets: BTreeSet<_> = std::iter::from_fn(|| {
        let length = (!wire.is_empty()).then(|| Emulator::frame_length(wire))?;
        wire.split_off(..length).map(<[u8]>::to_vec)
    })
    .collect();
    let sent = recording().sent;
    let expected = sent.iter().filter(|(name, _)| name.starts_with("session")).map(|(_, bytes)| hex(bytes)).collect();
    let differences = Vec::from_iter(packets.symmetric_difference(&expected));
    assert!(differences.is_empty(), "{differences:02x?}");
}

#[test]
fn recovery_sends_the_sdks_bytes() {
    let mut rig = Rig::gripping();
    rig.cue(Cue::Fault(Fault::Overload { motor: 6 }));
    rig.reach(Phase::Faulted, 100);
    rig.cue(Cue::Fault(Fault::Firmware { version: 45 }));
    rig.device.request(Request::Clear);
    rig.reach(Phase::Observing, 1000);
    rig.run(200);
    let wire = rig.wire.take();
    for name in ["reboot 6", "ping 3", "plain read of motion", "plain read of status"] {
        let packet = hex(&recording().sent[name]);
        assert!(wire.windows(packet.len()).any(|window| window == packet), "{name}");
    }
}

#[test]
fn replies_read_as_the_sdk_reads_them() {
    for reply in recording().replies {
        let answers = decode(&hex(&reply.bytes), usize::MAX);
        for (register, expected) in [(CURRENT, reply.current), (VELOCITY, reply.velocity), (POSITION, reply.position)] {
            let read = answers.iter().map(|(_, _, data)| {
                let mut table = Table::default();
                table.put(CURRENT.address, data);
                table.get(register)
            });
            assert_eq!(read.collect::<Vec<_>>(), expected);
        }
        assert_eq!(encode(&answers, reply.fast), hex(&reply.bytes));
    }
}
