//! The driver's thread and its sockets.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_core::Clock;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

use crate::Driver;
use crate::codec::Channel;
use crate::driver::Wire;

/// How long a report can lie unread. A command wakes the thread at once.
const PAUSE: Duration = Duration::from_millis(1);
/// How many pauses the arm gets to confirm its stop on exit. They are counted, as the clock may have stopped for good.
const EXIT_PAUSES: usize = 250;
/// The most that one call reads, so that a peer that floods cannot hold the thread. It is a second of reports.
const MAX_READ: u64 = 256 * 1024;

/// Runs until the port is abandoned, then leaves the arm stopped and holding. The thread calls `prepare` first.
pub fn spawn(mut driver: Driver, clock: Clock, prepare: fn()) -> JoinHandle<()> {
    let run = move || {
        prepare();
        let control = SocketAddrV4::new(driver.config().host, driver.config().port);
        let mut sockets = Sockets { control, open: Vec::new() };
        let mut pauses_left = EXIT_PAUSES;
        loop {
            let is_ending = driver.port().is_abandoned();
            driver.step(clock.now(), &mut sockets);
            pauses_left -= usize::from(is_ending);
            if is_ending && (!driver.is_stopping() || pauses_left == 0) {
                break;
            }
            driver.port().wait(PAUSE);
        }
    };
    thread::Builder::new().name("xarm".into()).spawn(run).expect("the system can start a thread")
}

/// A TCP connection that never blocks.
pub(crate) struct Socket {
    stream: TcpStream,
    pub unsent: Vec<u8>,
}

impl Socket {
    pub fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, unsent: Vec::new() })
    }

    /// Returns before the connection is made.
    fn connect(address: SocketAddrV4) -> io::Result<Self> {
        let socket = net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        // However this process ends, targets that the kernel still holds must not reach the arm later.
        net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        let socket = Self::new(socket.into())?;
        match net::connect(&socket.stream, &address) {
            Ok(()) | Err(Errno::INPROGRESS) => Ok(socket),
            Err(error) => Err(error.into()),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// What came before the connection's end is returned first.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match (&self.stream).take(MAX_READ).read_to_end(&mut bytes) {
            _ if !bytes.is_empty() => Ok(bytes),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(bytes),
            Err(error) => Err(error),
            Ok(_) => Err(io::Error::other("the other end closed the connection")),
        }
    }
}

struct Sockets {
    control: SocketAddrV4,
    open: Vec<(Channel, io::Result<Socket>)>,
}

impl Sockets {
    fn find(&mut self, channel: Channel) -> &mut io::Result<Socket> {
        &mut self.open.iter_mut().find(|(open, _)| *open == channel).expect("the driver uses only what it opened").1
    }
}

impl Wire for Sockets {
    fn open(&mut self, channel: Channel) {
        let port = channel.report_port().unwrap_or(self.control.port());
        self.open.push((channel, Socket::connect(SocketAddrV4::new(*self.control.ip(), port))));
    }

    fn send(&mut self, bytes: &[u8]) {
        let control = self.find(Channel::Control);
        if let Ok(socket) = control {
            socket.unsent.extend_from_slice(bytes);
            if let Err(error) = socket.flush() {
                *control = Err(error);
            }
        }
    }

    fn receive(&mut self, channel: Channel) -> io::Result<Vec<u8>> {
        let socket = self.find(channel).as_mut().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        socket.flush()?;
        socket.read()
    }

    fn abort(&mut self) {
        self.open.clear();
    }
}
