//! The emulator on a pseudo-terminal, with `rustypot` and with our own driver's thread as its clients.

use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_core::device::{self, Phase, Request};
use rgbs_core::{Clock, HAND, JOINTS};
use rgbs_leap::{Config, Cue, Driver, Emulator, Model, Server, Start};
use rgbs_safety::testing;
use rustypot::DynamixelProtocolHandler;

use crate::rig::{Fingers, ROUNDING_RAD, config, limits};

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

struct Bench {
    server: Server,
    fingers: Fingers,
    clock: Clock,
}

impl Bench {
    fn new(link: &Path) -> Self {
        let server = Server::open(link, Emulator::new(&config(), Start::PoweredUp)).unwrap();
        Self { server, fingers: Fingers::new(), clock: Clock::start() }
    }

    #[track_caller]
    fn serve_until(&mut self, mut is_done: impl FnMut(&Fingers) -> bool) {
        let limit = self.clock.now() + PATIENCE;
        while !is_done(&self.fingers) {
            let now = self.clock.now();
            assert!(now < limit);
            // A busy host holds the clock back, as it does in the demo.
            self.clock.allow_until(now + Duration::from_millis(2));
            self.server.pump(now, &mut self.fingers).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn join(&mut self, thread: JoinHandle<()>) {
        self.serve_until(|_| thread.is_finished());
        thread.join().unwrap();
    }
}

#[test]
fn rustypot_pings_configures_moves_and_reads_all_sixteen_motors() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("hand");
    let mut bench = Bench::new(&link);
    let mut port = serialport::new(link.to_str().unwrap(), 4_000_000).timeout(PATIENCE).open().unwrap();
    bench.join(thread::spawn(move || {
        let (client, port, ids) = (DynamixelProtocolHandler::v2(), &mut *port, Vec::from_iter(0..HAND as u8));
        for &id in &ids {
            assert!(client.ping(port, id).unwrap());
            assert_eq!(client.read(port, id, 0, 2).unwrap(), 1240u16.to_le_bytes());
            for (address, data) in
                [(11, &[5][..]), (102, &250u16.to_le_bytes()), (84, &600u16.to_le_bytes()), (64, &[1])]
            {
                assert!(client.write_with_error(port, id, address, data).unwrap().is_ok());
            }
            assert_eq!(client.write_with_error(port, id, 11, &[3]).unwrap().v2_instruction_error(), 7);
        }
        // The second goal's bytes, FF FF FD FF, need stuffing.
        for goal in [|id| 2048 + 32 * id, |_| -131_073, |_| 3072] {
            let goals: Vec<_> = ids.iter().map(|&id| i32::to_le_bytes(goal(i32::from(id))).to_vec()).collect();
            client.sync_write(port, &ids, 116, &goals).unwrap();
            assert_eq!(client.sync_read(port, &ids, 116, 4).unwrap(), goals);
            assert_eq!(client.fast_sync_read(port, &ids, 132, 4).unwrap(), goals);
        }
    }));
    assert!((0..HAND).all(|motor| bench.fingers.torque_limit(motor) == 0.2));
    assert_eq!(bench.fingers.position, [std::f64::consts::FRAC_PI_2; HAND]);
}

#[test]
fn the_drivers_thread_enables_moves_reconnects_and_leaves_the_hand_holding() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config { timeout: 5.0, ..Config::new(folder.path().join("hand"), Model::Full) };
    let (mut bench, (mut device, port)) = (Bench::new(&config.port), device::link());
    let thread =
        rgbs_leap::spawn(Driver::new(&config, &limits(), port).unwrap(), bench.clock.clone(), || {}, || Ok(()));
    let monitor = device.monitor.clone();
    bench.serve_until(|_| monitor.phase() == Phase::Observing);
    device.request(Request::Enable);
    bench.serve_until(|_| monitor.phase() == Phase::Enabled);
    device.command(testing::guard(limits(), &[1.0; JOINTS]).brake());
    bench.serve_until(|_| device.sample().is_some_and(|sample| (sample.value.position[15] - 1.0).abs() < ROUNDING_RAD));

    bench.server.cue(Cue::Vanish);
    bench.serve_until(|_| monitor.report().fault.is_some_and(|fault| fault.contains("plug it in")));
    bench.server.cue(Cue::Healthy);
    bench.serve_until(|_| monitor.phase() == Phase::Observing);
    drop(device);
    bench.join(thread);
    bench.serve_until(|fingers| (0..HAND).all(|motor| fingers.torque_limit(motor) == 0.2));
}
