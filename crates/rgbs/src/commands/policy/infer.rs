//! `rgbs policy infer`.

use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, WrapErr, bail, miette};
use rgbs_core::Blob;
use rgbs_policy::{Frame, Sampler, Shape};
use rgbs_saliency::Canvas;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Serialize;

use super::Setup;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    setup: Setup,
    /// Safetensors with the history of observations, oldest first, and the noise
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
    shape: [usize; 2],
    sampler: Sampler,
    steps: usize,
}

struct Inputs<'a>(SafeTensors<'a>);

impl<'a> Inputs<'a> {
    fn bytes(&self, name: &str, dtype: Dtype, shape: &[usize]) -> Result<&'a [u8]> {
        let tensor =
            self.0.tensor(name).map_err(|_| miette!("the input lacks `{name}`, expected {dtype:?} {shape:?}"))?;
        if (tensor.dtype(), tensor.shape()) != (dtype, shape) {
            bail!("the input's `{name}` is {:?} {:?}, expected {dtype:?} {shape:?}", tensor.dtype(), tensor.shape());
        }
        Ok(tensor.data())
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
    fn maps(&self, camera: &str, shape: &Shape) -> Result<Vec<f32>> {
        let name = format!("observation.blobs.{camera}");
        let nodes = match self.0.tensor(&name).as_ref().map(TensorView::shape) {
            Ok(&[_, nodes, _]) => nodes,
            _ => rgbs_core::NODES,
        };
        let values = self.floats(&name, &[shape.history, nodes, 4])?;
        let blobs: Vec<_> =
            values.as_chunks().0.iter().map(|&[u, v, amplitude, sigma]| Blob { u, v, amplitude, sigma }).collect();
        let mut canvas = Canvas::new(shape.image_width, shape.image_height);
        Ok((0..shape.history).flat_map(|step| canvas.draw(row(&blobs, step, shape)).to_vec()).collect())
    }
}

/// One observation's share of values that cover the whole history.
fn row<'a, T>(values: &'a [T], step: usize, shape: &Shape) -> &'a [T] {
    let length = values.len() / shape.history;
    &values[step * length..][..length]
}

pub fn run(Args { setup, input, output }: Args, json: bool) -> Result<()> {
    let checkpoint = setup.open()?;
    let shape = checkpoint.shape();
    let unreadable = || format!("cannot read {} as safetensors", input.display());
    let bytes = std::fs::read(&input).into_diagnostic().wrap_err_with(unreadable)?;
    let inputs = Inputs(SafeTensors::deserialize(&bytes).into_diagnostic().wrap_err_with(unreadable)?);

    let state = inputs.floats("observation.state", &[shape.history, shape.state_dim])?;
    let environment = match shape.environment_dim {
        0 => Vec::new(),
        length => inputs.floats("observation.environment_state", &[shape.history, length])?,
    };
    let mut cameras = Vec::new();
    for (name, key) in shape.cameras.iter().zip(checkpoint.camera_keys()) {
        let images = inputs.bytes(key, Dtype::U8, &[shape.history, shape.image_height, shape.image_width, 3])?;
        cameras.push((images, shape.saliency.then(|| inputs.maps(name, shape)).transpose()?));
    }
    let noise = inputs.floats("noise", &[shape.horizon, shape.action_dim])?;

    let mut policy = setup.load(&checkpoint)?;
    let (sampler, steps) = (policy.sampler(), policy.steps());
    let step_noise = match sampler {
        Sampler::Ddim => Vec::new(),
        Sampler::Ddpm => inputs
            .floats("step_noise", &[steps, shape.horizon, shape.action_dim])
            .wrap_err("DDPM adds noise at every step: supply it, or pass --sampler ddim")?,
    };
    for step in 0..shape.history {
        let mut frames = Vec::new();
        for (images, maps) in &cameras {
            frames.push(Frame {
                rgb: row(images, step, shape),
                saliency: maps.as_ref().map(|maps| row(maps, step, shape)),
            });
        }
        policy
            .observe_with_environment(row(&state, step, shape), row(&environment, step, shape), &frames)
            .into_diagnostic()?;
    }
    let plan = policy.plan_from_noise(&noise, &step_noise).into_diagnostic()?;

    let executed = [shape.action_steps, shape.action_dim];
    let action: Vec<_> = plan[..executed[0] * executed[1]].iter().flat_map(|value| value.to_le_bytes()).collect();
    let action = TensorView::new(Dtype::F32, executed.to_vec(), &action).into_diagnostic()?;
    std::fs::write(&output, safetensors::serialize([("action", action)], None).into_diagnostic()?)
        .into_diagnostic()
        .wrap_err_with(|| format!("cannot write {}", output.display()))?;
    let report = Report { output: output.display().to_string(), shape: executed, sampler, steps };
    let text = format!("Wrote `action` {executed:?} to {} ({sampler}, {steps} steps).", report.output);
    crate::output::print(json, &report, &text);
    Ok(())
}
