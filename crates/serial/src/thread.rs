//! The thread that owns a port, and reopens it when it is lost.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rgbs_core::Clock;
use serialport::{ClearBuffer, SerialPort, TTYPort};

use crate::{Driver, PARTING_REPEATS, Settings, latency};

const REOPEN_PAUSE: Duration = Duration::from_millis(50);
/// The clock may stand just short of a deadline, which must not make the thread spin.
const SHORTEST_WAIT: Duration = Duration::from_micros(500);
const LONGEST_WAIT: Duration = Duration::from_millis(50);
/// Bytes still queued for a device that has been silent this long would reach it as a backlog.
const BACKLOG_LIMIT: Duration = Duration::from_millis(100);
/// Lets an answer that is under way leave a half-duplex bus.
const PARTING_PAUSE: Duration = Duration::from_millis(10);

/// Runs `driver` until it is abandoned. The new thread calls `prepare` first, and `may_open` each time before it
/// opens the port.
pub fn spawn(
    mut driver: impl Driver + Send + 'static,
    clock: Clock,
    prepare: fn(),
    may_open: impl Fn() -> Result<(), String> + Send + 'static,
) -> JoinHandle<()> {
    let run = move || {
        prepare();
        let settings = driver.settings();
        let path = settings.path.display();
        while !driver.is_abandoned() {
            let why = match may_open().and_then(|()| open(&settings)) {
                Ok(mut port) => match serve(&mut driver, &mut port, &settings.path, &clock) {
                    Ok(()) => return,
                    Err(error) => format!("lost {path}: {error}; check its USB cable"),
                },
                Err(why) => why,
            };
            driver.disconnect(why);
            thread::sleep(REOPEN_PAUSE);
        }
    };
    thread::Builder::new().name("serial".into()).spawn(run).expect("the system has room for a thread")
}

pub(crate) fn open(settings: &Settings) -> Result<TTYPort, String> {
    let blame = |error| format!("cannot open {}: {error}; {}", settings.path.display(), remedy(&error));
    let mut port = serialport::new(settings.path.to_string_lossy(), settings.baud).open_native().map_err(blame)?;
    // Pseudo-terminals have no such lines. RTS goes first, because RTS without DTR resets an ESP32.
    let _ = port.write_request_to_send(settings.rts);
    let _ = port.write_data_terminal_ready(settings.dtr);
    port.clear(ClearBuffer::All).map_err(blame)?;
    Ok(port)
}

fn remedy(error: &serialport::Error) -> &'static str {
    match error.kind() {
        serialport::ErrorKind::Io(ErrorKind::NotFound) => "plug it in, or correct `port` (see /dev/serial/by-id)",
        serialport::ErrorKind::Io(ErrorKind::PermissionDenied) => {
            "add this user to the group that owns it: `rgbs`, or else `dialout`"
        }
        serialport::ErrorKind::NoDevice => "stop the program that has it open, such as another daemon or ModemManager",
        _ => "check that `port` names a serial port, and that it takes this `baud`",
    }
}

fn serve(driver: &mut impl Driver, port: &mut TTYPort, path: &Path, clock: &Clock) -> io::Result<()> {
    let mut heard = clock.now();
    driver.connect(heard, latency::shorten(Path::new(latency::ADAPTERS), path));
    let (mut input, mut output) = ([0; 4096], Vec::new());
    while !driver.is_abandoned() {
        port.set_timeout((driver.due() - clock.now()).clamp(SHORTEST_WAIT, LONGEST_WAIT))?;
        let count = match port.read(&mut input) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => count,
            Err(error) if error.kind() == ErrorKind::TimedOut => 0,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        let now = clock.now();
        if count > 0 {
            heard = now;
        }
        driver.step(now, &input[..count], &mut output);
        if !output.is_empty() {
            if now - heard > BACKLOG_LIMIT {
                port.clear(ClearBuffer::Output)?;
            }
            port.write_all(&output)?;
            output.clear();
        }
    }
    driver.part(&mut output);
    if !output.is_empty() {
        for _ in 0..PARTING_REPEATS {
            thread::sleep(PARTING_PAUSE);
            port.write_all(&output)?;
        }
    }
    Ok(())
}
