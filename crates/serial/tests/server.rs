use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use rgbs_core::*;
use rgbs_serial::{Cue, Emulator, Server};
use serialport::TTYPort;

/// Echoes what it hears. If it has a stream, it also sends the time in every step.
struct Echo {
    streams: bool,
}

impl Emulator for Echo {
    type Fault = ();

    fn step(&mut self, now: Time, input: &[u8], _: &mut dyn Plant, send: &mut dyn FnMut(&[u8])) {
        if self.streams {
            send(&now.0.to_le_bytes());
        }
        input.chunks(64).for_each(send);
    }

    fn raise(&mut self, (): ()) {}

    fn heal(&mut self) {}
}

struct Nothing;

impl Plant for Nothing {
    fn joints(&self) -> JointStates {
        JointStates::default()
    }

    fn drive_arm(&mut self, _: &ArmJoints, _: &ArmJoints) {}

    fn drive_finger(&mut self, _: usize, _: Option<FingerDrive>) {}

    fn forces(&self) -> Forces {
        [0.0; NODES]
    }
}

fn client(link: &Path) -> serialport::Result<TTYPort> {
    serialport::new(link.to_str().unwrap(), 115_200).timeout(Duration::from_secs(60)).open_native()
}

fn assert_echoes(server: &mut Server<Echo>, port: &mut TTYPort) {
    let (sent, mut heard) = (*b"\r\n\x03\x11\xFF", [0; 5]);
    port.write_all(&sent).unwrap();
    server.pump(Time(0), &mut Nothing).unwrap();
    port.read_exact(&mut heard).unwrap();
    assert_eq!(heard, sent);
}

#[test]
fn clients_come_and_go_and_so_does_the_device() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("port");
    let mut server = Server::open(&link, Echo { streams: false }).unwrap();
    assert_echoes(&mut server, &mut client(&link).unwrap());
    let mut port = client(&link).unwrap();
    assert_echoes(&mut server, &mut port);
    assert!(client(&link).is_err(), "a second client must be refused");

    server.cue(Cue::Vanish);
    server.pump(Time(0), &mut Nothing).unwrap();
    assert!(!link.is_symlink() && port.read(&mut [0]).is_err());
    server.cue(Cue::Healthy);
    server.pump(Time(0), &mut Nothing).unwrap();
    assert_echoes(&mut server, &mut client(&link).unwrap());
    drop(server);
    assert!(!link.is_symlink());
}

#[test]
fn an_old_link_is_replaced_but_not_a_file_or_somebody_elses_link() {
    let folder = tempfile::tempdir().unwrap();
    let (link, file) = (folder.path().join("port"), folder.path().join("notes"));
    fs::write(&file, "kept").unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    assert!(Server::open(&link, Echo { streams: false }).is_err());
    assert_eq!(fs::read_link(&link).unwrap(), file);
    fs::remove_file(&link).unwrap();
    let older = Server::open(&link, Echo { streams: false }).unwrap();
    let mut newer = Server::open(&link, Echo { streams: false }).unwrap();
    drop(older);
    assert_echoes(&mut newer, &mut client(&link).unwrap());

    let error = Server::open(&file, Echo { streams: false }).err().unwrap();
    assert!(error.to_string().contains("notes"));
    assert_eq!(fs::read_to_string(&file).unwrap(), "kept");
}

#[test]
fn an_unread_terminal_blocks_nothing_and_keeps_no_backlog() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("port");
    let (mut server, mut now) = (Server::open(&link, Echo { streams: true }).unwrap(), Time(0));
    for _ in 0..20_000 {
        now += Duration::from_millis(1);
        server.pump(now, &mut Nothing).unwrap();
    }
    let mut first = [0; 8];
    client(&link).unwrap().read_exact(&mut first).unwrap();
    assert!(now - Time(u64::from_le_bytes(first)) < Duration::from_millis(100));
}
