//! The emulator on loopback sockets.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};

use rgbs_core::{Plant, Time};

use crate::codec::Channel;
use crate::emulator::{Connection, Emulator};
use crate::socket::Socket;
use crate::{Cue, Firmware, Snapshot};

const MAX_CLIENTS: usize = 64;
/// A client that has stopped reading is dropped once this much waits for it.
const MAX_UNSENT: usize = 4 << 20;

pub struct Server {
    emulator: Emulator,
    host: Ipv4Addr,
    port: u16,
    listeners: Vec<(Channel, TcpListener)>,
    clients: Vec<(Connection, Socket)>,
}

impl Server {
    /// The report ports are fixed, so each server takes a loopback address of its own.
    pub fn bind(firmware: Firmware) -> io::Result<Self> {
        for last in 2..=254 {
            match Self::bind_at(Ipv4Addr::new(127, 0, 0, last), firmware) {
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                result => return result,
            }
        }
        let message = "ports 30000 to 30003 are taken on every 127.0.0.x address; end the program that holds them";
        Err(io::Error::new(ErrorKind::AddrInUse, message))
    }

    fn bind_at(host: Ipv4Addr, firmware: Firmware) -> io::Result<Self> {
        let channels = [Channel::Status, Channel::BriefStatus, Channel::Commanded, Channel::Motion, Channel::Control];
        let (mut listeners, mut port) = (Vec::new(), 0);
        for channel in channels.into_iter().filter(|&channel| firmware.has(channel)) {
            let listener = TcpListener::bind((host, channel.report_port().unwrap_or(0)))?;
            listener.set_nonblocking(true)?;
            if channel == Channel::Control {
                port = listener.local_addr()?.port();
            }
            listeners.push((channel, listener));
        }
        Ok(Self { emulator: Emulator::new(firmware), host, port, listeners, clients: Vec::new() })
    }

    pub fn host(&self) -> Ipv4Addr {
        self.host
    }

    /// The control port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Call about every millisecond. It never blocks.
    pub fn pump(&mut self, now: Time, plant: &mut dyn Plant) {
        self.emulator.step(now, plant);
        for (channel, listener) in &self.listeners {
            if let Ok((stream, _)) = listener.accept()
                && self.clients.len() < MAX_CLIENTS
                && let (Ok(connection), Ok(socket)) = (self.emulator.connect(*channel), Socket::new(stream))
            {
                self.clients.push((connection, socket));
            }
        }
        self.clients.retain_mut(|(connection, socket)| {
            let served = socket.read().and_then(|input| self.emulator.serve(connection, &input, &mut socket.unsent));
            served.and_then(|()| socket.flush()).is_ok() && socket.unsent.len() < MAX_UNSENT
        });
    }

    pub fn cue(&mut self, cue: Cue) {
        self.emulator.cue(cue);
    }

    pub fn snapshot(&self) -> Snapshot {
        self.emulator.snapshot()
    }
}
