//! Episodes whose every value is a known function of time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rgbs_core::{
    Blob, Chunk, Image, ImageSettings, JOINT_NAMES, Joints, Manifest, Observation, SaliencySettings, TICK, Tick, Time,
    View,
};
use rgbs_record::{Entry, EpisodeWriter, Header, Outcome, RecordedChunk};

pub const PERIOD: Duration = Duration::from_millis(50);
pub const START: Time = Time(3_000_000_000);
pub const SUCCESS: Outcome = Outcome { success: true, dropped: 0 };
const SIZE: (usize, usize) = (8, 6);

pub fn header() -> Header {
    let manifest = Manifest {
        format: 1,
        rate_hz: 20,
        joints: JOINT_NAMES.map(String::from).to_vec(),
        units: "rad".into(),
        // Not in alphabetical order, so that sorting them would show.
        cameras: vec!["wrist".into(), "front".into()],
        image: ImageSettings { width: SIZE.0, height: SIZE.1, crop: Some(1.0) },
        saliency: SaliencySettings { gamma: 2.0, sigma: [4.0, 12.0] },
        limits: None,
    };
    let files = vec![("rig.toml".into(), "\u{feff}# Würfel\r\n".into()), ("empty.toml".into(), String::new())];
    Header {
        manifest,
        task: "pick-and-place".into(),
        seed: u64::MAX,
        source: "scripted".into(),
        files,
        notes: [].into(),
    }
}

/// Joint `j` moves at `j + 1` rad/s.
pub fn ramp(time: Time, offset: f64) -> Joints {
    std::array::from_fn(|j| offset + (time - START).as_secs_f64() * (j + 1) as f64)
}

pub fn observation(index: u64) -> Observation {
    let time = START + PERIOD * index as u32;
    let value = |node: usize, kind: usize| index as f32 / 3.0 + node as f32 + kind as f32 / 7.0;
    let view = |camera: usize| View {
        time: time - Duration::from_millis(11 + camera as u64),
        image: Image {
            width: SIZE.0,
            height: SIZE.1,
            rgb: (0..SIZE.0 * SIZE.1 * 3).map(|i| (i * i + index as usize * 5 + camera * 100) as u8).collect(),
        },
        joints: ramp(time, camera as f64 + 0.1),
        forces: std::array::from_fn(|node| value(node, camera + 1)),
        blobs: std::array::from_fn(|node| {
            let [u, v, amplitude, sigma] = [3, 4, 5, 6].map(|kind| value(node, kind + 4 * camera));
            Blob { u, v, amplitude, sigma }
        }),
    };
    let forces = std::array::from_fn(|node| value(node, 0));
    Observation { index, time, repeated: index == 2, joints: ramp(time, -1.0), forces, views: vec![view(0), view(1)] }
}

pub fn tick(number: u32) -> Tick {
    let time = START + TICK * number;
    Tick {
        time,
        pilot: rgbs_core::Pilot::Policy,
        requested: ramp(time, 0.0),
        sent: ramp(time, -0.5),
        measured: ramp(time, -1.0),
    }
}

pub fn chunk(index: u64) -> Chunk {
    let observed = observation(index).time;
    Chunk::new(7, observed, PERIOD, &[1, 2].map(|row| ramp(observed + PERIOD * row, 0.0)))
}

/// The ticks from the first of `slots` observations to the last.
pub fn ticks(slots: u64) -> impl Iterator<Item = Tick> {
    (0..).map(tick).take_while(move |tick| tick.time < START + PERIOD * (slots - 1) as u32 + TICK)
}

/// Writes `slots` observations with their chunks and ticks, in order of time, leaving out those that `keep` rejects.
pub fn write(writer: &mut EpisodeWriter, slots: u64, keep: impl Fn(&mut Observation) -> bool) {
    let mut indices = (0..slots).peekable();
    for tick in ticks(slots) {
        if let Some(index) = indices.next_if(|&index| START + PERIOD * index as u32 <= tick.time) {
            let mut observation = observation(index);
            if keep(&mut observation) {
                writer.write(&Entry::Observation(observation.into())).unwrap();
                let made = RecordedChunk { arrived: tick.time, seed: 100 + index, chunk: chunk(index) };
                writer.write(&Entry::Chunk(made.into())).unwrap();
            }
        }
        writer.write(&Entry::Tick(tick.into())).unwrap();
    }
}

pub fn record(dir: &Path, header: &Header, slots: u64, outcome: Outcome) -> PathBuf {
    let mut writer = EpisodeWriter::create(dir, header).unwrap();
    write(&mut writer, slots, |_| true);
    writer.finish(outcome).unwrap()
}
