//! An emulator on a pseudo-terminal.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rgbs_core::{Plant, Time};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, QueueSelector};

use crate::line::Line;
use crate::{Cue, Emulator};

/// Bytes that nobody has read for this long give way to new ones.
const BACKLOG_LIMIT: Duration = Duration::from_millis(50);
const UNLOCK_PERIOD: Duration = Duration::from_millis(100);

pub struct Server<E> {
    link: PathBuf,
    line: Line<E>,
    /// There is none while the device is unplugged.
    terminal: Option<Terminal>,
    written: Box<[u8; 4096]>,
}

impl<E: Emulator> Server<E> {
    /// Makes a pseudo-terminal and a symbolic link to it at `link`, which lasts as long as the server.
    pub fn open(link: &Path, emulator: E) -> io::Result<Self> {
        let terminal = Some(Terminal::open(link)?);
        Ok(Self { link: link.into(), line: Line::new(emulator), terminal, written: Box::new([0; _]) })
    }

    /// Serves what has come and sends what is due, without blocking. Call it about every millisecond.
    pub fn pump(&mut self, now: Time, plant: &mut dyn Plant) -> io::Result<()> {
        if self.terminal.is_none() && self.line.is_plugged_in() {
            self.terminal = Some(Terminal::open(&self.link)?);
        }
        let Some(terminal) = &mut self.terminal else {
            self.line.step(now, &[], plant);
            return Ok(());
        };
        let count = terminal.read(now, &mut *self.written)?;
        terminal.write(now, self.line.step(now, &self.written[..count], plant))
    }

    pub fn cue(&mut self, cue: Cue<E::Fault>) {
        self.line.cue(cue);
        if !self.line.is_plugged_in() {
            self.terminal = None;
        }
    }
}

struct Terminal {
    device_end: File,
    /// Held open so that clients can come and go, and so that what they leave behind can be cleared.
    client_end: OwnedFd,
    name: PathBuf,
    link: PathBuf,
    oldest_unread: Time,
    unlock_due: Time,
}

impl Terminal {
    fn open(link: &Path) -> io::Result<Self> {
        let device_end = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&device_end)?;
        pty::unlockpt(&device_end)?;
        rustix::fs::fcntl_setfl(&device_end, OFlags::NONBLOCK)?;
        let name = PathBuf::from(&*pty::ptsname(&device_end, Vec::new())?.to_string_lossy());
        let client_end = rustix::fs::open(&name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        // A new terminal would echo the device's bytes back to it.
        let mut modes = termios::tcgetattr(&client_end)?;
        modes.make_raw();
        termios::tcsetattr(&client_end, OptionalActions::Now, &modes)?;

        // A link to anything else is somebody's own, perhaps to a real device.
        if fs::read_link(link).is_ok_and(|old| old.starts_with("/dev/pts")) {
            fs::remove_file(link)?;
        }
        symlink(&name, link).map_err(|error| {
            let why = format!("cannot put a link to an emulated port at {}: {error}", link.display());
            io::Error::new(error.kind(), format!("{why}; choose a free name in a folder that you can write to"))
        })?;
        let (device_end, link) = (device_end.into(), link.into());
        Ok(Self { device_end, client_end, name, link, oldest_unread: Time(0), unlock_due: Time(0) })
    }

    fn read(&mut self, now: Time, buffer: &mut [u8]) -> io::Result<usize> {
        // On a pseudo-terminal, a killed client's exclusive mode would outlive it. Its file lock does not.
        if now >= self.unlock_due {
            self.unlock_due = now + UNLOCK_PERIOD;
            termios::ioctl_tiocnxcl(&self.client_end)?;
        }
        without_waiting(self.device_end.read(buffer))
    }

    fn write(&mut self, now: Time, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        // Unlike a count of the waiting bytes, this also sees those that the kernel has yet to pass on.
        let mut unread = [PollFd::new(&self.client_end, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| poll(&mut unread, Some(&Timespec::default())))? == 0 {
            self.oldest_unread = now;
        } else if now - self.oldest_unread > BACKLOG_LIMIT {
            termios::tcflush(&self.client_end, QueueSelector::IFlush)?;
            self.oldest_unread = now;
        }
        // What does not fit is lost, as on a real line.
        without_waiting(self.device_end.write(bytes)).map(drop)
    }
}

/// The terminal's name will be given to another, so the link must not outlive it.
impl Drop for Terminal {
    fn drop(&mut self) {
        if fs::read_link(&self.link).is_ok_and(|target| target == self.name) {
            let _ = fs::remove_file(&self.link);
        }
    }
}

fn without_waiting(moved: io::Result<usize>) -> io::Result<usize> {
    match moved {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        other => other,
    }
}
