//! The layer that networks are written in: a convolution with everything that follows it.

use candle_core::{Result, Tensor, bail};

use crate::direct::Direct;
use crate::finish::{Finish, NORM_EPSILON};
use crate::operation::{apply, with_values};
use crate::sink::Epilogue;
use crate::winograd::Winograd;
use crate::{Activation, Engine, Norm, Window};

pub struct ConvSpec<'a> {
    pub inputs: usize,
    pub outputs: usize,
    pub window: Window,
    /// In PyTorch's order: `[output][input][tap]`, or `[input][output][tap]` for a transposed window.
    pub weight: &'a [f32],
    pub bias: Option<Vec<f32>>,
    pub norm: Norm,
    pub activation: Activation,
    /// The batch, height and width of the usual input. It picks the kernel; any other size works too.
    pub usual_input: [usize; 3],
}

/// The operands that change from call to call.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// A shift per channel, or a scale per channel followed by a shift.
    pub film: Option<&'a Tensor>,
    /// Of the output's shape.
    pub residual: Option<&'a Tensor>,
}

enum Kernel {
    Direct(Direct),
    Winograd(Winograd),
}

/// Convolution, bias, norm, Mish, FiLM, residual, ReLU: in that order, and each but the first optional.
pub struct Conv {
    engine: Engine,
    kernel: Kernel,
    inputs: usize,
    window: Window,
    bias: Vec<f32>,
    norm: Norm,
    activation: Activation,
}

impl ConvSpec<'_> {
    fn check(&self) -> Result<()> {
        let Self { inputs, outputs, window, .. } = *self;
        let weights = inputs * outputs * window.taps();
        if weights == 0 || self.weight.len() != weights || window.stride.contains(&0) {
            bail!("{} weights do not fit {inputs} inputs, {outputs} outputs and {window:?}", self.weight.len());
        }
        let (groups, vectors) = match &self.norm {
            Norm::None => (1, vec![]),
            Norm::Batch { scale, shift, mean, variance } => (1, vec![scale, shift, mean, variance]),
            Norm::Group { groups, scale, shift } => (*groups, vec![scale, shift]),
        };
        if !outputs.is_multiple_of(groups) || vectors.into_iter().chain(&self.bias).any(|v| v.len() != outputs) {
            bail!("the bias or the norm does not fit {outputs} outputs");
        }
        Ok(())
    }
}

impl Conv {
    /// Packs the weights for the engine's instruction set.
    pub fn new(engine: &Engine, spec: ConvSpec) -> Result<Self> {
        spec.check()?;
        let ConvSpec { inputs, outputs, window, weight, bias, norm, activation, usual_input } = spec;
        let (mut gain, mut bias) = (vec![1.0; outputs], bias.unwrap_or_else(|| vec![0.0; outputs]));
        if let Norm::Batch { scale, shift, mean, variance } = &norm {
            for c in 0..outputs {
                gain[c] = (f64::from(scale[c]) / (f64::from(variance[c]) + NORM_EPSILON).sqrt()) as f32;
                bias[c] = (bias[c] - mean[c]).mul_add(gain[c], shift[c]);
            }
        }
        let taps = window.taps();
        let [per_output, per_input] = if window.transposed { [taps, outputs * taps] } else { [inputs * taps, taps] };
        let filter = |output: usize, to: &mut [f32]| {
            for (tap, to) in to.chunks_mut(inputs).enumerate() {
                for (to, from) in to.iter_mut().zip(weight[output * per_output + tap..].chunks(per_input)) {
                    *to = from[0] * gain[output];
                }
            }
        };
        let kernel = if Winograd::fits(window, inputs) && Winograd::pays(usual_input) {
            Kernel::Winograd(Winograd::new(engine, [inputs, outputs], &filter)?)
        } else {
            Kernel::Direct(Direct::new(engine, window, [inputs, outputs], &filter)?)
        };
        Ok(Self { engine: engine.clone(), kernel, inputs, window, bias, norm, activation })
    }

    #[cfg(test)]
    pub(crate) fn is_winograd(&self) -> bool {
        matches!(self.kernel, Kernel::Winograd(_))
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        self.forward_with(input, Extras::default())
    }

    pub fn forward_with(&self, input: &Tensor, extras: Extras) -> Result<Tensor> {
        let (batch, height, width, channels) = input.dims4()?;
        let ([height, width], outputs) = (self.window.output_size([height, width]), self.bias.len());
        let shape = [batch, height, width, outputs];
        if channels != self.inputs || height * width == 0 {
            bail!("an input of {:?} does not fit {} channels and {:?}", input.dims(), self.inputs, self.window);
        }
        if let Some(residual) = extras.residual.filter(|residual| residual.dims() != shape) {
            bail!("a residual of {:?} does not fit an output of {shape:?}", residual.dims());
        }
        if let Some(film) = extras.film.filter(|film| ![outputs, 2 * outputs].contains(&film.elem_count())) {
            bail!("FiLM values of {:?} do not fit {outputs} channels", film.dims());
        }
        with_values(extras.film, |film| {
            with_values(extras.residual, |residual| {
                apply("packed-conv", input, &|input| {
                    let Self { engine, bias, norm, activation, .. } = self;
                    let convolve = |residual, floor| match &self.kernel {
                        Kernel::Direct(kernel) => kernel.run(engine, input, Epilogue { bias, residual, floor }),
                        Kernel::Winograd(kernel) => kernel.run(engine, input, Epilogue { bias, residual, floor }),
                    };
                    if !matches!(norm, Norm::Group { .. }) && *activation != Activation::Mish && film.is_none() {
                        return Ok((convolve(residual, activation.floor()), shape.as_slice().into()));
                    }
                    let mut values = convolve(None, Activation::None.floor());
                    let finish = Finish { norm, activation: *activation, film, channels: outputs };
                    let length = height * width * outputs;
                    for (index, image) in values.chunks_mut(length).enumerate() {
                        finish.run(engine, image, residual.map(|residual| &residual[index * length..]));
                    }
                    Ok((values, shape.as_slice().into()))
                })
            })
        })
    }
}
