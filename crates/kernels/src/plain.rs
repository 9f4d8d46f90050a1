//! Every layer in stock Candle operations, on any device. They run on a GPU, and in f64 they are what the packed
//! layers are tested against.

use candle_core::{DType, Device, Result, Tensor, bail};

use crate::finish::NORM_EPSILON;
use crate::{Activation, ConvSpec, Extras, Norm, Precision, Window};

pub struct Plain {
    /// In PyTorch's shape, and in the type that is multiplied.
    weight: Tensor,
    window: Window,
    bias: Option<Tensor>,
    norm: Option<PlainNorm>,
    activation: Activation,
}

struct PlainNorm {
    statistics: Statistics,
    scale: Tensor,
    shift: Tensor,
}

enum Statistics {
    Running { mean: Tensor, deviation: Tensor },
    Groups(usize),
}

impl Plain {
    /// `dtype` is that of the activations.
    pub fn new(spec: &ConvSpec, device: &Device, dtype: DType) -> Result<Self> {
        let ConvSpec { inputs, outputs, window, activation, .. } = *spec;
        let multiplied = match spec.precision {
            Precision::F32 => dtype,
            Precision::Bf16 => DType::BF16,
            Precision::Int8 => bail!("int8 runs on the `cpu` backend only; choose f32 or bf16"),
        };
        let mut filters = vec![0.0; outputs * inputs * window.taps()];
        (spec.filters)(0, &mut filters)?;
        let weight = Tensor::from_vec(filters, (outputs, inputs, window.kernel[0], window.kernel[1]), &Device::Cpu)?;
        let weight = if window.transposed { weight.transpose(0, 1)?.contiguous()? } else { weight };
        let vector = |values: &[f32]| Tensor::new(values, device)?.to_dtype(dtype);
        let norm = |statistics, scale, shift| -> Result<_> {
            Ok(Some(PlainNorm { statistics, scale: vector(scale)?, shift: vector(shift)? }))
        };
        let norm = match &spec.norm {
            Norm::None => None,
            Norm::Batch { scale, shift, mean, variance } => {
                let deviation = (vector(variance)? + NORM_EPSILON)?.sqrt()?;
                norm(Statistics::Running { mean: vector(mean)?, deviation }, scale, shift)?
            }
            Norm::Group { groups, scale, shift } => norm(Statistics::Groups(*groups), scale, shift)?,
        };
        let (weight, bias) = (weight.to_dtype(multiplied)?.to_device(device)?, spec.bias.as_deref().map(vector));
        Ok(Self { weight, window, bias: bias.transpose()?, norm, activation })
    }

    pub fn bytes(&self) -> usize {
        self.weight.elem_count() * self.weight.dtype().size_in_bytes()
    }

    pub fn forward(&self, input: &Tensor, extras: Extras) -> Result<Tensor> {
        let (rounded, dtype) = (channels_first(&input.to_dtype(self.weight.dtype())?)?, input.dtype());
        // Candle has no bf16 product on the CPU, so there the operands and the result are only rounded to it.
        let multiplied = if input.device().is_cpu() { dtype } else { self.weight.dtype() };
        let y = convolve(&rounded.to_dtype(multiplied)?, &self.weight.to_dtype(multiplied)?, self.window)?;
        let mut y = channels_last(&y)?.to_dtype(self.weight.dtype())?.to_dtype(dtype)?;
        if let Some(bias) = &self.bias {
            y = y.broadcast_add(bias)?;
        }
        if let Some(norm) = &self.norm {
            y = norm.forward(&y)?;
        }
        if self.activation == Activation::Mish {
            y = (&y * (y.exp()? + 1.0)?.log()?.tanh()?)?;
        }
        if let Some(film) = extras.film {
            let film = film.reshape(((), y.dim(3)?))?;
            if film.dim(0)? == 2 {
                y = y.broadcast_mul(&film.get(0)?)?;
            }
            y = y.broadcast_add(&film.get(film.dim(0)? - 1)?)?;
        }
        if let Some(residual) = extras.residual {
            y = (y + residual)?;
        }
        // Candle's own ReLU turns NaN into zero, which would hide a fault.
        if self.activation == Activation::Relu { y.lt(0.0)?.where_cond(&y.zeros_like()?, &y) } else { Ok(y) }
    }
}

