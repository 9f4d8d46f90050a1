//! The driver's thread and its sockets.

use std::io;
use std::net::SocketAddrV4;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_core::Clock;

use crate::Driver;
use crate::codec::Channel;
use crate::driver::Wire;
use crate::socket::Socket;

/// How long a report can lie unread. A command wakes the thread at once.
const PAUSE: Duration = Duration::from_millis(1);
/// How many pauses the arm gets to confirm its stop on exit. They are counted, as the clock may have stopped for good.
const EXIT_PAUSES: usize = 250;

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
