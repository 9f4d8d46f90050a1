//! `rgbs policy infer`.

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs::config::read_at_most;
use rgbs::tuning::plan_name;
use rgbs_core::Blob;
use rgbs_policy::{Checkpoint, Frame, Policy, Precision, Readings, Sampler, Sampling, Shape};
use rgbs_saliency::Canvas;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;

use super::Setup;

const STATE: &str = "observation.state";
/// Over a thousand cases at the paper's size.
const MAX_INPUT_MIB: u64 = 1024;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    setup: Setup,
    /// Safetensors with the history of observations, oldest first, and for Diffusion Policy the noise
    #[arg(long, value_name = "IN")]
    input: PathBuf,
    /// Where to write `action`, as safetensors
    #[arg(long, value_name = "OUT")]
    output: PathBuf,
}

#[derive(Serialize)]
struct Report {
    output: String,
    /// Of `action`.
    shape: Vec<usize>,
    #[serde(flatten)]
    sampling: Option<Sampling>,
    precision: Precision,
}

/// One case of a file.
struct Inputs<'a> {
    tensors: &'a SafeTensors<'a>,
    /// The axis that a file of several cases puts before every shape.
    cases: Option<usize>,
    case: usize,
}

impl<'a> Inputs<'a> {
    fn bytes(&self, name: &str, dtype: Dtype, shape: &[usize]) -> Result<&'a [u8]> {
        let shape = &[self.cases.as_slice(), shape].concat()[..];
        let tensor =
            self.tensors.tensor(name).map_err(|_| miette!("the input lacks `{name}`, expected {dtype:?} {shape:?}"))?;
        if (tensor.dtype(), tensor.shape()) != (dtype, shape) {
            bail!("the input's `{name}` is {:?} {:?}, expected {dtype:?} {shape:?}", tensor.dtype(), tensor.shape());
        }
        Ok(part(tensor.data(), self.case, self.cases.unwrap_or(1)))
    }

    fn floats(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let bytes = self.bytes(name, Dtype::F32, shape)?;
        let values: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            bail!("the input's `{name}` holds {} at index {at}, expected finite numbers", values[at]);
        }
        Ok(values)
    }

    /// One camera's saliency maps, oldest first.
    fn maps(&self, camera: &str, shape: &Shape, history: usize) -> Result<Vec<f32>> {
        let name = format!("observation.blobs.{camera}");
        let nodes = match self.tensors.tensor(&name).as_ref().map(TensorView::shape) {
            Ok(&[.., _, nodes, _]) => nodes,
            _ => rgbs_core::NODES,
        };
        let values = self.floats(&name, &[history, nodes, 4])?;
        let blobs: Vec<_> =
            values.as_chunks().0.iter().map(|&[u, v, amplitude, sigma]| Blob { u, v, amplitude, sigma }).collect();
        let mut canvas = Canvas::new(shape.image_width, shape.image_height);
        Ok((0..history).flat_map(|step| canvas.draw(part(&blobs, step, history)).to_vec()).collect())
    }

    /// What a sampler starts from, and what it adds on the way.
    fn noise(&self, policy: &Policy) -> Result<[Vec<f32>; 2]> {
        let Some(Sampling { sampler, steps, .. }) = policy.sampling() else { return Ok(Default::default()) };
        let &Shape { horizon, action_dim, .. } = policy.shape();
        let noise = self.floats("noise", &[horizon, action_dim])?;
        let step_noise = match sampler {
            Sampler::Ddim | Sampler::Dpm => Vec::new(),
            Sampler::Ddpm => self
                .floats("step_noise", &[steps, horizon, action_dim])
                .wrap_err("DDPM adds noise at every step: supply it, or pass --sampler ddim")?,
        };
        Ok([noise, step_noise])
    }

    /// The rows that would be executed. With ensembling the history is a run of any length, with a row for each.
    fn plan(&self, checkpoint: &Checkpoint, policy: &mut Policy) -> Result<Vec<f32>> {
        let shape = checkpoint.shape();
        let history = match self.tensors.tensor(STATE).as_ref().map(TensorView::shape) {
            Ok(&[.., run @ (1..), _]) if shape.ensembles => run,
            _ => shape.history,
        };
        let vectors = |name, length| if length == 0 { Ok(Vec::new()) } else { self.floats(name, &[history, length]) };
        let state = vectors(STATE, shape.state_dim)?;
        let environment = vectors("observation.environment_state", shape.environment_dim)?;
        let touch = vectors("observation.touch", shape.touch_nodes)?;
        let mut cameras = Vec::new();
        for (name, key) in shape.cameras.iter().zip(checkpoint.camera_keys()) {
            let images = self.bytes(key, Dtype::U8, &[history, shape.image_height, shape.image_width, 3])?;
            cameras.push((images, shape.saliency.then(|| self.maps(name, shape, history)).transpose()?));
        }
        let ([noise, step_noise], mut rows) = (self.noise(policy)?, Vec::new());
        policy.reset();
        for step in 0..history {
            let mut frames = Vec::new();
            for (images, maps) in &cameras {
                let saliency = maps.as_ref().map(|maps| part(maps, step, history));
                frames.push(Frame { rgb: part(images, step, history), saliency });
            }
            let [state, environment, touch] = [&state, &environment, &touch].map(|all| part(all, step, history));
            policy.observe(Readings { state, environment, touch }, &frames).into_diagnostic()?;
            if step + 1 >= shape.history {
                let plan = policy.plan_from_noise(&noise, &step_noise).into_diagnostic()?;
                rows.extend(&plan[..shape.action_steps * shape.action_dim]);
            }
        }
        Ok(rows)
    }
}

/// One of `count` equal parts.
fn part<T>(values: &[T], index: usize, count: usize) -> &[T] {
    let length = values.len() / count;
    &values[index * length..][..length]
}

pub fn run(Args { setup, input, output }: Args, json: bool) -> Result<()> {
    let checkpoint = setup.open()?;
    let unreadable = || format!("cannot read {} as safetensors", input.display());
    let bytes = read_at_most(&input, MAX_INPUT_MIB).into_diagnostic().wrap_err_with(unreadable)?;
    let tensors = &SafeTensors::deserialize(&bytes).into_diagnostic().wrap_err_with(unreadable)?;
    let cases = match tensors.tensor(STATE).as_ref().map(TensorView::shape) {
        Ok(&[cases, _, _]) if cases > 0 => Some(cases),
        _ => None,
    };

    let (mut policy, mut action) = (setup.load(&checkpoint)?, Vec::new());
    for case in 0..cases.unwrap_or(1) {
        let plan = Inputs { tensors, cases, case }.plan(&checkpoint, &mut policy)?;
        action.extend(plan.into_iter().flat_map(f32::to_le_bytes));
    }

    let joints = policy.shape().action_dim;
    let rows = action.len() / size_of::<f32>() / joints / cases.unwrap_or(1);
    let shape = [cases.as_slice(), &[rows, joints]].concat();
    let action = TensorView::new(Dtype::F32, shape.clone(), &action).into_diagnostic()?;
    std::fs::write(&output, safetensors::serialize([("action", action)], None).into_diagnostic()?)
        .into_diagnostic()
        .wrap_err_with(|| format!("cannot write {}", output.display()))?;
    let (sampling, precision) = (policy.sampling(), policy.options().precision);
    let text = format!("Wrote `action` {shape:?} to {} ({}).", output.display(), plan_name(precision, sampling));
    crate::output::print(json, &Report { output: output.display().to_string(), shape, sampling, precision }, &text);
    Ok(())
}
