//! The driver's thread and the server, over TCP. The test moves the clock, so a busy host only makes it slower.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_core::device::{Device, Monitor, Phase, Request, link};
use rgbs_core::{ArmJoints, Clock, HAND, JOINTS, Time, join};
use rgbs_safety::{CheckedCommand, testing};
use rgbs_xarm::codec::Command;
use rgbs_xarm::{Config, Cue, Driver, Firmware, Server, spawn};

use crate::rig::{Body, FIRMWARES, START, STEP, config, gap, limits};

struct Host {
    server: Server,
    body: Body,
    clock: Clock,
}

fn held_clock() -> Clock {
    let clock = Clock::start();
    clock.allow_until(Time(0));
    clock
}

fn start(host: Ipv4Addr, port: u16, clock: &Clock) -> (Device<ArmJoints, CheckedCommand>, JoinHandle<()>) {
    let (device, link) = link();
    let config = Config { host, port, timeout: 10.0, ..config() };
    (device, spawn(Driver::new(&config, &limits(), link), clock.clone(), || {}))
}

impl Host {
    fn new(firmware: Firmware) -> Self {
        Self { server: Server::bind(firmware).unwrap(), body: Body::default(), clock: held_clock() }
    }

    #[track_caller]
    fn until(&mut self, mut is_done: impl FnMut(&Self) -> bool) {
        for _ in 0..30_000 {
            if is_done(self) {
                return;
            }
            self.clock.allow_until(self.clock.now() + STEP);
            thread::sleep(STEP);
            self.server.pump(self.clock.now(), &mut self.body);
        }
        panic!("it never happened: {:?}", self.server.snapshot());
    }

    #[track_caller]
    fn until_phase(&mut self, monitor: &Monitor, phase: Phase) {
        self.until(|_| monitor.phase() == phase);
    }
}

#[test]
fn the_thread_connects_streams_reconnects_and_leaves_the_arm_stopped() {
    for firmware in FIRMWARES {
        let mut host = Host::new(firmware);
        let (mut device, thread) = start(host.server.host(), host.server.port(), &host.clock);
        host.until_phase(&device.monitor, Phase::Observing);
        host.server.cue(Cue::Vanish);
        host.until_phase(&device.monitor, Phase::Offline);
        host.server.cue(Cue::Healthy);
        host.until_phase(&device.monitor, Phase::Observing);
        device.request(Request::Enable);
        host.until_phase(&device.monitor, Phase::Enabled);

        let goal = START.map(|q| q - 0.05);
        let mut guard = testing::guard(limits(), &join(&START, &[0.0; HAND]));
        host.until(|_| {
            device.command(guard.follow(&join(&goal, &[0.0; HAND]), &[0.0; JOINTS]));
            std::iter::from_fn(|| device.sample()).any(|sample| gap(&sample.value, &goal) < 1e-5)
        });
        assert_eq!((device.monitor.phase(), device.monitor.report().bad_frames), (Phase::Enabled, 0));

        drop(device);
        host.until(|host| thread.is_finished() && host.server.snapshot().state == 4);
        assert!(host.server.snapshot().motors_on);
        thread.join().unwrap();
    }
}

#[test]
fn the_thread_ends_though_the_arm_is_silent_and_the_clock_has_stopped() {
    let mut host = Host::new(Firmware::Current);
    let (mut device, thread) = start(host.server.host(), host.server.port(), &host.clock);
    host.until_phase(&device.monitor, Phase::Observing);
    device.request(Request::Enable);
    host.until_phase(&device.monitor, Phase::Enabled);
    drop(device);
    thread.join().unwrap();
    host.until(|host| host.server.snapshot().state == 4);
}

#[test]
fn a_peer_that_is_not_an_xarm6_is_named() {
    let others = [("7,7,XS1305,AC1303,v2.5.0", "expected an xArm6"), ("6,6,XI1202,AC1202,v1.8.0", "1.9.0 or later")];
    for (text, words) in others {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (device, thread) = start(Ipv4Addr::LOCALHOST, listener.local_addr().unwrap().port(), &held_clock());
        let (mut peer, _) = listener.accept().unwrap();
        peer.read_exact(&mut [0; 7]).unwrap();
        let mut reply = Command::Version.message(1);
        reply.body = [&[0], text.as_bytes()].concat();
        peer.write_all(&reply.to_bytes()).unwrap();
        let fault = loop {
            match device.monitor.report().fault {
                Some(fault) => break fault,
                None => thread::sleep(Duration::from_millis(1)),
            }
        };
        assert!(fault.contains(text) && fault.contains(words), "{fault}");
        drop(device);
        thread.join().unwrap();
    }
}

#[test]
fn servers_share_a_machine_and_each_serves_several_clients() {
    let (mut host, other) = (Host::new(Firmware::Current), Server::bind(Firmware::Older).unwrap());
    assert!(host.server.host().is_loopback() && host.server.host() != other.host());
    let address = (host.server.host(), host.server.port());
    let ask = move || {
        let (mut client, mut reply) = (TcpStream::connect(address).unwrap(), [0; 8]);
        client.write_all(&[0, 1, 0, 2, 0, 3, 0x0b, 8, 1]).unwrap();
        client.read_exact(&mut reply).unwrap();
        (client, reply)
    };
    let clients = [thread::spawn(ask), thread::spawn(ask)];
    host.until(|_| clients.iter().all(JoinHandle::is_finished));
    // The maker's own example of enabling, and its reply.
    assert_eq!(clients.map(|client| client.join().unwrap().1), [[0, 1, 0, 2, 0, 2, 0x0b, 0x10]; 2]);
}

#[test]
fn a_server_closes_its_65th_client() {
    let mut host = Host::new(Firmware::Current);
    let address = (host.server.host(), host.server.port());
    let crowd = thread::spawn(move || {
        let visit = |_| {
            let mut client = TcpStream::connect(address)?;
            client.write_all(&Command::Codes.message(1).to_bytes())?;
            client.read_exact(&mut [0]).map(|()| client)
        };
        (0..65).map(visit).collect::<Vec<_>>()
    });
    host.until(|_| crowd.is_finished());
    assert_eq!(crowd.join().unwrap().iter().position(Result::is_err), Some(64));
}
