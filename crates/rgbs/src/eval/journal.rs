//! An evaluation's folder: its log on disk, and the report's files beside it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, WrapErr, miette};
use rgbs_study::{Entry, Header, Log, Report};

use crate::config::{read_at_most, replace};

const LOG: &str = "log.jsonl";
/// The largest plan's log is a tenth of this.
const MAX_MIB: u64 = 256;

pub struct Journal {
    pub log: Log,
    path: PathBuf,
    file: File,
    _lock: File,
}

impl Journal {
    /// Begins a log, or resumes the one that is there if it was begun with the same plan.
    pub fn begin(folder: &Path, header: Header) -> Result<Self> {
        fs::create_dir_all(folder).map_err(|error| miette!("cannot make {}: {error}", folder.display()))?;
        let (path, lock) = (folder.join(LOG), lock(folder)?);
        if !path.exists() {
            if let Some(other) = Report::FILES.iter().map(|name| folder.join(name)).find(|file| file.exists()) {
                miette::bail!("the report would replace {}; give the evaluation a folder of its own", other.display());
            }
            replace(&path, Log::begin(header.clone()).1.as_bytes())?;
        }
        let journal = Self::read(path, lock)?;
        let refusal = || format!("cannot resume the evaluation in {}", folder.display());
        journal.log.header.check_same(&header).into_diagnostic().wrap_err_with(refusal)?;
        Ok(journal)
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(LOG);
        if !path.exists() {
            miette::bail!("there is no {}; give the folder that `rgbs eval run --out` named", path.display());
        }
        Self::read(path, lock(folder)?)
    }

    fn read(path: PathBuf, lock: File) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| miette!("cannot use {}: {error}", path.display());
        let bytes = read_at_most(&path, MAX_MIB).map_err(|error| failed(&error))?;
        let file = File::options().append(true).open(&path).map_err(|error| failed(&error))?;
        let (log, whole) = Log::read(&bytes).map_err(|error| failed(&error))?;
        file.set_len(whole as u64).map_err(|error| failed(&error))?;
        let mut journal = Self { log, path, file, _lock: lock };
        for trial in journal.log.cut_short() {
            journal.add(&Entry::Voided { trial, reason: "the command ended before it was marked".into() })?;
        }
        Ok(journal)
    }

    /// It is on the disk when this returns.
    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let line = self.log.add(entry).into_diagnostic()?;
        let written: io::Result<()> = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| miette!("cannot write {}: {error}; the same command resumes", self.path.display()))
    }

    /// Also writes its files.
    pub fn report(&self) -> Result<Report> {
        let report = Report::new(&self.log);
        for (name, text) in report.files().into_diagnostic()? {
            replace(&self.path.with_file_name(name), text.as_bytes())?;
        }
        Ok(report)
    }
}

fn lock(folder: &Path) -> Result<File> {
    crate::socket::lock(&folder.join("log.lock")).wrap_err("an evaluation's folder takes one command at a time")
}
