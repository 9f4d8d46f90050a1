//! A network is described once, as calls to a [`Builder`]. [`Inventory`] checks that description against the tensors'
//! headers, and only then does [`Loader`] read and pack the weights.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use candle_core::{Device, Tensor};
use rgbs_kernels::{Activation, Conv, ConvSpec, Engine, Norm, Precision, Window};

use crate::tensors::TensorFile;
use crate::{PolicyError, Result};

const BATCH_NORM: [&str; 4] = ["weight", "bias", "running_mean", "running_var"];

pub trait Builder {
    type Layer;

    fn layer(&mut self, layer: Layer) -> Result<Self::Layer>;
    /// A tensor that belongs to no layer.
    fn buffer(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>>;
    /// Any tensors whose names start so are not for inference.
    fn for_training(&mut self, _prefix: &str) {}
}

/// A linear layer's input.
pub fn row(values: impl IntoIterator<Item = f32>, device: &Device) -> candle_core::Result<Tensor> {
    Tensor::from_iter(values, device)?.reshape((1, 1, 1, ()))
}

/// A PyTorch module with weights, and the modules fused into it.
pub struct Layer {
    name: String,
    /// Of its weight.
    shape: Vec<usize>,
    window: Window,
    bias: bool,
    /// The norm's name and its groups; no groups for BatchNorm.
    norm: Option<(String, Option<usize>)>,
    activation: Activation,
    /// Only these inputs of a linear layer.
    columns: Option<Range<usize>>,
    /// Only this third of the outputs of an attention module's projection.
    third: Option<usize>,
    usual_input: [usize; 3],
}

impl Layer {
    pub fn linear(name: String, inputs: usize, outputs: usize) -> Self {
        Self {
            name,
            shape: vec![outputs, inputs],
            window: Window::POINT,
            bias: true,
            norm: None,
            activation: Activation::None,
            columns: None,
            third: None,
            usual_input: [1; 3],
        }
    }

    /// PyTorch keeps the layers for the queries, the keys and the values in one tensor, in that order.
    pub fn attention_input(module: &str, width: usize, third: usize) -> Self {
        Self { third: Some(third), ..Self::linear(format!("{module}.in_proj"), width, 3 * width) }
    }

    pub fn conv1d(name: String, inputs: usize, outputs: usize, window: Window) -> Self {
        let [first, second] = if window.transposed { [inputs, outputs] } else { [outputs, inputs] };
        Self { shape: vec![first, second, window.kernel[1]], window, ..Self::linear(name, inputs, outputs) }
    }

    pub fn conv2d(name: String, inputs: usize, outputs: usize, window: Window, usual_input: [usize; 3]) -> Self {
        let shape = vec![outputs, inputs, window.kernel[0], window.kernel[1]];
        Self { shape, window, usual_input, ..Self::linear(name, inputs, outputs) }
    }

    pub fn without_bias(self) -> Self {
        Self { bias: false, ..self }
    }

    /// GroupNorm with these groups, or else BatchNorm.
    pub fn norm(self, name: String, groups: Option<usize>) -> Self {
        Self { norm: Some((name, groups)), ..self }
    }

    pub fn then(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    pub fn columns(self, columns: Range<usize>) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// The usual length of a sequence that it takes.
    pub fn rows(self, rows: usize) -> Self {
        Self { usual_input: [1, 1, rows], ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn tensor(&self, part: &str) -> String {
        format!("{}{}{part}", self.name, if self.third.is_some() { '_' } else { '.' })
    }

    pub fn inputs_and_outputs(&self) -> (usize, usize) {
        if self.window.transposed { (self.shape[0], self.shape[1]) } else { (self.shape[1], self.shape[0]) }
    }
}

/// Allocates nothing that a config's sizes decide.
pub struct Inventory<'a> {
    file: &'a TensorFile,
    used: HashSet<String>,
}

impl<'a> Inventory<'a> {
    pub fn new(file: &'a TensorFile) -> Self {
        Self { file, used: HashSet::new() }
    }

    /// Refuses tensors that no layer has asked for.
    pub fn finish(self) -> Result<()> {
        let mut extra = self.file.names().filter(|name| !self.used.contains(*name));
        let Some(name) = extra.next() else { return Ok(()) };
        Err(PolicyError::ExtraTensors { file: self.file.file.clone(), name: name.into(), count: 1 + extra.count() })
    }
}

impl Builder for Inventory<'_> {
    type Layer = ();

    fn layer(&mut self, layer: Layer) -> Result<()> {
        let (_, outputs) = layer.inputs_and_outputs();
        self.buffer(&layer.tensor("weight"), &layer.shape)?;
        if layer.bias {
            self.buffer(&layer.tensor("bias"), &[outputs])?;
        }
        if let Some((name, groups)) = &layer.norm {
            for part in if groups.is_some() { &BATCH_NORM[..2] } else { &BATCH_NORM } {
                self.buffer(&format!("{name}.{part}"), &[outputs])?;
            }
            // Only training reads it, and a frozen BatchNorm has none.
            self.used.extend(groups.is_none().then(|| format!("{name}.num_batches_tracked")));
        }
        Ok(())
    }

    fn buffer(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.file.check(name, shape)?;
        self.used.insert(name.into());
        Ok(Vec::new())
    }

    fn for_training(&mut self, prefix: &str) {
        self.used.extend(self.file.names().filter(|name| name.starts_with(prefix)).map(String::from));
    }
}

pub struct Loader<'a> {
    file: &'a TensorFile,
    engine: &'a Engine,
    precision: &'a dyn Fn(&Layer) -> Precision,
    /// The weights of every layer so far.
    pub packed_bytes: usize,
}

impl<'a> Loader<'a> {
    pub fn new(file: &'a TensorFile, engine: &'a Engine, precision: &'a dyn Fn(&Layer) -> Precision) -> Self {
        Self { file, engine, precision, packed_bytes: 0 }
    }