impl PlainNorm {
    fn forward(&self, y: &Tensor) -> Result<Tensor> {
        let normed = match &self.statistics {
            Statistics::Running { mean, deviation } => y.broadcast_sub(mean)?.broadcast_div(deviation)?,
            Statistics::Groups(groups) => {
                let first = channels_first(y)?;
                let grouped = first.reshape((y.dim(0)?, *groups, ()))?;
                channels_last(&standardised(&grouped, 2)?.reshape(first.shape())?)?
            }
        };
        normed.broadcast_mul(&self.scale)?.broadcast_add(&self.shift)
    }
}

fn channels_first(maps: &Tensor) -> Result<Tensor> {
    maps.permute((0, 3, 1, 2))?.contiguous()
}

fn channels_last(maps: &Tensor) -> Result<Tensor> {
    maps.permute((0, 2, 3, 1))?.contiguous()
}

/// Channels first.
fn convolve(x: &Tensor, weight: &Tensor, window: Window) -> Result<Tensor> {
    let Window { kernel: [_, kernel], stride: [_, stride], padding: [_, padding], .. } = window;
    let (line, is_sequence) = (Window::line(kernel, stride, padding), x.dim(2)? == 1);
    if is_sequence && window == line {
        x.squeeze(2)?.conv1d(&weight.squeeze(2)?, padding, stride, 1, 1)?.unsqueeze(2)
    } else if is_sequence && window == line.transposed() {
        // Candle gives other results for a batch than for its items, and its size formula underflows on short
        // inputs with padding, which only trims the ends.
        let item = |item| x.narrow(0, item, 1)?.squeeze(2)?.conv_transpose1d(&weight.squeeze(2)?, 0, 0, stride, 1, 1);
        let whole = Tensor::cat(&(0..x.dim(0)?).map(item).collect::<Result<Vec<_>>>()?, 0)?;
        whole.narrow(2, padding, whole.dim(2)? - 2 * padding)?.unsqueeze(2)
    } else if window == Window::square(kernel, stride, padding) {
        x.conv2d(weight, padding, stride, 1, 1)
    } else {
        bail!("Candle has no convolution with {window:?} over {:?}", x.dims())
    }
}

pub fn max_pool(input: &Tensor, window: Window) -> Result<Tensor> {
    let Window { kernel, stride, padding: [down, across], .. } = window;
    // Repeating the edge adds no new maximum.
    let padded = channels_first(input)?.pad_with_same(2, down, down)?.pad_with_same(3, across, across)?;
    channels_last(&padded.max_pool2d_with_stride((kernel[0], kernel[1]), (stride[0], stride[1]))?)
}

pub fn spatial_softmax(input: &Tensor, grid: &[f32]) -> Result<Tensor> {
    let (batch, height, width, channels) = input.dims4()?;
    let maps = channels_first(input)?.reshape((batch * channels, height * width))?;
    let grid = Tensor::from_slice(grid, (height * width, 2), input.device())?.to_dtype(input.dtype())?;
    softmax(&maps, 1)?.matmul(&grid)?.reshape((batch, 1, 1, 2 * channels))
}

pub fn layer_norm(input: &Tensor, scale: &[f32], shift: &[f32]) -> Result<Tensor> {
    let vector = |values: &[f32]| Tensor::new(values, input.device())?.to_dtype(input.dtype());
    standardised(input, 3)?.broadcast_mul(&vector(scale)?)?.broadcast_add(&vector(shift)?)
}

pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, heads: usize) -> Result<Tensor> {
    let by_head = |x: &Tensor| x.reshape((x.dim(2)?, heads, ()))?.transpose(0, 1)?.contiguous();
    let scale = ((queries.dim(3)? / heads) as f64).sqrt().recip();
    let scores = (by_head(queries)?.matmul(&by_head(keys)?.t()?.contiguous()?)? * scale)?;
    softmax(&scores, 2)?.matmul(&by_head(values)?)?.transpose(0, 1)?.reshape(queries.shape())
}

fn softmax(scores: &Tensor, axis: usize) -> Result<Tensor> {
    let weights = scores.broadcast_sub(&scores.max_keepdim(axis)?)?.exp()?;
    weights.broadcast_div(&weights.sum_keepdim(axis)?)
}

fn standardised(values: &Tensor, axis: usize) -> Result<Tensor> {
    let centred = values.broadcast_sub(&values.mean_keepdim(axis)?)?;
    centred.broadcast_div(&(centred.sqr()?.mean_keepdim(axis)? + NORM_EPSILON)?.sqrt()?)
}
