//! Watches a client's process, so that motion that it is in charge of ends with it.

use std::os::fd::OwnedFd;

use miette::{Result, miette};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

pub(super) struct Life(OwnedFd);

impl Life {
    pub fn of(process: i32) -> Result<Self> {
        let watched = Pid::from_raw(process).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        watched.map(Self).ok_or_else(|| {
            miette!("the daemon cannot watch process {process}; it needs Linux 5.3, and to share its PID namespace")
        })
    }

    pub fn has_ended(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }
}