    fn norm(&self, name: &str, groups: Option<usize>, channels: usize) -> Result<Norm> {
        let [scale, shift, mean, variance_name] = BATCH_NORM.map(|part| format!("{name}.{part}"));
        let read = |name: &str| self.file.read(name, &[channels]);
        let (scale, shift) = (read(&scale)?, read(&shift)?);
        if let Some(groups) = groups {
            return Ok(Norm::Group { groups, scale, shift });
        }
        let variance = read(&variance_name)?;
        match variance.iter().position(|&variance| variance < 0.0) {
            Some(at) => Err(self.file.bad_value(&variance_name, variance[at], at, "no negative variance")),
            None => Ok(Norm::Batch { scale, shift, mean: read(&mean)?, variance }),
        }
    }
}

impl Builder for Loader<'_> {
    type Layer = Conv;

    fn layer(&mut self, layer: Layer) -> Result<Conv> {
        let ((all_inputs, all_outputs), precision) = (layer.inputs_and_outputs(), (self.precision)(&layer));
        let [name, bias_name] = ["weight", "bias"].map(|part| layer.tensor(part));
        let Layer { shape, window, bias, norm, activation, columns, third, usual_input, .. } = layer;
        let (skipped, outputs) = third.map_or((0, all_outputs), |third| (third * all_outputs / 3, all_outputs / 3));
        let bias = bias.then(|| self.file.read(&bias_name, &[all_outputs])).transpose()?;
        let bias = bias.map(|bias| bias[skipped..][..outputs].to_vec());
        let norm = norm.map_or(Ok(Norm::None), |(name, groups)| self.norm(&name, groups, outputs))?;
        let (file, taps) = (self.file, window.taps());
        file.check(&name, &shape)?;
        let columns = columns.unwrap_or(0..all_inputs);
        let (inputs, length) = (columns.len(), all_inputs * taps);
        // Each output of a transposed layer is spread over its whole tensor.
        let by_input = window.transposed.then(|| file.read(&name, &shape)).transpose()?;
        let read = |first: usize, filters: &mut [f32]| {
            if let Some(by_input) = &by_input {
                for (output, filter) in (first..).zip(filters.chunks_mut(length)) {
                    for (to, from) in filter.chunks_mut(taps).zip(by_input.chunks(outputs * taps)) {
                        to.copy_from_slice(&from[output * taps..][..taps]);
                    }
                }
            } else if inputs == all_inputs {
                file.read_part(&name, first * length, filters)?;
            } else {
                let mut rows = vec![0.0; filters.len() / inputs * length];
                file.read_part(&name, first * length, &mut rows)?;
                for (filter, row) in filters.chunks_mut(inputs).zip(rows.chunks(length)) {
                    filter.copy_from_slice(&row[columns.clone()]);
                }
            }
            Ok(())
        };
        // The kernels pass on only Candle's errors, so the real one waits here.
        let failure = OnceLock::<PolicyError>::new();
        let filters = &|first, filters: &mut [f32]| {
            read(skipped + first, filters)
                .map_err(|error| candle_core::Error::Msg(failure.get_or_init(|| error).to_string()))
        };
        let spec = ConvSpec { inputs, outputs, window, filters, precision, bias, norm, activation, usual_input };
        let conv = Conv::new(self.engine, spec);
        let conv = conv.map_err(|error| failure.into_inner().unwrap_or(error.into()))?;
        self.packed_bytes += conv.packed_bytes();
        Ok(conv)
    }

    fn buffer(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        self.file.read(name, shape)
    }
}
