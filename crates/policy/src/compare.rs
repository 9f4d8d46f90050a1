//! How far one way of running a policy is from another.

use serde::Serialize;

use crate::{Frame, Policy, PolicyError, Precision, Readings, Result};

/// Relative to the size of the CPU's values. Summing in another order gives about 1e-6 in f32, and bf16 about 1e-2.
const F32_AGREEMENT: f64 = 1e-3;
const BF16_AGREEMENT: f64 = 5e-2;

/// The difference between pairs of values. A NaN stays in both figures, so that no comparison passes.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Difference {
    /// The root mean square.
    pub rms: f64,
    pub max: f64,
    #[serde(skip)]
    count: f64,
}

impl Difference {
    pub fn add(&mut self, found: impl Into<f64>, expected: impl Into<f64>) {
        let miss = (found.into() - expected.into()).abs();
        self.count += 1.0;
        self.rms = (self.rms.powi(2) + (miss.powi(2) - self.rms.powi(2)) / self.count).sqrt();
        self.max = if self.rms.is_nan() { f64::NAN } else { self.max.max(miss) };
    }
}

/// An observation for timing and checking: patterned frames, and a state in the middle of the training data.
pub struct MadeUp {
    state: Vec<f32>,
    environment: Vec<f32>,
    touch: Vec<f32>,
    rgb: Vec<u8>,
    saliency: Vec<f32>,
}

impl MadeUp {
    pub fn new(policy: &Policy) -> Self {
        let (shape, processors) = (policy.shape(), policy.processors());
        let pixels = shape.image_width * shape.image_height;
        Self {
            state: (0..shape.state_dim).map(|index| processors.state.unnormalise(index, 0.0)).collect(),
            environment: (0..shape.environment_dim).map(|at| processors.environment.unnormalise(at, 0.0)).collect(),
            touch: (0..shape.touch_nodes).map(|node| (node % 3) as f32).collect(),
            rgb: (0..3 * pixels).map(|index| (index * 37 % 251) as u8).collect(),
            saliency: (0..pixels).map(|index| (index % 7) as f32 / 7.0).collect(),
        }
    }

    pub fn show(&self, policy: &mut Policy) -> Result<()> {
        let frames = vec![Frame { rgb: &self.rgb, saliency: Some(&self.saliency) }; policy.shape().cameras.len()];
        policy.observe(Readings { state: &self.state, environment: &self.environment, touch: &self.touch }, &frames)
    }
}

/// Refuses a policy whose networks do not give what they give on the CPU. Their outputs are compared, and not
/// plans, because a sampler's clipping would hide a wrong one.
pub fn check_against_cpu(policy: &mut Policy, mut cpu: Policy) -> Result<()> {
    let options = policy.options();
    let allowed = if options.precision == Precision::F32 { F32_AGREEMENT } else { BF16_AGREEMENT };
    let observation = MadeUp::new(policy);
    observation.show(policy)?;
    observation.show(&mut cpu)?;
    let outputs = policy.network_outputs()?.into_iter().zip(cpu.network_outputs()?);
    policy.reset();
    for ((network, found), (_, expected)) in outputs {
        let (mut difference, mut size) = (Difference::default(), Difference::default());
        for (&found, &expected) in found.iter().zip(&expected) {
            difference.add(found, expected);
            size.add(expected, 0.0);
        }
        if !(found.len() == expected.len() && difference.rms <= allowed * size.rms) {
            let (device, found) = (options.device, difference.rms / size.rms);
            return Err(PolicyError::Disagreement { device, network, found, allowed });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use candle_core::Device;

    use super::*;
    use crate::{Backend, Checkpoint, Options};

    #[test]
    fn a_difference_has_the_root_mean_square_and_keeps_a_nan() {
        let mut difference = Difference::default();
        [(1.0, 0.0), (-2.0, 5.0)].into_iter().for_each(|(found, expected)| difference.add(found, expected));
        assert_eq!((difference.rms, difference.max), (5.0, 7.0));
        [f64::NAN, 1.0].into_iter().for_each(|found| difference.add(found, 0.0));
        assert!(difference.rms.is_nan() && difference.max.is_nan());
    }

    /// Stock Candle operations stand in for a GPU's, and a scaled weight for a fault in one.
    #[test]
    fn a_device_that_computes_something_else_is_refused() {
        let fixture = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/fixtures/plugin");
        let check = |tensor: &str, factor: f64, precision| {
            let dir = tempfile::tempdir().unwrap();
            for file in fixture.read_dir().unwrap().map(Result::unwrap) {
                std::fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
            }
            let path = dir.path().join("model.safetensors");
            let mut tensors = candle_core::safetensors::load(&path, &Device::Cpu).unwrap();
            tensors.entry(format!("diffusion.{tensor}.weight")).and_modify(|w| *w = (&*w * factor).unwrap());
            candle_core::safetensors::save(&tensors, path).unwrap();
            let options = Options { device: Backend::Plain, precision, threads: 1, ..Options::default() };
            let mut faulty = Policy::new(&Checkpoint::open(dir.path()).unwrap(), options).unwrap();
            let cpu = Policy::new(&Checkpoint::open(&fixture).unwrap(), Options::default()).unwrap();
            check_against_cpu(&mut faulty, cpu).map_err(|error| error.to_string())
        };
        for (precision, factor) in [(Precision::F32, 1.01), (Precision::Bf16, 1.5)] {
            assert_eq!(check("rgb_encoder.out", 1.0, precision), Ok(()));
            assert!(check("rgb_encoder.out", factor, precision).unwrap_err().contains("encoder"));
            assert!(check("unet.final_conv.1", factor, precision).unwrap_err().contains("U-Net"));
        }
    }
}
