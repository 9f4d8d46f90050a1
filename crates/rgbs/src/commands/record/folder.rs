//! Whether new takes belong with those that a folder already holds.

use std::path::Path;
use std::time::Duration;

use miette::{IntoDiagnostic, Result, bail, miette};
use rgbs::daemon::protocol::{Request, call};
use rgbs::daemon::recorder::Settings;
use rgbs::options::MAX_TAKE;
use rgbs::provenance::sha256;
use rgbs_record::{Header, RecordError};

pub struct Folder {
    pub task: String,
    pub episodes: usize,
    pub longest_take: Duration,
    /// What has changed since its last episode, and does not stop an export.
    pub notes: Vec<String>,
}

/// Refuses a folder that could not be written to, or could no longer be exported as one dataset.
pub fn check(dir: &Path) -> Result<Folder> {
    let now: Settings = call(&Request::RecordSettings)?;
    let episodes = if dir.exists() { rgbs_record::episodes(dir).into_diagnostic()? } else { Vec::new() };
    let nearest = dir.ancestors().find(|dir| dir.exists()).unwrap_or(Path::new("."));
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK)
        .map_err(|error| miette!("cannot write in {}: {error}; name a folder of your own", nearest.display()))?;
    let longest_take = rgbs_record::longest_readable(&now.manifest).min(MAX_TAKE);
    let mut folder = Folder { task: now.task.clone(), episodes: episodes.len(), longest_take, notes: Vec::new() };
    let read =
        |path| Some((path, Header::read(path))).filter(|(_, read)| !matches!(read, Err(RecordError::Damaged { .. })));
    let Some((last, then)) = episodes.iter().rev().map(AsRef::as_ref).find_map(read) else { return Ok(folder) };
    let (last, then): (&Path, _) = (last, then.into_diagnostic()?);
    if let Some([key, then, now]) = rgbs_record::manifest_difference(&then.manifest, &now.manifest) {
        bail!(
            "{} was recorded with `{key}` = {then}, but the daemon has {now}, and one dataset cannot hold both; \
             name a new folder, or switch to a task with the old setting",
            last.display()
        );
    }
    if then.task != now.task {
        folder
            .notes
            .push(format!("its last episode is of the task {:?}, and the next will be of {:?}", then.task, now.task));
        return Ok(folder);
    }
    let digests: Vec<_> = then.files.iter().map(|(_, text)| sha256(text.as_bytes())).collect();
    let changed = now.files.iter().filter(|(_, digest)| !digests.contains(digest));
    folder.notes.extend(changed.map(|(name, _)| format!("{name} has changed since its last episode")));
    Ok(folder)
}
