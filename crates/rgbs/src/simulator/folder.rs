//! The simulated rig's folder. A file that is already there may have been edited, so it is kept.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;

use miette::{IntoDiagnostic, Result, bail};
use rgbs_camera::edit::set;
use rgbs_sim::TaskKind;

use super::Hidden;
use crate::builtin;
use crate::config::{Rig, edit, from_disk, write_new};

/// The folder's rig, and the rig as it truly is. The world never follows an edited calibration: a wrong one must
/// look wrong.
pub(super) fn prepare(dir: &Path, hidden: &Hidden) -> Result<(Rig, Rig)> {
    let path = dir.join(builtin::RIG);
    if path.exists() && !Rig::load(from_disk, &path)?.emulated {
        bail!("{} describes a real rig; give the simulator a folder of its own", path.display());
    }
    let truth = builtin::rig()?;
    for (name, text) in builtin::TEXTS {
        write_new(&dir.join(name), hidden.spoil(name, text, &truth)?.as_bytes())?;
    }
    fs::create_dir_all(dir.join("dev")).into_diagnostic()?;
    Ok((Rig::load(from_disk, &path)?, truth))
}

/// Sets the arm's address in the rig file.
pub(super) fn point_at(rig: &Rig, host: Ipv4Addr, port: u16) -> Result<Rig> {
    rig.wiring()?;
    edit(&rig.file.path, |rig| {
        if let Some(arm) = rig["arm"].as_table_like_mut() {
            set(arm, "host", host.to_string());
            set(arm, "port", i64::from(port));
        }
    })?;
    Rig::load(from_disk, &rig.file.path)
}

/// Writes a task's file, and makes it the rig's task in place of another built-in one, whose props are not there.
pub fn choose_task(rig: &Rig, task: TaskKind) -> Result<()> {
    write_new(&rig.file.beside(builtin::task_path(task)), builtin::task_text(task).as_bytes())?;
    if rig.task.as_ref().and_then(|name| name.parse::<TaskKind>().ok()).is_none_or(|named| named == task) {
        return Ok(());
    }
    edit(&rig.file.path, |rig| set(rig.as_table_mut(), "task", task.name()))
}

/// The folder that the default task names.
pub fn write_policy(dir: &Path) -> Result<()> {
    let folder = dir.join("policies").join(builtin::TASK);
    builtin::POLICY.iter().try_for_each(|(name, bytes)| write_new(&folder.join(name), bytes).map(drop))
}
