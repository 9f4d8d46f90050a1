//! One camera's way from a frame, joints and forces to what the network sees.

use rgbs_camera::{Calibration, CameraError, Resizer};
use rgbs_core::{Blob, Forces, Image, ImageSettings, Joints, NODES, SaliencySettings};
use rgbs_kinematics::{FLANGE, Model, Nodes};

pub struct Projector {
    model: Model,
    nodes: Nodes,
    camera: Calibration,
    saliency: SaliencySettings,
    resizer: Resizer,
}

impl Projector {
    /// The camera's intrinsics must be those of the frames that it delivers.
    pub fn new(
        model: &Model,
        nodes: &Nodes,
        camera: &Calibration,
        image: &ImageSettings,
        saliency: SaliencySettings,
    ) -> Self {
        let resizer = Resizer::new(&camera.intrinsics, image);
        Self { model: model.clone(), nodes: nodes.clone(), camera: camera.clone(), saliency, resizer }
    }

    pub fn name(&self) -> &str {
        &self.camera.name
    }

    pub fn image(&mut self, frame: &Image) -> Result<Image, CameraError> {
        self.resizer.resize(frame)
    }

    /// By node, in the pixels of [`Self::image`]. There is no test of visibility: touch behind an object is drawn too.
    pub fn blobs(&self, joints: &Joints, forces: &Forces) -> [Blob; NODES] {
        let poses = self.model.forward(joints);
        let camera_from_base = self.camera.camera_from_base(&poses.0[FLANGE]);
        let (frame, image) = (&self.camera.intrinsics, self.resizer.intrinsics());
        let scale = (image.fy / frame.fy * frame.height as f64) as f32 / rgbs_saliency::SIGMA_ROWS;
        let points = self.nodes.positions(&poses);
        std::array::from_fn(|i| match image.project(&(camera_from_base * points[i])) {
            Some(pixel) if image.contains(pixel) => {
                rgbs_saliency::blob(&self.saliency, pixel.map(|x| x as f32), forces[i], self.nodes.0[i].limit, scale)
            }
            _ => Blob::default(),
        })
    }
}
