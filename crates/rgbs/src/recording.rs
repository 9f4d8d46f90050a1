//! From a rig and its pipeline to a recording, and from a recording back to its rig.

use std::io;
use std::path::Path;
use std::sync::Arc;

use miette::{Result, WrapErr, miette};
use rgbs_core::{JOINT_NAMES, Manifest};
use rgbs_pipeline::Event;
use rgbs_record::{Entry, Header, Painter, RecordedChunk};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::{Rig, Task};
use crate::devices::Reported;
use crate::provenance::{BUILD, PolicyIdentity};

/// Keys of a header's notes. The first two hold JSON.
pub const POLICY_NOTE: &str = "policy";
pub const DEVICES_NOTE: &str = "devices";
pub const BUILD_NOTE: &str = "build";
pub const FAULT_NOTE: &str = "fault";

/// With no seed or source yet.
pub fn header(rig: &Rig, task: Option<(&str, &Task)>, manifest: &Manifest, policy: Option<&PolicyIdentity>) -> Header {
    let files = [&rig.file].into_iter().chain(task.map(|(_, task)| &task.file)).chain(&rig.calibration);
    let limits = task.map_or(&rig.limits, |(_, task)| &task.rules.limits).motion();
    let mut header = Header {
        // A recording holds the joints in the rig's order, whatever the policy's is.
        manifest: Manifest { joints: JOINT_NAMES.map(String::from).into(), limits: Some(limits), ..manifest.clone() },
        task: task.map_or("", |(name, _)| name).into(),
        seed: 0,
        source: String::new(),
        files: files.map(|file| (file.path.display().to_string(), file.text.clone())).collect(),
        notes: [(BUILD_NOTE.into(), BUILD.clone())].into(),
    };
    policy.into_iter().for_each(|policy| set_note(&mut header, POLICY_NOTE, policy));
    header
}

pub fn set_note(header: &mut Header, key: &str, value: &impl Serialize) {
    header.notes.insert(key.into(), serde_json::to_string(value).expect("notes have only string keys"));
}

pub fn note<T: DeserializeOwned>(header: &Header, key: &str) -> Result<Option<T>> {
    let parsed = header.notes.get(key).map(|text| serde_json::from_str(text)).transpose();
    parsed.map_err(|error| miette!("its `{key}` cannot be read ({error}); open it with the rgbs that recorded it"))
}

/// A policy's failure is no entry.
pub fn entry(event: Event) -> Option<Entry> {
    Some(match event {
        Event::Tick(tick) => Entry::Tick(tick),
        Event::Observation(observation) => Entry::Observation(observation),
        Event::Chunk { arrived, seed, chunk } => Entry::Chunk(Arc::new(RecordedChunk { arrived, seed, chunk: *chunk })),
        Event::Failure(_) => return None,
    })
}

fn attached(header: &Header, path: &Path) -> io::Result<String> {
    let found = header.files.iter().find(|(name, _)| *name == path.display().to_string());
    found.map(|(_, text)| text.clone()).ok_or_else(|| io::Error::other("the recording does not hold it"))
}

/// The rig that it was recorded on, or `instead`. Either gets what the devices said of themselves at the time.
pub fn rig(header: &Header, instead: Option<&Rig>) -> Result<Rig> {
    let mut rig = match (instead, header.files.first()) {
        (Some(rig), _) => rig.clone(),
        (None, Some((path, _))) => Rig::load(|path: &Path| attached(header, path), Path::new(path))
            .wrap_err("cannot use the rig that it was recorded on")?,
        (None, None) => return Err(miette!("it holds no rig file")),
    };
    note::<Reported>(header, DEVICES_NOTE)?.unwrap_or_default().apply(&mut rig)?;
    Ok(rig)
}

/// The task that was in force.
pub fn task(header: &Header, rig: &Rig) -> Result<Task> {
    Task::load(|path: &Path| attached(header, path), rig, &header.task)
}

/// Draws blobs as a daemon on `rig` would.
pub fn painter(rig: &Rig, manifest: &Manifest) -> Result<Painter> {
    let views = rig.views(manifest)?;
    Ok(Box::new(move |camera, joints, forces| views[camera].1.blobs(joints, forces)))
}
