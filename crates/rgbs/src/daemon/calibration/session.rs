//! What the daemon holds for one calibrating command: its copy of the sensors, and the frames to click on.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use miette::{Result, bail, miette};
use rgbs_calibrate::delay::thumbnail;
use rgbs_core::{Forces, Image, Joints, Stamped};
use rgbs_kinematics::{FLANGE, Finger, Fingertips};
use rgbs_pipeline::{Sensed, Status};
use rgbs_tactile::{Baseline, Tap};
use rgbs_view::{Interview, Question};

use super::MOST_LOOKS;
use super::protocol::{Frame, Heard, Look, Placement, Touch, Wanted};
use crate::config::Rig;
use crate::daemon::life::Life;

/// Under the wait that lets the robot settle, so that no frame from its way there is clicked on.
const FRESH: Duration = Duration::from_millis(300);

/// A frame, the joints at its exposure, and when it came.
type Seen = (Arc<Image>, Option<Joints>, Instant);

pub(super) struct Session {
    pub process: i32,
    pub life: Life,
    /// How many stops there had been when it opened.
    pub stops: u64,
    pub polled: Instant,
    pub is_moving: bool,
    pub rig: Rig,
    pub interview: Option<Interview>,
    wanted: Wanted,
    sensed: Receiver<Sensed>,
    /// By board.
    taps: Vec<Vec<Tap>>,
    /// By camera.
    newest: Vec<Option<Seen>>,
    looks: Vec<Vec<Arc<Image>>>,
}

impl Session {
    pub fn new(rig: Rig, wanted: Wanted, sensed: Receiver<Sensed>, stops: u64, process: i32) -> Result<Self> {
        let taps = rig.wiring()?.taps()?;
        let (polled, newest, looks) = (Instant::now(), vec![None; rig.cameras.len()], Vec::new());
        let life = Life::of(process)?;
        Ok(Self {
            process,
            life,
            stops,
            polled,
            is_moving: false,
            rig,
            interview: None,
            wanted,
            sensed,
            taps,
            newest,
            looks,
        })
    }

    pub fn poll(&mut self, status: &Status, baselines: &[Baseline]) -> Heard {
        self.polled = Instant::now();
        let mut heard = Heard {
            now: status.time,
            sent: vec![(status.time, status.sent)],
            answer: self.interview.as_mut().and_then(|interview| interview.wait(Duration::ZERO)),
            ..Heard::default()
        };
        for sensed in self.sensed.try_iter() {
            match sensed {
                Sensed::Arm(Stamped { time, value }) if self.wanted.frames => heard.arm.push((time, value)),
                Sensed::Hand(Stamped { time, value }) => heard.hand.push((time, value)),
                Sensed::Touch { board, forces: Stamped { time, value } } if self.wanted.touch => {
                    let counts = baselines[board].get().map(|zeros| counts(&self.taps[board], &zeros, &value));
                    heard.touch.extend(counts.map(|counts| Touch { board, time, counts }));
                }
                Sensed::Frame { camera, image: Stamped { time, value: image }, body } => {
                    let (joints, thumbnail) = (body.map(|(joints, _)| joints), thumbnail(&image));
                    let (checksum, cells) = (crc32fast::hash(&image.rgb), thumbnail.len());
                    heard.frames.push(Frame { camera, time, checksum, joints, cells, thumbnail });
                    self.newest[camera] = Some((image, joints, self.polled));
                }
                _ => {}
            }
        }
        heard
    }

    pub fn look(&mut self) -> Result<Vec<Look>> {
        if self.looks.len() == MOST_LOOKS {
            bail!("{MOST_LOOKS} poses have been looked at, which is the limit");
        }
        let (model, mut images, mut looks) = (&self.rig.model, Vec::new(), Vec::new());
        for (seen, camera) in self.newest.iter().zip(&self.rig.cameras) {
            let Some((image, Some(joints), _)) = seen.as_ref().filter(|(.., came)| came.elapsed() < FRESH) else {
                bail!("camera `{}` has no new frame with joints to it; see `rgbs status`", camera.calibration.name);
            };
            let poses = model.forward(joints);
            let (palm, fingertips) = (poses.base_from(&model.palm), Fingertips::new(model).positions(&poses));
            looks.push(Look {
                checksum: crc32fast::hash(&image.rgb),
                flange: Placement::of(&poses.0[FLANGE]),
                fingertips: fingertips.map(|tip| palm.inverse_transform_point(&tip).into()),
            });
            images.push(image.clone());
        }
        self.looks.push(images);
        Ok(looks)
    }

    pub fn ask(&mut self, look: usize, camera: usize, finger: usize, [done, total]: [usize; 2]) -> Result<()> {
        let frame = self.looks.get(look).and_then(|images| images.get(camera));
        let frame = Image::clone(frame.ok_or_else(|| miette!("there is no look {look} by camera {camera}"))?);
        let finger = *Finger::ALL.get(finger).ok_or_else(|| miette!("the finger is {finger}, expected 0 to 3"))?;
        let (camera, prompt) = (
            self.rig.cameras[camera].calibration.name.clone(),
            format!("Click the very end of the {}", finger.in_words()),
        );
        let interview = self.interview.as_mut().ok_or_else(|| miette!("it was opened without the `page`"))?;
        interview.ask(Question { camera, frame, prompt, finger, done, total, can_undo: done > 0 });
        Ok(())
    }
}

/// Undoes the driver's tare and scale. A reading has single precision, which leaves dust below a thousandth.
fn counts(taps: &[Tap], zeros: &[f64], forces: &Forces) -> Vec<f64> {
    let count = |(tap, zero): (&Tap, &f64)| ((zero + f64::from(forces[tap.node]) / tap.scale) * 1e3).round() / 1e3;
    taps.iter().zip(zeros).map(count).collect()
}
