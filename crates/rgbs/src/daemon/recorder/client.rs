//! The end of a take that runs in the user's process, and writes the file.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use rgbs_record::Draft;

use super::{Piece, Source, TakeReport};
use crate::daemon::protocol::{Request, socket_path};
use crate::socket::Connection;

const PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it ends the take, and leaves its file marked as unfinished.
pub struct Take {
    draft: Draft,
    lease: Lease,
}

/// While it lives, the daemon has a take of this process's.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = fetch(&Request::RecordEnd { success: false });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    /// It stays in the folder, and export passes over it unless told otherwise.
    Fail,
    /// It is stored as a success, so that moving it back keeps it.
    SetAside,
}

impl Take {
    pub fn begin(dir: &Path, source: Source, seed: u64, speed: Option<f64>) -> Result<Self> {
        let (_, bytes) = fetch(&Request::RecordBegin { source, seed, speed })?;
        let lease = Lease;
        let mut draft = Draft::create(dir).into_diagnostic()?;
        draft.append(&bytes).into_diagnostic()?;
        Ok(Self { draft, lease })
    }

    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    /// Writes what has been recorded since the last call. After an error the take can only be dropped.
    pub fn pull(&mut self) -> Result<Piece> {
        let pulled = pull(&mut self.draft, &Request::RecordRead);
        pulled.wrap_err_with(|| lost(self.draft.path()))
    }

    /// Returns once the file would survive a power cut. A take that a stop or a fault has cut short is not kept, but
    /// gets the verdict `cut_short`.
    pub fn end(self, verdict: Verdict, cut_short: Verdict) -> Result<(Verdict, PathBuf, TakeReport)> {
        let Self { mut draft, lease } = self;
        std::mem::forget(lease);
        let lost = lost(draft.path());
        let end = || {
            let piece = pull(&mut draft, &Request::RecordEnd { success: verdict != Verdict::Fail })?;
            let verdict = if verdict == Verdict::Keep && piece.interruption.is_some() { cut_short } else { verdict };
            let path = if verdict == Verdict::SetAside { draft.set_aside() } else { draft.keep() };
            Ok::<_, miette::Report>((verdict, path.into_diagnostic()?, piece.report.unwrap_or_default()))
        };
        end().wrap_err(lost)
    }

    /// For a take in which nothing has happened.
    pub fn discard(self) {
        let _ = std::fs::remove_file(self.path());
    }
}

fn lost(path: &Path) -> String {
    format!("the take was not kept; what was written of it is in {}", path.display())
}

fn pull(draft: &mut Draft, request: &Request) -> Result<Piece> {
    let (piece, bytes) = fetch(request)?;
    draft.append(&bytes).into_diagnostic()?;
    Ok(piece)
}

fn fetch(request: &Request) -> Result<(Piece, Vec<u8>)> {
    let ask = || {
        let mut connection = Connection::open(&socket_path(), Some(PATIENCE))?;
        let piece = connection.call::<Piece>(request)?;
        let mut bytes = vec![0; piece.as_ref().map_or(0, |piece| piece.bytes)];
        connection.reader.read_exact(&mut bytes)?;
        std::io::Result::Ok(piece.map(|piece| (piece, bytes)))
    };
    ask().map_err(|error| miette!("no answer from the daemon: {error}"))?.map_err(|refusal| miette!("{refusal}"))
}
