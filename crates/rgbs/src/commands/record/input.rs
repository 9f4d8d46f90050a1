//! Where an operator's wishes come from: keys on a terminal, or else one word a line.

use std::io::{BufRead, IsTerminal, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use miette::{IntoDiagnostic, Result};
use rgbs::daemon::protocol::{Request, StatusReport, call};
use rgbs::keyboard::{Key, Keyboard, REPEAT};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub const KEYS: &str =
    "space: start, then keep | r: redo | f: keep as a failure | u: undo a redo | h: go home | q: stop and quit";
const KEY_POLL: Duration = Duration::from_millis(100);
const MAX_LINE_BYTES: u64 = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Wish {
    Start,
    Keep,
    /// Whichever of those two is next.
    Advance,
    Fail,
    Redo,
    Undo,
    Home,
    Wait(Duration),
    Quit,
    /// A line that means nothing.
    Unknown(String),
}

pub struct Input {
    wishes: Receiver<Wish>,
    /// It gives the terminal its settings back as it ends.
    keys: Option<JoinHandle<()>>,
    ended: Arc<AtomicBool>,
}

impl Input {
    /// `script` takes the place of standard input. Where there is a controller, an empty input leaves all to that.
    pub fn open(script: Option<Vec<Wish>>, has_controller: bool) -> Result<Self> {
        let ((sender, wishes), ended) = (mpsc::sync_channel(16), Arc::new(AtomicBool::new(false)));
        let (mut signals, flag) = (Signals::new([SIGINT, SIGTERM, SIGHUP]).into_diagnostic()?, ended.clone());
        thread::spawn(move || {
            for signal in &mut signals {
                if flag.load(SeqCst) {
                    std::process::exit(128 + signal);
                }
                end(&flag);
            }
        });
        let (has_keys, flag) = (script.is_none() && std::io::stdin().is_terminal(), ended.clone());
        let keyboard = has_keys.then(Keyboard::open);
        // A key from before the prompt must start nothing.
        if keyboard.as_ref().and_then(|keys| keys.discard(Duration::ZERO)) == Some(Key::Ended) {
            ended.store(true, SeqCst);
        }
        let reader = thread::spawn(move || match (script, keyboard) {
            (Some(script), _) => script.into_iter().for_each(|wish| _ = sender.send(wish)),
            (None, Some(keyboard)) => read_keys(&keyboard, &sender, &flag),
            (None, None) => read_lines(&sender, has_controller),
        });
        Ok(Self { wishes, keys: has_keys.then_some(reader), ended })
    }

    /// Waits for at most `limit`, and gives nothing before `earliest`.
    pub fn next(&self, earliest: Instant, limit: Duration) -> Option<Wish> {
        let early = earliest.saturating_duration_since(Instant::now());
        match early.is_zero().then(|| self.wishes.recv_timeout(limit)) {
            Some(Ok(wish)) => return Some(wish),
            Some(Err(RecvTimeoutError::Timeout)) => {}
            Some(Err(RecvTimeoutError::Disconnected)) => thread::sleep(limit),
            None => thread::sleep(early.min(limit)),
        }
        None
    }

    /// A person is at the keys, and can be told of a refusal and try again.
    pub fn is_terminal(&self) -> bool {
        self.keys.is_some()
    }

    pub fn forget_keys(&self) {
        if self.is_terminal() {
            self.wishes.try_iter().for_each(drop);
        }
    }

    /// By `q` or a signal, either of which stops the robot.
    pub fn has_ended(&self) -> bool {
        self.ended.load(SeqCst)
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.ended.store(true, SeqCst);
        let _ = self.keys.take().map(JoinHandle::join);
    }
}

/// The robot stops from here, since the main thread may be waiting for a disk or for `home`.
fn end(ended: &AtomicBool) {
    ended.store(true, SeqCst);
    let _ = call::<StatusReport>(&Request::Stop);
}

fn read_keys(keyboard: &Keyboard, wishes: &SyncSender<Wish>, ended: &AtomicBool) {
    let mut last: Option<(Wish, Instant)> = None;
    while !ended.load(SeqCst) {
        let wish = match keyboard.key(KEY_POLL) {
            Some(Key::Pressed(' ' | '\n')) => Wish::Advance,
            Some(Key::Pressed('r')) => Wish::Redo,
            Some(Key::Pressed('f')) => Wish::Fail,
            Some(Key::Pressed('u')) => Wish::Undo,
            Some(Key::Pressed('h')) => Wish::Home,
            Some(Key::Pressed('q') | Key::Ended) => return end(ended),
            _ => continue,
        };
        let before = last.replace((wish.clone(), Instant::now()));
        if before.is_none_or(|(before, at)| before != wish || at.elapsed() > REPEAT) {
            // It must never wait, or `q` would.
            let _ = wishes.try_send(wish);
        }
    }
}

fn read_lines(wishes: &SyncSender<Wish>, has_controller: bool) {
    let (mut input, mut line, mut is_empty) = (std::io::stdin().lock(), Vec::new(), true);
    while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
        is_empty = false;
        parse(&String::from_utf8_lossy(&std::mem::take(&mut line))).into_iter().for_each(|wish| _ = wishes.send(wish));
    }
    if !(is_empty && has_controller) {
        let _ = wishes.send(Wish::Quit);
    }
}

fn parse(line: &str) -> Option<Wish> {
    let line = line.trim_start_matches('\u{feff}').trim().to_lowercase();
    let unknown = || Wish::Unknown(line.clone());
    Some(match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => return None,
        ["start"] => Wish::Start,
        ["keep"] => Wish::Keep,
        ["fail"] => Wish::Fail,
        ["redo"] => Wish::Redo,
        ["undo"] => Wish::Undo,
        ["home"] => Wish::Home,
        ["quit"] => Wish::Quit,
        ["wait", seconds] => rgbs::options::seconds(seconds).map_or_else(|_| unknown(), Wish::Wait),
        _ => unknown(),
    })
}
