//! The hand's decoder, with the driver and the emulator behind it.
#![no_main]

use std::time::Duration;

use rgbs_core::*;
use rgbs_leap::codec::{self, Decoder, MAX_LENGTH, Packet};
use rgbs_leap::{Config, Driver, Emulator, Model, Start};
use rgbs_serial::{Driver as _, Emulator as _};

struct Still;

impl Plant for Still {
    fn joints(&self) -> JointStates {
        JointStates::default()
    }

    fn drive_arm(&mut self, _: &ArmJoints, _: &ArmJoints) {}

    fn drive_finger(&mut self, _: usize, drive: Option<FingerDrive>) {
        assert!(drive.is_none_or(|drive| drive.goal.is_finite() && drive.torque_limit >= 0.0));
    }

    fn forces(&self) -> Forces {
        [0.0; NODES]
    }
}

// Each piece goes on the wire as it is, or inside packets with the right CRC, which a fuzzer would not find.
libfuzzer_sys::fuzz_target!(|pieces: Vec<(u8, u8, u8, &[u8])>| {
    let rates = RateLimits { speed: 1.0, acceleration: 10.0, jerk: 500.0 };
    let limits = rgbs_safety::testing::limits(-2.0, 2.0, MotionLimits { arm: rates, hand: rates });
    let (config, (mut device, port)) = (Config::new("hand", Model::Full), device::link());
    let (mut driver, mut emulator) =
        (Driver::new(&config, &limits, port).unwrap(), Emulator::new(&config, Start::PoweredUp));
    let (mut now, mut answers, mut decoder) = (Time(0), Vec::new(), Decoder::default());
    for (kind, id, code, data) in pieces.into_iter().take(64) {
        let (data, mut bytes, mut written) = (&data[..data.len().min(60)], Vec::new(), Vec::new());
        match kind % 5 {
            0 => bytes.extend(data),
            1 => Packet::Instruction { id, code, parameters: data }.encode(&mut bytes),
            2 => codec::fast_reply(&mut bytes, HAND, (0..=id % 16).map(|id| (id, code, data))),
            3 => drop(device.request([device::Request::Enable, device::Request::Clear][usize::from(code % 2)])),
            _ => now += Duration::from_millis(code.into()),
        }
        now += Duration::from_millis(5);
        driver.step(now, &[&bytes[..], &answers].concat(), &mut written);
        answers.clear();
        emulator.step(now, &[&bytes[..], &written].concat(), &mut Still, &mut |frame| answers.extend(frame));
        assert!(device.sample().is_none_or(|sample| sample.time <= now));
        decoder.push(&bytes, |_| {});
        assert!(decoder.waiting() < MAX_LENGTH + 7);
    }
});
