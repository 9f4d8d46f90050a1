//! An FTDI adapter holds received bytes for up to its latency timer, which is 16 ms after every replug.

use std::fs;
use std::path::{Path, PathBuf};

pub(crate) const ADAPTERS: &str = "/sys/bus/usb-serial/devices";

/// The timer in ms, or why it is too long. `None` if `port` has no such timer.
pub fn check_latency_timer(port: &Path) -> Option<Result<u32, String>> {
    check(&timer(Path::new(ADAPTERS), port)?)
}

/// Sets the timer of `port` to 1 ms if it has one. Returns a warning if it stays longer.
pub(crate) fn shorten(adapters: &Path, port: &Path) -> Option<String> {
    let timer = timer(adapters, port)?;
    check(&timer)?.err()?;
    // Only root may, unless a udev rule allows it. Reading it back tells.
    let _ = fs::write(&timer, "1");
    check(&timer)?.err()
}

fn timer(adapters: &Path, port: &Path) -> Option<PathBuf> {
    Some(adapters.join(port.canonicalize().ok()?.file_name()?).join("latency_timer"))
}

fn check(timer: &Path) -> Option<Result<u32, String>> {
    Some(match fs::read_to_string(timer).ok()?.trim().parse().ok()? {
        ms @ ..=1 => Ok(ms),
        ms => Err(format!(
            "the USB latency timer is {ms} ms, expected 1 ms, so readings come late; add the udev rule \
             ACTION==\"add\", SUBSYSTEM==\"usb-serial\", DRIVER==\"ftdi_sio\", ATTR{{latency_timer}}=\"1\" and replug"
        )),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timer_is_found_through_a_link_and_shortened() {
        let folder = tempfile::tempdir().unwrap();
        let (adapters, link) = (folder.path(), folder.path().join("by-id"));
        fs::create_dir(adapters.join("ttyUSB0")).unwrap();
        std::os::unix::fs::symlink("ttyUSB0", &link).unwrap();
        let timer = adapters.join("ttyUSB0/latency_timer");
        assert_eq!((shorten(adapters, &link), timer.exists()), (None, false));
        fs::write(&timer, "16\n").unwrap();
        assert!(check(&timer).unwrap().unwrap_err().contains("is 16 ms"));
        assert_eq!(shorten(adapters, &link), None);
        assert_eq!(fs::read_to_string(&timer).unwrap(), "1");
    }
}
