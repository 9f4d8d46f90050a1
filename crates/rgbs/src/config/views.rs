//! A rig's cameras, as a policy sees through them.

use miette::{Result, miette};
use rgbs_core::{ImageSettings, JOINT_NAMES, Manifest, SaliencySettings};
use rgbs_pipeline::{Mind, Occluder, Occlusion, Planner, Projector, Views};

use super::Rig;

impl Rig {
    pub fn camera_names(&self) -> Vec<String> {
        self.cameras.iter().map(|camera| camera.calibration.name.clone()).collect()
    }

    pub fn camera_index(&self, name: &str) -> Result<usize> {
        let names = self.camera_names();
        names
            .iter()
            .position(|other| other == name)
            .ok_or_else(|| miette!("the rig has no camera named `{name}`; it has {names:?}"))
    }

    pub fn projector(&self, camera: usize, image: &ImageSettings, saliency: SaliencySettings) -> Projector {
        Projector::new(&self.model, &self.nodes, &self.cameras[camera].calibration, image, saliency)
    }

    /// This rig's cameras as `manifest` asks for them.
    pub fn views(&self, manifest: &Manifest) -> Result<Views> {
        let view = |name: &String| {
            self.camera_index(name).map(|at| (at, self.projector(at, &manifest.image, manifest.saliency)))
        };
        manifest.cameras.iter().map(view).collect()
    }

    /// What a policy that is yet to be trained will see of this rig.
    pub fn manifest(&self, rate_hz: u32, image: ImageSettings, saliency: SaliencySettings) -> Manifest {
        Manifest {
            format: Manifest::FORMAT,
            rate_hz,
            joints: JOINT_NAMES.map(String::from).into(),
            units: "rad".into(),
            cameras: self.camera_names(),
            image,
            saliency,
            limits: None,
        }
    }

    pub fn mind(&self, manifest: &Manifest, planner: Box<dyn Planner>) -> Result<Mind> {
        Ok(Mind { planner: Some(planner), period: manifest.period(), views: self.views(manifest)? })
    }

    /// For the views that `manifest` asks for.
    pub fn occluder(&self, occlusions: Vec<Occlusion>, manifest: &Manifest) -> Result<Occluder> {
        let camera = |name: &String| Ok(self.cameras[self.camera_index(name)?].calibration.clone());
        let cameras = manifest.cameras.iter().map(camera).collect::<Result<Vec<_>>>()?;
        Ok(Occluder::new(occlusions, &self.model, &cameras, &manifest.image))
    }
}
