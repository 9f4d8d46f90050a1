//! Single keys from standard input, which may be a terminal or a pipe.

use std::io::stdin;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcsetattr};

/// Longer than a keyboard waits before it repeats a key that is held.
pub const REPEAT: Duration = Duration::from_millis(700);
/// Ctrl-C, Ctrl-D and Ctrl-\.
const ENDING: [u8; 3] = [3, 4, 28];
/// A key that is held for half a minute.
const MAX_DISCARDED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    /// In lower case.
    Pressed(char),
    /// Ctrl-C, or the end of the input.
    Ended,
}

/// While it lives, a terminal gives each key at once, and Ctrl-C is a key: its reader can stop the robot first.
pub struct Keyboard {
    before: Option<Termios>,
}

impl Keyboard {
    pub fn open() -> Self {
        let before = tcgetattr(stdin()).ok();
        if let Some(mut raw) = before.clone() {
            raw.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
            (raw.special_codes[SpecialCodeIndex::VMIN], raw.special_codes[SpecialCodeIndex::VTIME]) = (1, 0);
            let _ = tcsetattr(stdin(), OptionalActions::Now, &raw);
        }
        Self { before }
    }

    /// The next key, if one comes in time.
    pub fn key(&self, limit: Duration) -> Option<Key> {
        let (input, limit) = (stdin(), Timespec::try_from(limit).ok());
        poll(&mut [PollFd::new(&input, PollFlags::IN)], limit.as_ref()).ok().filter(|ready| *ready > 0)?;
        // An arrow or function key sends several bytes, some of them letters. Read together, they are one escape.
        let mut bytes = [0; 4096];
        Some(match rustix::io::read(&input, &mut bytes) {
            Ok(count @ 1..) if !bytes[..count].iter().any(|byte| ENDING.contains(byte)) => {
                Key::Pressed(bytes[0].to_ascii_lowercase().into())
            }
            _ => Key::Ended,
        })
    }

    /// Forgets what was typed before the operator could have read a prompt, until no key has come for `quiet`.
    /// It is `Ended` if that was among it.
    pub fn discard(&self, quiet: Duration) -> Option<Key> {
        // Input that never runs dry comes from no operator.
        (0..MAX_DISCARDED)
            .map_while(|_| self.key(quiet))
            .enumerate()
            .find_map(|(reads, key)| (key == Key::Ended || reads + 1 == MAX_DISCARDED).then_some(Key::Ended))
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        if let Some(before) = &self.before {
            let _ = tcsetattr(stdin(), OptionalActions::Flush, before);
        }
    }
}
