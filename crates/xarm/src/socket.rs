//! A TCP connection that never blocks, for the driver and the emulator.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};

/// The most that one call reads, so that a peer that floods cannot hold the thread. It is a second of reports.
const MAX_READ: u64 = 256 * 1024;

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
    pub fn connect(address: SocketAddrV4) -> io::Result<Self> {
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
