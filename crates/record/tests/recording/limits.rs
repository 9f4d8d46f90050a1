use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use mcap::records::Metadata;
use rgbs_core::Manifest;
use rgbs_record::{Episode, ExportOptions, Observations, export};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::tempdir;

use crate::fixture::{SUCCESS, header, observation, record};

#[track_caller]
fn assert_refused(path: &Path, words: &str) {
    let message = Episode::read(path).map(drop).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

/// The fixture as another tool might write it again, with valid checksums. `change` gets each topic and message.
fn rewritten(dir: &Path, slots: u64, manifest: &Manifest, change: impl Fn(&str, &mut Vec<u8>)) -> PathBuf {
    let path = record(dir, &header(), slots, SUCCESS);
    let bytes = fs::read(&path).unwrap();
    let metadata = |name: &str, entries: &[(&str, &str)]| Metadata {
        name: name.into(),
        metadata: entries.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
    };
    let start = [("format", "1"), ("manifest", &manifest.to_json()), ("task", ""), ("seed", "0"), ("source", "")];
    let mut writer = mcap::Writer::new(File::create(&path).unwrap()).unwrap();
    writer.write_metadata(&metadata("rgbs.episode", &start)).unwrap();
    for mut message in mcap::MessageStream::new(&bytes).unwrap().map(Result::unwrap) {
        change(&message.channel.topic, message.data.to_mut());
        writer.write(&message).unwrap();
    }
    writer.write_metadata(&metadata("rgbs.outcome", &[("success", "true"), ("dropped", "0")])).unwrap();
    writer.finish().unwrap();
    path
}

#[test]
fn a_recording_that_is_too_large_on_disk_or_decoded_is_refused() {
    let dir = tempdir().unwrap();
    let path = record(dir.path(), &header(), 2, SUCCESS);
    File::options().write(true).open(&path).unwrap().set_len((16 << 30) + 1).unwrap();
    assert_refused(&path, "17 GiB on disk, expected at most 16");
    let exported = export(dir.path(), &dir.path().join("out"), ExportOptions::default(), &mut |_, _| {});
    assert!(exported.unwrap_err().to_string().contains("17 GiB"));

    let mut manifest = header().manifest;
    (manifest.image.width, manifest.image.height) = (4096, 4096);
    assert_refused(&rewritten(dir.path(), 171, &manifest, |_, _| {}), "17 GiB decoded");
}

#[test]
fn a_length_is_not_believed() {
    let dir = tempdir().unwrap();
    let claim = |topic: &str, at: fn(&[u8]) -> usize| {
        rewritten(dir.path(), 2, &header().manifest, |found, bytes| {
            if found.starts_with(topic) {
                let at = at(bytes);
                bytes[at..at + 4].fill(0xff);
            }
        })
    };
    let before_png = |bytes: &[u8]| bytes.windows(4).position(|start| start == b"\x89PNG").unwrap() - 4;
    assert_refused(&claim("/camera", before_png), "an image claims 4294967295 bytes");
    assert_refused(&claim("/camera", |_| 12), "damaged");
    assert_refused(&claim("/pilot", |_| 12), "damaged");

    // The first record's length follows MCAP's magic and an opcode.
    let path = record(dir.path(), &header(), 2, SUCCESS);
    let file = File::options().write(true).open(&path).unwrap();
    file.set_len(1 << 30).unwrap();
    file.write_all_at(&(129_u64 << 20).to_le_bytes(), 9).unwrap();
    assert_refused(&path, "exceeds limit");
}

#[test]
fn a_history_is_read_without_decoding_the_other_images() {
    let (dir, images) = (tempdir().unwrap(), std::cell::Cell::new(0));
    let path = rewritten(dir.path(), 5, &header().manifest, |_, bytes| {
        // The last observation's two are spoilt.
        let png = bytes.windows(4).position(|start| start == b"\x89PNG");
        png.filter(|_| images.replace(images.get() + 1) >= 8).into_iter().for_each(|at| bytes[at] = 0);
    });
    assert_refused(&path, "damaged");
    let observations = Observations::read(&path).unwrap();
    assert_eq!(observations.count(), 5);
    assert_eq!(observations.history(3, 2).unwrap(), [2, 3].map(observation));
    assert_eq!(observations.history(1, 4).unwrap(), [0, 1].map(observation));
    assert!(observations.history(4, 1).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn an_attachment_without_room_for_its_checksum_is_damaged() {
    let dir = tempdir().unwrap();
    let path = record(dir.path(), &header(), 2, SUCCESS);
    let mut bytes = fs::read(&path).unwrap();
    // The record's length, two times and the name's length come before the name.
    let name = bytes.windows(10).position(|name| name == b"empty.toml").unwrap();
    bytes[name - 28] -= 1;
    fs::write(&path, bytes).unwrap();
    assert_refused(&path, "an attachment is cut short");
}

#[test]
fn a_pipe_is_refused_without_waiting() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("episode-000000.mcap");
    mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    assert_refused(&path, "expected a regular file");
}
