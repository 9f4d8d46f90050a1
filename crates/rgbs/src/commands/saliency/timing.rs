//! Times what each observation takes before the network.

use std::hint::black_box;
use std::time::Instant;

use rgbs::config::Rig;
use rgbs_core::{Blob, Forces, Image, ImageSettings, Joints, NODES, SaliencySettings};
use rgbs_pipeline::Projector;
use rgbs_saliency::Canvas;
use serde::Serialize;

const RUNS: usize = 200;

/// Medians in microseconds, for all of a rig's cameras together.
#[derive(Serialize)]
pub struct Times {
    /// Kinematics and projection.
    project: f64,
    draw: f64,
    resize: f64,
}

struct Camera {
    projector: Projector,
    frame: Image,
    blobs: [Blob; NODES],
    canvas: Canvas,
}

impl Times {
    pub fn measure(
        rig: &Rig,
        image: &ImageSettings,
        saliency: SaliencySettings,
        joints: &Joints,
        forces: &Forces,
    ) -> Self {
        let camera = |(index, camera): (usize, &rgbs::config::Camera)| Camera {
            projector: rig.projector(index, image, saliency),
            frame: Image::black(camera.calibration.intrinsics.width, camera.calibration.intrinsics.height),
            blobs: [Blob::default(); NODES],
            canvas: Canvas::new(image.width, image.height),
        };
        let mut cameras: Vec<_> = rig.cameras.iter().enumerate().map(camera).collect();
        let mut median_us = |work: &dyn Fn(&mut Camera)| {
            let mut times = [0.0; RUNS].map(|_| {
                let start = Instant::now();
                cameras.iter_mut().for_each(work);
                start.elapsed().as_secs_f64() * 1e6
            });
            *times.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1
        };
        Self {
            project: median_us(&|camera| camera.blobs = camera.projector.blobs(joints, forces)),
            draw: median_us(&|camera| _ = black_box(camera.canvas.draw(&camera.blobs))),
            resize: median_us(&|camera| _ = black_box(camera.projector.image(&camera.frame))),
        }
    }
}

impl std::fmt::Display for Times {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { project, draw, resize } = self;
        writeln!(
            f,
            "for all cameras: kinematics and projection {project:.1} us, maps {draw:.1} us, crop and resize {resize:.1} us"
        )
    }
}
