//! Keeps the recordings of faults within a quota.

use std::fs;
use std::path::{Path, PathBuf};

use crate::folder::{self, FAULT};
use crate::{Draft, Encoder, Entry, Header, Outcome, RecordError};

/// Left free for the daemon's other files: it will not enable a robot if it cannot write them.
const RESERVE_BYTES: u64 = 16 << 20;

/// Writes `fault-NNNNNN.mcap` in `dir`. To make room it deletes the oldest files named like that, and no others.
/// Entries that would not fit even then are left off the start.
pub fn save_fault(
    dir: &Path,
    header: &Header,
    entries: &[Entry],
    dropped: u64,
    quota_bytes: u64,
) -> Result<PathBuf, RecordError> {
    folder::make(dir)?;
    let size = |(_, path): (u32, PathBuf)| (path.symlink_metadata().map_or(0, |found| found.len()), path);
    let older: Vec<_> = folder::list(dir, FAULT)?.into_iter().map(size).collect();
    let mut used: u64 = older.iter().map(|(bytes, _)| bytes).sum();
    let disk = rustix::fs::statvfs(dir).map_err(|error| RecordError::io(dir)(error.into()))?;
    let room = quota_bytes.min((used + disk.f_bavail * disk.f_frsize).saturating_sub(RESERVE_BYTES));
    let Some(bytes) = encode_within(header, entries, dropped, room)? else {
        let cause = format!("the disk and the quota leave room for only {room} bytes");
        return Err(RecordError::Write { path: dir.into(), cause });
    };

    // It takes its number first, so that no deleted file's is used again.
    let mut draft = Draft::of_kind(dir, FAULT)?;
    for (size, path) in older {
        if used + bytes.len() as u64 > room {
            fs::remove_file(&path).map_err(RecordError::io(&path))?;
            used -= size;
        }
    }
    draft.append(&bytes)?;
    draft.keep()
}

fn encode_within(
    header: &Header,
    mut entries: &[Entry],
    dropped: u64,
    room: u64,
) -> Result<Option<Vec<u8>>, RecordError> {
    loop {
        let mut encoder = Encoder::start(Vec::new(), header)?;
        entries.iter().try_for_each(|entry| encoder.write(entry))?;
        let bytes = encoder.finish(Outcome { success: false, dropped }, &[])?;
        if bytes.len() as u64 <= room {
            return Ok(Some(bytes));
        }
        if entries.len() < 2 {
            return Ok(None);
        }
        entries = &entries[entries.len() / 2..];
    }
}
